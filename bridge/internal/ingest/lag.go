package ingest

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

const (
	// A tag's lag is an upper bound. It stays until it is lagPlay too high, so that it covers a lag that
	// varies. It is then too high by no more than lagError. Both are milliseconds.
	lagPlay, lagError = 3000, 5000
	// changingFor is how long after its last change a tag's lag counts.
	changingFor = 5 * time.Minute
	// queueDelay is how long a busy server may take from a value's timestamp to its queue, just once
	// and so with no lag to show it.
	queueDelay = 100
	// maxGapSpans bounds the spans that one gap is announced as.
	maxGapSpans = 8
)

// lags are how far the timestamps of a source's tags are behind its server's clock, in milliseconds.
type lags struct {
	Least int64 `json:"least"`
	Most  int64 `json:"most"`
}

func (r *record) usualLags() lags { return *cmp.Or(r.Lags, &lags{}) }

// A tag's lag is stored among the times, as a varint, if it isn't 0. It may first change again in a gap.
func (in *Ingest) lagKey(key string) string { return timesPrefix + in.name + "/lag/" + key }

func (in *Ingest) storedLag(key string) int64 {
	lag, _ := binary.Varint(in.times[in.lagKey(key)])
	return lag
}

// storedLags returns those of the tags with the sorted keys, or of all for nil.
func (in *Ingest) storedLags(keys []string) (lags []int64) {
	prefix := in.lagKey("")
	for stored, data := range in.times {
		if key, isLag := strings.CutPrefix(stored, prefix); isLag && data != nil {
			if _, named := slices.BinarySearch(keys, key); named || keys == nil {
				lags = append(lags, in.storedLag(key))
			}
		}
	}
	return lags
}

func (in *Ingest) setLag(c *commit, t *tag, lag int64) {
	if lag == 0 && !in.record.OnTime {
		in.record.OnTime, c.recordChanged = true, true
	}
	if lag == t.lag {
		return
	}
	var data []byte
	if t.lag = lag; lag != 0 {
		data = binary.AppendVarint(nil, lag)
	}
	key := in.lagKey(t.key)
	in.times[key] = data
	c.set(key, data)
}

// noteTime learns from a value's timestamp. The change came between two times that the server told, so
// a timestamp outside them shows how far the tag's clock is off.
func (in *Ingest) noteTime(c *commit, t *tag, sample *opcua.Sample, ms int64) {
	previous := t.newest
	if ms == previous {
		t.newestAt = cmp.Or(t.newestAt, sample.PublishMS)
	} else {
		if t.claim != in.span.claims || t.before == 0 {
			t.before, t.claim = previous, in.span.claims
		}
		t.newest, t.newestAt = ms, sample.PublishMS
	}
	if sample.EarliestMS == 0 || sample.EarliestMS > sample.PublishMS || ms == previous {
		return
	}
	least, most := sample.EarliestMS-ms, sample.PublishMS-ms
	if ms%1000 == 0 && previous%1000 == 0 { // the next change may have waited almost a second longer
		least, most = least+1000, most+1000
	}
	lag := lagWithin(t.lag, least, most)
	in.span.lagsMoved = in.span.lagsMoved || lag != t.lag || c.uptime-t.changed > changingFor || t.changed == 0
	t.changed = c.uptime
	in.setLag(c, t, lag)
}

// lagWithin returns a lag that fits what a timestamp has shown: the last one, if it can.
func lagWithin(last, least, most int64) int64 {
	switch play := min(distance(last, 0), lagPlay); {
	case last >= least && last <= most+play+1:
		return last
	case least <= 0 && most >= 0:
		return 0
	}
	return most
}

// measureLags returns the lags of the tags that have changed lately, or nil if none has.
func (in *Ingest) measureLags(uptime time.Duration) (found *lags) {
	for _, t := range in.tags {
		switch {
		case t.changed == 0 || uptime-t.changed > changingFor:
		case found == nil:
			found = &lags{t.lag, t.lag}
		default:
			found.Least, found.Most = min(found.Least, t.lag), max(found.Most, t.lag)
		}
	}
	return found
}

// latestOwn returns the latest timestamp that a tag with that lag can give at a time of the server's.
func latestOwn(serverMS, lag int64) int64 {
	if lag < 0 { // one of a few milliseconds, as from an estimate of the server's clock, has as little play
		return serverMS - lag + lagError - max(lagPlay+lag, 0)
	}
	return serverMS - lag + min(lag, lagError)
}

