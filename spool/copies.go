package spool

import "time"

// A copyPass is a reader's way through the topics whose latest value it should send again.
type copyPass struct {
	due           bool
	from, through uint64  // it concerns the series whose last entry is in these batches
	all           bool    // or only those of them whose latest value was followed by older ones
	next          TopicID // the series before it are done
	copiedAll     int64   // when a pass over all topics last became due, by our clock
	serial        uint64  // changes when the pass starts over

	// NextCopies' and ConfirmCopies'.
	out       []TopicID // for each copy that is out, its series
	end       TopicID   // after those; 0 at the end of the topics
	outSerial uint64
}

func (p *copyPass) add(from, through uint64, all bool) {
	if p.due {
		from, through, all = min(from, p.from), max(through, p.through), all || p.all
	}
	p.due, p.from, p.through, p.all, p.next = true, from, through, all, 0
	p.serial++
}

// ready holds the pass back until the backlog has none of its series' values,
// since a copy must not overtake older ones.
func (p *copyPass) ready(mark position) bool { return p.due && mark.batch >= p.through }

func (p *copyPass) wants(s *series) bool {
	return p.from <= s.batch && s.batch <= p.through && (p.all || s.followed)
}

// copyAll leaves out the topics whose latest value is still to be sent. It needs mu.
func (r *Reader) copyAll() {
	r.copies.copiedAll = time.Now().UnixMilli()
	if passed := later(r.mark, r.ahead); passed.batch+passed.part > 0 {
		r.copies.add(0, max(passed.batch+min(passed.part, 1), r.spool.values.migrated), true)
	}
}

// CopyEvery makes a copy of each topic's latest value due, if the last ones are that old.
func (r *Reader) CopyEvery(period time.Duration) {
	r.spool.mu.Lock()
	defer r.spool.mu.Unlock()
	if time.Since(time.UnixMilli(r.copies.copiedAll)).Abs() >= period {
		r.copyAll()
		r.spool.broadcast()
	}
}

// NextCopies returns up to about limit latest values, or 1 MiB, that are due to be
// sent again, and none if none are. It doesn't wait. They must be sent before the
// next values. It passes over events, and over the topics that wanted refuses.
//
// Copies become due for a new reader, by Resend and CopyEvery, for a topic whose last value was
// evicted, and for one whose latest was followed by late or retried values.
func (r *Reader) NextCopies(limit int, wanted func(Topic) bool) []Stored {
	s, p := r.spool, &r.copies
	s.mu.Lock()
	pass, ready := *p, p.ready(r.mark) && !r.moving
	s.mu.Unlock()
	if !ready {
		return nil
	}
	var (
		rows   = s.topics.snapshot()
		copies []Stored
		out    []TopicID
		size   int
		id     = pass.next
	)
	for ; int(id) < len(rows) && len(copies) < limit && size < maxRoundBytes; id++ {
		if v, ok := r.copyOf(rows, id, &pass, wanted); ok {
			copies, out, size = append(copies, v), append(out, id), size+len(v.Data)
		}
	}
	if int(id) == len(rows) {
		id = 0
	}
	s.mu.Lock()
	p.out, p.end, p.outSerial = out, id, pass.serial
	s.mu.Unlock()
	if len(copies) == 0 {
		r.ConfirmCopies(0)
	}
	return copies
}

func (r *Reader) copyOf(rows topicRows, id TopicID, pass *copyPass, wanted func(Topic) bool) (Stored, bool) {
	s, row := r.spool, &rows[id]
	due := func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return pass.wants(row.series)
	}
	if row.series == nil || row.older != 0 || row.kind == KindEvent || !due() {
		return Stored{}, false
	}
	latest, ok := s.LatestOf(id)
	// If it is still due, no newer value has come meanwhile.
	return latest.Stored, ok && !latest.Partial && due() && wanted(s.Topic(latest.Topic))
}

// ConfirmCopies says that the first n copies that NextCopies gave are dealt with.
func (r *Reader) ConfirmCopies(n int) {
	r.spool.mu.Lock()
	defer r.spool.mu.Unlock()
	switch p := &r.copies; {
	case p.serial != p.outSerial:
	case n < len(p.out):
		p.next = p.out[n]
	default:
		p.next, p.due = p.end, p.end != 0
	}
}
