package sim

import (
	"maps"
	"slices"
	"time"
)

// Stats is the server's side of the story. Counts run on across restarts.
type Stats struct {
	// At present.
	OpenConnections int
	Sessions        int
	Subscriptions   []Subscription // by id
	Items           int
	PublishRequests int // waiting for something to publish
	Queued          int // values and events in the items' queues
	Unacknowledged  int // messages in the retransmission queues

	// Since the server was made.
	Connections        int            // attempts
	Renewals           int            // of a channel's token
	Requests           map[string]int // by service
	SessionsCreated    int
	Reactivations      int // of a session, on another channel
	Transfers          int // of a subscription
	Notifications      int // messages sent or dropped, not counting keep-alives and Republish
	Values             int64
	KeepAlives         int
	Republished        int
	Overflows          int64 // values and events that a full queue has discarded
	Acknowledgements   int   // received, whether or not the message was still kept
	AcknowledgedValues int64 // in the kept messages that were acknowledged

	Passwords          []string // each different one received, right or wrong
	SessionTokens      []string // of the present sessions
	ClientCertificates [][]byte // each different one shown, as DER
}

// A Subscription is the state of one subscription.
type Subscription struct {
	ID                 uint32
	Interval, Lifetime time.Duration
	KeepAlive          time.Duration
	Durable            bool
	Items              int
	Sent, Acknowledged uint32   // the latest sequence numbers, or 0
	Unacknowledged     []uint32 // in the retransmission queue
}

// Stats returns a copy of what the server has seen and now holds.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Requests = maps.Clone(stats.Requests)
	stats.Passwords = slices.Clone(stats.Passwords)
	stats.ClientCertificates = slices.Clone(stats.ClientCertificates)
	stats.OpenConnections, stats.Sessions, stats.Items = len(s.connections), len(s.sessions), s.items
	for _, session := range s.sessions {
		stats.SessionTokens = append(stats.SessionTokens, session.token)
		stats.PublishRequests += len(session.waiting)
	}
	for _, id := range slices.Sorted(maps.Keys(s.subscriptions)) {
		sub := s.subscriptions[id]
		stats.Unacknowledged += len(sub.kept)
		for _, it := range sub.ready {
			stats.Queued += len(it.queue)
		}
		stats.Subscriptions = append(stats.Subscriptions, Subscription{
			ID: id, Interval: sub.interval, Lifetime: sub.interval * time.Duration(sub.lifetimeCount), Durable: sub.durable > 0,
			KeepAlive: sub.interval * time.Duration(sub.keepAliveCount),
			Items:     len(sub.items), Sent: sub.sent, Acknowledged: sub.acknowledged, Unacknowledged: sub.available(),
		})
	}
	return stats
}
