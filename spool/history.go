package spool

import (
	"context"
	"slices"
	"time"
)

const (
	// pointsPerKeep is into how many steps Options.Keep is divided.
	pointsPerKeep = 15
	// Past maxPoints, the points that are older than Options.Keep are thinned out.
	// They only narrow a gap.
	maxPoints = pointsPerKeep + 12
	// maxSilence is the most that history ages between two answers of the broker.
	// A longer silence is an outage.
	maxSilence = 30 * time.Second
)

// progress is how far a reader had confirmed at some moment.
type progress struct {
	mark    position
	sent    outboxMark
	gapTime int64 // of its last sent gap
}

func (r *Reader) progress() progress { return progress{r.mark, r.sent, r.gaps.sentTime} }

// A point begins a period of a reader's history.
type point struct {
	progress
	clock int64  // history.clock at its start
	wall  int64  // the latest of our clock's times at a confirmation in the period
	times extent // of what was confirmed in it
}

// history lets a reader go back over what it confirmed. Its first point is
// where the reader began, and its last period is still growing.
type history struct {
	points []point
	clock  int64 // milliseconds in which the broker was answering
	heard  int64 // uptime at its last answer; 0 if there was none since Open
	dirty  bool  // the points have changed; the last period is stored with the marks
}

func (h *history) start(at progress) { *h = history{points: []point{{progress: at}}, dirty: true} }

func (h *history) last() *point { return &h.points[len(h.points)-1] }

func (h *history) confirm(now stamp, times extent) {
	if last := h.last(); times.set {
		last.wall, last.times = max(last.wall, now.wall), last.times.union(times)
	}
}

// age counts the time since the broker's last answer, and begins a period when one is due.
func (h *history) age(now stamp, at progress, keep time.Duration) {
	if h.heard != 0 {
		h.clock += min(now.uptime+1-h.heard, maxSilence.Milliseconds())
	}
	h.heard = now.uptime + 1
	if last := h.last(); last.progress == at || h.clock-last.clock < max(keep/pointsPerKeep, time.Second).Milliseconds() {
		return
	}
	h.points, h.dirty = append(h.points, point{progress: at, clock: h.clock}), true
	if len(h.points) > maxPoints {
		h.thin(h.firstKept(keep))
	}
}

// thin merges the two periods before limit that are shortest for their age.
func (h *history) thin(limit int) {
	best, least := 0, 0.0
	for i := 1; i < limit; i++ {
		length := float64(h.points[i+1].clock-h.points[i-1].clock) / float64(h.clock-h.points[i].clock+1)
		if best == 0 || length < least {
			best, least = i, length
		}
	}
	if best > 0 {
		into, gone := &h.points[best-1], h.points[best]
		into.wall, into.times = max(into.wall, gone.wall), into.times.union(gone.times)
		h.points = slices.Delete(h.points, best, best+1)
	}
}

// firstKept returns the newest point that is at least keep old, or else the oldest.
func (h *history) firstKept(keep time.Duration) int {
	young := slices.IndexFunc(h.points, func(p point) bool { return h.clock-p.clock < keep.Milliseconds() })
	if young < 0 {
		return len(h.points) - 1
	}
	return max(young-1, 0)
}

// kept returns from where the reader would like to have all. It needs mu.
func (r *Reader) kept() progress {
	if r.spool.keep == 0 {
		return r.progress()
	}
	return r.history.points[r.history.firstKept(r.spool.keep)].progress
}

// firstSince returns the first period with a confirmation at that time or later, or
// -1. Our clock may have been set back, so it looks at all that are kept.
func (h *history) firstSince(wall int64, keep time.Duration) int {
	first, kept := -1, h.firstKept(keep)
	for i := len(h.points) - 1; i >= 0; i-- {
		if p := h.points[i]; p.times.set && p.wall >= wall {
			first = i
		} else if p.times.set && i < kept {
			break
		}
	}
	return first
}

func (h *history) put(t *transaction, reader uint64) {
	if !h.dirty {
		return
	}
	var r record
	for _, p := range h.points[:len(h.points)-1] {
		r = r.point(p)
	}
	t.set(numberKey(historyPrefix, reader), r)
	h.dirty = false
}

// Heard says that the broker has answered, which ages what the reader keeps for
// going back. It also takes the destination's state, which is stored with the
// marks: call it before the Confirm that the state covers.
func (r *Reader) Heard(state []byte) {
	r.spool.mu.Lock()
	defer r.spool.mu.Unlock()
	r.history.age(r.spool.now(), r.progress(), r.spool.keep)
	if state != nil {
		r.state = append(r.state[:0], state...)
	}
}

// State returns what Heard or Resend took last, across restarts.
func (r *Reader) State() []byte {
	r.spool.mu.Lock()
	defer r.spool.mu.Unlock()
	return slices.Clone(r.state)
}

// Resend asks a reader for what it has given before.
type Resend struct {
	// Lost asks for all that was confirmed at Since or later, by our clock. What the
	// spool no longer has of that is a gap. Nothing may be out meanwhile.
	Lost  bool
	Since int64
	// Doubted is Lost without the gap, for a broker that may have lost something.
	Doubted bool

	// New says that the broker has nothing of ours. Any request copies all latest values.
	New   bool
	State []byte // the destination's, if not nil
}

// Resend returns once the request is synced.
func (r *Reader) Resend(ctx context.Context, what Resend) error {
	return r.spool.change(ctx, func(t *transaction) {
		if what.State != nil {
			r.state = slices.Clone(what.State)
		}
		if first := r.history.firstSince(what.Since, r.spool.keep); (what.Lost || what.Doubted) && first >= 0 {
			r.goBack(first, what.Lost)
		}
		if what.New && !what.Lost {
			r.startSpansAnew()
		}
		r.copyAll()
		t.force = true
	})
}

// goBack makes the periods from first on undelivered again.
func (r *Reader) goBack(first int, announce bool) {
	s, h := r.spool, &r.history
	have := progress{s.values.trimmed, s.outbox.trimmed, r.gaps.forgottenTime}
	var lost extent
	for _, p := range h.points[first:] {
		s.exposure.recent = s.exposure.recent.union(p.times)
		if p.mark.before(have.mark) || p.sent.ticket < have.sent.ticket || p.gapTime < have.gapTime {
			lost = lost.union(p.times)
		}
	}
	to := h.points[first].progress
	if to.sent.ticket < have.sent.ticket {
		to.sent = have.sent
	}
	r.mark, r.ahead, r.overtaken, r.sent, r.moving = later(to.mark, have.mark), position{}, 0, to.sent, true
	r.gaps.unsend(to.gapTime)
	r.claims.forgetPassed()
	s.values.damaged = position{} // the gaps for damage left out what was confirmed then
	h.points, h.dirty = append(h.points[:first], point{progress: r.progress(), clock: h.clock}), true
	if lost.set && announce {
		r.addGap(Gap{Cause: CauseBrokerLost, From: lost.from, Until: lost.until, Values: -1})
	}
}
