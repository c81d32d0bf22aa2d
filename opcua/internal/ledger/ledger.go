package ledger

import "slices"

// State is what a ledger keeps over restarts. Its JSON is part of the data folder's format.
type State struct {
	Lost    *OpenGap   `json:"lost,omitempty"`    // a subscription is gone; it ends when all is watched again
	Missing *OpenGap   `json:"missing,omitempty"` // items that were watched, and that the server doesn't give us now
	Losses  []*OpenGap `json:"losses,omitempty"`  // in a subscription that goes on; one for each cause
	// Unsampled says that the server queues every change, whatever sampling interval it grants, as
	// asyncua does. Then no time is too short to fill a queue.
	Unsampled bool `json:"unsampled,omitempty"`
}

// Reopen adds a gap that format 1 left open at a server's time, unless that is 0: for an item, or
// for all with "".
func (s *State) Reopen(fromMS int64, key string) {
	gap := &s.Missing
	if key == "" {
		gap = &s.Lost
	}
	if fromMS != 0 {
		open(gap).widen(ByServer(fromMS), key)
	}
}

func open(gap **OpenGap) *OpenGap {
	if *gap == nil {
		*gap = &OpenGap{Cause: SubscriptionLost}
	}
	return *gap
}

// EachMoment lets the caller move the state's moments onto its own clock.
func (s *State) EachMoment(visit func(*Moment)) {
	for _, gap := range append([]*OpenGap{s.Lost, s.Missing}, s.Losses...) {
		if gap != nil {
			visit(&gap.From)
		}
	}
}

// Verdict is what follows from the evidence so far, on the server's clock.
type Verdict struct {
	Gaps []Gap // new since the last verdict
	Open []Gap // that may come later; valid until the ledger is next told something
	// CompleteMS is the time up to which every value has arrived or lies in a gap; 0 if none is known.
	CompleteMS int64
	Stepped    bool // the clock was set between the last CompleteMS and this one
	NowMS      int64
}

// Ledger is the evidence about one source, on one connection.
type Ledger struct {
	state         State
	changed       bool // state, since the last verdict
	subscriptions []*Subscription
	polls         []*Poll
	subscribing   bool // a new subscription or poll doesn't have all its items yet
	answered      bool // the server has answered a read

	clock    clock
	now      Moment // of the latest evidence
	began    int64
	complete Moment
	gaps     []Gap
	paces    map[string]pace
	fills    shortest
}

// New goes on from a stored state, at a moment that tells the server's clock.
func New(state State, now Moment) *Ledger {
	l := &Ledger{state: state, clock: clock{run: now.Run}, now: now, began: now.Ours, paces: map[string]pace{}}
	l.clock.read(now.Server, now.Ours, now.Ours)
	return l
}

// State returns what must be stored with the last verdict's gaps.
func (l *Ledger) State() State { return l.state }

// ServerMS returns the server's time at one of ours.
func (l *Ledger) ServerMS(ours int64) int64 { return l.clock.at(ours).Server }

// Fills returns how soon a queue fills at the rates that were seen, if those aren't bounded by the
// sampling interval. Otherwise it returns 0.
func (l *Ledger) Fills() int64 { return l.fills.length() }

// Overflowing reports whether queues have lately run over again and again.
func (l *Ledger) Overflowing() bool { return l.recurs(ServerOverflow) }

func (l *Ledger) recurs(cause string) bool {
	again := func(g *OpenGap) bool {
		return g.Cause == cause && g.follows && l.now.since(g.From) > 2*calmAfter
	}
	return slices.ContainsFunc(l.state.Losses, again) || l.paces[cause].spent-l.now.Ours > burst*mergeFor/2
}

// Resume adds a stored subscription. Until it is drained, the losses that were open go on, and any
// item may have delivered as many values as the busiest one had.
func (l *Ledger) Resume(mark Mark) *Subscription {
	s := &Subscription{ledger: l, mark: mark, carried: mark.Carried, losing: slices.Clone(l.state.Losses)}
	s.parts.open = mark.Carried > 0
	l.subscriptions = append(l.subscriptions, s)
	if l.complete == (Moment{}) {
		l.complete = mark.Drained
	}
	return s
}

// Subscribe adds a new subscription. Nothing more counts as complete until Watching.
func (l *Ledger) Subscribe(now int64) *Subscription {
	s := &Subscription{ledger: l, mark: Mark{Drained: l.clock.at(now)}, arrived: now}
	l.subscriptions, l.subscribing = append(l.subscriptions, s), true
	return s
}

