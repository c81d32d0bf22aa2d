package deliver

import "time"

const (
	// trendWindow is the least time that a backlog's trend is taken over, once that much has passed.
	trendWindow = 30 * time.Second
	// A backlog whose oldest value is younger than inFlight is only what is on its way.
	inFlight = 2 * time.Second
)

// A trend tells how fast a backlog shrinks, with all that comes in and all that interrupts it.
type trend struct{ older, newer sample }

type sample struct {
	at      time.Time
	backlog int64
}

func (t *trend) note(now time.Time, backlog int64) {
	switch s := (sample{now, backlog}); {
	case backlog >= t.older.backlog: // it is measured from its peak
		t.older, t.newer = s, s
	case now.Sub(t.newer.at) >= trendWindow:
		t.older, t.newer = t.newer, s
	}
}

// seconds returns the time until a backlog is gone, or nil if it isn't shrinking.
func (t *trend) seconds(now time.Time, backlog int64) *float64 {
	if backlog >= t.older.backlog {
		return nil
	}
	return new(now.Sub(t.older.at).Seconds() * float64(backlog) / float64(t.older.backlog-backlog))
}

// CatchUp returns the seconds until the backlog is gone, or nil while it isn't shrinking.
func (d *Deliverer) CatchUp() *float64 {
	stats := d.reader.Stats()
	d.link.mu.Lock()
	defer d.link.mu.Unlock()
	switch {
	case stats.Backlog > 0 && !d.link.status.Connected:
		return nil
	case stats.OldestAge < inFlight:
		return new(0.0)
	}
	return d.link.backlog.seconds(time.Now(), stats.Backlog)
}
