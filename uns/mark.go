package uns

import "container/list"

// mark follows which of a partition's messages are handled, and so which offset may be committed.
// It holds only the pending ones, however many were handled after the first of them. It does no I/O.
type mark struct {
	fetched place     // just after the last message that was fetched
	numbers numbers   // as of fetched; what was missing from them has been told
	end     int64     // the log's end, as of the last fetch
	pending list.List // of place, by rising offset
}

// afterHole reports whether a message at offset may have displaced earlier ones that were never fetched.
func (m *mark) afterHole(offset int64) bool {
	if offset > m.fetched.offset {
		m.fetched.HoleUntil = max(m.end, offset+1)
	}
	return offset < m.fetched.HoleUntil
}

// pass notes a fetched message that needs no handling.
func (m *mark) pass(offset, ms int64) {
	m.fetched.offset, m.fetched.MS, m.fetched.BeforeMS = offset+1, ms, ms
}

// hold notes a fetched message that holds the mark back until done is called with the result.
func (m *mark) hold(offset, ms int64) *list.Element {
	at := m.fetched
	at.offset, at.MS = offset, ms
	m.pass(offset, ms)
	return m.pending.PushBack(at)
}

func (m *mark) done(held *list.Element) { m.pending.Remove(held) }

// place is the first message that isn't handled. All before it are.
func (m *mark) place() place {
	at := m.fetched
	if first := m.pending.Front(); first != nil {
		at, _ = first.Value.(place)
	}
	return at
}
