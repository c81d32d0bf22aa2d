// Package reverse takes the calls of servers that connect to their client (Part 6, 7.1.3).
//
// A port belongs to the process. It is open while any server is expected on it, and each call goes to
// whoever expects the URI in its ReverseHello. That URI is only a claim: trust is the session's to check.
package reverse

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"
)

const (
	// maxUnnamed is how many callers may be yet to say who they are. Past it the oldest is dropped.
	maxUnnamed = 64
	// maxStrangers is how many unknown callers are logged while a port is open.
	maxStrangers = 100
	// shownStrangers is how many of them an error names.
	shownStrangers = 5
)

// ErrPortTaken says that another process listens on the address.
var ErrPortTaken = errors.New("the port is taken")

// ErrNoCall ends a wait in which the server didn't call.
var ErrNoCall = errors.New("the server hasn't called")

// A Call is a connection on which the server waits for Hello.
type Call struct {
	net.Conn
	URL     string // that the server wants in it; open62541 names none
	Arrived time.Time
}

// A Line gets one server's calls. Its methods are safe for concurrent use.
type Line struct {
	port  *port
	uri   string
	users int
	// calls holds the newest that nobody has taken. Servers wait longer and longer after a call that is dropped.
	calls chan Call
}

type port struct {
	address   string
	listener  net.Listener
	log       zerolog.Logger
	lines     map[string]*Line // by URI
	unnamed   []net.Conn       // oldest first
	strangers []string
}

// mu guards ports and all that they hold.
var (
	mu    sync.Mutex
	ports = map[string]*port{}
)

// Expect takes the calls of the server with that URI at an address, until Close.
func Expect(address, uri string, log zerolog.Logger) (*Line, error) {
	mu.Lock()
	defer mu.Unlock()
	p := ports[address]
	if p == nil {
		listener, err := net.Listen("tcp", address)
		if errors.Is(err, syscall.EADDRINUSE) {
			return nil, fmt.Errorf("can't listen on %s: %w. A running bridge holds it, and has to be stopped for this; "+
				"or else another program does, and `listen` needs another port", address, ErrPortTaken)
		} else if err != nil {
			return nil, fmt.Errorf("%w. `listen` takes an address of this machine, and a port from 1024 on", err)
		}
		p = &port{address: address, listener: listener, log: log, lines: map[string]*Line{}}
		ports[address] = p
		log.Info().Str("address", address).Msg("listening for servers that call")
		go p.accept()
	}
	if p.lines[uri] == nil {
		p.lines[uri] = &Line{port: p, uri: uri, calls: make(chan Call, 1)}
	}
	p.lines[uri].users++
	return p.lines[uri], nil
}

// Close ends one Expect. Calls that were taken go on.
func (l *Line) Close() {
	mu.Lock()
	defer mu.Unlock()
	if l.users--; l.users > 0 {
		return
	}
	l.dropWaiting()
	p := l.port
	if delete(p.lines, l.uri); len(p.lines) == 0 {
		_ = p.listener.Close()
		for _, conn := range p.unnamed {
			_ = conn.Close()
		}
		delete(ports, p.address)
	}
}

func (l *Line) dropWaiting() {
	select {
	case call := <-l.calls:
		_ = call.Close()
	default:
	}
}

// Next returns the call that is waiting, or else the next within patience.
func (l *Line) Next(ctx context.Context, patience time.Duration) (Call, error) {
	select {
	case call := <-l.calls:
		return call, nil
	case <-ctx.Done():
		return Call{}, context.Cause(ctx)
	case <-time.After(patience):
	}
	mu.Lock()
	defer mu.Unlock()
	advice := "On the server, add this machine and port as a client for reverse connect, and check any firewall"
	if others := l.port.strangers; others != nil {
		advice = "Check `server_uri` against those who have: " + strings.Join(others[:min(len(others), shownStrangers)], "; ")
	}
	return Call{}, fmt.Errorf("%w %s as %q within %s. %s", ErrNoCall, l.port.address, l.uri, patience, advice)
}

func (p *port) accept() {
	for {
		conn, err := p.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // such as too many open files
			time.Sleep(100 * time.Millisecond)
			continue
		}
		mu.Lock()
		if p.unnamed = append(p.unnamed, conn); len(p.unnamed) > maxUnnamed {
			_ = p.unnamed[0].Close()
			p.unnamed = slices.Delete(p.unnamed, 0, 1)
		}
		mu.Unlock()
		go p.answer(conn)
	}
}

// answer hands a call to its line, or drops it.
func (p *port) answer(conn net.Conn) {
	uri, url, err := readHello(conn)
	mu.Lock()
	defer mu.Unlock()
	p.unnamed = slices.DeleteFunc(p.unnamed, func(other net.Conn) bool { return other == conn })
	if line := p.lines[uri]; err == nil && line != nil {
		line.dropWaiting()
		line.calls <- Call{conn, url, time.Now()}
		return
	}
	_ = conn.Close()
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	stranger := fmt.Sprintf("%s, as %.200q", host, uri)
	if err != nil {
		stranger = host + ", without a ReverseHello"
	}
	if len(p.lines) > 0 && len(p.strangers) < maxStrangers && !slices.Contains(p.strangers, stranger) {
		p.strangers = append(p.strangers, stranger)
		p.log.Warn().Str("address", p.address).Msg("dropping the calls of " + stranger + ": no source has that `server_uri`")
	}
}
