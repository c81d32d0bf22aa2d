package subscription

import (
	"cmp"
	"slices"

	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// spoken is what a row has given while a key had several.
type spoken struct {
	lastIn int   // the message; 0 if there was none
	lastMS int64 // when the server had its last value
	// outdoneMS is since when, by the steady clock, it has been silent on its replacement's other value.
	outdoneMS int64
}

func sampledMS(v *reader.Value) int64 { return cmp.Or(v.ServerMS, v.SourceMS) }

// mergeReplaced makes one series of a message's samples from the rows that share a key. The older
// row's come first, since it has the longer memory.
func (s *Stream) mergeReplaced(samples []Sample) []Sample {
	slices.SortStableFunc(samples, func(a, b Sample) int { return cmp.Compare(a.Value.Handle, b.Value.Handle) })
	kept := samples[:0]
	for len(samples) > 0 {
		first, leaves := samples[0].Value, 1
		for leaves < len(samples) && samples[leaves].Value.FollowsLeaf(first) {
			leaves++
		}
		r, isLast := s.rows[first.Handle], leaves == len(samples) || samples[leaves].Value.Handle != first.Handle
		switch other := s.otherNodeNow(r); {
		case other == nil && !s.olderHasGiven(r, sampledMS(first), isLast):
			kept = append(kept, samples[:leaves]...)
		case other != nil && r.sub.ledger.Mark().Drained.Ours < other.addedMS: // it may be from before the change
			r.sub.ledger.Overtaken(&r.ledger, r.Key)
		}
		if !endsItem(first.Status) { // that vouches for no time, and may be repeated with the present one
			r.spoken.lastIn, r.spoken.lastMS = s.messages, sampledMS(first)
		}
		r.compareWithOlder()
		samples = samples[leaves:]
	}
	return kept
}

// otherNodeNow returns the row of another node whose values have begun under a row's key, or nil. The
// row's own would be taken for theirs.
func (s *Stream) otherNodeNow(r *row) *row {
	for newer := s.current[r.Key]; newer != nil && newer != r; newer = newer.older {
		if newer.Node != r.Node && newer.spoken.lastIn != 0 {
			return newer
		}
	}
	return nil
}

// olderHasGiven reports whether a row that this one replaces has reported its node up to a time. A later
// value must go out, since the older row may be deleted before it samples again. So must the last of
// those with the same time, which may be coarse.
func (s *Stream) olderHasGiven(r *row, ms int64, isLast bool) bool {
	for older := r.older; older != nil; older = older.older {
		if said := older.spoken; older.Node == r.Node && (ms < said.lastMS || ms == said.lastMS && said.lastIn == s.messages && !isLast) {
			return true
		}
	}
	return false
}
