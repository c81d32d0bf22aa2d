package subscription

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/gopcua/opcua/id"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
	"github.com/uabridge/uabridge/opcua/internal/space"
)

const (
	// maxReads is how many groups are read side by side, so that a large slow one doesn't hold up the others.
	maxReads = 4
	// readTicks is how long a server may be silent about a read.
	readTicks = 6
)

// A result is one read of a group, whose values the group holds.
type result struct {
	group           *group
	items           []*polled
	joined          int
	posted, arrived int64
	err             error
}

// startReads begins the reads that are due, and returns a channel for when the next one is. A group has one
// read under way at most, and this runs only between updates: so reads never pile up, and one is on disk
// before the next begins.
func (s *Stream) startReads(ctx context.Context) <-chan time.Time {
	p := &s.polls
	for p.started && p.underWay < maxReads {
		var next *group
		for _, g := range p.groups {
			if !g.reading && (next == nil || g.due.Before(next.due)) {
				next = g
			}
		}
		if next == nil {
			break
		}
		if wait := time.Until(next.due); wait > 0 {
			if p.timer == nil {
				p.timer = time.NewTimer(wait)
			}
			p.timer.Reset(wait)
			return p.timer.C
		}
		s.startRead(ctx, next)
	}
	return nil
}

func (s *Stream) startRead(ctx context.Context, g *group) {
	if time.Since(g.due) > g.interval/2 { // what was missed isn't made up for
		g.due = time.Now()
	}
	g.due, g.reading, g.quiet = g.due.Add(g.interval), true, 0
	s.polls.underWay++
	items, nodes := g.items, g.nodes
	g.values.ShapeOf = func(node int) reader.Shape { return items[node].Shape }
	go func(r result) {
		r.posted = steadyMS()
		r.err = s.space.Poll(ctx, nodes, &g.values)
		r.arrived = steadyMS()
		s.polls.results <- r
	}(result{group: g, items: items, joined: g.joined})
}

// takeRead puts the values that have changed into the update. After a missed read all go, so that the
// Store sees the values that end the gap.
func (s *Stream) takeRead(ctx context.Context, r result) error {
	g := r.group
	g.reading, g.read, s.polls.heard = false, r.joined, true
	s.polls.underWay--
	if r.err != nil {
		return fmt.Errorf("read the polled tags: %w", r.err)
	}
	var changed []reader.Value // its timestamp may show a step of the clock
	for p, leaves := range r.values() {
		if p.heard && hashOf(leaves) != p.hash {
			changed = leaves
			break
		}
	}
	interval, earliestMS := g.ledger.Interval(), g.ledger.CompleteMS()
	times := s.timesOf(ctx, &g.values, r.posted, r.arrived, changed)
	missed := g.ledger.Read(times, s.keysOf(g))
	s.polls.slowed = s.polls.slowed || g.ledger.Interval() != interval
	publishMS := max(times.PublishMS, s.ledger.ServerMS(r.arrived))
	for p, leaves := range r.values() {
		hash := hashOf(leaves)
		switch {
		case p.heard && hash != p.hash:
			s.addLeaves(p, leaves, earliestMS, publishMS)
		case !p.heard || missed:
			s.addLeaves(p, leaves, 0, publishMS)
		}
		if !p.heard || hash != p.hash {
			s.judgeValue(p, leaves)
		}
		p.heard, p.hash = true, hash
	}
	return nil
}

