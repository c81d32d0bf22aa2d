package handshake

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/uabridge/uabridge/bridge/internal/exchange/plc"
	"github.com/uabridge/uabridge/opcua"
)

var (
	high   = []byte("true")
	low    = []byte("false")
	noText = []byte(`""`)
)

// levels makes sense of the watched nodes' values. The trigger's type says which handshake it is.
func (h *Handshake) levels(watched [][]opcua.Value) (l levels, err error) {
	signals := make([]opcua.Value, len(Signals(h.Handshake)))
	for i := range signals {
		signals[i] = watched[i][0]
		if !signals[i].Status.Good() {
			return l, plc.Refusal(h.watched[i], signals[i].Status)
		}
	}
	types := make([]string, len(signals))
	for i, v := range signals {
		if types[i] = v.Type; v.Field != nil || v.Array {
			types[i] = ""
		}
		if want := WrongType(types[:i+1]); want != "" {
			return l, fmt.Errorf("%s is not %s", h.watched[i], want)
		}
	}
	l.ms, l.confirmMS = h.timeOf(signals[0]), h.timeOf(signals[1])
	l.ready = h.Reply != nil && string(signals[2].JSON) == string(high)
	if r, counts := numberRanges[types[0]]; counts {
		l.counters = &counters{numberRange: r, trigger: number(signals[0]), confirm: number(signals[1])}
		l.counters.triggerText, l.counters.confirmText = digits(signals[0]), digits(signals[1])
		if h.Reply != nil {
			l.counters.ready, l.counters.numberedReady = number(signals[2]), types[2] != "Boolean"
		}
	} else {
		l.trigger, l.confirm = number(signals[0]) == 1, number(signals[1]) == 1
	}
	if l.showsFields() {
		l.key, l.keyErr = h.keyOf(withConstants(h.fields[:len(h.Key)], watched[len(signals):]))
	}
	return l, nil
}

// WrongType takes the built-in types of a handshake's first Signals, and returns what the last of
// them must be instead, or "".
func WrongType(types []string) string {
	trigger, last := types[0], types[len(types)-1]
	counter, counts := numberRanges[trigger]
	own, isInteger := numberRanges[last]
	holdsCounter := isInteger && own.least <= counter.least && own.most >= counter.most && (last == trigger || last != "UInt64" && trigger != "UInt64")
	switch {
	case len(types) == 1 && !counts && last != "Boolean":
		return "a Boolean or an integer"
	case trigger == "Boolean" && last != "Boolean":
		return "a Boolean, like the trigger"
	case counts && !holdsCounter && len(types) == 2:
		return "an integer that holds the trigger's " + trigger
	case counts && !holdsCounter && last != "Boolean":
		return "a Boolean, or an integer that holds the trigger's " + trigger
	}
	return ""
}

func digits(v opcua.Value) string { return strings.Trim(string(v.JSON), `"`) }

// number returns an integer, or a Boolean as 0 or 1.
func number(v opcua.Value) int64 {
	if string(v.JSON) == string(high) {
		return 1
	}
	if n, err := strconv.ParseUint(digits(v), 10, 64); err == nil {
		return int64(n) //nolint:gosec // a UInt64 counts as the Int64 with its bits
	}
	n, _ := strconv.ParseInt(digits(v), 10, 64) // false is 0
	return n
}

// These four return the JSON for confirm and ready.

func (l levels) raisedConfirm() []byte {
	if l.counters == nil {
		return high
	}
	return []byte(l.counters.triggerText)
}

func (l levels) raisedReady() []byte {
	if l.counters == nil || !l.counters.numberedReady {
		return high
	}
	return l.raisedConfirm()
}

// loweredReady is no answer to the trigger's number, even if that is 0.
func (l levels) loweredReady() []byte {
	switch c := l.counters; {
	case c == nil || !c.numberedReady:
		return low
	case c.trigger == 0:
		return []byte(c.confirmText)
	default:
		return []byte("0")
	}
}

// cleared returns confirm and ready for a machine that has no message.
func (l levels) cleared() [][]byte {
	switch c := l.counters; {
	case c == nil:
		return [][]byte{low, low}
	case c.numberedReady:
		return [][]byte{{'0'}, {'0'}}
	default:
		return [][]byte{{'0'}, low}
	}
}
