package handshake

import "math"

// nearEnd is how close to its end a counter must have been for a lower number to count as a wrap.
// From further away it is a PLC that has restarted.
const nearEnd = 16

// numberRange is what an integer type holds. A UInt64 counts as the Int64 with the same bits.
type numberRange struct{ least, most int64 }

var numberRanges = map[string]numberRange{
	"Byte": {0, math.MaxUint8}, "UInt16": {0, math.MaxUint16}, "UInt32": {0, math.MaxUint32},
	"SByte": {math.MinInt8, math.MaxInt8}, "Int16": {math.MinInt16, math.MaxInt16}, "Int32": {math.MinInt32, math.MaxInt32},
	"Int64": {math.MinInt64, math.MaxInt64}, "UInt64": {math.MinInt64, math.MaxInt64},
}

// wrapsAfter reports whether 0 may be the number that follows n.
func (r numberRange) wrapsAfter(n int64) bool { return n == r.most || n == -1 }

// skipped returns how many numbers a counter has left out on its way from one to another.
func (r numberRange) skipped(from, to int64) int64 {
	switch {
	case to == from, to == 1 && r.wrapsAfter(from): // many programs never use 0
		return 0
	case to > from && (to < 0 || from >= -nearEnd):
		return to - from - 1
	case from >= r.most-nearEnd && to < 0:
		return r.most - from + to - r.least
	case from >= r.most-nearEnd && r.most-from < from-to:
		return r.most - from + to
	default: // it has begun again at 1
		return max(to, 1) - 1
	}
}

// counters is what a machine shows whose trigger is an integer.
type counters struct {
	numberRange
	trigger, confirm int64
	ready            int64 // a Boolean is 0 or 1
	numberedReady    bool

	triggerText, confirmText string
}

// position is the last number that a counter was seen to have.
type position struct {
	Counted bool  `json:"counted,omitempty"` // false for a Boolean
	Number  int64 `json:"number,omitempty"`
	MS      int64 `json:"ms,omitempty"` // the trigger's timestamp
}

func (l levels) position() position {
	if l.counters == nil {
		return position{}
	}
	return position{true, l.counters.trigger, l.ms}
}

// signalsReply reports whether ready tells the machine that its present number is answered.
func (c *counters) signalsReply() bool {
	if c.numberedReady {
		return c.ready == c.trigger
	}
	return c.ready != 0
}

// nextCounted is next for a counter. The machine holds its fields only until its number is
// confirmed, so from then on the number alone says which attempt it waits for.
func (s state) nextCounted(l levels, tick bool) action {
	c, same, waits := l.counters, s.isShown(l), l.showsFields()
	switch {
	case s.isReset(l):
		return s.afterReset(c, tick)
	case !waits && !same:
		return rest
	case same && s.phase == confirmed && waits && !tick:
		return wait // the machine has undone confirm, or the server's cache is behind
	case waits && (!same || l.key != s.key || s.phase >= confirmed):
		return take
	case s.phase == sending || s.phase == rejected:
		return wait
	case s.phase == safe && waits && c.signalsReply():
		return s.unlessRacing(lowerReady, tick)
	case s.phase == safe:
		return confirm
	case s.phase == restored && !s.answered && c.signalsReply():
		return markAnswered
	case s.reply != nil:
		return answer
	default:
		return wait
	}
}

// isReset reports whether the trigger is a 0 that is no message.
func (s state) isReset(l levels) bool {
	switch c := l.counters; {
	case c.trigger != 0:
		return false
	case c.confirm == 0:
		return !s.isShown(l)
	default:
		return !c.wrapsAfter(c.confirm) && !c.wrapsAfter(s.Number) && (!s.isShown(l) || l.key != s.key)
	}
}

// afterReset brings confirm and ready to 0. With both counters at 0 and ready just before it, a
// wrap that another data folder took may wait for its reply, and a 0 would pass for that.
func (s state) afterReset(c *counters, tick bool) action {
	if c.confirm == 0 && (c.ready == 0 || c.wrapsAfter(c.ready)) {
		return rest
	}
	return s.unlessRacing(lower, tick)
}

func (s state) unlessRacing(a action, tick bool) action {
	if s.lowered && !tick {
		return wait
	}
	return a
}

// lost returns how many numbers before the trigger's were never taken. A number that was taken
// counts even if confirm doesn't show it: the machine may not have waited, or the server forgot.
func (s state) lost(c *counters) int64 {
	switch {
	case s.Counted:
		return min(c.skipped(c.confirm, c.trigger), c.skipped(s.Number, c.trigger))
	case c.confirm == 0:
		return 0 // nobody has served this machine yet
	default:
		return c.skipped(c.confirm, c.trigger)
	}
}
