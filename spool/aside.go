package spool

import (
	"fmt"
	"maps"
	"slices"
)

// What a rejected item is. Its record has the time, the reason and then this,
// plus asideKinds times the reader's id.
const (
	asideValue = iota
	asideGap
	asideMessage
	asideKinds = 4
)

// What is rejected may take an eighth of the spool's size and unreadable bytes
// a sixteenth, each up to maxAsideBytes.
const maxAsideBytes = 128 << 20

// setAside holds what can't be delivered, for Export and Retry.
type setAside struct {
	refused    shelf // messages that the first reader's broker rejected; never deleted
	rejected   shelf // all else that a broker rejected
	unreadable shelf
	discarded  int64 // items deleted for room since Open
}

func (r *Reader) asideRecord(ms int64, reason string, kind uint64) record {
	r.rejected++
	return record(nil).int(ms).text(reason).uint(kind + asideKinds*r.id)
}

func (r *Reader) setValuesAside(t *transaction, values []Stored, reasons map[int]string) {
	rows, lost := r.spool.topics.snapshot(), losses{}
	for _, i := range slices.Sorted(maps.Keys(reasons)) {
		v := values[i]
		r.spool.aside.rejected.push(t, r.asideRecord(t.stamp.wall, reasons[i], asideValue).stored(v))
		gap := lost.add(rows.place(v.Topic), CauseRejected, v.Time)
		gap.Tags = append(gap.Tags, rows[v.Topic].name)
	}
	r.addLosses(lost)
}

func (r *Reader) setUrgentAside(t *transaction, u Urgent, reasons map[int]string) {
	s := r.spool
	for _, i := range slices.Sorted(maps.Keys(reasons)) {
		if i < len(u.Gaps) {
			s.aside.rejected.push(t, r.asideRecord(t.stamp.wall, reasons[i], asideGap).gap(u.Gaps[i]))
			s.log.Error().Str("cause", u.Gaps[i].Cause).Str("reason", reasons[i]).Msg("the broker rejected a gap; it is set aside")
			if short := u.Gaps[i]; short.Tags != nil { // heartbeats count on it, and only its tags can make it too large
				short.Tags = nil
				r.addGap(short)
			}
			continue
		}
		it, to := u.items[u.messages[i-len(u.Gaps)]], &s.aside.rejected
		if r == s.readers[0] {
			to, s.outbox.refused[keyNumber(it.key)] = &s.aside.refused, true
		}
		q := it.queued()
		to.push(t, r.asideRecord(q.time, reasons[i], asideMessage).message(q.Message))
		r.addGap(q.gap(CauseRejected))
	}
}

// setOrphansAside keeps values whose topic was lost, and so can't be sent.
func (r *Reader) setOrphansAside(t *transaction, orphans []Stored) {
	var (
		lines []byte
		span  extent
	)
	for _, v := range orphans {
		lines = fmt.Appendf(lines, "topic %d at %d: %q\n", v.Topic, v.Time, v.Data)
		span.add(v.Time)
	}
	if span.set {
		r.spool.aside.keepUnreadable(t, lines)
		r.addGap(Gap{Cause: CauseDamaged, From: span.from, Until: span.until, Values: -1})
	}
}

func (a *setAside) keepUnreadable(t *transaction, data []byte) {
	a.unreadable.push(t, record(nil).int(t.stamp.wall).bytes(data))
}

// rejectedItem decodes an item of the rejected or the refused shelf.
func (s *Spool) rejectedItem(it item) (e Exported, reader uint64) {
	f := fields(it.value)
	e = Exported{Time: f.int(), Reason: f.text(), Rejected: true}
	kind := f.uint()
	switch kind % asideKinds {
	case asideValue:
		e.Value = new(f.stored())
		e.Topic = s.Topic(e.Value.Topic)
	case asideGap:
		e.Gap = new(f.gap())
	default:
		e.Message = new(f.message())
	}
	return e, kind / asideKinds
}

// takeRejected removes an item from its shelf. The reader is nil if it was removed.
func (s *Spool) takeRejected(t *transaction, from *shelf, it item) (Exported, *Reader) {
	from.remove(t, it)
	e, id := s.rejectedItem(it)
	r := s.readerByID(id)
	if r != nil {
		r.rejected -= min(r.rejected, 1)
	}
	return e, r
}

// boundAside deletes the oldest of what is set aside, though never the newest
// item. A rejected value that goes gets a second gap, as it can no longer be retried.
func (s *Spool) boundAside() error {
	if err := s.bound(&s.aside.rejected, s.maxSize.Load()/8); err != nil {
		return err
	}
	return s.bound(&s.aside.unreadable, s.maxSize.Load()/16)
}

func (s *Spool) bound(from *shelf, size int64) error {
	limit := uint64(min(size, maxAsideBytes))
	if from.bytes <= limit {
		return nil
	}
	over := func() bool { return from.bytes > limit-limit/4 && from.count > 1 }
	for over() {
		items, err := s.scanPage(numberKey(from.prefix, 0), numberKey(from.prefix, from.last))
		if err != nil || len(items) == 0 {
			return err
		}
		err = s.commit(func(t *transaction) {
			count := 0
			for ; count < len(items) && over(); count++ {
				s.discard(t, from, items[count])
			}
			s.room.unfreed = true
			s.aside.discarded += int64(count)
			s.log.Warn().Int("count", count).Msg("the oldest of the rejected or unreadable data was deleted; uabridge spool export saves the rest")
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Spool) discard(t *transaction, from *shelf, it item) {
	if from.prefix == unreadablePrefix {
		from.remove(t, it)
	} else if e, r := s.takeRejected(t, from, it); e.Value != nil && r != nil {
		r.addGap(Gap{Location: e.Topic.Location, Source: e.Topic.Source, Cause: CauseFull, From: e.Value.Time, Until: e.Value.Time, Values: 1})
	}
}
