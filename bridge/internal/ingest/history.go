package ingest

import (
	"cmp"
	"math"
	"slices"

	"github.com/uabridge/uabridge/bridge/internal/backfill"
	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/bridge/internal/shape"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

// endsStretch reports whether a value must be stored although it is within its deadband: it may be the
// first after a gap, and history is taken only between two stored values.
func (in *Ingest) endsStretch(t *tag, s *series, sample *opcua.Sample) bool {
	return t.history && s.storedAt != sample.PublishMS && in.plan.Awaits(t.key, s.last)
}

// addWithStretch is addEntry for a tag with a history. It hands backfill the time since the last value,
// if that is unused and both values have their source's time.
func (in *Ingest) addWithStretch(c *commit, t *tag, s *series, sample *opcua.Sample, ms int64, data []byte) {
	stretch := backfill.Stretch{Span: spool.Span{From: s.last + 1, Until: ms - 1}, Topic: s.topic, Number: math.NaN()}
	if t.deadband(sample.Item, sample.Value) >= 0 {
		stretch.Number = s.number
	}
	unused := s.stored == s.topic && s.last == s.original && ms == sample.Value.SourceMS && stretch.From <= stretch.Until &&
		!slices.ContainsFunc(s.others, func(used spool.Span) bool { return used.From > s.last && used.From <= ms })
	in.addEntry(c, &s.track, ms, data)
	if !unused {
		return
	}
	for _, span := range in.plan.AddStretch(t.key, stretch) {
		s.reserve(span)
	}
	in.saveTimes(c, &s.track)
}

// reserve counts a span as used that lies between the last two values. After a long jump it would be free.
func (t *track) reserve(s spool.Span) {
	at, _ := slices.BinarySearchFunc(t.others, s.Until+1, func(used spool.Span, ms int64) int { return cmp.Compare(used.From, ms) })
	switch {
	case t.from <= s.From, at > 0 && t.others[at-1].Until >= s.Until:
		return
	case t.from == s.Until+1:
		t.from = s.From
	default:
		t.others = slices.Insert(t.others, at, s)
	}
	for t.unsaved = true; len(t.others) >= maxStretches; {
		t.joinClosest()
	}
}

// mayHaveHistory also holds before the tags are known.
func (in *Ingest) mayHaveHistory(concerned []*tag) bool {
	return in.wanted == nil || slices.ContainsFunc(concerned, func(t *tag) bool { return t.history })
}

// ShapeHistory is the source's backfill.Shape. It leaves out what would be a quality, or go to the topic
// of another kind. Its result doesn't point into values.
func (in *Ingest) ShapeHistory(item *opcua.Item, values []opcua.Value) []backfill.Value {
	c := &commit{samples: make([]opcua.Sample, len(values)), overLimit: true} // so that no new leaf is kept
	for i := range values {
		c.samples[i] = opcua.Sample{Item: item, Value: &values[i]}
	}
	var (
		out    = make([]backfill.Value, 0, len(values))
		text   []byte
		buffer shape.Buffer
	)
	in.mu.Lock()
	defer in.mu.Unlock()
	t, node := in.tags[item.Key], item.Node.String()
	for i := 0; i < len(values) && t != nil && t.node == item.Node; i++ {
		shaped := values[i : i+1]
		if t.shaper != nil {
			shaped = t.shaper.Apply(&values[i], &buffer)
		}
		for j := range shaped {
			v, s, start := &shaped[j], &t.series, len(text)
			if v.Field != nil {
				s = in.leafOf(c, t, item, v.Field)
			}
			if v.Status.Bad() || v.Kind > opcua.Text || s.kind != kindOf(v.Kind) {
				continue
			}
			if in.spool.Topic(s.stored).Node != node { // the tag's new node has had no value yet
				continue
			}
			status, deadband := v.Status.String(), -1.0
			if status == good {
				deadband = t.deadband(item, v)
			}
			text = append(text, dataOf(v, status)...)
			data := entry.AppendExtra(text[start:], entry.Backfilled, []byte("true"))
			text = append(text[:start], data...)
			out = append(out, backfill.Value{
				Entry: spool.Entry{Topic: s.stored, Time: v.SourceMS, Data: slices.Clip(text[start:]), Late: true}, Number: v.Number, Deadband: deadband,
			})
		}
	}
	return out
}
