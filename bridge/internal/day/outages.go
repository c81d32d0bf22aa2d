package day

import (
	"fmt"
	"slices"

	"github.com/uabridge/uabridge/bridge/status"
)

const (
	maxOutages = 200 // unless more than that last
	maxProblem = 300 // characters
)

type outage struct {
	status.Outage
	Number int `json:"number"`
}

func (o outage) key() string { return fmt.Sprintf("%s%012d", outagePrefix, o.Number) }

// peer is a source or a destination.
type peer struct{ kind, name string }

type connection struct {
	up      bool
	sinceMS *int64 // in the status
	problem string
}

// eachPeer visits a status's sources, then its destinations.
func eachPeer(s *status.Status, visit func(peer, connection)) {
	for i := range s.Sources {
		source := &s.Sources[i]
		visit(peer{status.OutageSource, source.Name}, connection{source.Connected, &source.SinceMS, source.Problem})
	}
	for i := range s.Destinations {
		to := &s.Destinations[i]
		visit(peer{status.OutageDestination, to.Name}, connection{to.Connected, &to.SinceMS, to.Problem})
	}
}

type outages struct {
	all      []outage
	upSince  map[peer]int64 // of those that were connected at the last look
	lookedMS int64
	save     func(key string, value any)
}

func (l *outages) lasting(p peer) *outage {
	for i := range l.all {
		if o := &l.all[i]; o.UntilMS == 0 && p == (peer{o.Kind, o.Name}) {
			return o
		}
	}
	return nil
}

func (l *outages) add(p peer, fromMS, untilMS int64, problem string) {
	o := outage{Outage: status.Outage{Kind: p.kind, Name: p.name, FromMS: fromMS, UntilMS: untilMS, Problem: fmt.Sprintf("%.*s", maxProblem, problem)}}
	if n := len(l.all); n > 0 {
		o.Number = l.all[n-1].Number + 1
	}
	if at := slices.IndexFunc(l.all, func(o outage) bool { return o.UntilMS != 0 }); at >= 0 && len(l.all) >= maxOutages {
		l.save(l.all[at].key(), nil)
		l.all = slices.Delete(l.all, at, at+1)
	}
	l.all = append(l.all, o)
	l.save(o.key(), o)
}

func (l *outages) end(o *outage, ms int64) {
	o.UntilMS = max(ms, o.FromMS, 1)
	l.save(o.key(), o)
}

func (l *outages) addRestart(stoppedMS, nowMS int64) {
	problem := "it was stopped"
	if stoppedMS == 0 {
		problem = "it ended without warning, as in a power cut or a kill"
	}
	l.add(peer{kind: status.OutageBridge}, stoppedMS, max(nowMS, stoppedMS, 1), problem)
}

func (l *outages) note(s status.Status) {
	upSince, configured := map[peer]int64{}, map[peer]bool{}
	eachPeer(&s, func(p peer, c connection) {
		o, before := l.lasting(p), l.upSince[p]
		if configured[p] = true; c.up {
			upSince[p] = *c.sinceMS
		}
		switch {
		case c.up && o != nil:
			l.end(o, *c.sinceMS)
		case c.up && before != 0 && before != *c.sinceMS:
			l.add(p, min(l.lookedMS, *c.sinceMS), *c.sinceMS, "it was connected again at once")
		case !c.up && o == nil && c.problem != "" && c.problem != "connecting": // a first try is no outage
			l.add(p, *c.sinceMS, 0, c.problem)
		}
	})
	for i := range l.all {
		if o := &l.all[i]; o.UntilMS == 0 && !configured[peer{o.Kind, o.Name}] {
			l.end(o, s.NowMS)
		}
	}
	l.upSince, l.lookedMS = upSince, s.NowMS
}

func (l *outages) describe(s *status.Status) {
	eachPeer(s, func(p peer, c connection) {
		if o := l.lasting(p); o != nil && !c.up {
			*c.sinceMS = min(*c.sinceMS, o.FromMS)
		}
	})
	if len(s.Destinations) > 0 {
		s.UNS.SinceMS = s.Destinations[0].SinceMS
	}
	s.Outages = []status.Outage{}
	for _, o := range l.all {
		if o.UntilMS == 0 || o.UntilMS > s.NowMS-dayMS {
			s.Outages = append(s.Outages, o.Outage)
		}
	}
}