// addGap announces a gap at each location that it concerns, as the timestamps that the lost values
// would have had.
func (in *Ingest) addGap(c *commit, gap opcua.Gap) {
	var concerned []*tag
	names := map[string][]string{}
	for _, key := range gap.Keys {
		location := in.locationOf(key)
		names[location] = append(names[location], tags.Name(key))
		if t := in.tags[key]; t != nil {
			concerned = append(concerned, t)
		}
	}
	if gap.Keys == nil {
		for _, location := range in.settings.Locations {
			names[location] = nil
		}
		concerned = slices.Collect(maps.Values(in.tags))
	}
	gap.FromMS, gap.LengthMS = gap.FromMS-queueDelay, gap.LengthMS+queueDelay
	spans := in.ownSpans(gap, concerned)
	if in.mayHaveHistory(concerned) {
		in.plan.AddGap(gap, spans)
	}
	for _, location := range slices.Sorted(maps.Keys(names)) {
		for _, s := range spans {
			c.Gaps = append(c.Gaps, spool.Gap{
				Location: location, Source: in.name, Cause: gap.Cause, From: s.From, Until: s.Until, Values: -1, Tags: names[location],
			})
		}
	}
}

// ownSpans counts a gap's length on from its start, by the lags from before it, and back from its end,
// by those since. The two are one unless a clock was set in between. Where a tag's first value after the
// gap lies in neither, its clock is off in a way that no change has shown yet: what was lost then lies
// within the gap's length before that value.
func (in *Ingest) ownSpans(gap opcua.Gap, concerned []*tag) []spool.Span {
	after := func(lag int64) spool.Span {
		return spool.Span{From: gap.UntilMS - gap.LengthMS - lag, Until: latestOwn(gap.UntilMS, lag)}
	}
	var spans []spool.Span
	usual, seen := in.record.usualLags(), map[int64]bool{}
	unknown := len(concerned) == 0
	for _, t := range concerned {
		moved := t.claim == in.span.claims && t.before != 0
		known := t.changed != 0 || t.lag != 0 || isEvents(t.key) // most events are the server's own
		if known && !seen[t.lag] {
			seen[t.lag], spans = true, append(spans, after(t.lag))
		}
		explains := func(lag int64) bool { return after(lag).From <= t.newest && t.newest <= after(lag).Until }
		expected := explains(t.lag)
		if !known {
			expected = explains(usual.Least) || explains(usual.Most)
		}
		shifted := t.claim == in.span.claims && t.last-t.original > 1000
		switch {
		case shifted && t.changed == 0: // a restarted server may bring an old value back
			unknown = true
		case moved && !expected:
			from := t.newest - gap.LengthMS
			if t.before < t.newest {
				from = max(from, t.before)
			}
			spans = append(spans, spool.Span{From: from, Until: t.newest})
		case t.changed == 0:
			unknown = true
		}
		if shifted && t.changed != 0 { // as the lost values would have been
			spans = append(spans, spool.Span{From: t.last - min(gap.LengthMS, t.last-t.original), Until: t.last})
		}
	}
	if !slices.ContainsFunc(concerned, func(t *tag) bool { return t.listed }) { // the tags haven't been looked up yet
		unknown = true
		for _, lag := range in.storedLags(gap.Keys) {
			spans = append(spans, after(lag))
		}
	}
	before := []int64{usual.Least, usual.Most}
	if unknown {
		if in.record.OnTime {
			before = append(before, 0)
		}
		for _, lag := range before {
			spans = append(spans, after(lag))
		}
	} else if in.record.Lags == nil { // none was noted before the gap, so those since stand in
		before = slices.Collect(maps.Keys(seen))
	}
	for _, lag := range before {
		spans = append(spans, spool.Span{From: gap.FromMS - lag, Until: latestOwn(gap.FromMS+gap.LengthMS, lag)})
	}
	return join(spans)
}

// join makes one of spans that overlap or nearly do, and of the closest until maxGapSpans are left.
func join(spans []spool.Span) []spool.Span {
	slices.SortFunc(spans, func(a, b spool.Span) int { return cmp.Compare(a.From, b.From) })
	for within := int64(1000); ; within *= 2 {
		joined := spans[:1]
		for _, s := range spans[1:] {
			if last := &joined[len(joined)-1]; s.From-last.Until <= within {
				last.Until = max(last.Until, s.Until)
			} else {
				joined = append(joined, s)
			}
		}
		if spans = joined; len(spans) <= maxGapSpans {
			return spans
		}
	}
}
