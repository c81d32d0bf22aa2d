package broker

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

type state int

const (
	open state = iota
	cut
	silent
)

// gate is the broker's listener, where the network's faults happen.
type gate struct {
	net.Listener
	advertised net.Addr
	rate       atomic.Int64
	admitted   chan net.Conn

	mu    sync.Mutex
	state state
	conns map[*conn]struct{}
}

func listen(port int, advertise string) (*gate, error) {
	g := &gate{conns: map[*conn]struct{}{}, admitted: make(chan net.Conn, 64)}
	if advertise != "" {
		address, err := netip.ParseAddrPort(advertise)
		if err != nil {
			return nil, err
		}
		g.advertised = net.TCPAddrFromAddrPort(address)
	}
	var err error
	if g.Listener, err = net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port))); err == nil {
		go g.serve()
	}
	return g, err
}

// Addr is what kfake advertises.
func (g *gate) Addr() net.Addr {
	if g.advertised != nil {
		return g.advertised
	}
	return g.Listener.Addr()
}

func (g *gate) serve() {
	for {
		accepted, err := g.Accept()
		if err != nil {
			return
		}
		if c := g.admit(accepted); c != nil {
			g.admitted <- c
		} else {
			_ = accepted.Close()
		}
	}
}

// listener is the gate as one run of kfake sees it. Closing it keeps the port.
type listener struct {
	*gate
	life  context.Context
	close context.CancelFunc
}

func (g *gate) listener() listener {
	life, end := context.WithCancel(context.Background())
	return listener{g, life, end}
}

func (l listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.admitted:
		return c, nil
	case <-l.life.Done():
		return nil, net.ErrClosed
	}
}

func (l listener) Close() error {
	l.close()
	return nil
}

func (g *gate) admit(accepted net.Conn) *conn {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state == cut {
		return nil
	}
	c := &conn{Conn: accepted, gate: g}
	c.silent.Store(g.state == silent)
	g.conns[c] = struct{}{}
	return c
}

func (g *gate) set(to state) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.state = to
	for c := range g.conns {
		if to == silent {
			c.silent.Store(true)
		} else if to == cut || c.silent.Load() {
			_ = c.Conn.Close()
		}
	}
}

type conn struct {
	net.Conn
	gate   *gate
	silent atomic.Bool // for good: bytes have gone missing from its stream
}

func (c *conn) Read(p []byte) (int, error) {
	for {
		rate := c.gate.rate.Load()
		if rate > 0 {
			p = p[:min(int64(len(p)), rate/20+1)]
		}
		n, err := c.Conn.Read(p)
		if rate > 0 {
			time.Sleep(time.Duration(n) * time.Second / time.Duration(rate))
		}
		if !c.silent.Load() {
			return n, err
		}
		if err != nil {
			return 0, err
		}
	}
}

func (c *conn) Write(p []byte) (int, error) {
	if c.silent.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	c.gate.mu.Lock()
	delete(c.gate.conns, c)
	c.gate.mu.Unlock()
	return c.Conn.Close()
}
