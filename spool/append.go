package spool

import (
	"cmp"
	"context"
	"fmt"
)

// maxCommitBytes is far above any notification, and within what Pebble takes on
// a 32-bit machine.
const maxCommitBytes = 512 << 20

// Append returns once all of c is synced, in one commit. Concurrent callers
// share a sync. It keeps no reference to c, and writes nothing if c changes
// nothing.
//
// If the disk has no room for entries even after eviction, it waits. When ctx
// ends first, c may or may not be stored.
func (s *Spool) Append(ctx context.Context, c Commit) (Result, error) {
	if err := s.check(&c); err != nil {
		return Result{}, err
	}
	var result Result
	err := s.submit(ctx, &request{
		needsRoom: len(c.Entries) > 0,
		apply:     func(t *transaction) error { return s.apply(t, &c, &result) },
	})
	if err != nil {
		return Result{}, err
	}
	return result, nil
}

func (s *Spool) check(c *Commit) error {
	rows, size := s.topics.snapshot(), int64(len(c.Cursor.Data))
	for i := range c.Entries {
		if !rows.known(c.Entries[i].Topic) {
			return fmt.Errorf("topic %d is not registered with the spool", c.Entries[i].Topic)
		}
		size += int64(valueKeySize + len(c.Entries[i].Data))
	}
	for key, value := range c.State {
		size += int64(len(key) + len(value))
	}
	for _, data := range c.Unreadable {
		size += int64(len(data))
	}
	if size > maxCommitBytes {
		return fmt.Errorf("a commit of %d bytes is past the spool's limit of %d", size, maxCommitBytes)
	}
	return nil
}

func (s *Spool) apply(t *transaction, c *Commit, result *Result) (err error) {
	// This comes first, as it alone can be refused.
	if result.Ticket, err = s.enqueue(t, c.Messages); err != nil {
		return err
	}
	s.appendEntries(t, c.Entries, true)
	s.appendEntries(t, c.Entries, false)
	// The cursor is in the commit's last batch, so that a reader passes it after all its values.
	cursor, changed := s.cursors.resolve(c.Cursor)
	if s.values.endCommit(t, cursor); changed {
		s.cursors.set(cursor, s.values.head.batch)
	}
	for _, gap := range c.Gaps {
		s.addGapForAll(gap)
	}
	for key, value := range c.State {
		if value == nil {
			t.delete(textKey(statePrefix, key))
		} else {
			t.set(textKey(statePrefix, key), value)
		}
	}
	for _, data := range c.Unreadable {
		s.aside.keepUnreadable(t, data)
	}
	return nil
}

// appendEntries stores those entries that overtake, or the others.
func (s *Spool) appendEntries(t *transaction, entries []Entry, overtaking bool) {
	rows, late := s.topics.snapshot(), false
	first := s.values.head.batch
	for i := range entries {
		e := &entries[i]
		row := &rows[e.Topic]
		if row.kind.overtakes() != overtaking {
			continue
		}
		v := Stored{
			Topic: e.Topic, Epoch: s.epoch, Time: e.Time, Original: cmp.Or(e.Original, e.Time),
			Data: e.Data, Count: row.series.count + 1, Late: e.Late,
		}
		s.values.put(t, row.series, &v, batchKind{overtakes: overtaking})
		s.latest.remember(row.series, &v)
		s.exposure.recent.add(v.Time)
		late = late || e.Late
		t.stored++
	}
	for _, r := range s.readers {
		if late {
			r.copies.add(first, s.values.head.batch, false)
		}
	}
}
