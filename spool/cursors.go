package spool

import (
	"bytes"
	"slices"
	"time"
)

// storeAdvanceEvery is how often an idle spool stores the spans that Advance has moved.
const storeAdvanceEvery = 10 * time.Minute

// A claim says that a source is complete for a span once a batch is passed.
type claim struct {
	Span
	batch uint64
}

type cursor struct {
	data []byte
	claim
}

// cursorTable has each source's cursor and complete span.
type cursorTable struct {
	byName   map[string]cursor // synced, and moved on by Advance
	unsynced map[string]cursor // of the commit under way
	dirty    map[string]bool   // changed since the checkpoint
	advanced time.Time         // when Advance first moved a span that isn't stored; zero if none is
}

func newCursorTable() cursorTable {
	return cursorTable{byName: map[string]cursor{}, unsynced: map[string]cursor{}, dirty: map[string]bool{}}
}

func (c cursor) forgotten() bool { return len(c.data) == 0 && c.Span == Span{} }

func (ct *cursorTable) newest(name string) cursor {
	if c, ok := ct.unsynced[name]; ok {
		return c
	}
	return ct.byName[name]
}

// resolve fills in what a commit leaves as it was. It returns no cursor if nothing changes.
func (ct *cursorTable) resolve(c Cursor) (whole Cursor, changed bool) {
	old := ct.newest(c.Name)
	switch {
	case c.Complete == Span{} && len(c.Data) > 0:
		c.Complete = old.Span
	case c.Complete != Span{} && c.Data == nil:
		c.Data = old.data
	}
	if c.Name == "" || bytes.Equal(c.Data, old.data) && c.Complete == old.Span {
		return Cursor{}, false
	}
	return c, true
}

func (ct *cursorTable) set(c Cursor, batch uint64) {
	ct.unsynced[c.Name], ct.dirty[c.Name] = cursor{slices.Clone(c.Data), claim{c.Complete, batch}}, true
}

func (ct *cursorTable) publish() {
	for name, c := range ct.unsynced {
		if ct.byName[name] = c; c.forgotten() {
			delete(ct.byName, name)
		}
	}
	clear(ct.unsynced)
}

// put is its part of a checkpoint.
func (ct *cursorTable) put(t *transaction) {
	for name := range ct.dirty {
		if c := ct.newest(name); c.forgotten() {
			t.delete(textKey(cursorPrefix, name))
			t.delete(textKey(spanPrefix, name))
		} else {
			t.set(textKey(cursorPrefix, name), c.data)
			t.set(textKey(spanPrefix, name), record(nil).span(c.Span))
		}
	}
	clear(ct.dirty)
	ct.advanced = time.Time{}
}

// Cursor returns the data last synced under a cursor's name, or nil.
func (s *Spool) Cursor(name string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if data := s.cursors.byName[name].data; len(data) > 0 {
		return slices.Clone(data)
	}
	return nil
}

// Complete returns a source's newest complete span: after a restart, the newest that was stored.
func (s *Spool) Complete(name string) Span {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cursors.byName[name].Span
}

// Advance moves a source's complete span without a write. All that the span
// covers must have been appended. The span is stored with the next checkpoint,
// after ten idle minutes, and at Close.
func (s *Spool) Advance(name string, span Span) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ct := &s.cursors
	c := ct.byName[name]
	if span == (Span{}) || span == c.Span {
		return
	}
	c.claim = claim{span, s.values.head.batch}
	ct.byName[name], ct.dirty[name] = c, true
	if ct.advanced.IsZero() {
		ct.advanced = time.Now()
	}
}
