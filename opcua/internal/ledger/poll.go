package ledger

import (
	"iter"
	"slices"
)

const (
	// pacedBy is how many of the last reads show the interval that a server really keeps. Their median
	// does, so that a stall is a gap and not a slower pace.
	pacedBy = 5
	// longestCache is how old the value that a server answers with may be taken to be.
	longestCache = 1000
)

// Poll is the evidence about the items that are read together at one interval.
type Poll struct {
	ledger *Ledger
	last   Moment // when the last read was asked for
	before Moment // how far they were complete before that read

	asked, kept int64 // intervals
	pauses      [pacedBy]int64
	reads       int   // on this connection
	took        int64 // the last read, from request to answer
	fresh       bool  // it has never been read
}

// ResumePoll adds a stored poll. Its next read shows whether any was missed.
func (l *Ledger) ResumePoll(interval int64, mark Mark) *Poll {
	p := &Poll{ledger: l, last: mark.Drained, asked: interval, kept: interval}
	l.polls = append(l.polls, p)
	if l.complete == (Moment{}) {
		l.complete = mark.Drained
	}
	return p
}

// Poll adds a new one. Nothing more counts as complete until Watching.
func (l *Ledger) Poll(interval, now int64) *Poll {
	p := &Poll{ledger: l, last: l.clock.at(now), asked: interval, kept: interval, fresh: true}
	l.polls, l.subscribing = append(l.polls, p), true
	return p
}

// RemovePoll takes away a poll that has no items.
func (l *Ledger) RemovePoll(p *Poll) {
	l.polls = slices.DeleteFunc(l.polls, func(other *Poll) bool { return other == p })
}

// Answered takes a read's times. It shows that a server without subscriptions is there.
func (l *Ledger) Answered(r Response) {
	l.now, l.answered = l.clock.read(r.PublishMS, r.Posted, r.Arrived), true
}

// MissingReads reports whether reads have lately been missed again and again.
func (l *Ledger) MissingReads() bool { return l.recurs(NotPolled) }

// Mark returns what must be stored with the values so far. An earlier one only widens a gap.
func (p *Poll) Mark() Mark { return Mark{Drained: p.last} }

// Interval returns the one that was asked for, or the longer one that the reads really keep.
func (p *Poll) Interval() int64 { return p.kept }

// CompleteMS is the server's time up to which the reads have shown every change that lasted.
func (p *Poll) CompleteMS() int64 { return p.complete().Server }

func (p *Poll) complete() Moment { return p.last.minus(min(p.asked, longestCache)) }

// Read takes a read of all items, and reports whether one was missed before it. Then the keys get a gap;
// "" stands for all of the source's.
//
// The server may have looked at any time between a request and its answer. So the items were out of sight
// from the last request to this answer. That is at most three intervals, or else a gap.
func (p *Poll) Read(r Response, keys iter.Seq[string]) (missed bool) {
	l := p.ledger
	l.Answered(r)
	asked, took := l.clock.at(r.Posted), r.Arrived-r.Posted
	if missed = !p.fresh && l.clock.at(r.Arrived).since(p.last) > 2*p.kept+min(took, p.took, p.kept); missed {
		for key := range keys {
			l.loss(NotPolled, p.complete(), key).until = l.now
		}
	}
	if p.reads > 0 {
		p.pace(asked.since(p.last))
	}
	p.before, p.last, p.took, p.fresh = p.complete(), asked, took, false
	p.reads++
	return missed
}

// pace leaves the kept interval alone while the reads stay near it.
func (p *Poll) pace(pause int64) {
	p.pauses[p.reads%pacedBy] = pause
	sorted := p.pauses
	slices.Sort(sorted[:])
	switch usual := sorted[pacedBy/2]; {
	case usual <= p.asked*5/4:
		p.kept = p.asked
	case usual > p.kept || usual < p.kept*2/3:
		p.kept = (usual*11/10 + 9) / 10 * 10
	}
}

// Unreadable notes a value of the last read that couldn't be decoded.
func (p *Poll) Unreadable(key string) { p.ledger.loss(Undecodable, p.before, key).until = p.ledger.now }

// Miss notes that the last read no longer found an item on the server.
func (p *Poll) Miss(key string) { p.ledger.miss(p.before, key) }

// Leave notes that an item which is still wanted is no longer read here.
func (p *Poll) Leave(key string) { p.ledger.miss(p.complete(), key) }
