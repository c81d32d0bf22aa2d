package audit

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/uns"
)

type gap struct {
	uns.Gap
	listed bool // it was sent in the range, or explains a hole there
}

type gapKey struct {
	topic string
	content
}

const causeSpoolFull = "spool_full"

// causesAfterStoring can explain a hole. The other causes lose values before they are numbered.
var causesAfterStoring = []string{causeSpoolFull, "spool_damaged", "rejected", "broker_lost"}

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
	if err := a.remember(key); err != nil {
		return err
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

// addRecovered also takes one that was sent after the range: the history may be read long after its gap.
func (a *Audit) addRecovered(t *topic, payload []byte, v value, early bool) error {
	var recovered uns.Recovered
	key := gapKey{t.full, v.content}
	if early || a.gaps[key] || json.Unmarshal(payload, &recovered) != nil || recovered.Cause == "" {
		return nil
	}
	t.source.recovered = append(t.source.recovered, recovered)
	return a.remember(key)
}

func (a *Audit) remember(key gapKey) error {
	if a.gaps[key] = true; len(a.gaps) > maxGaps {
		return fmt.Errorf("the UNS holds more than %d gaps from that time on: audit a later range", maxGaps)
	}
	return nil
}

// listRecovered leaves out what came after the range for a gap that isn't listed.
func (s *source) listRecovered(until time.Time) {
	type end struct {
		cause string
		ms    int64
	}
	listed := map[end]bool{}
	for _, g := range s.Gaps {
		listed[end{g.Cause, g.UntilMS}] = true
	}
	for _, r := range s.recovered {
		if r.TimestampMS <= until.UnixMilli() || listed[end{r.Cause, r.UntilMS}] {
			s.Recovered = append(s.Recovered, r)
		}
	}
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
