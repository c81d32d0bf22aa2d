package spool

import "slices"

// The marks say where the log, the shelves and each reader stand. They are one
// record, which every commit stores, so they always fit together.

func (s *Spool) shelves() []*shelf {
	return []*shelf{&s.outbox.shelf, &s.aside.refused, &s.aside.rejected, &s.aside.unreadable}
}

// numbers lists those of the marks that aren't a reader's.
func (s *Spool) numbers() []*uint64 {
	l, o := &s.values, &s.outbox
	all := make([]*uint64, 0, 32)
	for _, p := range []*position{&l.head, &l.checkpoint, &l.trimmed, &l.damaged} {
		all = append(all, &p.batch, &p.values)
	}
	for _, sh := range s.shelves() {
		all = append(all, &sh.last, &sh.count, &sh.bytes)
	}
	return append(all, &l.migrated, &l.overtaking, &o.pushed, &o.trimmed.ticket, &o.trimmed.bytes, &s.nextReader)
}

func (s *Spool) appendMarks(r record) record {
	r = r.uint(uint64(s.id))
	for _, n := range s.numbers() {
		r = r.uint(*n)
	}
	for _, reader := range s.readers {
		r = r.text(reader.name).uint(reader.id).progress(reader.progress()).position(reader.ahead).uint(reader.overtaken)
		r = r.int(reader.gaps.sealedTime).int(reader.gaps.forgottenTime).uint(reader.rejected)
		r = r.bool(reader.copies.due).uint(reader.copies.through).int(reader.copies.copiedAll)
		r = r.point(*reader.history.last()).bytes(reader.state)
	}
	return r
}

func (s *Spool) loadMarks(f fields) {
	s.storedMarks, s.id = slices.Clone(f), uint32(f.uint())
	for _, n := range s.numbers() {
		*n = f.uint()
	}
	for len(f) > 0 {
		r := &Reader{spool: s, name: f.text(), view: view{id: f.uint()}, claims: claims{}}
		at := f.progress()
		r.mark, r.sent, r.ahead, r.overtaken = at.mark, at.sent, f.position(), f.uint()
		r.gaps = gapBook{reader: r.id, sentTime: at.gapTime, sealedTime: f.int(), forgottenTime: f.int()}
		r.rejected, r.copies = f.uint(), copyPass{due: f.bool(), through: f.uint(), copiedAll: f.int(), all: true}
		last := f.point()
		r.history = history{points: []point{last}, clock: last.clock}
		r.state = slices.Clone(f.bytes())
		s.readers = append(s.readers, r)
	}
}

func (r record) position(p position) record { return r.uint(p.batch).uint(p.values).uint(p.part) }

func (f *fields) position() position { return position{f.uint(), f.uint(), f.uint()} }

func (r record) progress(p progress) record {
	return r.position(p.mark).uint(p.sent.ticket).uint(p.sent.bytes).int(p.gapTime)
}

func (f *fields) progress() progress {
	return progress{f.position(), outboxMark{f.uint(), f.uint()}, f.int()}
}

func (r record) point(p point) record {
	return r.progress(p.progress).int(p.clock).int(p.wall).span(Span{p.times.from, p.times.until}).bool(p.times.set)
}

func (f *fields) point() point {
	p := point{progress: f.progress(), clock: f.int(), wall: f.int()}
	times := f.span()
	p.times = extent{times.From, times.Until, f.bool()}
	return p
}
