package audit

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/uabridge/uabridge/uns"
)

// Report is an Audit's result.
type Report struct {
	From    time.Time `json:"from"`
	Until   time.Time `json:"until"`
	OK      bool      `json:"ok"` // nothing is missing without a gap, and nothing conflicts
	Sources []Source  `json:"sources"`
	Foreign uint64    `json:"foreign"` // messages whose key is no UNS topic
}

// The states of a Source, from best to worst.
const (
	Unchecked  = "unchecked" // it has neither numbered messages nor heartbeats
	Complete   = "complete"  // as far as its heartbeats say, and nothing speaks against them
	Unproven   = "unproven"  // no loss shows, but not every loss would
	Announced  = "gaps"      // all that is known to be lost is announced
	Behind     = "behind"    // its heartbeats go on, but aren't complete up to the range's end
	Stopped    = "stopped"   // its heartbeats have ended
	Conflicted = "conflicts"
	Missing    = "missing"
)

// Source is what was found under one location.
type Source struct {
	Name       string `json:"source"`
	State      string `json:"state"`
	Topics     int    `json:"topics"`
	Values     uint64 `json:"values"`     // each counted once
	Repeated   uint64 `json:"repeated"`   // sent twice, which does no harm
	Copies     uint64 `json:"copies"`     // current values that were sent again on purpose
	Unnumbered uint64 `json:"unnumbered"` // such as other producers' messages
	Announced  uint64 `json:"announced"`  // stored, absent, and inside a gap
	Missing    uint64 `json:"missing"`    // stored, absent, and inside no gap
	Conflicts  uint64 `json:"conflicts"`  // second contents under one topic and timestamp

	CompleteUntilMS *int64 `json:"complete_until_ms"`       // the end of the newest span; nil if no heartbeat has one
	LastHeartbeatMS *int64 `json:"last_heartbeat_ms"`       // when it was sent
	Stopped         bool   `json:"stopped"`                 // its heartbeats ended before the range did
	Spans           []Span `json:"spans,omitempty"`         // that heartbeats call complete
	MissingSpans    []Span `json:"missing_spans,omitempty"` // between two of those, and inside no gap

	Gaps           []uns.Gap       `json:"gaps,omitempty"`
	Recovered      []uns.Recovered `json:"recovered,omitempty"` // from the server's history; the gaps stand
	FirstHoles     []Hole          `json:"first_holes,omitempty"`
	FirstConflicts []Conflict      `json:"first_conflicts,omitempty"`
	NewSpools      []uint32        `json:"new_spool_epochs,omitempty"` // the starts with which counts went back
}

// Hole is values that are missing between two timestamps.
type Hole struct {
	Topic    string `json:"topic"`
	Values   uint64 `json:"values"`
	AfterMS  int64  `json:"after_ms"`
	BeforeMS int64  `json:"before_ms"`
}

// Conflict is a topic and timestamp with two contents.
type Conflict struct {
	Topic       string `json:"topic"`
	TimestampMS int64  `json:"timestamp_ms"`
}

// Evidence is what the messages can't tell.
type Evidence struct {
	ReadAt time.Time // when the reading began: no heartbeat after that is due
	// Lossy says that the broker deletes messages in a way that may leave no hole, as compaction does.
	Lossy bool
}

// Finish ends the Audit.
func (a *Audit) Finish(e Evidence) Report {
	for _, name := range slices.Sorted(maps.Keys(a.topics)) {
		t := a.topics[name]
		for _, h := range t.holes {
			t.judge(h)
		}
	}
	end := slices.MinFunc([]time.Time{a.until, e.ReadAt}, time.Time.Compare)
	report := Report{From: a.from, Until: a.until, OK: true, Sources: []Source{}, Foreign: a.foreign}
	for _, name := range slices.Sorted(maps.Keys(a.sources)) {
		s := a.sources[name]
		s.judgeSpans(a.from, a.until)
		s.listGaps()
		s.listRecovered(a.until)
		s.Stopped = s.heartbeats.stoppedBy(end)
		s.State = s.state(end, e.Lossy)
		if s.active || s.State == Missing || len(s.Gaps) > 0 {
			report.Sources = append(report.Sources, s.Source)
			report.OK = report.OK && s.State != Missing && s.State != Conflicted
		}
	}
	return report
}

// judgeSpans finds the time between two spools that no gap for all tags covers.
func (s *source) judgeSpans(from, until time.Time) {
	h := &s.heartbeats
	if h.lastSent.IsZero() {
		return
	}
	s.Spans, s.CompleteUntilMS, s.LastHeartbeatMS = h.spans(), h.completeUntil(), new(h.lastSent.UnixMilli())
	between, cover := h.handovers(from, until), h.spans()
	for _, g := range s.gaps {
		if span := (Span{g.FromMS, g.UntilMS}); g.Tags == nil && len(overlapping(between, span)) > 0 {
			g.listed, cover = true, append(cover, span)
		}
	}
	s.MissingSpans = subtract(between, merge(cover))
}

func (s *source) listGaps() {
	for _, g := range s.gaps {
		if g.listed {
			s.Gaps = append(s.Gaps, g.Gap)
		}
	}
	slices.SortStableFunc(s.Gaps, func(a, b uns.Gap) int { return cmp.Compare(a.FromMS, b.FromMS) })
}

func (s *source) state(end time.Time, lossy bool) string {
	switch {
	case s.Missing > 0 || len(s.MissingSpans) > 0:
		return Missing
	case s.Conflicts > 0:
		return Conflicted
	case s.Stopped:
		return Stopped
	case s.heartbeats.behindAt(end):
		return Behind
	case len(s.Gaps) > 0:
		return Announced
	case s.CompleteUntilMS != nil && !lossy:
		return Complete
	case s.Values > 0 || s.LastHeartbeatMS != nil:
		return Unproven
	}
	return Unchecked
}
