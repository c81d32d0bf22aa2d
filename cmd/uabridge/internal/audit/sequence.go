package audit

import "slices"

// What is kept of each topic.
const (
	maxRecent = 16
	maxEpochs = 64
	maxHoles  = 256
)

// relation is how a message relates to those before it in its topic.
type relation int

const (
	fresh relation = iota
	repeat
	newSpool // fresh, and the counts start over with it
)

// run is what has arrived of one epoch: every count from first to last, except for the holes.
type run struct {
	first, last value
	continued   bool // by a later epoch of the same spool
}

// hole is consecutive counts that haven't arrived.
type hole struct {
	first, last     uint64
	fromMS, untilMS int64     // the timestamps of the values on both sides, the earlier one first
	epochs          [2]uint32 // of those values
}

func (h hole) size() uint64 { return h.last - h.first + 1 }

// sequence follows one topic. An epoch and a count together name one value, so several spools can
// write to the topic in any order, as a spare box and a dead one's backlog do.
type sequence struct {
	runs   []run  // of the latest epochs, in the order of their arrival
	holes  []hole // oldest first; the owner keeps them few
	recent []content
}

// add takes the topic's next message. It also reports whether a recent one had the same timestamp
// and another payload.
func (s *sequence) add(v value) (_ relation, conflict bool) {
	known := s.knows(v)
	if !known && v.ms != 0 {
		conflict = slices.ContainsFunc(s.recent, func(c content) bool { return c.ms == v.ms })
		s.recent = keep(s.recent, v.content, maxRecent)
	}
	// A copy may overtake the backlog, so its count says nothing of the values before it.
	if v.numbered && !v.copied {
		if r, placed := s.place(v); placed {
			return r, conflict
		}
	}
	if known {
		return repeat, conflict
	}
	return fresh, conflict
}

func (s *sequence) knows(v value) bool { return v.ms != 0 && slices.Contains(s.recent, v.content) }

// place fails for a value from before our first one, which has no count to compare with.
func (s *sequence) place(v value) (_ relation, placed bool) {
	if s.fill(v) {
		return fresh, true
	}
	switch r := s.runOf(v.epoch); {
	case r == nil:
		return s.begin(v)
	case v.count > r.last.count:
		s.addHole(r.last, v)
		r.last = v
		return fresh, true
	default:
		return repeat, v.count >= r.first.count
	}
}

func (s *sequence) runOf(epoch uint32) *run {
	for i := len(s.runs) - 1; i >= 0; i-- {
		if s.runs[i].first.epoch == epoch {
			return &s.runs[i]
		}
	}
	return nil
}

// begin places the first value of an epoch.
func (s *sequence) begin(v value) (r relation, placed bool) {
	switch before := s.predecessor(v); {
	case before != nil && before.last.count < v.count:
		s.addHole(before.last, v)
		before.continued = true
	case len(s.runs) > 0 && v.count < s.runs[0].first.count && v.ms < s.runs[0].first.ms:
		return fresh, false
	case len(s.runs) > 0:
		r = newSpool
	}
	s.runs = keep(s.runs, run{first: v, last: v}, maxEpochs)
	return r, true
}

// predecessor is the run whose next count v has, or else the last to begin before v's timestamp.
func (s *sequence) predecessor(v value) (found *run) {
	for i := range s.runs {
		switch r := &s.runs[i]; {
		case r.last.count+1 == v.count:
			return r
		case !r.continued && r.first.ms <= v.ms && (found == nil || r.first.ms >= found.first.ms):
			found = r
		}
	}
	return found
}

func (s *sequence) addHole(before, after value) {
	if after.count > before.count+1 {
		s.holes = append(s.holes, hole{
			first: before.count + 1, last: after.count - 1, epochs: [2]uint32{before.epoch, after.epoch},
			fromMS: min(before.ms, after.ms), untilMS: max(before.ms, after.ms),
		})
	}
}

// fill takes a value that comes late, as a retried one does, out of its hole.
func (s *sequence) fill(v value) bool {
	if !v.numbered || v.copied {
		return false
	}
	i := slices.IndexFunc(s.holes, func(h hole) bool {
		return h.first <= v.count && v.count <= h.last &&
			(slices.Contains(h.epochs[:], v.epoch) || h.fromMS < v.ms && v.ms < h.untilMS)
	})
	if i < 0 {
		return false
	}
	before, after := s.holes[i], s.holes[i]
	before.last, after.first = v.count-1, v.count+1
	rest := slices.DeleteFunc([]hole{before, after}, func(h hole) bool { return h.first > h.last })
	s.holes = slices.Replace(s.holes, i, i+1, rest...)
	switch r := s.runOf(v.epoch); {
	case r == nil:
		s.runs = keep(s.runs, run{first: v, last: v, continued: true}, maxEpochs)
	case v.count < r.first.count:
		r.first = v
	case v.count > r.last.count:
		r.last = v
	}
	return true
}

// keep appends item to a list of the latest few.
func keep[T any](list []T, item T, most int) []T {
	if len(list) == most {
		list = slices.Delete(list, 0, 1)
	}
	return append(list, item)
}
