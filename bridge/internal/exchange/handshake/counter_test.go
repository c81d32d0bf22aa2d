package handshake

import (
	"math"
	"testing"
)

func TestSkippedNumbersAreCountedAcrossAWrapAndFromARestart(t *testing.T) {
	for _, test := range []struct {
		builtin           string
		from, to, skipped int64
	}{
		{"UInt16", 4, 5, 0}, {"UInt16", 4, 9, 4}, {"UInt16", 0, 3, 2}, {"UInt16", 5, 5, 0},
		{"UInt16", 65535, 0, 0}, {"UInt16", 65535, 1, 0}, {"UInt16", 65535, 2, 2}, {"UInt16", 65533, 1, 3},
		{"UInt16", 40000, 1, 0}, {"UInt16", 9999, 3, 2}, {"Byte", 255, 0, 0}, {"Byte", 254, 2, 3},
		{"Int16", 32767, -32768, 0}, {"Int16", 32766, -32767, 2}, {"Int16", 32767, 0, 0}, {"Int16", 32767, 1, 0},
		{"Int16", -1, 0, 0}, {"Int16", -1, 1, 0}, {"Int16", -2, 1, 2}, {"Int16", -9, -5, 3}, {"Int16", -20000, 1, 0},
		{"Int64", math.MaxInt64, math.MinInt64, 0}, {"Int64", math.MinInt64, 1, 0}, {"UInt64", -1, 0, 0},
	} {
		if got := numberRanges[test.builtin].skipped(test.from, test.to); got != test.skipped {
			t.Errorf("%+v gives %d", test, got)
		}
	}
}

func TestNoNumberIsLostThatWasTakenOrCameBeforeAnyBridge(t *testing.T) {
	for name, test := range map[string]struct {
		last             position
		confirm, trigger int64
		lost             int64
	}{
		"the first start at a machine that has run": {position{}, 0, 4711, 0},
		"a spare box":                         {position{}, 7, 10, 2},
		"seen at rest":                        {position{Counted: true}, 0, 3, 2},
		"stored, and the machine didn't wait": {position{Counted: true, Number: 8}, 7, 9, 0},
		"the server has forgotten confirm":    {position{Counted: true, Number: 500}, 0, 501, 0},
		"another box has served it since":     {position{Counted: true, Number: 5}, 90, 91, 0},
		"a restart that wasn't seen":          {position{Counted: true, Number: 500}, 0, 3, 2},
	} {
		c := &counters{numberRange: numberRanges["UInt16"], confirm: test.confirm, trigger: test.trigger}
		if got := (state{position: test.last}).lost(c); got != test.lost {
			t.Errorf("%s: %d are lost", name, got)
		}
	}
}

// These numbers stand for all: 0, its neighbours, the type's end, and one far from each.
func TestNoStateAndNoCountersBreakTheRules(t *testing.T) {
	numbers := []int64{-1, 0, 1, 7, 127}
	for p := idle; p <= restored; p++ {
		for n := range 5 * 5 * 5 * 5 {
			for bits := range 1 << 6 {
				bit := func(n int) bool { return bits>>n&1 == 1 }
				s := state{phase: p, key: "a", lowered: bit(0), answered: bit(1), position: position{Counted: true, Number: numbers[n%5]}}
				if bit(2) && !s.answered {
					s.reply = &reply{}
				}
				c := &counters{numberRange: numberRanges["SByte"], trigger: numbers[n/5%5], confirm: numbers[n/25%5], ready: numbers[n/125], numberedReady: bit(3)}
				l := levels{counters: c}
				if l.showsFields() {
					l.key = map[bool]string{true: "a", false: "b"}[bit(4)]
				}
				checkCounterRules(t, s, l, bit(5))
			}
		}
	}
}

func checkCounterRules(t *testing.T, s state, l levels, tick bool) {
	c, next := l.counters, s.next(l, tick)
	waits, same := c.trigger != c.confirm, s.phase != idle && s.Number == c.trigger
	shown := same && (!waits || l.key == s.key)
	wrap := c.confirm == -1 || c.confirm == 127 || s.Number == -1 || s.Number == 127 || shown
	reset := c.trigger == 0 && waits && !wrap
	for rule, broken := range map[string]bool{
		"confirm only what is safe and still shown":  next == confirm && (!shown || s.phase != safe),
		"confirm no number that looks answered":      next == confirm && waits && c.signalsReply(),
		"answer only the number that is confirmed":   next == answer && (!same || waits || s.reply == nil || s.phase < confirmed),
		"take only while the machine holds fields":   next == take && (!waits || reset),
		"write 0 to confirm only for a reset":        next == lower && (c.trigger != 0 || waits && !reset || !waits && same),
		"answer a reset":                             tick && reset && next != lower,
		"let no 0 pass for the reply to a wrap":      next == lower && !waits && (c.ready == -1 || c.ready == 127),
		"leave no message unserved":                  tick && waits && (next == rest || next == wait && (!shown || s.phase != sending && s.phase != rejected)),
		"keep the attempt while its reply is wanted": next == rest && same,
	} {
		if broken {
			t.Fatalf("%s: %+v with %+v, key %q and tick %v gives %d", rule, s, *c, l.key, tick, next)
		}
	}
}

func TestSignalsMustBeOfOneKindAndHoldTheTrigger(t *testing.T) {
	for types, fits := range map[[3]string]bool{
		{"Boolean", "Boolean", "Boolean"}: true, {"Int16", "Int16", "Boolean"}: true, {"UInt16", "Int32", "UInt16"}: true,
		{"Boolean", "Int16", "Boolean"}: false, {"Boolean", "Boolean", "Int16"}: false, {"Int16", "Boolean", "Boolean"}: false,
		{"UInt16", "Int16", "Boolean"}: false, {"Int16", "Int16", "Byte"}: false, {"Int16", "UInt64", "Boolean"}: false,
		{"Float", "Float", "Float"}: false, {"UInt64", "UInt64", "UInt64"}: true,
	} {
		if faults := WrongType(types[:1]) + WrongType(types[:2]) + WrongType(types[:]); fits != (faults == "") {
			t.Errorf("%v gives %q", types, faults)
		}
	}
}