// Remove takes away a subscription that has no items with values.
func (l *Ledger) Remove(s *Subscription) {
	l.subscriptions = slices.DeleteFunc(l.subscriptions, func(other *Subscription) bool { return other == s })
}

// Lose takes away a subscription that the server no longer has, or that may be somebody else's now.
func (l *Ledger) Lose(s *Subscription) {
	l.Remove(s)
	open(&l.state.Lost).widen(s.complete(s.slowest), "")
	for _, gap := range s.losing {
		gap.until = s.mark.Drained
	}
	l.state.Unsampled, l.changed = false, true // it may be another server now
}

// Losing reports whether the gap of a lost subscription is open. Watching ends it.
func (l *Ledger) Losing() bool { return l.state.Lost != nil }

// Miss notes that the server no longer gives an item of a subscription.
func (l *Ledger) Miss(s *Subscription, item *Item, key string) {
	l.miss(s.complete(item.Sampling), key)
}

// MissSince notes that the server has given nothing of an item since a time of its own, though it changed.
func (l *Ledger) MissSince(s *Subscription, serverMS int64, key string) {
	l.miss(s.completeOr(serverMS), key)
}

// Refused notes that the server doesn't give an item that is wanted again.
func (l *Ledger) Refused(now int64, key string) { l.miss(l.clock.at(now), key) }

func (l *Ledger) miss(from Moment, key string) {
	l.changed = open(&l.state.Missing).widen(from, key) || l.changed
}

// Watching notes that every wanted item is on the server and has had the time for its first value,
// apart from those with the missing keys, which once were. That ends the gaps of the others.
func (l *Ledger) Watching(now int64, missing []string) {
	l.now, l.subscribing = l.clock.at(now), false
	still := &OpenGap{Cause: SubscriptionLost}
	for _, key := range missing {
		still.widen(l.now, key)
	}
	lost, before := l.state.Lost, l.state.Missing
	if lost != nil {
		l.gaps = append(l.gaps, lost.closed(l.now))
	}
	if before != nil {
		back := *before
		back.Keys = slices.DeleteFunc(slices.Clone(before.Keys), func(key string) bool { return slices.Contains(missing, key) })
		if still.From = before.From; len(back.Keys) > 0 || before.All && !still.All {
			l.gaps = append(l.gaps, back.closed(l.now))
		} else if lost == nil && slices.Equal(before.Keys, still.Keys) && before.All == still.All {
			return
		}
	}
	if missing == nil {
		still = nil
	}
	l.changed = l.changed || lost != nil || before != nil || still != nil
	l.state.Lost, l.state.Missing = nil, still
}

// Stop hands out, with the next verdict, the gaps that were waiting to be merged with later ones.
func (l *Ledger) Stop() { l.handOut(true) }

// Verdict returns the new gaps and the complete mark. The caller stores the gaps, State and each
// subscription's Mark in one commit, before it acknowledges anything or tells anyone of the mark.
func (l *Ledger) Verdict() (v Verdict, stateChanged bool) {
	l.handOut(false)
	if m := l.state.Missing; m != nil && l.now.since(m.From) >= missingFor && l.state.Lost == nil {
		l.gaps = append(l.gaps, m.closed(l.now))
		m.From, l.changed = l.now, true
	}
	v = Verdict{Gaps: l.gaps, Open: l.openGaps(), NowMS: l.now.Server}
	// A mark from before a step of the clock waits: with NowMS it would span two clocks.
	if mark := l.mark(); mark != (Moment{}) && !l.now.steppedSince(mark) {
		v.CompleteMS, v.Stepped = mark.Server, l.complete != (Moment{}) && mark.steppedSince(l.complete)
		l.complete = mark
	}
	stateChanged, l.gaps, l.changed = l.changed, nil, false
	return v, stateChanged
}

// mark returns the earliest moment that lacks evidence or a gap.
func (l *Ledger) mark() (mark Moment) {
	if l.subscribing || l.state.Lost != nil || len(l.subscriptions) == 0 && !l.answered {
		return Moment{}
	}
	mark = l.now
	hold := func(at Moment) {
		if l.now.since(at) > l.now.since(mark) {
			mark = at
		}
	}
	for _, s := range l.subscriptions {
		hold(s.complete(s.slowest))
	}
	for _, p := range l.polls {
		hold(p.complete())
	}
	for _, gap := range l.state.Losses {
		hold(gap.From)
	}
	if l.state.Missing != nil {
		hold(l.state.Missing.From)
	}
	return mark
}
