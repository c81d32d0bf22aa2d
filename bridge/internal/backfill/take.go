package backfill

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

// Value is a value from history, as its topic would have it.
type Value struct {
	spool.Entry
	Number   float64
	Deadband float64 // within which of the value before it isn't taken; negative for none
}

// Shape gives an item's values as they would have been stored live, without those that have no topic.
type Shape func(item *opcua.Item, values []opcua.Value) []Value

// tagWork is some of one tag's stored stretches.
type tagWork struct {
	key       string
	atMS      int64
	records   []string  // their keys in the spool
	stretches []Stretch // by topic and time, once it is prepared
	gaps      []*gap    // that any of them overlaps
}

// prepare returns the spans to ask for: those parts of the tag's gaps that stretches reach into.
func (t *tagWork) prepare(gaps []gap) []spool.Span {
	slices.SortFunc(t.stretches, func(a, b Stretch) int { return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.From, b.From)) })
	var spans []spool.Span
	for i := range gaps {
		g := &gaps[i]
		if !concerns(g.Keys, t.key) {
			continue
		}
		reach := spool.Span{From: math.MaxInt64, Until: math.MinInt64}
		for _, s := range t.stretches {
			if s.From <= g.UntilMS && s.Until >= g.FromMS {
				reach = spool.Span{From: min(reach.From, s.From), Until: max(reach.Until, s.Until)}
			}
		}
		if reach.From <= reach.Until {
			spans, t.gaps = appendOverlap(spans, reach, g.FromMS, g.UntilMS), append(t.gaps, g)
		}
	}
	return merge(spans)
}

// place returns the stretch and the gap that a value lies in, or nil for both.
func (t *tagWork) place(v *Value) (*Stretch, *gap) {
	at, _ := slices.BinarySearchFunc(t.stretches, v, func(s Stretch, v *Value) int {
		return cmp.Or(cmp.Compare(s.Topic, v.Topic), cmp.Compare(s.Until, v.Time))
	})
	in := slices.IndexFunc(t.gaps, func(g *gap) bool { return g.FromMS <= v.Time && v.Time <= g.UntilMS })
	if in < 0 || at == len(t.stretches) || t.stretches[at].Topic != v.Topic || t.stretches[at].From > v.Time {
		return nil, nil
	}
	return &t.stretches[at], t.gaps[in]
}

// take adds a page's values to the output, and with them what is left of the stretches from nextMS on.
func (p *pass) take(t *tagWork, values []Value, nextMS int64) error {
	counts := map[*gap]uint64{}
	for i := range values {
		v := &values[i]
		s, g := t.place(v)
		if s == nil {
			continue
		}
		if s.From = v.Time + 1; math.Abs(v.Number-s.Number) <= v.Deadband {
			continue
		}
		if !math.IsNaN(s.Number) {
			s.Number = v.Number
		}
		p.out.add(v.Entry)
		counts[g]++
	}
	for i := range t.stretches {
		t.stretches[i].From = max(t.stretches[i].From, nextMS)
	}
	t.stretches = slices.DeleteFunc(t.stretches, func(s Stretch) bool { return s.From > s.Until })
	if len(counts) == 0 {
		return nil
	}
	p.recovering = p.recovering || t.key == p.lastFailedAt
	for _, record := range t.records[1:] {
		p.out.set(record, nil)
	}
	t.records = t.records[:1]
	p.out.set(t.records[0], encode(t.atMS, t.stretches))
	for g, n := range counts {
		if err := p.addCount(p.prefix+countPrefix+digits(g.Number)+t.key, n); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) addCount(key string, n uint64) (err error) {
	value, pending := p.out.State[key]
	if !pending {
		value, err = p.spool.State(key)
	}
	before, _ := binary.Uvarint(value)
	p.out.set(key, binary.AppendUvarint(nil, before+n))
	return err
}
