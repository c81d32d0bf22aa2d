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

// addSample adds a value, and its quality if that has changed. A status belongs to the whole tag; NaN
// and its like belong to the leaf.
func (in *Ingest) addSample(c *commit, sample *opcua.Sample) {
	if sample.Item.Signal {
		c.signal = true
		return
	}
	t, v := in.tagOf(sample.Item), sample.Value
	leaf, status := &t.series, good
	if v.Field != nil {
		leaf = in.leafOf(t, v.Field, c.overLimit)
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
	if !v.Status.Bad() && v.Kind <= opcua.Text {
		if target = in.seriesOfKind(t, leaf, v.Kind); target != leaf {
			quality = typeChanged
		}
		if target.topic == 0 {
			in.register(t, target, v)
		}
		data = dataOf(v, status)
		ms = in.timeOf(c, t, target, sample, data)
		in.noteTime(c, t, sample, ms)
	}
	changed := false
	if leaf != &t.series {
		changed = in.addQuality(c, t, &t.series, status, ms, sample.PublishMS)
		if quality == status {
			quality = good
		}
	}
	changed = in.addQuality(c, t, leaf, quality, ms, sample.PublishMS) || changed
	if data == nil {
		return
	}
	if deadband := sample.Item.Deadband; deadband > 0 && v.Kind == opcua.Number {
		if !changed && target.topic == target.stored && math.Abs(v.Number-target.number) <= deadband {
			return
		}
	}
	target.number = v.Number
	in.addEntry(c, &target.track, ms, data)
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
