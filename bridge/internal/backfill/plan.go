package backfill

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

const (
	// keptGaps is how many gaps are kept when their work is done. A quiet tag's stretch ends only
	// with its next value.
	keptGaps = 32
	// gapPlay is how far a value's time may lie outside a gap that is still open, in milliseconds.
	gapPlay = 5000
)

// Plan makes the work for one source's updates. One goroutine calls its methods: for each update
// Begin, then any of the others, then Save, and Stored once the commit is durable.
type Plan struct {
	work   *Work
	recent []gap // the last keptGaps

	// These last for one update.
	verdict   opcua.Verdict
	limitMS   int64
	coming    []opcua.Gap // not yet among recent
	added     []gap
	stretches map[string][]Stretch // by tag
	saved     int
}

// Plan reads what the spool has. After a commit that failed, a new one is needed.
func (w *Work) Plan() (*Plan, error) {
	gaps, err := w.loadGaps()
	if err == nil {
		err = errors.Join(w.loadResults(), w.measure())
	}
	return &Plan{work: w, recent: slices.Clone(gaps[max(len(gaps)-keptGaps, 0):])}, err
}

// Begin starts an update. limit is how much of a gap is read, from its end back.
func (p *Plan) Begin(verdict opcua.Verdict, limit time.Duration) {
	p.work.begin(verdict.NowMS)
	p.verdict, p.limitMS, p.added, p.stretches, p.saved = verdict, limit.Milliseconds(), nil, nil, 0
	p.coming = slices.DeleteFunc(slices.Concat(verdict.Gaps, verdict.Open), func(g opcua.Gap) bool { return !p.fills(g) })
}

// fills leaves out what couldn't be decoded: the history would give the same bytes.
func (p *Plan) fills(g opcua.Gap) bool { return p.limitMS > 0 && g.Cause != opcua.Unreadable }

// Awaits reports whether a gap may lie after a tag's value of that time.
func (p *Plan) Awaits(key string, ms int64) bool {
	return slices.ContainsFunc(p.coming, func(g opcua.Gap) bool { return concerns(g.Keys, key) }) ||
		slices.ContainsFunc(p.recent, func(g gap) bool { return ms < g.UntilMS && concerns(g.Keys, key) })
}

// AddStretch keeps the parts of a stretch that may lie in a gap, and returns them in order. From then on
// its topic must count them as used.
func (p *Plan) AddStretch(key string, s Stretch) []spool.Span {
	var parts []spool.Span
	for _, g := range p.coming {
		if concerns(g.Keys, key) {
			parts = appendOverlap(parts, s.Span, s.Until-min(g.LengthMS, p.limitMS)-gapPlay, s.Until)
		}
	}
	for _, g := range p.recent {
		if s.From <= g.UntilMS && concerns(g.Keys, key) {
			parts = appendOverlap(parts, s.Span, g.FromMS, g.UntilMS)
		}
	}
	if len(parts) == 0 || !p.work.hasRoom() {
		return nil
	}
	if p.stretches == nil {
		p.stretches = map[string][]Stretch{}
	}
	parts = merge(parts)
	for _, s.Span = range parts {
		p.stretches[key] = append(p.stretches[key], s)
	}
	return parts
}

func appendOverlap(spans []spool.Span, s spool.Span, from, until int64) []spool.Span {
	if overlap := (spool.Span{From: max(s.From, from), Until: min(s.Until, until)}); overlap.From <= overlap.Until {
		return append(spans, overlap)
	}
	return spans
}

// merge sorts spans, and makes one of those that touch.
func merge(spans []spool.Span) []spool.Span {
	slices.SortFunc(spans, func(a, b spool.Span) int { return cmp.Compare(a.From, b.From) })
	merged := spans[:0]
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && s.From <= merged[last].Until+1 {
			merged[last].Until = max(merged[last].Until, s.Until)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// AddGap takes a gap with the spans that it is announced as.
func (p *Plan) AddGap(g opcua.Gap, spans []spool.Span) {
	if !p.fills(g) || !p.work.hasRoom() {
		return
	}
	for _, s := range spans {
		added := gap{1, g.Cause, max(s.From, s.Until-p.limitMS), s.Until, slices.Sorted(slices.Values(g.Keys)), p.verdict.NowMS}
		if len(p.recent) > 0 {
			added.Number = p.recent[len(p.recent)-1].Number + 1
		}
		p.added, p.recent = append(p.added, added), append(p.recent[max(len(p.recent)+1-keptGaps, 0):], added)
	}
}

// Save gives set the update's work, as keys and values of the spool's state.
func (p *Plan) Save(set func(key string, value []byte)) {
	save := func(key string, value []byte) {
		set(p.work.prefix+key, value)
		p.saved += len(p.work.prefix) + len(key) + len(value)
	}
	for _, g := range p.added {
		text, _ := json.Marshal(g) // numbers and strings can't fail
		save(gapPrefix+digits(g.Number), text)
	}
	for key, all := range p.stretches {
		save(stretchPrefix+key+"\x00"+digits(uint64(all[0].From))+digits(uint64(all[0].Topic)), encode(p.verdict.NowMS, all))
	}
	p.stretches = nil
}

// Stored lets the loop go on to what the update has decided.
func (p *Plan) Stored() { p.work.stored(p.verdict, p.saved) }
