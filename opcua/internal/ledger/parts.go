package ledger

// parts are the notifications of a cycle that needs several.
type parts struct {
	open  bool   // the next response may be the rest of such a cycle
	began Moment // zero if that isn't known
}

// endPart corrects what a response shows of the queues, if it ends a cycle that was held up.
//
// node-opcua empties all queues into a list, and looks at them again only when it has sent that. So
// "nothing more" in the last part says only that they were empty at the first.
func (s *Subscription) endPart(r Response, at Moment, drained bool) (Moment, bool) {
	p, now := s.parts, s.ledger.now
	switch {
	case !r.More:
		s.parts = parts{}
	case !p.open && s.untimed.unanswered == 0:
		s.parts = parts{true, now}
	default:
		s.parts.open = true
	}
	switch {
	case !drained || !p.open:
		return at, drained
	case p.began == Moment{}:
		return Moment{}, false
	case at.since(p.began) > s.publishing:
		return p.began, true
	}
	return at, true
}
