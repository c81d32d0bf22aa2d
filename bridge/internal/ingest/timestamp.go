package ingest

import (
	"bytes"
	"cmp"

	"github.com/uabridge/uabridge/opcua"
)

// frozenAfter is how long a source timestamp may stand, in milliseconds, while its value changes.
const frozenAfter = 10_000

// ownTime never looks at our own clock, so that every copy of a value has the same timestamp.
func (in *Ingest) ownTime(sample *opcua.Sample) int64 {
	if ms := sample.Value.SourceMS; ms != 0 && !in.settings.ServerTime {
		return ms
	}
	return serverTime(sample)
}

// serverTime passes over a server timestamp that is only a copy of the source's, and stands with it.
func serverTime(sample *opcua.Sample) int64 {
	v := sample.Value
	if v.ServerMS == v.SourceMS && sample.EarliestMS-v.ServerMS > frozenAfter {
		return sample.PublishMS
	}
	return cmp.Or(v.ServerMS, sample.PublishMS)
}

// timeOf returns a value's own time, or the server's once its own has frozen. Shifted from a frozen
// time, values would get the same keys again in a new data folder.
func (in *Ingest) timeOf(c *commit, t *tag, s *series, sample *opcua.Sample, data []byte) int64 {
	ms := in.ownTime(sample)
	stands := ms == s.original && s.topic == s.stored
	switch {
	case ms == s.frozen:
	case stands && t.stoodTooLong(ms, changedAfter(sample)) && contentHash(data) != s.hash, !stands && c.frozen[ms]:
		s.frozen, s.unsaved = ms, true
	default:
		return ms
	}
	if server := serverTime(sample); server != ms {
		return server
	}
	return sample.PublishMS
}

// changedAfter returns a time of the server's at which a change hadn't yet come. It may then have waited
// long in a queue. For a first value it returns the present.
func changedAfter(sample *opcua.Sample) int64 {
	v := sample.Value
	switch {
	case sample.EarliestMS == 0:
		return sample.PublishMS
	case v.ServerMS == v.SourceMS:
		return sample.EarliestMS
	}
	return min(max(sample.EarliestMS, v.ServerMS), sample.PublishMS)
}

// stoodTooLong judges a timestamp by when we first saw it, or by its age if the tag's timestamps have
// never been seen to move. One in whole seconds may be only coarse, from a clock that is off.
func (t *tag) stoodTooLong(ms, nowMS int64) bool {
	seen := int64(0)
	if t.newest == ms && t.newestAt != 0 { // one from before a restart counts as first seen now
		seen = nowMS - t.newestAt
	}
	return seen > frozenAfter || t.changed == 0 && distance(nowMS, ms) > frozenAfter && (ms%1000 != 0 || seen > 1100)
}

// frozenAtFirst returns the old source timestamps of first values that change within these samples.
// Such a value isn't the one that the timestamp once belonged to, which another data folder may have sent.
func (in *Ingest) frozenAtFirst(samples []opcua.Sample) (frozen map[int64]bool) {
	type leaf struct {
		item  *opcua.Item
		field *string
	}
	var firsts map[leaf]*opcua.Sample
	for i := range samples {
		sample := &samples[i]
		if firsts == nil && !sample.Stale() {
			continue
		}
		v, key := sample.Value, leaf{item: sample.Item}
		if len(v.Field) > 0 {
			key.field = &v.Field[len(v.Field)-1]
		}
		switch first := firsts[key]; {
		case sample.Stale():
			if firsts == nil {
				firsts, frozen = map[leaf]*opcua.Sample{}, map[int64]bool{}
			}
			firsts[key] = sample
		case first != nil && first.Value.SourceMS == v.SourceMS && !bytes.Equal(first.Value.JSON, v.JSON):
			frozen[v.SourceMS] = v.SourceMS%1000 != 0 || sample.PublishMS-first.PublishMS > 1100
		}
	}
	return frozen
}

func distance(a, b int64) int64 { return max(a-b, b-a) }