// values gives the leaves of each item that is still in the group.
func (r *result) values() iter.Seq2[*polled, []reader.Value] {
	return func(yield func(*polled, []reader.Value) bool) {
		for rest := r.group.values.Values; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].Handle == rest[0].Handle {
				n++
			}
			if p := r.items[rest[0].Handle]; p.group == r.group && !yield(p, rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// keysOf gives the keys of a group's tags, or "" if the source has no others.
func (s *Stream) keysOf(g *group) iter.Seq[string] {
	return func(yield func(string) bool) {
		all := len(s.current) == 0 && len(g.items) == len(s.polls.items)
		for _, p := range g.items {
			switch {
			case p.Signal:
			case all:
				yield("")
				return
			case !yield(p.Key):
				return
			}
		}
	}
}

// hashOf leaves out the timestamps, which many servers set anew for each read.
func hashOf(leaves []reader.Value) (hash uint64) {
	for i := range leaves {
		hash = addHash(hash, &leaves[i])
	}
	return hash
}

// addHash adds a leaf, without its status's info bits.
func addHash(hash uint64, v *reader.Value) uint64 {
	mix := func(n uint64) { hash = (hash ^ n) * 0x9E3779B97F4A7C15 }
	mix(uint64(v.Status>>16)<<8 | uint64(v.Kind))
	mix(xxhash.Sum64(v.JSON))
	mix(xxhash.Sum64(v.Raw))
	for _, field := range v.Field {
		mix(xxhash.Sum64String(field))
	}
	return hash ^ hash>>32
}

// addLeaves copies them, since an update that gathers outlasts the group's next read.
func (s *Stream) addLeaves(p *polled, leaves []reader.Value, earliestMS, publishMS int64) {
	leaves = slices.Clone(leaves)
	for i := range leaves {
		v := &leaves[i]
		v.Handle, v.JSON, v.Raw = v.Handle+1, bytes.Clone(v.JSON), bytes.Clone(v.Raw) // 0 would be a note of ours
		s.update.Samples = append(s.update.Samples, Sample{Item: &p.Item, Value: v, EarliestMS: earliestMS, PublishMS: publishMS, Polled: true})
	}
	s.polls.changed = true
}

// judgeValue tells the ledger what a new value says about its item.
func (s *Stream) judgeValue(p *polled, leaves []reader.Value) {
	v := &leaves[0]
	if gone := endsItem(v.Status); gone != p.nodeGone {
		if p.nodeGone = gone; gone && !p.Signal {
			p.group.ledger.Miss(p.Key)
		}
		s.options.Stale()
	}
	if v.Kind == reader.Undecodable && !p.Signal {
		p.group.ledger.Unreadable(p.Key)
		s.setAside(reader.Message{Body: v.Raw}, nil)
	}
}

// offerCursor gives an update with nothing but values that were read a cursor that needn't be stored.
func (s *Stream) offerCursor() {
	if s.polls.changed && s.update.Cursor == nil {
		saved := s.cursorSaved
		s.saveCursor()
		s.cursorSaved, s.update.Optional = saved, len(s.update.Unreadable) == 0
	}
	s.polls.changed = false
}

// awaitsRead reports whether an item hasn't been read since it joined its group.
func (p *polls) awaitsRead() bool {
	return slices.ContainsFunc(p.groups, func(g *group) bool { return g.read != g.joined })
}

// watchReads does for a connection without subscriptions what their keep-alives would: it notices
// silence, and keeps the session from timing out between reads.
func (s *Stream) watchReads(ctx context.Context) error {
	heard := s.polls.heard
	if s.polls.heard = false; !s.polls.started || len(s.state.Subscriptions) > 0 {
		return nil
	}
	limit := readTicks + s.options.Patience
	for _, g := range s.polls.groups {
		if calls := g.values.Calls.Load(); calls != g.calls || !g.reading {
			g.calls, g.quiet = calls, 0
		} else if g.quiet++; g.quiet > limit+int(2*(g.ledger.Interval()-g.interval.Milliseconds())/1000) && len(s.polls.results) == 0 {
			return ErrSilent
		}
	}
	if heard || s.polls.underWay > 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(limit)*tick)
	defer cancel()
	var clock space.Reading
	posted := steadyMS()
	err := s.space.Poll(ctx, []nodeid.ID{nodeid.Numeric(0, id.Server_ServerStatus_CurrentTime)}, &clock)
	if errors.Is(err, context.DeadlineExceeded) {
		return ErrSilent
	} else if err != nil {
		return fmt.Errorf("read the server's clock: %w", err)
	}
	s.ledger.Answered(s.timesOf(ctx, &clock, posted, steadyMS(), nil))
	return nil
}
