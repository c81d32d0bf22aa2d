package ledger

import "slices"

// The causes of a Gap.
const (
	SubscriptionLost = "subscription_lost"
	MessageLost      = "message_lost"
	ServerOverflow   = "server_overflow"
	Undecodable      = "undecodable"
	NotPolled        = "not_polled"
)

const (
	// maxKeys is how many items a gap names. With more it is for all.
	maxKeys = 1000
	// A fault that goes on gives one gap in mergeFor. It has ended after calmAfter without a loss.
	mergeFor, calmAfter = 60_000, 2000
	// burst is how many separate gaps of one cause go out at once before they are merged, too.
	burst = 10
	// missingFor is how long items that the server doesn't give us hold the mark back, until a gap
	// for them lets it go on.
	missingFor = 600_000
)

// Gap is a time in which values may be missing. It began at FromMS and ended at UntilMS on the
// server's clock, which may have been set in between: then LengthMS isn't their difference.
type Gap struct {
	Cause                     string
	FromMS, UntilMS, LengthMS int64
	Keys                      []string // nil: all items
}

// OpenGap is a gap that hasn't been handed out. Its JSON is part of the data folder's format.
type OpenGap struct {
	Cause string   `json:"cause"`
	From  Moment   `json:"from"`
	Keys  []string `json:"keys,omitempty"` // sorted
	All   bool     `json:"all,omitempty"`

	until   Moment // of its latest loss, once that has ended
	follows bool   // it began right after the last gap of its cause
}

// widen adds a time and an item, or all for "", and reports whether that changes what is stored.
func (g *OpenGap) widen(from Moment, key string) (changed bool) {
	if g.From == (Moment{}) || from.since(g.From) < 0 {
		g.From, changed = from, true
	}
	at, named := slices.BinarySearch(g.Keys, key)
	switch {
	case g.All || named:
		return changed
	case key == "" || len(g.Keys) == maxKeys:
		g.All, g.Keys = true, nil
	default:
		g.Keys = slices.Insert(g.Keys, at, key)
	}
	return true
}

func (g *OpenGap) closed(until Moment) Gap {
	return Gap{g.Cause, g.From.Server, until.Server, max(until.since(g.From), 0), slices.Clone(g.Keys)}
}

// pace keeps the gaps of one cause to about one in mergeFor, after a burst.
type pace struct {
	ended int64 // when the last gap did
	spent int64 // up to when the gaps so far have used their time
}

func (p *pace) allows(now int64) bool { return p.spent-now < burst*mergeFor }

func (p *pace) spend(now, ended int64) { p.spent, p.ended = max(p.spent, now)+mergeFor, ended }

// lose notes that values of an item, or of all for "", may be missing from a time until the
// subscription next has nothing more to send.
func (l *Ledger) lose(s *Subscription, cause string, from Moment, key string) {
	if gap := l.loss(cause, from, key); !slices.Contains(s.losing, gap) {
		s.losing = append(s.losing, gap)
	}
}

// loss widens the open gap of a cause, and returns it.
func (l *Ledger) loss(cause string, from Moment, key string) *OpenGap {
	at := slices.IndexFunc(l.state.Losses, func(g *OpenGap) bool { return g.Cause == cause })
	if at < 0 {
		ended := l.paces[cause].ended
		at = len(l.state.Losses)
		l.state.Losses = append(l.state.Losses, &OpenGap{Cause: cause, follows: ended != 0 && from.Ours <= ended})
	}
	gap := l.state.Losses[at]
	l.changed = gap.widen(from, key) || l.changed
	return gap
}

// handOut closes the losses that are due: a first one as soon as it has ended, one that follows
// another once things are calm, and any after mergeFor. With all, every one that has ended is due.
func (l *Ledger) handOut(all bool) {
	l.state.Losses = slices.DeleteFunc(l.state.Losses, func(g *OpenGap) bool {
		p := l.paces[g.Cause]
		goesOn := slices.ContainsFunc(l.subscriptions, func(s *Subscription) bool { return slices.Contains(s.losing, g) })
		overdue := l.now.since(g.From) >= mergeFor
		if g.until == (Moment{}) {
			g.until = l.now
		}
		if goesOn {
			if overdue && l.now.Ours-max(p.ended, l.began) >= mergeFor { // the server never catches up
				l.gaps = append(l.gaps, g.closed(l.now))
				p.spend(l.now.Ours, l.now.Ours)
				g.From, g.follows, l.paces[g.Cause], l.changed = l.now, true, p, true
			}
			return false
		}
		calm := !g.follows || l.now.since(g.until) >= calmAfter
		if due := all || overdue || calm && p.allows(l.now.Ours); !due {
			return false
		}
		l.gaps = append(l.gaps, g.closed(g.until))
		p.spend(l.now.Ours, g.until.Ours)
		l.paces[g.Cause], l.changed = p, true
		return true
	})
}
