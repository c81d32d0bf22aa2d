package ledger

import "cmp"

// ReadClock takes a time that the server told, between two of ours, other than in a Response.
func (l *Ledger) ReadClock(server, asked, answered int64) { l.clock.read(server, asked, answered) }

// arrivals are those of a subscription's responses that don't say when they were sent, by our clock.
type arrivals struct {
	last       int64
	lastLate   int64 // after a silence that no keep-alive explains
	unanswered int64 // the first late one since the mark, or 0
}

// drainedAt returns when a response shows the queues to have been empty, if it does.
//
// node-opcua's don't say when they were sent, so the arrival stands in. But while one was held up on
// its way, the queues may have run over. So after a late arrival it takes the response to a later
// request, and if that may have been held up too, it counts only from the request.
func (s *Subscription) drainedAt(r Response) (at Moment, drained bool) {
	if r.PublishMS > 0 {
		return s.ledger.now, !r.More
	}
	a := &s.untimed
	if r.Arrived-max(a.last, r.Posted) > max(s.longestSilence, s.keepAlive+s.publishing*3/2) {
		a.lastLate, a.unanswered = r.Arrived, cmp.Or(a.unanswered, r.Arrived)
	}
	a.last = r.Arrived
	switch {
	case r.More || r.Posted < a.unanswered:
		return Moment{}, false
	case r.Posted < a.lastLate:
		a.unanswered = a.lastLate
		return s.ledger.clock.at(r.Posted), true
	}
	a.unanswered = 0
	return s.ledger.now, true
}
