package ingest

import (
	"math"
	"slices"

	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/opcua"
)

// The qualities that aren't the name of a status or a kind.
const (
	good        = "Good"
	typeChanged = "TypeChanged"
	removed     = "Removed"
)

// addSample adds what a sample becomes in its tag's shape.
func (in *Ingest) addSample(c *commit, sample *opcua.Sample) {
	if sample.Item.Signal {
		c.signal = true
		return
	}
	t := in.tagOf(sample.Item)
	t.hash = sample.Item.Hash
	if t.shaper == nil {
		in.addValue(c, t, sample)
		return
	}
	shaped, values := *sample, t.shaper.Apply(sample.Value, &in.shaped)
	for i := range values {
		shaped.Value = &values[i]
		in.addValue(c, t, &shaped)
	}
}

// addValue adds a value, and its quality if that has changed. A status belongs to the whole tag; NaN
// and its like belong to the leaf.
func (in *Ingest) addValue(c *commit, t *tag, sample *opcua.Sample) {
	v := sample.Value
	leaf, status := &t.series, good
	if v.Field != nil {
		leaf = in.leafOf(c, t, sample.Item, v.Field)
	}
	if c.overLimit && !leaf.known {
		in.drop(c, t, in.ownTime(sample))
		return
	}
	if v.Status != 0 {
		status = v.Status.String()
	}
	ms, quality, target := in.ownTime(sample), qualityOf(v, status), leaf
	leaf.known = true
	var data []byte
	unchanged := false
	if !v.Status.Bad() && v.Kind <= opcua.Text {
		if target = in.seriesOfKind(t, leaf, v.Kind); target != leaf {
			quality = typeChanged
		}
		if target.topic == 0 {
			in.register(t, target, v)
		}
		data = dataOf(v, status)
		ms = in.timeOf(c, t, target, sample, data)
		// The timestamp of a value that was read again may be the read's, or any other.
		unchanged = sample.Polled && target.topic == target.stored && contentHash(data) == target.hash
		if !unchanged {
			in.noteTime(c, t, sample, ms)
		}
	}
	changed := false
	if leaf != &t.series {
		changed = in.addQuality(c, t, &t.series, status, ms, sample.PublishMS)
		if quality == status {
			quality = good
		}
	}
	changed = in.addQuality(c, t, leaf, quality, ms, sample.PublishMS) || changed
	if data == nil || !changed && (unchanged || t.withinDeadband(target, sample)) && !in.endsStretch(t, target, sample) {
		return
	}
	if t.history && target == leaf {
		in.addWithStretch(c, t, target, sample, ms, data)
	} else {
		in.addEntry(c, &target.track, ms, data)
	}
	target.number, target.storedAt = v.Number, sample.PublishMS
}

// withinDeadband reports whether a value is too near the last one to be sent. For a bit that means the
// same. A scaled item's first value always goes, since the last one may have had another scale.
func (t *tag) withinDeadband(s *series, sample *opcua.Sample) bool {
	if s.topic != s.stored || t.shaper != nil && !t.shaper.Splits() && sample.EarliestMS == 0 {
		return false
	}
	return math.Abs(sample.Value.Number-s.number) <= t.deadband(sample.Item, sample.Value)
}

// deadband returns how near to the last value a shaped one isn't sent. It is negative if any is.
func (t *tag) deadband(item *opcua.Item, v *opcua.Value) float64 {
	switch splits := t.shaper.Splits(); {
	case splits && v.Kind == opcua.Bool && v.Field != nil:
		return 0
	case !splits && item.Deadband > 0 && v.Kind == opcua.Number:
		return item.Deadband
	}
	return -1
}

func qualityOf(v *opcua.Value, status string) string {
	switch {
	case v.Kind <= opcua.Text || v.Status.Bad():
		return status
	case v.Kind == opcua.Undecodable:
		return "BadDecodingError"
	}
	return v.Kind.String()
}

// addQuality adds a quality if it is a change, and reports whether it was.
func (in *Ingest) addQuality(c *commit, t *tag, s *series, quality string, ms, publishMS int64) bool {
	if quality == s.quality {
		return false
	}
	if s.qualities == nil {
		s.qualities = in.qualityTrack(t.location, s.name)
	}
	if ms < s.qualities.original { // a value that comes back unchanged has its old timestamp
		ms = publishMS - t.lag
	}
	if s.quality == removed {
		in.addReturn(c, t, s.qualities.original, publishMS)
	}
	s.quality = quality
	in.addEntry(c, s.qualities, ms, []byte(`"`+quality+`"`))
	return true
}

func dataOf(v *opcua.Value, status string) []byte {
	if status == good && v.Raw == nil && !v.Opaque {
		return slices.Clip(v.JSON)
	}
	data := slices.Clone(v.JSON)
	if status != good {
		data = entry.AppendExtra(data, entry.Status, []byte(status))
	}
	if v.Raw != nil {
		data = entry.AppendExtra(data, entry.OriginalBytes, v.Raw)
	}
	if v.Opaque {
		data = entry.AppendExtra(data, entry.Opaque, []byte("true"))
	}
	return data
}
