package audit

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/uns"
)

// Lead is how long before its range an Audit wants to begin reading: gaps are sent ahead of the
// backlog, and a hole at the range's start shows only against the value before it.
const Lead = time.Hour

const (
	maxGaps     = 200_000
	maxExamples = 20 // holes and conflicts that a source's report lists
)

const causeSpoolFull = "spool_full"

// causesAfterStoring can explain a hole. The other causes lose values before they are numbered.
var causesAfterStoring = []string{causeSpoolFull, "spool_damaged", "rejected", "broker_lost"}

// Audit judges the messages that were sent in a range of time. Give it the earlier and later ones
// too: they hold gaps and heartbeats for it, and retried values.
type Audit struct {
	from, until time.Time
	sources     map[string]*source
	topics      map[string]*topic
	gaps        map[gapKey]bool
	foreign     uint64
}

type source struct {
	Source
	heartbeats heartbeats
	active     bool // it sent something in the range
	gaps       []*gap
	// explaining holds the gaps that can explain a hole, by tag; those for all tags are under "".
	explaining map[string][]*gap
}

type topic struct {
	sequence
	source               *source
	full, contract, name string
	inRange              bool
}

type gap struct {
	uns.Gap
	listed bool // it was sent in the range, or explains a hole there
}

type gapKey struct {
	topic string
	content
}

// New returns an Audit of the messages sent from one time until another.
func New(from, until time.Time) *Audit {
	return &Audit{
		from: from, until: until,
		sources: map[string]*source{}, topics: map[string]*topic{}, gaps: map[gapKey]bool{},
	}
}

// Add takes the next message. Each topic's must come in the log's order.
func (a *Audit) Add(m uns.Message) error {
	early, late := m.Time.Before(a.from), m.Time.After(a.until)
	t := a.topic(m.Topic)
	if t == nil {
		if !early && !late {
			a.foreign++
		}
		return nil
	}
	v := valueOf(m)
	var beat uns.Heartbeat
	var g uns.Gap
	isGap := t.contract == uns.ContractGap && json.Unmarshal(m.Payload, &g) == nil && g.Cause != ""
	if isGap {
		if err := a.addGap(t, g, v, !early && !late); err != nil {
			return err
		}
	}
	switch {
	case t.contract == uns.ContractHeartbeat && json.Unmarshal(m.Payload, &beat) == nil && beat.EveryMS > 0:
		t.source.active = t.source.active || !late
		return t.source.heartbeats.add(beat, m.Time)
	case late && t.inRange && t.fill(v):
		if !isGap {
			t.source.Values++
		}
	case late, early && !t.inRange:
		// Only holes that show within the range are its own.
		holes := len(t.holes)
		t.add(v)
		t.holes = t.holes[:holes]
	case isGap:
		t.inRange, t.source.active = true, true
		t.add(v)
	default:
		t.count(v)
	}
	if len(t.holes) > maxHoles {
		t.trimHoles()
	}
	return nil
}

// topic returns nil for a key that is no UNS topic.
func (a *Audit) topic(full string) *topic {
	if t := a.topics[full]; t != nil {
		return t
	}
	location, contract, name, ok := uns.SplitTopic(full)
	if !ok {
		return nil
	}
	if a.sources[location] == nil {
		a.sources[location] = &source{Source: Source{Name: location}, explaining: map[string][]*gap{}}
	}
	a.topics[full] = &topic{source: a.sources[location], full: full, contract: contract, name: name}
	return a.topics[full]
}

func (t *topic) count(v value) {
	s := t.source
	if !t.inRange {
		t.inRange, s.active = true, true
		s.Topics++
	}
	relation, conflict := t.add(v)
	switch {
	case v.copied:
		s.Copies++
	case relation == repeat:
		s.Repeated++
	case v.numbered:
		s.Values++
	default:
		s.Unnumbered++
	}
	if relation == newSpool && !slices.Contains(s.NewSpools, v.epoch) {
		s.NewSpools = keep(s.NewSpools, v.epoch, maxEpochs)
	}
	if conflict && t.isTimeSeries() {
		s.Conflicts++
		if len(s.FirstConflicts) < maxExamples {
			s.FirstConflicts = append(s.FirstConflicts, Conflict{t.full, v.ms})
		}
	}
}

// isTimeSeries is false where messages have a key of their own, and may share a millisecond.
func (t *topic) isTimeSeries() bool {
	switch t.contract {
	case uns.ContractEvent, uns.ContractRecovered, uns.ContractRecord, uns.ContractRequest, uns.ContractReply:
		return false
	}
	return true
}

// isNeverEvicted is true for the messages that a full spool keeps.
func (t *topic) isNeverEvicted() bool {
	return slices.Contains([]string{uns.ContractGap, uns.ContractRecord, uns.ContractRequest, uns.ContractReply}, t.contract)
}

func (a *Audit) addGap(t *topic, announced uns.Gap, v value, inRange bool) error {
	key := gapKey{t.full, v.content}
	if a.gaps[key] {
		return nil
	}
	explains := slices.Contains(causesAfterStoring, announced.Cause)
	if !explains && !inRange && announced.Tags != nil {
		return nil
	}
	s, g, tags := t.source, &gap{announced, inRange}, announced.Tags
	if a.gaps[key] = true; len(a.gaps) > maxGaps {
		return fmt.Errorf("the UNS holds more than %d gaps from that time on: audit a later range", maxGaps)
	}
	s.gaps = append(s.gaps, g)
	if tags == nil {
		tags = []string{""}
	}
	for _, tag := range tags {
		if explains {
			s.explaining[tag] = append(s.explaining[tag], g)
		}
	}
	return nil
}

// announced is how many of a hole's values the source's gaps can stand for.
func (t *topic) announced(h hole) uint64 {
	var announced uint64
	// A gap names a tag, or the structure that it is a leaf of, or no tag at all.
	for name := t.name; ; name = name[:max(strings.LastIndexByte(name, '.'), 0)] {
		for _, g := range slices.Backward(t.source.explaining[name]) {
			if g.FromMS > h.untilMS || g.UntilMS < h.fromMS || g.Cause == causeSpoolFull && t.isNeverEvicted() {
				continue
			}
			g.listed = true
			if g.Values == nil || uint64(max(*g.Values, 0)) >= h.size()-announced {
				return h.size()
			}
			announced += uint64(max(*g.Values, 0))
		}
		if name == "" {
			return announced
		}
	}
}

// judge counts a hole as announced or missing, for good.
func (t *topic) judge(h hole) {
	s, announced := t.source, t.announced(h)
	s.Announced += announced
	if missing := h.size() - announced; missing > 0 {
		s.Missing += missing
		if len(s.FirstHoles) < maxExamples {
			s.FirstHoles = append(s.FirstHoles, Hole{t.full, missing, h.fromMS, h.untilMS})
		}
	}
}

// trimHoles judges half of a topic's holes early: those that are announced, and then the oldest.
func (t *topic) trimHoles() {
	for _, onlyAnnounced := range []bool{true, false} {
		excess := len(t.holes) - maxHoles/2
		t.holes = slices.DeleteFunc(t.holes, func(h hole) bool {
			if excess <= 0 || onlyAnnounced && t.announced(h) < h.size() {
				return false
			}
			excess--
			t.judge(h)
			return true
		})
	}
}
