package spool

import (
	"bytes"
	"time"

	"github.com/uabridge/uabridge/spool/internal/store"
)

const (
	// A checkpoint costs about as much for a topic as a value does. It is due
	// when the log has grown by valuesPerTopic for each topic that changed,
	// within bounds that keep small ones rare and Open's replay short. It is also
	// due when long latest values take maxLongBytes of memory.
	valuesPerTopic      = 16
	minCheckpointWeight = store.MemTableSize / 4 * 3
	maxCheckpointWeight = 64 << 20
	maxLongBytes        = 12 << 20

	// A sweep is due when it frees minSweepBytes of the log, and after sweepBytes were written.
	minSweepBytes = 1 << 20
	sweepBytes    = 32 << 20
)

// trimIfDue adds a checkpoint to a commit when that has paid, and trims what no reader keeps.
func (s *Spool) trimIfDue(t *transaction) {
	l := &s.values
	grown := l.head.values - l.checkpoint.values
	if l.sinceCheckpoint >= maxCheckpointWeight || s.latest.longBytes >= maxLongBytes ||
		l.sinceCheckpoint >= minCheckpointWeight && grown >= valuesPerTopic*uint64(len(s.latest.dirty)) {
		s.checkpoint(t)
	}
	if !t.batch.Empty() {
		s.trim(t, earlier(s.keptFrom(), l.checkpoint))
	}
}

// checkpoint stores the cursors and latest values that changed, so that
// neither a restart nor a trim needs the batches so far.
func (s *Spool) checkpoint(t *transaction) {
	s.latest.put(t)
	s.cursors.put(t)
	s.values.checkpoint, s.values.sinceCheckpoint, t.force = s.values.head, 0, true
}

// slowest returns the start of the first batch that a reader hasn't confirmed. It needs mu.
func (s *Spool) slowest() position {
	at := s.values.head
	for _, r := range s.readers {
		at = earlier(at, r.mark.whole())
	}
	return at
}

// keptFrom returns the start of the first batch that a reader keeps for going back. It needs mu.
func (s *Spool) keptFrom() position {
	at := s.slowest()
	for _, r := range s.readers {
		at = earlier(at, r.kept().mark.whole())
	}
	return at
}

// trim deletes the log up to a position that all readers have passed. A sweep frees the space.
func (s *Spool) trim(t *transaction, through position) {
	l := &s.values
	if through.batch <= l.trimmed.batch {
		return
	}
	if through.batch > l.checkpoint.batch {
		s.checkpoint(t)
	}
	l.trimmed, s.room.unfreed, s.room.trimmedMore, t.force = through, true, true, true
}

// sweepIfWorthIt leaves small amounts alone: dropping what is still in the
// memtable would first write that to a table.
func (s *Spool) sweepIfWorthIt() error {
	r := &s.room
	if !r.trimmedMore || time.Since(r.sized) < measureEvery {
		return nil
	}
	r.trimmedMore, r.sized = false, time.Now()
	size, err := s.store.Size(numberKey(logPrefix, 0), numberKey(logPrefix, s.values.trimmed.batch+1))
	if err != nil || size < minSweepBytes {
		return err
	}
	return s.sweep()
}

// sweep frees the space of the trimmed log and of the shelves' deleted heads by
// dropping tables. Keys that only rise never overlap, so no compaction would come
// for them. The deletions are synced by now, so a crash before this only wastes space.
func (s *Spool) sweep() error {
	s.room.unfreed = true
	l := &s.values
	if err := s.dropBelow(logPrefix, l.trimmed.batch+1); err != nil {
		return err
	}
	if err := s.dropBelow(overtakingPrefix, min(l.trimmed.batch, l.overtaking)+1); err != nil {
		return err
	}
	for _, sh := range s.shelves() {
		first, err := s.firstOn(sh)
		if err == nil {
			err = s.dropBelow(sh.prefix, first)
		}
		if err != nil {
			return err
		}
	}
	s.room.unfreed, s.room.unswept = false, 0
	return s.measure()
}

func (s *Spool) dropBelow(prefix byte, number uint64) error {
	if number <= max(s.room.swept[prefix], 1) {
		return nil
	}
	err := s.store.Drop(numberKey(prefix, 0), numberKey(prefix, number))
	if err == nil {
		s.room.swept[prefix] = number
	}
	return err
}

// storeMarks is the commit of an idle or closing spool. It writes nothing unless a
// reader has moved, or Advance has moved a span at least that long ago.
func (s *Spool) storeMarks(advancedFor time.Duration) error {
	err := s.commit(func(t *transaction) {
		if since := s.cursors.advanced; !since.IsZero() && time.Since(since) >= advancedFor {
			s.checkpoint(t)
		}
		s.trim(t, s.keptFrom())
		t.force = t.force || !bytes.Equal(s.appendMarks(nil), s.storedMarks)
	})
	if err == nil {
		err = s.sweepIfWorthIt()
	}
	if err != nil {
		return err
	}
	return s.measure()
}
