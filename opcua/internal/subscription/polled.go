package subscription

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/ledger"
	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
	"github.com/uabridge/uabridge/opcua/internal/space"
)

// Polling says when an item is read at its interval, and not subscribed to. Its numbers are part of the
// data folder's format.
type Polling uint8

// An event item is never polled.
const (
	PollIfNeeded Polling = iota // the server has no subscriptions
	PollAlways
	PollNever
)

const (
	// polledPrefix is followed by an item's key. It and the JSON are part of the data folder's format.
	polledPrefix = "polled/"
	// groupSerial plus its interval in milliseconds is a group's serial in the cursor.
	groupSerial = 1 << 31
	// An item is read at everyChange if its interval is 0, and at least once in slowestPoll.
	everyChange, slowestPoll = 50 * time.Millisecond, 24 * time.Hour
)

// polled is an item that is read.
type polled struct {
	Item
	Absent bool `json:"absent,omitempty"` // it must not be read for now

	group    *group // nil if it is absent, or no longer wanted
	heard    bool   // on this connection
	hash     uint64 // of its last value and status
	nodeGone bool
}

// A group is the items with one interval, which are read together.
type group struct {
	interval time.Duration
	ledger   *ledger.Poll
	// A read under way has these two as they were. So they only grow, or are replaced.
	items []*polled
	nodes []nodeid.ID

	due          time.Time
	joined, read int  // how many items have joined, and how many had when the last answered read began
	reading      bool // then only that read's goroutine may use values
	values       space.Reading
	calls        int64 // values.Calls at the last tick
	quiet        int   // ticks since that rose
}

// polls is the part of a Stream that reads items.
type polls struct {
	items  map[string]*polled // by key
	groups []*group
	// unsupported is how the server has refused a subscription on this connection, for having none.
	unsupported reader.Status
	resumed     bool // there were stored items
	started     bool // the first plan has made its requests, and so the nodes have been looked at

	timer    *time.Timer
	results  chan result
	underWay int
	heard    bool // a read was answered since the last tick
	changed  bool // the update has values that were read
	slowed   bool // a group's real interval isn't the reported one
}

func pollInterval(item *Item) time.Duration {
	if item.Interval == 0 {
		return everyChange
	}
	return min(max(item.Interval, fastestPublish), slowestPoll).Truncate(time.Millisecond)
}

func (g *group) serial() uint32 { return groupSerial + uint32(g.interval.Milliseconds()) }

// loadPolled reads the polled items from the store. Their groups hold the mark until they are read.
func (s *Stream) loadPolled(positions map[uint32]position) error {
	s.polls = polls{items: map[string]*polled{}, results: make(chan result, maxReads)}
	return s.store.Each(polledPrefix, func(key string, value []byte) error {
		p := &polled{}
		if err := json.Unmarshal(value, p); err != nil {
			return fmt.Errorf("read the stored %s: %w", key, err)
		}
		s.polls.items[p.Key], s.polls.resumed = p, true
		if !p.Absent {
			s.join(p, func(g *group) *ledger.Poll {
				return s.ledger.ResumePoll(g.interval.Milliseconds(), positions[g.serial()].mark)
			})
		}
		return nil
	})
}

// join adds an item to the group of its interval. A new group gets its evidence from begin.
func (s *Stream) join(p *polled, begin func(*group) *ledger.Poll) {
	interval := pollInterval(&p.Item)
	at := slices.IndexFunc(s.polls.groups, func(g *group) bool { return g.interval == interval })
	if at < 0 {
		g := &group{interval: interval}
		g.ledger = begin(g)
		at, s.polls.groups = len(s.polls.groups), append(s.polls.groups, g)
	}
	g := s.polls.groups[at]
	p.group, g.items, g.nodes, g.due = g, append(g.items, p), append(g.nodes, p.Node), time.Time{}
	g.joined++
}

// trySubscribing makes the first subscription, which shows whether the server has any. An empty one
// still shows that the server lives.
func (s *Stream) trySubscribing(ctx context.Context) error {
	if !s.plan.subscribes || len(s.state.Subscriptions) > 0 || s.polls.unsupported != 0 {
		return nil
	}
	_, err := s.subscribe(ctx)
	if status, _ := s.refusal(err); unsupported(status) {
		s.polls.unsupported = reader.Status(status)
		return nil
	}
	return err
}

func unsupported(status ua.StatusCode) bool {
	return status == ua.StatusBadServiceUnsupported || status == ua.StatusBadNotSupported || status == ua.StatusBadNotImplemented
}

// planPolled reports whether an item is to be read. One that changes its way may lose a value in
// between, so it is missing until it has had a first value.
func (s *Stream) planPolled(item *Item) bool {
	old := s.polls.items[item.Key]
	reads := item.Fields == nil && (item.Poll == PollAlways || item.Poll == PollIfNeeded && s.polls.unsupported != 0)
	if old != nil && old.group != nil && !old.Signal && (!reads || item.Skip.Bad() || pollInterval(item) != old.group.interval) {
		old.group.ledger.Leave(old.Key)
	}
	switch {
	case old != nil && item.Skip.Bad():
		if !old.Absent {
			old.Absent, old.group = true, nil
			s.update.set(polledPrefix+old.Key, mustJSON(old))
		}
		return false
	case old != nil && !reads:
		s.forgetPolled(old)
		s.addAbsent(old.Item)
		return false
	case !reads || item.Skip.Bad():
		return false
	}
	s.unsubscribe(s.current[item.Key])
	if old != nil && !old.Absent && old.watchesLike(item) && old.Label == item.Label && old.Deadband == item.Deadband {
		return true
	}
	s.forgetPolled(old)
	p := &polled{Item: *item}
	s.polls.items[p.Key] = p
	s.join(p, func(g *group) *ledger.Poll { return s.ledger.Poll(g.interval.Milliseconds(), steadyMS()) })
	s.update.set(polledPrefix+p.Key, mustJSON(p))
	return true
}

// unsubscribe gives up the rows of an item that is read from now on. What they still have in their queues
// would come after newer values.
func (s *Stream) unsubscribe(newest *row) {
	for r := newest; r != nil; r = r.older {
		if r.polled = true; r.sub != nil && !r.Signal {
			s.ledger.Miss(r.sub.ledger, &r.ledger, r.Key)
		}
	}
	s.retire(newest, false)
}

func (s *Stream) forgetPolled(p *polled) {
	if p != nil {
		p.group = nil
		delete(s.polls.items, p.Key)
		s.update.set(polledPrefix+p.Key, nil)
	}
}

// regroup ends a plan's changes: it drops the items that aren't wanted, and the groups that have none.
func (s *Stream) regroup(wanted map[string]struct{}) {
	for key, p := range s.polls.items {
		if _, ok := wanted[key]; ok {
			continue
		}
		if !p.Signal {
			s.update.Left = append(s.update.Left, key)
		}
		if p.hasValues() && p.group != nil && !p.heard { // no read will show what was missed before this connection
			p.group.ledger.Leave(key)
		}
		s.forgetPolled(p)
	}
	s.polls.groups = slices.DeleteFunc(s.polls.groups, func(g *group) bool {
		all := g.items
		g.items, g.nodes = nil, nil
		for _, p := range all {
			if p.group == g {
				g.items, g.nodes = append(g.items, p), append(g.nodes, p.Node)
			}
		}
		if g.items == nil {
			s.ledger.RemovePoll(g.ledger)
		}
		return g.items == nil
	})
	if len(s.update.State) > 0 { // a stored item's group has its mark
		s.saveCursor()
	}
}
