package spool

import "time"

// maxLead is how far a value may be ahead of its source's complete span before its time counts as absurd.
// The span trails the tag that lags most, and devices may be set to any time zone.
const maxLead = 27 * time.Hour

// claims are how far each source is complete for one reader. They come from the
// batches that it passes and, since Advance writes none, from the cursors.
type claims map[string]*readerClaim

type readerClaim struct {
	passed claim
	next   claim // from the cursor; it stays until it is passed, so a reader that always lags gets there
	before Span  // so much of the time from this From on went to no broker or to another
	dirty  bool
}

func (c claims) of(name string) *readerClaim {
	if c[name] == nil {
		c[name] = &readerClaim{}
	}
	return c[name]
}

func (c *readerClaim) pass(next claim) {
	older := next.batch < c.passed.batch || next.From == c.passed.From && next.Until <= c.passed.Until
	if next.Span != (Span{}) && !older {
		c.passed, c.dirty = next, true
	}
}

func (c claims) catchUp(cursors map[string]cursor, mark position) {
	for name, cursor := range cursors {
		c.of(name).catchUp(cursor.claim, mark)
	}
	for name, rc := range c {
		if _, ok := cursors[name]; !ok {
			*rc = readerClaim{dirty: true}
		}
	}
}

func (c *readerClaim) catchUp(newest claim, mark position) {
	if c.next.batch <= mark.batch {
		c.pass(c.next)
		c.next = newest
	}
	if newest.batch <= mark.batch {
		c.pass(newest)
	}
}

func (c claims) forgetPassed() {
	for _, rc := range c {
		*rc = readerClaim{before: rc.before, dirty: true}
	}
}

// startSpansAnew keeps the reader's spans from covering the values that it has passed
// so far, which its broker doesn't have. It needs mu.
func (r *Reader) startSpansAnew() {
	if r.mark.total() == 0 && r.ahead == (position{}) {
		return
	}
	s := r.spool
	limits := map[string]int64{}
	for name, cursor := range s.cursors.byName {
		rc := r.claims.of(name)
		rc.before, rc.dirty, limits[name] = cursor.Span, true, cursor.Until+maxLead.Milliseconds()
		if now := s.now().wall; cursor.Span == (Span{}) { // the first may have begun, and have no length yet
			rc.before.From, limits[name] = now-maxLead.Milliseconds(), now+maxLead.Milliseconds()
			rc.before.Until = rc.before.From
		}
	}
	for _, row := range s.topics.snapshot() {
		if row.series == nil || row.kind == KindStatus {
			continue
		}
		source, ms := row.common.Source, row.series.time
		if limit, ok := limits[source]; ok && ms <= limit {
			r.claims[source].before.Until = max(r.claims[source].before.Until, ms)
		}
	}
	for _, rc := range r.claims { // an older span is still to be passed
		if rc.passed.From != rc.before.From {
			rc.passed = claim{}
		}
	}
}

func (c claims) put(t *transaction, reader uint64) {
	for name, rc := range c {
		if !rc.dirty {
			continue
		}
		rc.dirty = false
		t.key = append(appendNumberKey(t.key[:0], claimPrefix, reader), name...)
		if rc.passed.Span != (Span{}) || rc.before != (Span{}) {
			t.value = record(t.value[:0]).span(rc.passed.Span).uint(rc.passed.batch).span(rc.before)
			t.set(t.key, t.value)
		} else if t.delete(t.key); rc.next == (claim{}) {
			delete(c, name)
		}
	}
}

// Complete returns a source's newest span whose values the reader has all
// confirmed, or has in a gap. Such a gap may still be unsent.
func (r *Reader) Complete(name string) Span {
	r.spool.mu.Lock()
	defer r.spool.mu.Unlock()
	cursor, ok := r.spool.cursors.byName[name]
	if !ok {
		return Span{}
	}
	c := r.claims.of(name)
	c.catchUp(cursor.claim, r.mark)
	span := c.passed.Span
	// A backlog can bring spans from before that one, and a later one may have begun before it was told.
	// Only one after a step back is free of what went to the other broker.
	if c.before != (Span{}) && (span.From >= c.before.From || span.From != cursor.From) {
		span.From = max(span.From, c.before.Until+1)
	}
	if span.From > span.Until {
		return Span{}
	}
	return span
}
