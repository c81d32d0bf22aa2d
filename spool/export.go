package spool

import (
	"context"
	"slices"
)

// Exported is one thing that the spool holds. Exactly one of Value, Gap,
// Message and Unreadable is not nil.
type Exported struct {
	Value      *Stored
	Topic      Topic // of Value
	Gap        *Gap
	Message    *Message
	Unreadable []byte

	Rejected bool   // the broker wouldn't take it,
	Reason   string // for this reason
	Time     int64  // when a message was stored, or something else set aside
}

// Export is that of the first reader.
func (s *Spool) Export(visit func(Exported) error) error { return s.firstReader().Export(visit) }

// Export visits all that the reader hasn't confirmed: gaps, messages, the backlog
// and the rejected, and then the unreadable. It changes nothing and holds up
// nobody, so what is confirmed or evicted meanwhile may be left out. visit may
// keep what it gets.
func (r *Reader) Export(visit func(Exported) error) error {
	s := r.spool
	var gaps []Gap
	s.mu.Lock()
	for _, e := range r.gaps.entries {
		if e.state != gapSent {
			gaps = append(gaps, e.clone())
		}
	}
	from, head, sent := r.view, s.values.synced, r.sent.ticket
	s.mu.Unlock()
	for _, gap := range gaps {
		if err := visit(Exported{Gap: &gap}); err != nil {
			return err
		}
	}
	export := func(prefix byte, after uint64, decode func(item) (Exported, bool)) error {
		return s.eachItem(numberKey(prefix, after+1), []byte{prefix + 1}, func(it item) error {
			if e, ours := decode(it); ours {
				return visit(e)
			}
			return nil
		})
	}
	steps := []func() error{
		func() error { return export(outboxPrefix, sent, r.queuedItem) },
		func() error { return s.exportBacklog(from, head, visit) },
		func() error { return export(refusedPrefix, 0, r.rejectedItem) },
		func() error { return export(rejectedPrefix, 0, r.rejectedItem) },
		func() error { return export(unreadablePrefix, 0, unreadableItem) },
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) queuedItem(it item) (e Exported, ours bool) {
	q := it.queued()
	return Exported{Time: q.time, Message: &q.Message}, q.isFor(r)
}

// rejectedItem gives the first reader those of removed readers, as Retry does.
func (r *Reader) rejectedItem(it item) (e Exported, ours bool) {
	s := r.spool
	e, id := s.rejectedItem(it)
	s.mu.Lock()
	defer s.mu.Unlock()
	return e, id == r.id || r == s.readers[0] && s.readerByID(id) == nil
}

func unreadableItem(it item) (e Exported, ours bool) {
	f := fields(it.value)
	return Exported{Time: f.int(), Unreadable: f.bytes()}, true
}

func (s *Spool) exportBacklog(from view, head position, visit func(Exported) error) error {
	for from.mark.batch < head.batch {
		var (
			values []Stored
			walked stretch
		)
		err := s.read(context.Background(), func() error {
			size := 0
			values = nil
			return from.walk(s.store, &walked, head, func() bool { return size >= maxPageBytes/4 }, func(v *Stored, _ uint64) {
				kept := *v
				kept.Data = slices.Clone(v.Data)
				values, size = append(values, kept), size+valueKeySize+len(v.Data)
			})
		})
		if err != nil {
			return err
		}
		for i := range values {
			if err := visit(Exported{Value: &values[i], Topic: s.Topic(values[i].Topic)}); err != nil {
				return err
			}
		}
		from.mark = walked.end
	}
	return nil
}
