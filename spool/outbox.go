package spool

import (
	"context"
	"slices"
)

// The first reader's unsent messages may take a sixteenth of the spool's size,
// within these bounds. As much again holds those for other readers and for going back.
const (
	minOutboxBytes = 1 << 20
	maxOutboxBytes = 64 << 20
)

// outbox holds the messages, numbered by their tickets, for all readers.
type outbox struct {
	shelf
	pushed  uint64     // the bytes of all messages so far
	trimmed outboxMark // up to here they are deleted
	synced  uint64     // the last ticket that readers may see

	// For WaitSent, which goes by the first reader.
	sent    uint64 // messages up to this ticket are confirmed or refused
	refused map[uint64]bool
}

// An outboxMark lies after a message.
type outboxMark struct{ ticket, bytes uint64 }

func (o *outbox) head() outboxMark { return outboxMark{o.last, o.pushed} }

func (o *outbox) add(t *transaction, r record) {
	o.push(t, r)
	o.pushed += uint64(len(r))
}

// after returns the mark that follows an item, given the one before it.
func (o *outbox) after(m outboxMark, it item) outboxMark {
	if ticket := keyNumber(it.key); ticket < o.last {
		return outboxMark{ticket, min(m.bytes+uint64(len(it.value)), o.pushed)}
	}
	return o.head() // which also forgets the bytes of what damage took
}

// A queued is a message in the outbox.
type queued struct {
	Message
	time int64
	only uint64 // 1 + the id of the reader that it is retried for; 0 for all
}

func (q queued) encode() record { return record(nil).int(q.time).message(q.Message).uint(q.only) }

func (it item) queued() queued {
	f := fields(it.value)
	return queued{time: f.int(), Message: f.message(), only: f.uint()}
}

func (q queued) isFor(r *Reader) bool { return q.only == 0 || q.only == r.id+1 }

// topicCounts numbers the messages and gaps of each topic.
type topicCounts map[string]uint64

func (c topicCounts) next(t *transaction, topic string) uint64 {
	c[topic]++
	t.set(textKey(countPrefix, topic), record(nil).uint(c[topic]))
	return c[topic]
}

// enqueue stores all messages or none. Refused messages count against the
// room, since they are never deleted either.
func (s *Spool) enqueue(t *transaction, messages []Message) (ticket uint64, err error) {
	if len(messages) == 0 {
		return 0, nil
	}
	size := s.outboxBytes()
	for _, m := range messages {
		size += uint64(len(m.Source) + len(m.Topic) + len(m.Key) + len(m.Payload))
	}
	if size > s.outboxRoom() {
		return 0, ErrFull
	}
	for _, m := range messages {
		m.Epoch, m.Count = s.epoch, s.counts.next(t, m.Topic)
		s.outbox.add(t, queued{Message: m, time: t.stamp.wall}.encode())
	}
	s.exposure.recent.add(t.stamp.wall)
	return s.outbox.last, nil
}

// outboxBytes counts what can't be deleted. It needs mu.
func (s *Spool) outboxBytes() uint64 {
	return s.outbox.pushed - s.readers[0].sent.bytes + s.aside.refused.bytes
}

func (s *Spool) outboxRoom() uint64 {
	return uint64(min(max(s.maxSize.Load()/16, minOutboxBytes), maxOutboxBytes))
}

// trimOutbox deletes the messages that no reader keeps. Past its room it also deletes
// others that the first reader has sent, with a gap for each reader that hasn't.
func (s *Spool) trimOutbox() error {
	for o := &s.outbox; ; {
		s.mu.Lock()
		unwanted, limit := o.last, 2*s.outboxRoom()
		for _, r := range s.readers {
			unwanted = min(unwanted, r.kept().sent.ticket, r.sent.ticket)
		}
		through := unwanted
		if o.bytes > limit {
			through = s.readers[0].sent.ticket
		}
		s.mu.Unlock()
		items, err := s.scanPage(numberKey(outboxPrefix, o.trimmed.ticket+1), numberKey(outboxPrefix, through+1))
		if err != nil || len(items) == 0 {
			return err
		}
		err = s.commit(func(t *transaction) {
			for _, it := range items {
				if keyNumber(it.key) <= unwanted || o.bytes > limit-limit/8 {
					s.deleteMessage(t, it)
				}
			}
			s.room.unfreed = true
		})
		if err != nil {
			return err
		}
	}
}

func (s *Spool) deleteMessage(t *transaction, it item) {
	o := &s.outbox
	o.remove(t, it)
	o.trimmed = o.after(o.trimmed, it)
	for _, r := range s.readers {
		if r.sent.ticket >= o.trimmed.ticket {
			continue
		}
		r.sent = o.trimmed
		if q := it.queued(); q.isFor(r) {
			r.addGap(q.gap(CauseFull))
		}
	}
}

// gap announces the loss of a message.
func (q queued) gap(cause string) Gap {
	gap := Gap{Source: q.Source, Cause: cause, From: q.time, Until: q.time, Values: 1}
	if location, _, name := splitTopic(q.Topic); name != "" {
		gap.Location, gap.Tags = location, []string{name}
	}
	return gap
}

// markSent needs mu.
func (s *Spool) markSent(through uint64) {
	if through > s.outbox.sent {
		s.outbox.sent = through
		s.broadcast()
	}
}

// WaitSent waits until the first reader's broker has the message with a ticket
// from this Open. It returns ErrRejected if the broker never will.
func (s *Spool) WaitSent(ctx context.Context, ticket uint64) error {
	var refused bool
	err := s.await(ctx, func() bool {
		refused = s.outbox.refused[ticket]
		return s.outbox.sent >= ticket
	})
	if err == nil && refused {
		return ErrRejected
	}
	return err
}

// refuseMissing keeps WaitSent from taking a message that damage took for
// sent. It needs mu.
func (o *outbox) refuseMissing(present []uint64) {
	for ticket := o.sent + 1; ticket <= o.last; ticket++ {
		if _, ok := slices.BinarySearch(present, ticket); !ok {
			o.refused[ticket] = true
		}
	}
}
