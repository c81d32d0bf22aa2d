// Package meter counts things and knows their recent rate, with no timer of its own.
package meter

import (
	"sync"
	"time"
)

// window is the least time that a rate is taken over, once that much has passed. The most is twice that.
const window = 10 * time.Second

// grace is the silence that a flow is allowed beyond twice its usual pause. After that its rate is 0.
const grace = 2 * time.Second

// Meter is safe for concurrent use. Its zero value starts at its first use.
type Meter struct {
	mu           sync.Mutex
	total        int64
	older, newer mark
	last         time.Time // when something was counted
}

type mark struct {
	at    time.Time
	total int64
	pause time.Duration // the longest between two counts, in the window that starts here
}

// Add counts n more.
func (m *Meter) Add(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now := m.turn(); n > 0 {
		if !m.last.IsZero() { // one long stop doesn't make long pauses usual
			m.newer.pause = max(m.newer.pause, min(now.Sub(m.last), m.patience()))
		}
		m.total, m.last = m.total+int64(n), now
	}
}

func (m *Meter) patience() time.Duration { return grace + 2*max(m.older.pause, m.newer.pause) }

// Read returns the count, and its rate a second.
func (m *Meter) Read() (total int64, rate float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.turn()
	if now.Sub(m.last) > m.patience() {
		return m.total, 0
	}
	return m.total, float64(m.total-m.older.total) / max(now.Sub(m.older.at).Seconds(), 1)
}

func (m *Meter) turn() time.Time {
	now := time.Now()
	switch since := now.Sub(m.newer.at); {
	case m.newer.at.IsZero():
		m.older.at, m.newer.at = now, now
	case since >= 2*window: // nothing was counted in the last window
		m.older, m.newer = mark{now.Add(-window), m.total, m.newer.pause}, mark{now, m.total, 0}
	case since >= window:
		m.older, m.newer = m.newer, mark{now, m.total, 0}
	}
	return now
}
