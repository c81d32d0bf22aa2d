package audit

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/uabridge/uabridge/uns"
)

const (
	maxSpans = 10_000 // of one source
	// missedBeats is how many heartbeats may be absent, or bring no progress, before that is reported.
	missedBeats = 3
	// minStall keeps a short heartbeat interval from making a server's slow publishing look like a stall.
	minStall = time.Minute
)

// Span is a stretch of the values' own time, with both ends.
type Span struct {
	FromMS  int64 `json:"from_ms"`
	UntilMS int64 `json:"until_ms"`
}

func compareSpans(a, b Span) int {
	return cmp.Or(cmp.Compare(a.FromMS, b.FromMS), cmp.Compare(a.UntilMS, b.UntilMS))
}

func (s Span) overlaps(other Span) bool {
	return s.FromMS <= other.UntilMS && other.FromMS <= s.UntilMS
}

// claim is a span that heartbeats call complete, as far as it has grown.
type claim struct {
	Span
	spoolID   string
	firstSent time.Time
	stepped   bool // a later claim has the same spool, whose bridge accounts for the time between
}

type claimKey struct {
	spoolID string
	fromMS  int64
}

// heartbeats follows one source's.
type heartbeats struct {
	last           uns.Heartbeat
	lastSent       time.Time // zero if there was none
	replayed       bool      // there were only late ones
	lastProgress   time.Time // when a claim last grew, or the first heartbeat was sent
	claims         []*claim  // in the order of their arrival
	byKey          map[claimKey]*claim
	newestOfSpools map[string]*claim
}

// add takes the span of a late heartbeat, which `spool send` made, but no sign of life from it.
func (h *heartbeats) add(beat uns.Heartbeat, sent time.Time, late bool) error {
	if h.byKey == nil {
		h.lastProgress, h.byKey, h.newestOfSpools = sent, map[claimKey]*claim{}, map[string]*claim{}
	}
	if !late {
		h.last, h.lastSent, h.replayed = beat, sent, false
	} else if h.lastSent.IsZero() {
		h.last, h.lastSent, h.replayed = beat, time.UnixMilli(beat.TimestampMS), true
	}
	if beat.CompleteFromMS == nil || beat.CompleteUntilMS == nil || *beat.CompleteUntilMS < *beat.CompleteFromMS {
		return nil
	}
	key := claimKey{beat.SpoolID, *beat.CompleteFromMS}
	if c := h.byKey[key]; c != nil {
		if *beat.CompleteUntilMS > c.UntilMS {
			c.UntilMS, h.lastProgress = *beat.CompleteUntilMS, sent
		}
		return nil
	}
	if len(h.claims) == maxSpans {
		return fmt.Errorf("a source's heartbeats have more than %d spans from that time on: audit a later range", maxSpans)
	}
	c := &claim{Span: Span{key.fromMS, *beat.CompleteUntilMS}, spoolID: key.spoolID, firstSent: sent}
	if before := h.newestOfSpools[c.spoolID]; before != nil && c.spoolID != "" {
		before.stepped = true
	}
	h.claims, h.byKey[key], h.newestOfSpools[c.spoolID], h.lastProgress = append(h.claims, c), c, c, sent
	return nil
}

// Patience is how long after a heartbeat its source counts as alive. It bounds every_ms, which anybody may have written.
func Patience(beat uns.Heartbeat) time.Duration {
	return missedBeats * time.Duration(min(max(beat.EveryMS, 1000), 24*time.Hour.Milliseconds())) * time.Millisecond
}

func (h *heartbeats) stoppedBy(end time.Time) bool {
	return h.replayed || !h.lastSent.IsZero() && end.Sub(h.lastSent) > Patience(h.last)
}

// behindAt reports whether the heartbeats go on, and their span is stuck before end or has a backlog to catch up on.
func (h *heartbeats) behindAt(end time.Time) bool {
	limit := max(Patience(h.last), minStall)
	until := h.completeUntil()
	catchingUp := h.last.CatchUpS != nil && float64(*h.last.CatchUpS) > limit.Seconds()
	return until != nil && *until < end.UnixMilli() && (catchingUp || h.lastSent.Sub(h.lastProgress) > limit)
}

// completeUntil doesn't go by arrival between spools: a dead box's last heartbeat may follow the spare's.
func (h *heartbeats) completeUntil() (until *int64) {
	for _, c := range h.claims {
		if !c.stepped && (until == nil || c.UntilMS > *until) {
			until = &c.UntilMS
		}
	}
	return until
}

func (h *heartbeats) spans() (spans []Span) {
	for _, c := range h.claims {
		spans = append(spans, c.Span)
	}
	return spans
}

// handovers returns, merged, the times from the end of one spool's claims to the next claim of another. It
// leaves out those that neither touch the range nor came to light in it.
func (h *heartbeats) handovers(from, until time.Time) (between []Span) {
	for _, ended := range h.claims {
		if ended.stepped {
			continue
		}
		var next *claim
		for _, c := range h.claims {
			otherSpool := c.spoolID != ended.spoolID || c.spoolID == ""
			if otherSpool && c.UntilMS > ended.UntilMS && (next == nil || c.FromMS < next.FromMS) {
				next = c
			}
		}
		if next == nil || next.FromMS <= ended.UntilMS+1 {
			continue
		}
		span := Span{ended.UntilMS + 1, next.FromMS - 1}
		sentInRange := func(c *claim) bool { return !c.firstSent.Before(from) && !c.firstSent.After(until) }
		if sentInRange(next) || sentInRange(ended) || span.overlaps(Span{from.UnixMilli(), until.UnixMilli()}) {
			between = append(between, span)
		}
	}
	return merge(between)
}

// merge sorts spans, and joins those that overlap.
func merge(spans []Span) (merged []Span) {
	for _, s := range slices.SortedFunc(slices.Values(spans), compareSpans) {
		if last := len(merged) - 1; last >= 0 && s.FromMS <= merged[last].UntilMS {
			merged[last].UntilMS = max(merged[last].UntilMS, s.UntilMS)
		} else if s.FromMS <= s.UntilMS {
			merged = append(merged, s)
		}
	}
	return merged
}

// overlapping returns those of the merged spans that s touches.
func overlapping(merged []Span, s Span) []Span {
	first := sort.Search(len(merged), func(i int) bool { return merged[i].UntilMS >= s.FromMS })
	merged = merged[first:]
	return merged[:sort.Search(len(merged), func(i int) bool { return merged[i].FromMS > s.UntilMS })]
}

// subtract returns what the merged spans of cover leave of spans.
func subtract(spans, cover []Span) (rest []Span) {
	for _, s := range spans {
		for _, c := range overlapping(cover, s) {
			if c.FromMS > s.FromMS {
				rest = append(rest, Span{s.FromMS, c.FromMS - 1})
			}
			s.FromMS = min(c.UntilMS, s.UntilMS) + 1
		}
		if s.FromMS <= s.UntilMS {
			rest = append(rest, s)
		}
	}
	return rest
}
