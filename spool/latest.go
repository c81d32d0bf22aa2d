package spool

import (
	"context"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// A latest value over maxShort bytes stays in memory only until the next
// checkpoint. Then its start and a hash stand for it.
const (
	maxShort  = 256
	startSize = 64
)

// A series is the state that the topics of one name share. The writer changes
// it, under mu.
type series struct {
	count uint64

	// Its latest value, unless all were late.
	original, time int64
	data           []byte
	hash           uint64  // of a long value; else 0
	topic          TopicID // 0 if format 1 left that open
	epoch          uint32
	late           uint32 // values that have come after it

	// Where its last entry went, retried ones included.
	batchTopic TopicID
	batch      uint64
	batchTime  int64

	id       TopicID // its first topic, under which it is stored
	dirty    bool    // changed since the checkpoint
	followed bool    // a late or a retried value has come after the latest
	longKey  bool    // a long value is stored for it
}

func (s *series) hasLatest() bool { return s.count > uint64(s.late) }

func (s *series) whole() bool { return s.hash == 0 || len(s.data) > startSize }

func hashOf(data []byte) uint64 { return xxhash.Sum64(data) | 1 }

// latestValues knows which series a checkpoint has to store.
type latestValues struct {
	dirty     []*series
	longBytes int       // of those
	stored    []*series // long ones in the commit under way
}

func (l *latestValues) remember(s *series, v *Stored) {
	l.markDirty(s)
	if s.count, s.followed = v.Count, v.Late; v.Late {
		s.late++
		return
	}
	s.original, s.time, s.topic, s.epoch, s.late = v.Original, v.Time, v.Topic, v.Epoch, 0
	if len(s.data) > maxShort {
		l.longBytes -= len(s.data)
		s.data = s.data[:0:min(cap(s.data), 2*len(v.Data))]
		if len(v.Data) <= maxShort {
			s.data = nil
		}
	}
	if s.data, s.hash = append(s.data[:0], v.Data...), 0; len(v.Data) > maxShort {
		s.hash = hashOf(v.Data)
		l.longBytes += len(v.Data)
	}
}

func (l *latestValues) markDirty(s *series) {
	if !s.dirty {
		s.dirty = true
		l.dirty = append(l.dirty, s)
	}
}

// put is its part of a checkpoint.
func (l *latestValues) put(t *transaction) {
	for _, s := range l.dirty {
		data := s.data
		if len(data) > maxShort {
			t.set(numberKey(longPrefix, uint64(s.id)), data)
			data, s.longKey, l.stored = data[:startSize], true, append(l.stored, s)
		} else if s.hash == 0 && s.longKey {
			t.delete(numberKey(longPrefix, uint64(s.id)))
			s.longKey = false
		}
		t.key = appendNumberKey(t.key[:0], latestPrefix, uint64(s.id))
		t.value = record(t.value[:0]).uint(s.count).int(s.original).int(s.time - s.original).uint(s.hash).bytes(data).
			uint(uint64(s.topic)).uint(uint64(s.epoch)).uint(uint64(s.late)).uint(s.batch)
		t.set(t.key, t.value)
		s.dirty = false
	}
	l.dirty = l.dirty[:0]
}

func (s *series) load(f fields) {
	s.count, s.original = f.uint(), f.int()
	s.time, s.hash, s.data = s.original+f.int(), f.uint(), slices.Clone(f.bytes())
	s.topic, s.epoch, s.late = TopicID(f.uint()), uint32(f.uint()), uint32(f.uint())
	s.batch, s.longKey, s.followed = f.uint(), s.hash != 0, s.late > 0
}

// publish frees the long values that are now on disk.
func (l *latestValues) publish() {
	for _, s := range l.stored {
		if !s.dirty && len(s.data) > maxShort {
			l.longBytes -= len(s.data)
			s.data = slices.Clone(s.data[:startSize])
		}
	}
	l.stored = nil
}

// Latest returns the last value that was appended under a name and wasn't late.
// One over 256 bytes may have to be read from the disk.
func (s *Spool) Latest(location, contract, name string) (Latest, bool) {
	return s.LatestOf(s.topics.find(location, contract, name))
}

// LatestOf is Latest for the name of a topic.
func (s *Spool) LatestOf(id TopicID) (Latest, bool) {
	rows := s.topics.snapshot()
	for tried := uint64(0); ; {
		s.mu.Lock()
		latest, missing, ok := s.latestInMemory(rows, id)
		s.mu.Unlock()
		if missing == 0 || missing == tried {
			latest.Partial = latest.Partial || missing != 0
			return latest, ok
		}
		if data := s.readLong(rows[id].series.id); hashOf(data) == missing {
			latest.Data = data
			return latest, true
		}
		tried = missing // a newer value may have taken its place meanwhile
	}
}

// latestInMemory also returns the value's hash if it has only the start. It needs mu.
func (s *Spool) latestInMemory(rows topicRows, id TopicID) (latest Latest, missing uint64, ok bool) {
	if !rows.known(id) || !rows[id].series.hasLatest() {
		return Latest{}, 0, false
	}
	in := rows[id].series
	latest.Stored = Stored{
		Topic: in.topic, Epoch: in.epoch, Time: in.time, Original: in.original,
		Data: slices.Clone(in.data), Count: in.count - uint64(in.late),
	}
	if in.topic == 0 {
		latest.Topic, latest.Partial = id, true
	}
	if !in.whole() {
		missing = in.hash
	}
	return latest, missing, true
}

// readLong returns nil for a value that can't be read.
func (s *Spool) readLong(id TopicID) []byte {
	items, _ := s.page(context.Background(), numberKey(longPrefix, uint64(id)), numberKey(longPrefix, uint64(id)+1))
	if len(items) == 0 {
		return nil
	}
	return items[0].value
}

// EachLatest visits each name's latest value until visit returns false. It does
// no I/O, so one over 256 bytes may be Partial. visit may call the spool.
func (s *Spool) EachLatest(visit func(Topic, Latest) bool) {
	rows := s.topics.snapshot()
	for i := range rows {
		if rows[i].series == nil || rows[i].older != 0 {
			continue
		}
		s.mu.Lock()
		latest, missing, ok := s.latestInMemory(rows, TopicID(i))
		s.mu.Unlock()
		latest.Partial = latest.Partial || missing != 0
		if ok && !visit(s.Topic(latest.Topic), latest) {
			return
		}
	}
}
