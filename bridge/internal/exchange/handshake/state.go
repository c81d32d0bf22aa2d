// Package handshake takes records and requests from machines, and gives them their replies.
//
// It acts on levels, never on edges: a notification, a reconnect or the timer only makes it read.
// Its invariants:
//   - Confirm rises only for the key that the machine showed in the read just before, once that
//     message is on disk and, for a request, with the broker.
//   - Ready rises in a write of its own, after each field was written with a Good status.
//   - A reply waits on disk for its machine, so a PLC that is down holds up no consumer.
package handshake

// levels is what a machine shows at one moment.
type levels struct {
	trigger, confirm, ready bool
	key                     string // if trigger is high
}

// phase is how far one attempt of the machine has come.
type phase int

const (
	idle      phase = iota // there is no attempt
	sending                // the message isn't safe yet
	rejected               // and never will be
	safe                   // it may be confirmed
	confirmed              // it was
	restored               // it was stored before this start, and only confirm tells what followed
)

type action int

const (
	wait    action = iota
	rest           // end the attempt
	lower          // end it, and lower confirm and ready
	take           // read the fields and store them
	confirm        // raise confirm
	answer         // write the reply and raise ready
)

// state is the bridge's side of one handshake. It does no I/O.
type state struct {
	phase    phase
	key      string
	reply    *reply // to key, until it is written
	answered bool
	lowered  bool // the last action was lower
}

// next says what to do about l. A machine that undoes our writes is served again only on the
// timer's tick, as we would otherwise race it for ever.
func (s state) next(l levels, tick bool) action {
	switch {
	case !l.trigger || s.phase == idle || l.key != s.key:
		return s.startOver(l, tick)
	case s.phase == sending || s.phase == rejected:
		return wait
	case s.phase == safe:
		return confirm
	case !l.confirm && (tick || s.phase == restored):
		return s.startOver(l, tick)
	case l.confirm && s.reply != nil:
		return answer
	default:
		return wait
	}
}

// startOver clears what an earlier attempt left, before it takes a new one.
func (s state) startOver(l levels, tick bool) action {
	switch left := l.confirm || l.ready; {
	case left && s.lowered && !tick:
		return wait
	case left:
		return lower
	case l.trigger:
		return take
	default:
		return rest
	}
}
