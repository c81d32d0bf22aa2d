// Package cable is a TCP proxy on loopback that tests and the demo can pull.
//
// A connection that has lost a byte never carries another, just as TCP never
// delivers a stream with a hole in it. The package knows no protocol.
package cable

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// packetSize is how many bytes of a thin link arrive together.
const packetSize = 1400

type state int

const (
	plugged state = iota
	cut
	silent
	stalled
)

// A Cable forwards the connections made to Addr to one target.
type Cable struct {
	listener net.Listener
	running  sync.WaitGroup
	up, down atomic.Int64

	mu     sync.Mutex
	target string
	state  state
	flows  *sync.Cond // on mu: the state has changed
	speed  Speed
	closed bool
	links  map[*link]struct{}
}

// A link is one client's connection through the cable.
type link struct {
	ends []net.Conn // guarded by Cable.mu
	lost bool       // it swallowed bytes or a hang-up; guarded by Cable.mu
}

// New lays a cable to target, a loopback address such as "127.0.0.1:4840".
func New(target string) (*Cable, error) {
	c, err := Loose()
	if err != nil {
		return nil, err
	}
	if err := c.Plug(target); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Loose lays a cable that leads nowhere until Plug, for a target that must know the cable's address.
func Loose() (*Cable, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("cable: %w", err)
	}
	c := &Cable{listener: listener, links: map[*link]struct{}{}}
	c.flows = sync.NewCond(&c.mu)
	c.running.Go(c.accept)
	return c, nil
}

// Plug leads new connections to a loopback address.
func (c *Cable) Plug(target string) error {
	if addr, err := netip.ParseAddrPort(target); err != nil || !addr.Addr().IsLoopback() {
		return fmt.Errorf("cable: %q is not a loopback address with a port", target)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.target = target
	return nil
}

// Addr is the host and port to dial in place of the target.
func (c *Cable) Addr() string { return c.listener.Addr().String() }

// Bytes counts what was forwarded to the target (up) and from it (down).
func (c *Cable) Bytes() (up, down int64) { return c.up.Load(), c.down.Load() }

// Cut closes every connection, and each new one at once, until Restore.
func (c *Cable) Cut() { c.switchTo(cut) }

// Silence swallows all bytes until Restore. Connections stay open, and neither
// end learns that the other has hung up.
func (c *Cable) Silence() { c.switchTo(silent) }

// Stall holds all bytes and hang-ups back until Restore, and loses none.
func (c *Cable) Stall() { c.switchTo(stalled) }

// A Speed is that of a thin link. The zero value is no limit.
type Speed struct {
	BytesPerSecond int           // of each connection, each way
	Delay          time.Duration // each way
}

// SetSpeed applies to the bytes that enter the cable from now on.
func (c *Cable) SetSpeed(s Speed) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.speed = s
}

// Restore ends a Cut, a Silence or a Stall. It closes the connections that lost bytes.
func (c *Cable) Restore() { c.switchTo(plugged) }

// Close closes the cable and its connections for good.
func (c *Cable) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	_ = c.listener.Close() // fails only when already closed
	c.Cut()
	c.running.Wait()
}

func (c *Cable) switchTo(s state) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state = s
	c.flows.Broadcast()
	for l := range c.links {
		if s == cut || s == plugged && l.lost {
			c.hangUp(l)
		}
	}
}

// hangUp needs c.mu.
func (c *Cable) hangUp(l *link) {
	for _, end := range l.ends {
		_ = end.Close() // nothing is buffered here
	}
	l.lost = true
	delete(c.links, l)
}

func (c *Cable) accept() {
	for {
		client, err := c.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			c.connect(client)
		}
	}
}

// connect dials under the lock, which is quick on loopback, so that no
// connection slips past a Cut.
func (c *Cable) connect(client net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := &link{ends: []net.Conn{client}}
	c.links[l] = struct{}{}
	switch {
	case c.closed || c.state == cut || c.target == "":
		c.hangUp(l)
	case c.state == silent:
		l.lost = true
		c.running.Go(func() { c.pump(l, io.Discard, client, &c.up) })
	default:
		server, err := net.Dial("tcp", c.target)
		if err != nil {
			c.hangUp(l)
			return
		}
		l.ends = append(l.ends, server)
		c.running.Go(func() { c.pump(l, server, client, &c.up) })
		c.running.Go(func() { c.pump(l, client, server, &c.down) })
	}
}

// A packet is bytes on their way, or the hang-up that follows the last ones.
type packet struct {
	bytes []byte
	last  bool
	due   time.Time
}

// pump reads at the cable's speed, and leaves the delay to deliver, so that the two overlap.
func (c *Cable) pump(l *link, to io.Writer, from io.Reader, count *atomic.Int64) {
	packets := make(chan packet, 64)
	defer close(packets)
	c.running.Go(func() { c.deliver(l, to, packets, count) })
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		for bytes := buf[:n]; ; {
			speed, lost := c.pass(l)
			size := len(bytes)
			if speed.BytesPerSecond > 0 && !lost {
				size = min(size, packetSize)
				time.Sleep(time.Duration(size) * time.Second / time.Duration(speed.BytesPerSecond))
			}
			if !lost {
				packets <- packet{slices.Clone(bytes[:size]), err != nil && size == len(bytes), time.Now().Add(speed.Delay)}
			}
			if bytes = bytes[size:]; len(bytes) == 0 {
				break
			}
		}
		if err != nil {
			return
		}
	}
}

func (c *Cable) deliver(l *link, to io.Writer, packets <-chan packet, count *atomic.Int64) {
	for p := range packets {
		time.Sleep(time.Until(p.due))
		if _, lost := c.pass(l); lost {
			continue
		}
		count.Add(int64(len(p.bytes)))
		if _, err := to.Write(p.bytes); err != nil || p.last {
			c.mu.Lock()
			c.hangUp(l)
			c.mu.Unlock()
		}
	}
}

// pass waits out a stall. It reports whether the bytes at hand are lost, and remembers that.
func (c *Cable) pass(l *link) (speed Speed, lost bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.state == stalled {
		c.flows.Wait()
	}
	l.lost = l.lost || c.state == silent
	return c.speed, l.lost
}
