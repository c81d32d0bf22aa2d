package spool

import (
	"errors"
	"maps"
	"slices"

	"github.com/uabridge/uabridge/spool/internal/store"
)

// maxRepairs bounds how often one read is tried again. Each try repairs a table.
const maxRepairs = 100

// An extent is a span of time, or none.
type extent struct {
	from, until int64
	set         bool
}

func (e *extent) add(ms int64) {
	if !e.set {
		*e = extent{ms, ms, true}
	}
	e.from, e.until = min(e.from, ms), max(e.until, ms)
}

func (e extent) union(other extent) extent {
	if other.set {
		e.add(other.from)
		e.add(other.until)
	}
	return e
}

// exposure covers the times of all that is undelivered, which is the span of
// a gap when damage takes some of it: lost values can't be asked for theirs.
// It has two generations, so that it can shrink without looking at values.
type exposure struct {
	earlier  extent // of the batches up to boundary
	recent   extent
	boundary uint64
}

// advance forgets the earlier generation if that is delivered, and returns what is left.
func (e *exposure) advance(delivered bool, head uint64) extent {
	if delivered {
		*e = exposure{earlier: e.recent, boundary: head}
	}
	return e.earlier.union(e.recent)
}

// repairing runs a step of the writer, and again after repairing damage that it met.
func (s *Spool) repairing(step func() error) (err error) {
	for range maxRepairs {
		if s.store.Suspect() {
			if err := s.store.Repair(); err != nil {
				return err
			}
			if err = s.announceDamage(); errors.Is(err, store.ErrDamaged) {
				continue
			} else if err != nil {
				return err
			}
		}
		if err = step(); !errors.Is(err, store.ErrDamaged) {
			break
		}
	}
	return err
}

// announceDamage stores the gaps for what a repair lost, and stores anew all
// that the writer has in memory, in case that was part of it.
func (s *Spool) announceDamage() error {
	if !s.store.Damaged() {
		return nil
	}
	counted, err := s.recount()
	if err != nil {
		return err
	}
	err = s.commit(func(t *transaction) {
		for i, sh := range s.shelves() {
			*sh = counted.shelves[i]
		}
		for _, r := range s.readers {
			r.rejected = counted.rejected[r.id]
		}
		s.outbox.refuseMissing(counted.tickets)
		s.storeEverything(t)
		s.addDamage(t)
	})
	if err != nil {
		return err
	}
	return s.store.Announced()
}

// addDamage announces that any of what is undelivered may be lost.
func (s *Spool) addDamage(t *transaction) {
	exposed := s.exposure.earlier.union(s.exposure.recent)
	exposed.add(t.stamp.wall) // after a power cut, the witness may be behind
	for _, at := range s.damagedPlaces() {
		s.addGapForAll(Gap{Location: at.location, Source: at.source, Cause: CauseDamaged, From: exposed.from, Until: exposed.until, Values: -1})
	}
	s.values.damaged = s.values.head
}

// announceHole is the last line of defence: however values came to be missing
// after a position, no mark passes them in silence.
func (s *Spool) announceHole(t *transaction, from position) {
	if from.batch >= s.values.damaged.batch {
		s.log.Error().Msg("values are missing from the spool; check the disk")
		s.addDamage(t)
	}
}

// holdings are what the shelves really hold.
type holdings struct {
	shelves  []shelf
	tickets  []uint64          // in the outbox
	rejected map[uint64]uint64 // by reader
}

func (s *Spool) recount() (holdings, error) {
	h := holdings{rejected: map[uint64]uint64{}}
	for _, old := range s.shelves() {
		sh := shelf{prefix: old.prefix, last: old.last}
		err := s.store.Scan([]byte{sh.prefix}, []byte{sh.prefix + 1}, func(key, value []byte) bool {
			sh.last, sh.count, sh.bytes = max(sh.last, keyNumber(key)), sh.count+1, sh.bytes+uint64(len(value))
			switch sh.prefix {
			case outboxPrefix:
				h.tickets = append(h.tickets, keyNumber(key))
			case refusedPrefix, rejectedPrefix:
				_, reader := s.rejectedItem(item{key, value})
				h.rejected[reader]++
			}
			return true
		})
		if err != nil {
			return holdings{}, err
		}
		h.shelves = append(h.shelves, sh)
	}
	return h, nil
}

func (s *Spool) storeEverything(t *transaction) {
	s.topics.stored = 0
	for _, row := range s.topics.snapshot() {
		if row.series != nil && row.series.count > 0 {
			s.latest.markDirty(row.series)
		}
	}
	for name := range s.cursors.byName {
		s.cursors.dirty[name] = true
	}
	s.checkpoint(t)
	for topic, count := range s.counts {
		t.set(textKey(countPrefix, topic), record(nil).uint(count))
	}
	for _, r := range s.readers {
		r.history.dirty = true
		for _, e := range r.gaps.entries {
			r.gaps.setState(e, e.state)
		}
	}
}

// damagedPlaces returns the locations that have topics, or only the zero place if
// topics are lost too, so that nobody can say which.
func (s *Spool) damagedPlaces() []place {
	rows, places := s.topics.snapshot(), map[place]bool{}
	for id := 1; id < len(rows); id++ {
		places[rows.place(TopicID(id))] = true
	}
	if len(places) == 0 || places[place{}] {
		return []place{{}}
	}
	return slices.SortedFunc(maps.Keys(places), comparePlaces)
}
