// Package fleet says how every source of every bridge is doing, from heartbeats alone. It never
// talks to a bridge, and forgets a source only when its heartbeat is deleted.
package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/verdict"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/audit"
	"github.com/uabridge/uabridge/uns"
)

const (
	maxSources = 200_000
	maxPayload = 16 << 10
)

// State sums a source up. The first of these that applies is its state.
type State string

// The states. Silent and Problem are findings.
const (
	Silent       State = "silent"
	Problem      State = "problem"
	Disconnected State = "disconnected"
	Warning      State = "warning"
	OK           State = "ok"
)

var states = []State{Silent, Problem, Disconnected, Warning, OK}

// Source is a location with its last heartbeat.
type Source struct {
	Location string `json:"location"`
	State    State  `json:"state"`
	Alive    bool   `json:"alive"`
	SeenMS   int64  `json:"seen_ms"` // its last sign of life
	uns.Heartbeat
	replayed bool // all that is known of it came from `spool send`
}

// Report is the fleet at one moment, the worst sources first.
type Report struct {
	OK      bool     `json:"ok"`
	ReadMS  int64    `json:"read_ms"`
	Sources []Source `json:"sources"`
}

// Fleet gathers heartbeats. It has one user at a time.
type Fleet struct {
	Broker Broker
	Below  []string // the locations to keep, with all below them; none for all

	sources map[string]Source
	newest  time.Time // of the messages so far
}

func (f *Fleet) add(m uns.Message) error {
	location, contract, name, _ := uns.SplitTopic(m.Topic)
	if contract != uns.ContractHeartbeat || name != uns.HeartbeatName || uns.CheckLocation(location) != nil || !f.wants(location) {
		return nil
	}
	if len(m.Payload) == 0 {
		delete(f.sources, location)
		return nil
	}
	next := Source{Location: location, SeenMS: m.Time.UnixMilli()}
	if valid := len(m.Payload) <= maxPayload && json.Unmarshal(m.Payload, &next.Heartbeat) == nil; !valid || next.EveryMS <= 0 {
		return nil
	}
	held, known := f.sources[location]
	switch late := m.Header(uns.HeaderLate) != nil; {
	case !known && len(f.sources) == maxSources:
		return fmt.Errorf("the broker has heartbeats of more than %d sources: name a location", maxSources)
	case late && known:
		if held.SpoolID == next.SpoolID { // otherwise a spare has taken over
			held.CompleteFromMS, held.CompleteUntilMS, held.Backlog = next.CompleteFromMS, next.CompleteUntilMS, next.Backlog
		}
		next = held
	case late:
		next.SeenMS, next.replayed = next.TimestampMS, true
	case f.Broker.untimed && !known:
		next.SeenMS = next.TimestampMS
	case f.Broker.untimed && held.TimestampMS == next.TimestampMS:
		next.SeenMS = held.SeenMS
	}
	f.sources[location] = next
	return nil
}

func (f *Fleet) wants(location string) bool {
	return len(f.Below) == 0 || slices.ContainsFunc(f.Below, func(top string) bool { return strings.HasPrefix(location+".", top+".") })
}

// report judges by the times at which the reading began and ended, so that a slow one silences nobody.
func (f *Fleet) report(began, ended time.Time) Report {
	r := Report{OK: len(f.sources) > 0, ReadMS: began.UnixMilli(), Sources: make([]Source, 0, len(f.sources))}
	for _, s := range f.sources {
		s.judge(began, ended)
		r.OK = r.OK && s.State != Silent && s.State != Problem
		r.Sources = append(r.Sources, s)
	}
	slices.SortFunc(r.Sources, func(a, b Source) int {
		return cmp.Or(slices.Index(states, a.State)-slices.Index(states, b.State), cmp.Compare(a.Location, b.Location))
	})
	return r
}

func (s *Source) judge(began, ended time.Time) {
	seen, patience := time.UnixMilli(s.SeenMS), audit.Patience(s.Heartbeat)
	s.Alive = !s.replayed && began.Sub(seen) <= patience
	switch {
	case !s.Alive:
		s.State = Silent
	case seen.Sub(ended) > patience:
		s.State, s.Alive = Problem, false
		s.Problem = "Its heartbeat is dated in the future, so it may be an old one: check the clocks"
	case s.Level == string(verdict.Problem):
		s.State = Problem
	case !s.Connected:
		s.State = Disconnected
	case s.Level != string(verdict.OK):
		s.State = Warning
	default:
		s.State = OK
	}
}
