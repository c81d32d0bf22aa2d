package spool

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// A Reader is one destination's place in the spool, with its own gaps and
// rejected values. One goroutine may take values and copies from it, and one
// what is urgent. Its other methods are safe for concurrent use.
type Reader struct {
	spool *Spool
	name  string

	// mu guards these.
	view
	overtaken uint64     // values after the mark that were confirmed ahead
	sent      outboxMark // up to here messages are confirmed or set aside
	moving    bool       // the commit under way moves the mark, and a crash could still undo that
	removed   bool
	oldest    stamp // of the first unconfirmed batch
	gaps      gapBook
	claims    claims
	history   history
	copies    copyPass
	state     []byte // the destination's

	rejected           uint64 // on the shelves
	confirmed, evicted int64  // since Open

	round  round  // Next's and Confirm's
	urgent Urgent // what NextUrgent has out
}

// Reader returns the reader of a name, or nil.
func (s *Spool) Reader(name string) *Reader {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.findReader(func(r *Reader) bool { return r.name == name })
}

// Readers returns the readers' names, in the order that SetReaders took.
func (s *Spool) Readers() (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.readers {
		names = append(names, r.name)
	}
	return names
}

func (s *Spool) findReader(is func(*Reader) bool) *Reader {
	if i := slices.IndexFunc(s.readers, is); i >= 0 {
		return s.readers[i]
	}
	return nil
}

func (s *Spool) readerByID(id uint64) *Reader {
	return s.findReader(func(r *Reader) bool { return r.id == id })
}

// SetReaders adds and removes readers, so that the spool has these. A new one
// starts with a copy of each topic's latest value. A removed one's backlog and
// gaps are deleted. Messages are held without limit for the first alone, which
// takes over those that the first so far hasn't sent.
func (s *Spool) SetReaders(ctx context.Context, names ...string) error {
	if unique := slices.Compact(slices.Sorted(slices.Values(names))); len(names) == 0 || len(unique) < len(names) {
		return errors.New("a spool needs at least one reader, and each needs a name of its own")
	}
	return s.change(ctx, func(t *transaction) {
		old := s.readers
		s.readers = make([]*Reader, len(names))
		for i, name := range names {
			if at := slices.IndexFunc(old, func(r *Reader) bool { return r.name == name }); at >= 0 {
				s.readers[i] = old[at]
				continue
			}
			s.readers[i] = s.newReader(name, s.values.head, s.outbox.head())
			s.readers[i].startSpansAnew()
			s.readers[i].copyAll()
		}
		if first := s.readers[0]; old[0].sent.ticket < first.sent.ticket && !slices.Contains(old, first) {
			first.sent = old[0].sent
			first.history.start(first.progress())
		}
		for _, r := range old {
			if !slices.Contains(s.readers, r) {
				r.remove(t)
			}
		}
		t.force = t.force || !slices.Equal(old, s.readers)
	})
}

func (s *Spool) newReader(name string, mark position, sent outboxMark) *Reader {
	r := &Reader{spool: s, name: name, view: view{id: s.nextReader, mark: mark}, sent: sent, claims: claims{}, oldest: s.now()}
	r.gaps.reader, r.copies.copiedAll = r.id, r.oldest.wall
	r.history.start(r.progress())
	s.nextReader++
	return r
}

func (r *Reader) remove(t *transaction) {
	r.removed = true
	r.gaps.deleteWhere(func(*gapEntry) bool { return true })
	r.gaps.put(t)
	r.claims.catchUp(nil, r.mark)
	r.claims.put(t, r.id)
	t.delete(numberKey(historyPrefix, r.id))
}

// await is the writer's, but ends when the reader is removed.
func (r *Reader) await(ctx context.Context, ready func() bool) error {
	var removed bool
	err := r.spool.await(ctx, func() bool {
		removed = r.removed
		return removed || ready()
	})
	if removed {
		return ErrClosed
	}
	return err
}

// The methods below need mu.

// unread counts the synced values after the mark.
func (r *Reader) unread() uint64 {
	synced := r.spool.values.synced.values
	return synced - min(r.mark.total(), synced)
}

func (r *Reader) backlog() uint64 { return r.unread() - min(r.overtaken, r.unread()) }

func (r *Reader) urgentBacklog() uint64 {
	return r.spool.outbox.last - min(r.sent.ticket, r.spool.outbox.last) + uint64(r.gaps.unsent())
}

// skipEmptyBatches passes batches that hold only a cursor, which nobody waits for.
func (r *Reader) skipEmptyBatches() {
	if r.unread() == 0 {
		r.mark, r.overtaken = later(r.mark, r.spool.values.synced), 0
	}
}

// pass moves the mark to a position in a stretch, unless an eviction has taken it further.
func (r *Reader) pass(s *stretch, to position) {
	if !r.mark.before(to) {
		return
	}
	r.oldest = s.following
	for i := range s.batches {
		b := &s.batches[i]
		if b.start.batch >= r.mark.batch && b.start.before(to) {
			r.overtaken -= min(r.overtaken, b.overtaken)
			b.overtaken = 0
		}
		if b.start.batch >= to.batch {
			r.oldest = b.stamp
			break
		}
		if b.cursor != "" {
			r.claims.of(b.cursor).pass(claim{b.span, b.start.batch + 1})
		}
	}
	if r.mark = to; !to.before(r.ahead) {
		r.overtaken = 0
	}
	r.skipEmptyBatches()
}

// reasons checks a confirmation of something with so many parts, and indexes its rejections.
func (c Confirmation) reasons(given int) (map[int]string, error) {
	if c.Count < 0 || c.Count > given {
		return nil, fmt.Errorf("confirm: %d are more than the %d that are out", c.Count, given)
	}
	if len(c.Rejected) == 0 {
		return nil, nil
	}
	reasons := make(map[int]string, len(c.Rejected))
	for _, r := range c.Rejected {
		if r.Index < 0 || r.Index >= c.Count {
			return nil, fmt.Errorf("confirm: rejection %d is not among the %d confirmed", r.Index, c.Count)
		}
		reasons[r.Index] = r.Reason
	}
	return reasons, nil
}
