package subscription

import (
	"cmp"
	"slices"
	"time"

	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// How a connection came by its subscriptions.
const (
	Reactivated = "reactivated"
	Transferred = "transferred"
	Anew        = "subscribed"
	Polled      = "polled" // it has none
)

// maxSlowed bounds Report.Slowed.
const maxSlowed = 10

// Report is what the server has granted, which is the protection that the user really has.
type Report struct {
	Resumed       string
	Settled       bool // every wanted item has been created or refused
	Items         int  // subscribed or polled
	Subscriptions int
	Refused       []Refusal
	Publishing    time.Duration // the slowest subscription's
	Delay         time.Duration // for which values gather; 0 if they don't
	Queue         int           // the shortest queue of values; 0 with no such item
	QueueTime     time.Duration // how long the queue that fills first lasts, at the rates seen so far
	Sampling      time.Duration // the slowest that was granted
	Unsampled     bool          // the server queues every change, whatever interval it grants
	Overflowing   bool          // its queues run over again and again
	Slowed        []Slowed      // by their intervals
	Lifetime      time.Duration // how long the server waits for us
	Durable       bool
	Republishes   *bool // whether it keeps a retransmission queue; nil until it has sent something

	Polls           []Slowed // the polled items by their intervals, of which Granted is the real one
	NoSubscriptions bool     // the server has none
	MissingReads    bool     // again and again
}

// Slowed counts the items that were asked for at one interval, and have another or the same.
type Slowed struct {
	Asked, Granted time.Duration
	Items          int
	Example        string // the key that sorts first
}

// Refusal is a wanted item that isn't being watched.
type Refusal struct {
	Key    string
	Status reader.Status
}

// Polled returns how many items are polled, and the longest interval at which they really are.
func (r Report) Polled() (items int, slowest time.Duration) {
	for _, poll := range r.Polls {
		items, slowest = items+poll.Items, max(slowest, poll.Granted)
	}
	return items, slowest
}

// Hold is how long we can be away without a loss of subscribed values.
func (r Report) Hold() time.Duration {
	switch r.Queue {
	case 0:
		return r.Lifetime
	case 1:
		return 0
	}
	return min(max(r.QueueTime-r.Delay, 0), r.Lifetime)
}

// reportRates reports again when the rates at which tags really change have moved the hold, or have
// begun or ceased to be too much.
func (s *Stream) reportRates() {
	moved := s.ledger.Fills() - s.reportedFills
	faults := s.ledger.Overflowing() != s.report.Overflowing || s.ledger.MissingReads() != s.report.MissingReads
	if s.report.Settled && (max(moved, -moved) > s.reportedFills/20 || faults || s.polls.slowed) {
		s.publishReport()
	}
}

func (r *Report) noteSlowed(item *row) {
	at := slices.IndexFunc(r.Slowed, func(s Slowed) bool { return s.Asked == item.Interval && s.Granted == item.Sampling })
	if at < 0 && len(r.Slowed) < maxSlowed {
		r.Slowed = append(r.Slowed, Slowed{item.Interval, item.Sampling, 1, item.Key})
	} else if at >= 0 {
		r.Slowed[at].Items++
		r.Slowed[at].Example = min(r.Slowed[at].Example, item.Key)
	}
}

func bySlowness(a, b Slowed) int {
	return cmp.Or(cmp.Compare(a.Asked, b.Asked), cmp.Compare(a.Granted, b.Granted))
}

func (s *Stream) publishReport() {
	r := &s.report
	r.Subscriptions, r.Durable = len(s.state.Subscriptions), len(s.state.Subscriptions) > 0
	r.Items, r.Queue, r.QueueTime, r.Publishing, r.Lifetime, r.Sampling, r.Slowed = 0, 0, 0, 0, 0, 0, nil
	r.Delay = 0
	for i, sub := range s.state.Subscriptions {
		if sub.Delayed {
			r.Delay = max(r.Delay, sub.Publishing)
		}
		lifetime := sub.Lifetime
		if !sub.Durable { // it could outlive its session, but only by a transfer, which many servers refuse
			lifetime = min(lifetime, s.session.Info().Timeout)
		}
		if i == 0 || lifetime < r.Lifetime {
			r.Lifetime = lifetime
		}
		r.Publishing, r.Durable = max(r.Publishing, sub.Publishing), r.Durable && sub.Durable
	}
	for _, item := range s.current {
		if !item.live() || item.Signal || item.retire != 0 {
			continue
		}
		r.Items++
		if item.Fields != nil {
			continue
		}
		if r.Queue == 0 {
			r.Queue, r.QueueTime = maxQueue, item.lasts()
		}
		r.Queue, r.QueueTime = int(min(uint32(r.Queue), item.Queue)), min(r.QueueTime, item.lasts())
		r.Sampling = max(r.Sampling, item.Sampling)
		if item.Sampling > max(item.Interval+item.Interval/10, assumedSampling) {
			r.noteSlowed(item)
		}
	}
	slices.SortFunc(r.Slowed, bySlowness)
	s.reportPolls(r)
	r.Unsampled, r.Overflowing, s.reportedFills = s.ledger.State().Unsampled, s.ledger.Overflowing(), s.ledger.Fills()
	if s.reportedFills > 0 {
		r.QueueTime = min(r.QueueTime, revised(float64(s.reportedFills)))
	}
	s.options.Report(*r)
}

// reportPolls adds the polled items to a report.
func (s *Stream) reportPolls(r *Report) {
	r.Polls, r.NoSubscriptions, r.MissingReads, s.polls.slowed = nil, s.polls.unsupported != 0, s.ledger.MissingReads(), false
	for _, g := range s.polls.groups {
		poll := Slowed{Asked: g.interval, Granted: time.Duration(g.ledger.Interval()) * time.Millisecond}
		for _, p := range g.items {
			if p.Signal {
				continue
			}
			if poll.Items++; poll.Example == "" || p.Key < poll.Example {
				poll.Example = p.Key
			}
		}
		if poll.Items > 0 {
			r.Polls, r.Items = append(r.Polls, poll), r.Items+poll.Items
		}
	}
	slices.SortFunc(r.Polls, bySlowness)
	if r.Settled && r.Subscriptions == 0 {
		r.Resumed = Polled
	}
}
