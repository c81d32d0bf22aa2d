package ledger

const (
	// stepTolerance is how far two clocks may disagree about a length before one counts as stepped.
	stepTolerance = 2000
	// longestAbsence is what a clock may show between two runs and still be believed.
	longestAbsence = 365 * 24 * 3600 * 1000
	// unknownAbsence stands in when neither clock can be believed.
	unknownAbsence = 24 * 3600 * 1000
	// The skew follows drift in windows of at least this length and this many readings. The count
	// keeps the few responses that one stall delayed from filling a window.
	skewWindow, skewReadings = 10_000, 8
)

// Moment is a point in time by two clocks. Its JSON is part of the data folder's format.
type Moment struct {
	Server int64  `json:"server"`
	Ours   int64  `json:"ours,omitempty"` // the wall clock at the run's start, carried on by the monotonic one
	Run    uint32 `json:"run,omitempty"`  // random for each process
}

// ByServer returns a moment of which only the server's time is known. Ours is set beyond belief.
func ByServer(ms int64) Moment { return Moment{Server: ms, Ours: ms - 10*longestAbsence} }

func (m Moment) minus(length int64) Moment {
	return Moment{m.Server - length, m.Ours - length, m.Run}
}

// since returns how much time has really passed. Across a restart either clock may have been set,
// so it takes the longest that can be believed: a box with no battery doesn't count its time off.
func (m Moment) since(earlier Moment) int64 {
	if m.Run == earlier.Run {
		return m.Ours - earlier.Ours
	}
	passed, believed := int64(-stepTolerance), false
	for _, shown := range [...]int64{m.Server - earlier.Server, m.Ours - earlier.Ours} {
		if shown >= passed && shown < longestAbsence {
			passed, believed = shown, true
		}
	}
	if !believed {
		return unknownAbsence
	}
	return passed
}

// steppedSince reports whether the server's clock was set in between.
func (m Moment) steppedSince(earlier Moment) bool {
	off := m.Server - earlier.Server - m.since(earlier)
	return off > stepTolerance || off < -stepTolerance
}

// clock follows the server's clock. Delays only ever make it seem behind, so its skew is the highest
// of the recent readings.
type clock struct {
	run              uint32
	recent, previous int64 // the highest skew in this window, and in the one before
	began            int64 // this window
	readings         int
	last             int64 // the server's time in the last reading
}

func (c *clock) skew() int64 { return max(c.recent, c.previous) }

func (c *clock) at(ours int64) Moment { return Moment{ours + c.skew(), ours, c.run} }

// read takes a time that the server told between two of ours, and returns when that was.
func (c *clock) read(server, asked, answered int64) Moment {
	if server <= 0 {
		return c.at(answered)
	}
	resolution := int64(0)
	if server%1000 == 0 && c.last%1000 == 0 { // it tells whole seconds
		resolution = 999
	}
	least, most := server-answered, server+resolution-asked
	switch {
	case c.last == 0, least > c.skew()+stepTolerance, most < c.skew()-stepTolerance, server < c.last-stepTolerance:
		c.recent, c.previous, c.began, c.readings = least, least, answered, 0
	case answered-c.began > skewWindow && c.readings >= skewReadings:
		c.recent, c.previous, c.began, c.readings = least, c.recent, answered, 0
	}
	c.recent, c.last = max(c.recent, least), server
	c.readings++
	return Moment{server, min(max(server+resolution-c.skew(), asked), answered), c.run}
}
