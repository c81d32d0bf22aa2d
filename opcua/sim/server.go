package sim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/uabridge/uabridge/opcua/sim/internal/identity"
	"github.com/uabridge/uabridge/opcua/sim/internal/transport"
)

const (
	applicationURI = "urn:uabridge:sim"
	longestTime    = 365 * 24 * time.Hour // that the server grants for anything
)

// A Server is a simulated plant.
type Server struct {
	options   Options
	endpoints []endpoint
	made      time.Time
	address   *net.TCPAddr
	running   sync.WaitGroup

	mu          sync.Mutex
	listener    *net.TCPListener // nil while stopped
	connections map[*connection]struct{}
	faults      Faults
	stats       Stats
	onWrite     func(node string, value any)
	onRequest   func(service string)
	toDrop      int

	identity     identity.Identity
	certificates int // made so far
	trusted      map[string]bool

	namespaces []string
	nodes      map[nodeKey]*node
	alarms     map[string]*event // the active ones, by condition
	started    time.Time

	sessions         map[string]*session // by authentication token
	subscriptions    map[uint32]*subscription
	lastSubscription uint32
	nextToken        uint32 // with Options.NumberedTokens
	items            int
	serial           uint64 // see next
	scratch          []byte // for encoding a notification
}

// Start starts a server with no nodes but the standard ones.
func Start(o Options) (*Server, error) {
	address, err := netip.ParseAddrPort(cmp.Or(o.Address, "127.0.0.1:0"))
	if err != nil || !address.Addr().IsLoopback() {
		return nil, fmt.Errorf("sim: %q is not a loopback address with a port, such as 127.0.0.1:4840", o.Address)
	}
	if o.ChunkSize = cmp.Or(o.ChunkSize, 65535); o.ChunkSize < transport.MinChunkSize {
		return nil, fmt.Errorf("sim: ChunkSize is %d, and must be at least %d", o.ChunkSize, transport.MinChunkSize)
	}
	o.MaxPublishRequests = cmp.Or(o.MaxPublishRequests, 100)
	o.RetransmissionQueue = cmp.Or(o.RetransmissionQueue, 200)
	o.MinPublishingInterval = cmp.Or(o.MinPublishingInterval, 5*time.Millisecond)
	s := &Server{
		options: o, made: time.Now(), address: net.TCPAddrFromAddrPort(address),
		faults: o.Faults.clone(), stats: Stats{Requests: map[string]int{}},
		connections: map[*connection]struct{}{}, trusted: map[string]bool{},
		nodes: map[nodeKey]*node{}, alarms: map[string]*event{},
		sessions: map[string]*session{}, subscriptions: map[uint32]*subscription{},
	}
	if s.endpoints, err = parseEndpoints(o.Security); err != nil {
		return nil, err
	}
	if s.needsCertificate() {
		if err := s.SetCertificate(o.Certificate); err != nil {
			return nil, err
		}
	}
	s.addStandardNodes()
	if err := s.Start(); err != nil {
		return nil, err
	}
	return s, nil
}

// Addr is the host and port that the server listens on, for its whole life.
func (s *Server) Addr() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.address.String()
}

// Endpoint is the server's URL.
func (s *Server) Endpoint() string { return "opc.tcp://" + s.Addr() }

// Start starts a stopped server again, on the same address and with a new StartTime.
func (s *Server) Start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listener != nil {
		return nil
	}
	listener, err := net.ListenTCP("tcp", s.address)
	if err != nil {
		return fmt.Errorf("sim: %w", err)
	}
	s.listener = listener
	s.address, _ = listener.Addr().(*net.TCPAddr)
	s.boot()
	s.running.Go(func() { s.accept(listener) })
	return nil
}

// Stop is a power cut: connections, sessions and subscriptions are lost, and
// the port is closed. Nodes, values, alarms, faults and counts stay, and may be
// changed meanwhile.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listener != nil {
		_ = s.listener.Close() // fails only when already closed
		s.listener = nil
	}
	s.forgetClients()
}

// Restart is Stop and Start with no time between them. Subscription ids start
// over, as they do after Stop.
func (s *Server) Restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetClients()
	s.boot()
}

// Close stops the server and waits for its goroutines. A hook must not call it.
func (s *Server) Close() {
	s.Stop()
	s.ExpireSubscriptions() // those that were kept
	s.running.Wait()
}

// Faults returns the present faults.
func (s *Server) Faults() Faults {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.faults.clone()
}

// SetFaults replaces the present faults.
func (s *Server) SetFaults(f Faults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = f.clone()
}

func (f Faults) clone() Faults {
	f.Refuse, f.Delay = maps.Clone(f.Refuse), maps.Clone(f.Delay)
	f.Ignore, f.HangUp = maps.Clone(f.Ignore), maps.Clone(f.HangUp)
	return f
}

// DropNotifications loses the next n notification messages on the wire. Each
// takes its sequence number and can be republished. Its Publish request is
// kept for a later message.
func (s *Server) DropNotifications(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.toDrop = n
}

// OnWrite has hook called for each value that a client writes, in order, once
// the request has taken effect and before it is answered. The node is named as
// it was in Add. The hook may call the server.
func (s *Server) OnWrite(hook func(node string, value any)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onWrite = hook
}

// OnRequest has hook called before each request is served. Its connection
// waits meanwhile. The hook may call the server.
func (s *Server) OnRequest(hook func(service string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onRequest = hook
}

func (s *Server) accept(listener *net.TCPListener) {
	for {
		tcp, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			s.connect(tcp)
		}
	}
}

// now is the time on the server's clock.
func (s *Server) now() time.Time { return time.Now().Add(s.faults.ClockSkew) }

// next returns a number that is larger than all before it, across restarts too.
func (s *Server) next() uint64 {
	s.serial++
	return s.serial
}

func (s *Server) boot() {
	previous := s.started
	s.started = s.now().Truncate(time.Millisecond)
	if s.started.Sub(previous).Abs() < time.Second && !s.started.After(previous) {
		s.started = previous.Add(time.Millisecond) // two starts never look alike
	}
	if s.options.SameStartTime && !previous.IsZero() {
		s.started = previous
	}
	s.lastSubscription, s.nextToken = 0, 1000
	for id, kept := range s.subscriptions {
		s.lastSubscription = max(s.lastSubscription, id)
		for _, it := range kept.items {
			if it.fields == nil {
				s.sample(it)
			}
		}
	}
	s.updateStatus()
}

func (s *Server) forgetClients() {
	for c := range s.connections {
		s.disconnect(c)
	}
	for _, sub := range s.subscriptions {
		if sub.durable == 0 || !s.options.KeepDurable {
			s.deleteSubscription(sub)
		}
	}
	for _, session := range s.sessions {
		s.endSession(session)
	}
}

// exceeds reports whether n is past a limit, of which 0 is none.
func exceeds(n, limit int) bool { return limit > 0 && n > limit }

// capped is n held to a limit, of which 0 is none.
func capped[T int | time.Duration](n, limit T) T {
	if limit > 0 {
		return min(n, limit)
	}
	return n
}

// duration converts a client's milliseconds, which may be negative, huge or NaN.
func duration(ms float64) time.Duration {
	if ms > 0 {
		return time.Duration(min(ms*float64(time.Millisecond), float64(longestTime)))
	}
	return 0
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// count converts a client's number, which may not fit an int.
func count(n uint32) int { return int(min(n, 1<<30)) }

// limit is the tighter of a client's limit and the server's, of which 0 is none.
func limit(client uint32, server int) int { return capped(cmp.Or(count(client), server), server) }
