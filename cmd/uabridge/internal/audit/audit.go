package audit

import (
	"encoding/json"
	"slices"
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
	recovered  []uns.Recovered
	// explaining holds the gaps that can explain a hole, by tag; those for all tags are under "".
	explaining map[string][]*gap
}

type topic struct {
	sequence
	source               *source
	full, contract, name string
	inRange              bool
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
	v, isGap := valueOf(m), false
	switch t.contract {
	case uns.ContractHeartbeat:
		var beat uns.Heartbeat
		if json.Unmarshal(m.Payload, &beat) == nil && beat.EveryMS > 0 {
			t.source.active = t.source.active || !late
			return t.source.heartbeats.add(beat, m.Time, v.late)
		}
	case uns.ContractRecovered:
		if err := a.addRecovered(t, m.Payload, v, early); err != nil {
			return err
		}
	case uns.ContractGap:
		var g uns.Gap
		isGap = json.Unmarshal(m.Payload, &g) == nil && g.Cause != ""
		if isGap {
			if err := a.addGap(t, g, v, !early && !late); err != nil {
				return err
			}
		}
	}
	switch {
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
