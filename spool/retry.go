package spool

import (
	"context"
	"fmt"
)

// Retry puts what the brokers rejected back into their readers' queues, unchanged,
// and returns how much that was. Values queue behind the present backlog.
func (s *Spool) Retry(ctx context.Context) (int, error) {
	s.retryMu.Lock()
	defer s.retryMu.Unlock()
	total := 0
	for _, from := range []*shelf{&s.aside.refused, &s.aside.rejected} {
		s.mu.Lock()
		upper := numberKey(from.prefix, from.last+1) // what is rejected again stays
		s.mu.Unlock()
		for more := true; more; {
			moved, found, err := s.retryPage(ctx, from, upper)
			if err != nil {
				return total, fmt.Errorf("retry: %w", err)
			}
			total, more = total+moved, found
		}
	}
	return total, nil
}

func (s *Spool) retryPage(ctx context.Context, from *shelf, upper []byte) (moved int, found bool, err error) {
	s.mu.Lock()
	discarded := s.aside.discarded
	s.mu.Unlock()
	if err := s.awaitCommit(ctx); err != nil {
		return 0, false, err
	}
	items, err := s.page(ctx, numberKey(from.prefix, 0), upper)
	if err != nil || len(items) == 0 {
		return 0, false, err
	}
	var count int
	err = s.submit(ctx, &request{needsRoom: true, apply: func(t *transaction) error {
		if s.aside.discarded == discarded { // else some of the items are gone: read again
			for _, it := range items {
				s.requeue(t, from, it)
			}
			s.values.endCommit(t, Cursor{})
			count = len(items)
		}
		return nil
	}})
	if err != nil {
		return 0, false, err
	}
	return count, true, nil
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
