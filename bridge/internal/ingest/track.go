package ingest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

const (
	// longJump is how far ahead a value must lie to leave the time before it free, in milliseconds.
	// It is less than the hour by which a wrong time zone sets a clock.
	longJump = 30 * 60 * 1000
	// maxStretches bounds the stretches of a topic. Past it the two closest become one.
	maxStretches = 4
	// unknownUse is how far back a topic may have been in use if that wasn't stored, as in format 1.
	unknownUse = 365 * 24 * 3600 * 1000
)

// track is where a topic's last entry lies, and which milliseconds the topic may have used.
type track struct {
	topic  spool.TopicID // of the next entry; 0 until it is registered
	stored spool.TopicID // of the last; 0 if there is none
	// unsaved says that from, others or frozen must be stored with the next entry.
	unsaved   bool
	timedByUs bool // its times are our clock's, which no span is about

	original, last int64 // the last entry's time, before and after any shift
	hash           uint64
	from           int64        // all from here to last counts as used
	others         []spool.Span // and so do these, in order
	frozen         int64        // a source timestamp that its values no longer go by
}

// addEntry adds an entry under a time that its topic has never used, unless it repeats the last.
func (in *Ingest) addEntry(c *commit, t *track, ms int64, data []byte) {
	if t.repeats(c, ms, data) {
		return
	}
	if t.stored != 0 && ms < t.original {
		c.counts.jumpedBack++
	}
	t.place(ms)
	if t.last != ms {
		c.counts.shifted++
	}
	in.saveTimes(c, t)
	in.append(c, t, t.last, ms, data)
}

func (in *Ingest) saveTimes(c *commit, t *track) {
	if t.unsaved {
		c.set(in.timesKey(in.spool.Topic(t.topic)), t.encode())
	}
	t.unsaved = false
}

// repeats reports whether an entry is the last one again, with the same headers. If not, it takes its hash.
func (t *track) repeats(c *commit, ms int64, data []byte) bool {
	hash := contentHash(data)
	if ms == t.original && hash == t.hash && t.topic == t.stored {
		c.counts.repeats++
		return true
	}
	t.hash = hash
	return false
}

func (in *Ingest) append(c *commit, t *track, ms, original int64, data []byte) {
	if in.calledComplete(ms) && !t.timedByUs {
		data = entry.AppendExtra(data, entry.Late, []byte("true"))
	}
	t.stored, t.original = t.topic, original
	c.Entries = append(c.Entries, spool.Entry{Topic: t.topic, Time: ms, Original: original, Data: data})
	c.counts.stored++
}

// contentHash leaves out the headers that say only how an entry came.
func contentHash(data []byte) uint64 {
	if bytes.IndexByte(data, 0) < 0 {
		return xxhash.Sum64(data)
	}
	text, headers := entry.Split(data, nil)
	hash := xxhash.Sum64(text)
	for _, header := range headers {
		if header.Key != uns.HeaderLate && header.Key != uns.HeaderCopy {
			hash = hash*31 + xxhash.Sum64(header.Value)
		}
	}
	return hash
}

// place sets last to ms, or to the next millisecond that is surely free.
func (t *track) place(ms int64) {
	if t.stored == 0 {
		t.from, t.last, t.unsaved = ms, ms, true
		return
	}
	next := max(ms, t.last+1)
	ahead := slices.ContainsFunc(t.others, func(s spool.Span) bool { return s.From > t.last && s.From <= next })
	if ms >= t.from && next-t.last <= longJump && !ahead && !t.unsaved {
		t.last = next
		return
	}
	used := append(t.others, spool.Span{From: t.from, Until: t.last})
	slices.SortFunc(used, func(a, b spool.Span) int { return cmp.Compare(a.From, b.From) })
	for _, s := range used {
		if s.From <= ms && ms <= s.Until {
			ms = s.Until + 1
		}
	}
	at, _ := slices.BinarySearchFunc(used, ms, func(s spool.Span, ms int64) int { return cmp.Compare(s.From, ms) })
	t.from, t.last, t.unsaved = ms, ms, true
	if at > 0 && used[at-1].Until+1 == ms {
		t.from = used[at-1].From
		used = slices.Delete(used, at-1, at)
	}
	t.others = used
	for len(t.others) >= maxStretches {
		t.joinClosest()
	}
}

// joinClosest gives up the smallest free time, but not that right after last, which comes next.
func (t *track) joinClosest() {
	at, _ := slices.BinarySearchFunc(t.others, t.from, func(s spool.Span, ms int64) int { return cmp.Compare(s.From, ms) })
	all := slices.Insert(t.others, at, spool.Span{From: t.from, Until: t.last})
	closest := -1
	for i := range len(all) - 1 {
		if i != at && (closest < 0 || all[i+1].From-all[i].Until < all[closest+1].From-all[closest].Until) {
			closest = i
		}
	}
	all[closest].Until = all[closest+1].Until
	all = slices.Delete(all, closest+1, closest+2)
	if closest < at {
		at--
	}
	t.from = all[at].From
	t.others = slices.Delete(all, at, at+1)
}

func (in *Ingest) timesKey(topic spool.Topic) string {
	return timesPrefix + in.name + "/" + topic.Location + "." + topic.Contract + "." + topic.Name
}

// encode writes varints: from, frozen, and both ends of each other stretch. It is part of the data
// folder's format.
func (t *track) encode() []byte {
	data := binary.AppendVarint(binary.AppendVarint(nil, t.from), t.frozen)
	for _, s := range t.others {
		data = binary.AppendVarint(binary.AppendVarint(data, s.From), s.Until)
	}
	return data
}

// loadTrack returns a topic's track, not yet registered, and its latest data, or nil. A latest value
// that the spool doesn't wholly know counts as repeated by none, so it is stored anew.
func (in *Ingest) loadTrack(topic spool.Topic) (track, []byte) {
	latest, ok := in.spool.Latest(topic.Location, topic.Contract, topic.Name)
	if !ok {
		return track{}, nil
	}
	t := track{stored: latest.Topic, original: latest.Original, last: latest.Time, from: latest.Time - unknownUse}
	if !latest.Partial {
		t.hash = contentHash(latest.Data)
	}
	var numbers []int64
	key := in.timesKey(topic)
	for data := bytes.NewReader(in.times[key]); data.Len() > 0; {
		n, _ := binary.ReadVarint(data) // the spool's checksums have vouched for it
		numbers = append(numbers, n)
	}
	delete(in.times, key)
	if len(numbers) >= 2 {
		t.from, t.frozen = min(numbers[0], t.last), numbers[1]
		for rest := numbers[2:]; len(rest) >= 2; rest = rest[2:] {
			t.others = append(t.others, spool.Span{From: rest[0], Until: rest[1]})
		}
	}
	return t, latest.Data
}
