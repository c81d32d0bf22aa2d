package ledger

// openGaps returns the gaps that may yet be handed out, as far as they have come. Among them is one for
// a subscription that is catching up: whether a queue ran over shows only at its end. They share their
// keys with the state.
func (l *Ledger) openGaps() (gaps []Gap) {
	add := func(g *OpenGap) {
		if g != nil {
			gaps = append(gaps, Gap{g.Cause, g.From.Server, l.now.Server, max(l.now.since(g.From), 0), g.Keys})
		}
	}
	add(l.state.Lost)
	add(l.state.Missing)
	for _, g := range l.state.Losses {
		add(g)
	}
	for _, s := range l.subscriptions {
		if s.mark.Carried > 0 && (s.arrived == 0 || l.now.since(s.mark.Drained) > s.silence()) {
			add(&OpenGap{Cause: ServerOverflow, From: s.complete(s.slowest)})
		}
	}
	return gaps
}
