// Package relay stands in front of an OPC UA server that has no security. It lowers what a client
// asks for, so that any stack grants as little as a small PLC does, and notes what passes.
//
// It changes no answer: every grant, value and timestamp is the server's own.
package relay

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/gopcua/opcua/ua"
)

// A Grant is what a server gives a subscription and its items. As a limit, a zero is none.
type Grant struct {
	Queue                uint32
	Publishing, Sampling time.Duration
}

// A Cycle is the time from one Publish response to the next.
type Cycle struct {
	Grant
	From, Until time.Time
	Values      []float64     // in the response, and in those that were republished before it
	Unasked     time.Duration // how long the subscription had no Publish request
	Delay       time.Duration // the longest that the client took from a response to its next request
	First       bool          // of a new subscription
	Hole        bool          // a notification before it never passed, or the server no longer had one that did
}

// A Client is what a server knows the relay's client by.
type Client struct {
	Token        *ua.NodeID
	Earlier      []*ua.NodeID // the tokens of its sessions before that
	Subscription uint32
}

// A Relay forwards the connections made to Addr.
type Relay struct {
	listener net.Listener
	limit    Grant

	mu       sync.Mutex
	target   string
	client   Client
	cycles   []Cycle
	reads    []Read
	open     Cycle     // the present one
	waiting  int       // Publish requests on the server
	unasked  time.Time // since when there has been none
	owed     time.Time // when the first response passed that no request has followed yet
	resend   uint32    // the id of the last request to republish one of those
	sequence uint32    // the highest that has passed, of the client's subscription
}

// New starts a relay to a loopback address.
func New(target string, limit Grant) (*Relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Relay{listener: listener, limit: limit, target: target, open: Cycle{From: time.Now()}, unasked: time.Now()}
	go r.accept()
	return r, nil
}

// Addr is the host and port to dial in place of the server.
func (r *Relay) Addr() string { return r.listener.Addr().String() }

// Close stops listening. A connection ends with either of its peers.
func (r *Relay) Close() { _ = r.listener.Close() }

// SetTarget applies to new connections. With "" they are closed at once.
func (r *Relay) SetTarget(target string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.target = target
}

// Cycles returns those that have ended.
func (r *Relay) Cycles() []Cycle {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.cycles)
}

// Client returns the session that last published or polled, and the subscription that was last created.
func (r *Relay) Client() Client {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.client
}

func (r *Relay) accept() {
	for {
		client, err := r.listener.Accept()
		if err != nil {
			return
		}
		go r.serve(client)
	}
}

func (r *Relay) serve(client net.Conn) {
	defer client.Close()
	r.mu.Lock()
	target := r.target
	r.mu.Unlock()
	if target == "" {
		return
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	publishes := map[uint32]bool{}  // by request id; guarded by r.mu
	reads := map[uint32]time.Time{} // likewise
	go func() {
		defer server.Close()
		r.forward(server, client, func(request uint32, service any) bool {
			r.noteRead(reads, request, service)
			return r.request(publishes, request, service)
		})
	}()
	r.forward(client, server, func(request uint32, service any) bool {
		r.noteRead(reads, request, service)
		r.response(publishes, request, service)
		return false
	})
	_ = server.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answered(len(publishes))
	clear(publishes)
}

// The offsets in a chunk, by Part 6.
const (
	sizeAt      = 4
	requestIDAt = 20
	bodyAt      = 24
)

// forward shows each whole message to visit, under the lock, before its last chunk goes on. What
// visit changes keeps its size, and is short enough for one chunk.
func (r *Relay) forward(to io.Writer, from io.Reader, visit func(request uint32, service any) (changed bool)) {
	var message []byte
	for {
		chunk := make([]byte, 8)
		if _, err := io.ReadFull(from, chunk); err != nil {
			return
		}
		chunk = append(chunk, make([]byte, binary.LittleEndian.Uint32(chunk[sizeAt:])-8)...)
		if _, err := io.ReadFull(from, chunk[8:]); err != nil {
			return
		}
		if string(chunk[:3]) == "MSG" {
			message = append(message, chunk[bodyAt:]...)
		}
		if string(chunk[:4]) == "MSGF" {
			_, service, err := ua.DecodeService(message)
			message = nil
			r.mu.Lock()
			changed := err == nil && visit(binary.LittleEndian.Uint32(chunk[requestIDAt:]), service)
			r.mu.Unlock()
			if changed {
				body, _ := ua.Encode(service) // It was just decoded.
				copy(chunk[len(chunk)-len(body):], body)
			}
		}
		if _, err := to.Write(chunk); err != nil {
			return
		}
	}
}
