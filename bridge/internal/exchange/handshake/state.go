// Package handshake takes records and requests from machines, and gives them their replies.
//
// It acts on levels, never on edges: a notification, a reconnect or the timer only makes it read.
// Its invariants:
//   - Confirm is set only for the key and the number that the machine showed in the read just
//     before, once that message is on disk and, for a request, with the broker.
//   - Ready is set in a write of its own, after each field was written with a Good status.
//   - When a number is confirmed, ready doesn't yet say that it is answered.
//   - Skipped numbers are announced in the commit of the message that follows them.
//   - A reply waits on disk for its machine, so a PLC that is down holds up no consumer.
package handshake

// levels is what a machine shows at one moment.
type levels struct {
	trigger, confirm, ready bool
	counters                *counters // nil if the trigger is a Boolean
	ms, confirmMS           int64     // the timestamps of trigger and confirm

	// One of these is set if it showsFields.
	key    string
	keyErr error
}

// showsFields reports whether the machine has to hold a message's fields.
func (l levels) showsFields() bool {
	if l.counters == nil {
		return l.trigger
	}
	return l.counters.trigger != l.counters.confirm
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

	lowerReady   // take away the signal of an earlier number's reply
	markAnswered // the reply was written before this start
)

// state is the bridge's side of one handshake. It does no I/O.
type state struct {
	phase    phase
	key      string
	reply    *reply // to key, until it is written
	answered bool
	lowered  bool  // the last action was lower or lowerReady
	sinceMS  int64 // when the attempt was first seen
	position
}

// isShown reports whether the machine is at this attempt.
func (s state) isShown(l levels) bool {
	if l.counters == nil {
		return s.phase != idle && l.trigger && l.key == s.key
	}
	return s.phase != idle && s.Counted && l.counters.trigger == s.Number
}

// machineWaits reports whether the machine lacks its confirm, or the reply that it expects.
func (s state) machineWaits(l levels, expectsReply bool) bool {
	switch {
	case l.counters == nil:
		return l.trigger && (!l.confirm || expectsReply && !l.ready)
	case l.showsFields():
		return !s.isReset(l)
	default:
		return expectsReply && s.isShown(l) && !s.answered && !l.counters.signalsReply()
	}
}

// next says what to do about l. A machine that undoes our writes is served again only on the
// timer's tick, as we would otherwise race it for ever.
func (s state) next(l levels, tick bool) action {
	switch {
	case l.counters != nil:
		return s.nextCounted(l, tick)
	case !s.isShown(l):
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
	case left:
		return s.unlessRacing(lower, tick)
	case l.trigger:
		return take
	default:
		return rest
	}
}
