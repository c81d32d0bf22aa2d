package spool

import (
	"context"
	"fmt"
)

const maxUrgentGaps = 256

// Urgent is what goes to the broker beside the backlog.
type Urgent struct {
	Gaps     []Gap
	MoreGaps bool // than these are unsent
	Messages []Message

	gaps     []*gapEntry
	items    []item // of the outbox, for whichever reader
	messages []int  // each message's place in items
}

// WaitUrgent waits until the reader has gaps or messages to send.
func (r *Reader) WaitUrgent(ctx context.Context) error {
	return r.await(ctx, func() bool { return r.gaps.unsent() > 0 || r.spool.outbox.synced > r.sent.ticket })
}

// NextUrgent returns the reader's oldest unsent gaps and messages, if it has any.
// The gaps are sealed durably first.
func (r *Reader) NextUrgent(ctx context.Context) (Urgent, error) {
	s := r.spool
	var u Urgent
	r.urgent = u
	if err := r.sealGaps(ctx, &u); err != nil {
		return Urgent{}, err
	}
	s.mu.Lock()
	after, last := r.sent.ticket, s.outbox.synced
	s.mu.Unlock()
	items, err := s.page(ctx, numberKey(outboxPrefix, after+1), numberKey(outboxPrefix, last+1))
	if err != nil {
		return Urgent{}, fmt.Errorf("read the outbox: %w", err)
	}
	if len(items) == 0 && last > after { // lost to damage, and refused
		items = []item{{key: numberKey(outboxPrefix, last)}}
	}
	for i, it := range items {
		if q := it.queued(); it.value != nil && q.isFor(r) {
			u.Messages, u.messages = append(u.Messages, q.Message), append(u.messages, i)
		}
	}
	u.items = items
	r.urgent = u
	if len(items) > 0 && len(u.Gaps)+len(u.Messages) == 0 {
		if err := r.ConfirmUrgent(ctx, Confirmation{}); err != nil {
			return Urgent{}, err
		}
	}
	return u, nil
}

func (r *Reader) sealGaps(ctx context.Context, u *Urgent) error {
	s := r.spool
	s.mu.Lock()
	unsent := r.gaps.unsent()
	s.mu.Unlock()
	if unsent == 0 {
		return nil
	}
	return s.change(ctx, func(t *transaction) {
		for _, e := range r.gaps.entries {
			if e.state == gapSent {
				continue
			}
			if u.MoreGaps = len(u.gaps) == maxUrgentGaps; u.MoreGaps {
				return
			}
			if e.state == gapOpen {
				r.seal(t, e)
			}
			u.gaps, u.Gaps = append(u.gaps, e), append(u.Gaps, e.clone())
		}
	})
}

// ConfirmUrgent says that the broker has the first of what NextUrgent gave, counting the
// Gaps and then the Messages, except the rejected, which it sets aside. It waits for the
// sync, but without rejections the confirmation holds even if ctx ends first.
func (r *Reader) ConfirmUrgent(ctx context.Context, c Confirmation) error {
	s, u := r.spool, r.urgent
	reasons, err := c.reasons(len(u.Gaps) + len(u.Messages))
	if err != nil {
		return err
	}
	r.urgent = Urgent{}
	u.gaps = u.gaps[:min(c.Count, len(u.gaps))]
	if n := max(c.Count-len(u.Gaps), 0); n < len(u.Messages) {
		u.items, u.messages = u.items[:u.messages[n]], u.messages[:n]
	}
	wakeWaiters := func() {
		if r == s.readers[0] {
			s.markSent(r.sent.ticket)
		}
	}
	if len(reasons) == 0 { // a machine is waiting, and needs no sync for this
		s.mu.Lock()
		r.passUrgent(u)
		wakeWaiters()
		s.mu.Unlock()
		return s.change(ctx, func(t *transaction) { t.force = t.force || len(u.items) > 0 })
	}
	err = s.change(ctx, func(t *transaction) {
		r.setUrgentAside(t, u, reasons)
		r.passUrgent(u)
	})
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		wakeWaiters()
	}
	return err
}

// passUrgent needs mu.
func (r *Reader) passUrgent(u Urgent) {
	var times extent
	for _, e := range u.gaps {
		r.gaps.setState(e, gapSent)
		r.gaps.sentTime = max(r.gaps.sentTime, e.Time)
		times.add(e.From)
		times.add(e.Until)
	}
	for _, it := range u.items {
		if keyNumber(it.key) > r.sent.ticket {
			r.sent = r.spool.outbox.after(r.sent, it)
		}
		if f := fields(it.value); it.value != nil {
			times.add(f.int())
		}
	}
	r.history.confirm(r.spool.now(), times)
	r.gaps.forget(r.kept().gapTime)
}
