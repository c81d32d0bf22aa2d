package spool

import (
	"context"
	"fmt"
	"slices"
)

// Retry puts what the brokers rejected back into their readers' queues, unchanged,
// and returns how much that was. Values queue behind the present backlog.
func (s *Spool) Retry(ctx context.Context) (int, error) {
	total := 0
	for _, from := range []*shelf{&s.aside.refused, &s.aside.rejected} {
		n, err := s.takeAside(ctx, from, 0, ^uint64(0), true, func(t *transaction, it item) { s.requeue(t, from, it) })
		if total += n; err != nil {
			return total, fmt.Errorf("retry: %w", err)
		}
	}
	return total, nil
}

// Clear deletes all that is set aside, and returns how much that was.
func (s *Spool) Clear(ctx context.Context) (int, error) {
	total := 0
	for _, from := range []*shelf{&s.aside.refused, &s.aside.rejected, &s.aside.unreadable} {
		n, err := s.takeAside(ctx, from, 0, ^uint64(0), false, func(t *transaction, it item) {
			if from.prefix == unreadablePrefix {
				from.remove(t, it)
			} else {
				s.takeRejected(t, from, it)
			}
		})
		if total += n; err != nil {
			return total, fmt.Errorf("clear: %w", err)
		}
	}
	return total, nil
}

// EachUnreadable visits the unreadable bytes whose number is above after, oldest first,
// until visit returns an error. visit may keep the data, and may call the spool.
func (s *Spool) EachUnreadable(after uint64, visit func(number uint64, ms int64, data []byte) error) error {
	return s.eachItem(numberKey(unreadablePrefix, after+1), []byte{unreadablePrefix + 1}, func(it item) error {
		e, _ := unreadableItem(it)
		return visit(keyNumber(it.key), e.Time, e.Unreadable)
	})
}

// RemoveUnreadable deletes those of the numbers that are still there. No number is given twice.
func (s *Spool) RemoveUnreadable(ctx context.Context, numbers ...uint64) error {
	if len(numbers) == 0 {
		return nil
	}
	numbers = slices.Sorted(slices.Values(numbers))
	_, err := s.takeAside(ctx, &s.aside.unreadable, numbers[0], numbers[len(numbers)-1], false, func(t *transaction, it item) {
		if _, ok := slices.BinarySearch(numbers, keyNumber(it.key)); ok {
			s.aside.unreadable.remove(t, it)
		}
	})
	return err
}

// takeAside has the writer call take, a page in each commit, for the items from first to
// last that a shelf has now. What comes meanwhile, as by being rejected again, stays.
func (s *Spool) takeAside(ctx context.Context, from *shelf, first, last uint64, needsRoom bool, take func(*transaction, item)) (taken int, err error) {
	s.asideMu.Lock()
	defer s.asideMu.Unlock()
	s.mu.Lock()
	last = min(last, from.last)
	s.mu.Unlock()
	for {
		s.mu.Lock()
		discarded := s.aside.discarded
		s.mu.Unlock()
		if err := s.awaitCommit(ctx); err != nil {
			return taken, err
		}
		items, err := s.page(ctx, numberKey(from.prefix, first), numberKey(from.prefix, last+1))
		if err != nil || len(items) == 0 {
			return taken, err
		}
		var whole bool
		err = s.submit(ctx, &request{needsRoom: needsRoom, apply: func(t *transaction) error {
			if whole = s.aside.discarded == discarded; whole { // else some of the items are gone: read again
				for _, it := range items {
					take(t, it)
				}
				s.values.endCommit(t, Cursor{})
				s.room.unfreed = true
			}
			return nil
		}})
		if err != nil {
			return taken, err
		}
		if whole {
			taken, first = taken+len(items), keyNumber(items[len(items)-1].key)+1
		}
	}
}

func (s *Spool) requeue(t *transaction, from *shelf, it item) {
	e, r := s.takeRejected(t, from, it)
	if r == nil { // its reader was removed
		r = s.readers[0]
	}
	switch rows := s.topics.snapshot(); {
	case e.Gap != nil:
		r.gaps.add(*e.Gap, gapSealed)
	case e.Message != nil:
		s.outbox.add(t, queued{*e.Message, e.Time, r.id + 1}.encode())
		s.exposure.recent.add(e.Time)
	case rows.known(e.Value.Topic):
		in := rows[e.Value.Topic].series
		s.values.put(t, in, e.Value, batchKind{only: r.id + 1})
		s.latest.markDirty(in)
		s.exposure.recent.add(e.Value.Time)
		if in.followed = in.followed || e.Value.Count < in.count; in.followed {
			r.copies.add(in.batch, in.batch, false)
		}
	default:
		s.aside.keepUnreadable(t, it.value)
	}
}
