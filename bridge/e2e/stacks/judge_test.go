//go:build interop

package stacks

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/internal/relay"
	"github.com/uabridge/uabridge/internal/promise"
	"github.com/uabridge/uabridge/uns"
)

// A verdict is the checker, told of all that a trial has recorded so far.
type verdict struct {
	*trial
	checker  *promise.Checker
	cycles   []relay.Cycle
	reads    []relay.Read    // if the scene polls
	sent     map[float64]int // the cycle in which each value first passed the relay
	causes   []cause
	replaces int       // samples that a queue of one replaced within its sampling interval
	unlogged []float64 // sent, and not in the server's log
	arrived  bool      // each tag's last change has
}

func (r *trial) judge() *verdict {
	v := &verdict{trial: r, checker: promise.New(), cycles: r.relay.Cycles(), sent: map[float64]int{}, arrived: true}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.plant.mu.Lock()
	defer r.plant.mu.Unlock()
	for i, cycle := range slices.Backward(v.cycles) {
		for _, value := range cycle.Values {
			v.sent[value] = i
		}
	}
	changesOf := v.changesOf
	if r.scene.poll {
		v.reads, changesOf = r.relay.Reads(), v.polledChanges
		for _, value := range v.reads[len(v.reads)-1].Values {
			v.sent[value] = 0
		}
		v.findMissedReads()
	}
	v.checker.ForbidOtherValues()
	for range r.replaced {
		v.checker.ReplacedFolder()
	}
	for _, t := range r.tags {
		v.checker.Sampled(t.topic(), changesOf(t))
		_, sent := v.sent[t.changes[len(t.changes)-1].Value]
		v.arrived = v.arrived && sent
	}
	v.findCauses()
	for _, c := range v.causes {
		for _, span := range v.spans(c) {
			v.checker.AllowTag(c.topic, c.gap, span.from, span.until)
		}
	}
	for _, m := range r.messages {
		v.checker.Read(m)
	}
	return v
}

// changesOf says which of a tag's changes must arrive or be announced: those that the server
// sampled, and those that it would have if there had been an item.
func (v *verdict) changesOf(t *tag) []promise.Change {
	changes := make([]promise.Change, len(t.changes))
	for n, c := range t.changes {
		changes[n] = c.Change
		changes[n].Optional = true
	}
	for i, s := range t.samples {
		for _, stall := range v.plant.stalls { // between the server's log and its look at the clock
			if v.scene.clock.frozen && stall.overlaps(period{s.at, s.at}.widened(echoPeriod)) {
				changes[s.change].ServerUntilMS += stall.length().Milliseconds()
			}
		}
		replaced := v.replacedInTime(t, i)
		if replaced {
			v.replaces++
		}
		changes[s.change].Optional = replaced || s.change == t.samples[0].change // from before the first subscription
		if s.first && i > 0 {
			v.requireUnwatched(t, changes, t.samples[i-1], s)
		}
	}
	for n, c := range changes {
		if _, sent := v.sent[c.Value]; sent && !t.changes[n].logged {
			v.unlogged = append(v.unlogged, c.Value)
		} else if sent {
			changes[n].Optional = false
		}
	}
	return changes
}

// requireUnwatched takes the changes between one item's last sample and the next item's first. Those
// that the old item wouldn't have sampled yet stay optional.
func (v *verdict) requireUnwatched(t *tag, changes []promise.Change, last, next sample) {
	due := last.at.Add(2*v.cycleAt(last.at).Sampling + echoPeriod)
	for n := last.change + 1; n < next.change; n++ {
		changes[n].Optional = t.changes[n].at.Before(due)
	}
}

// replacedInTime reports whether a queue of one gave a sample up for another within about one
// sampling interval, while no publishing cycle was missed. No client can tell that from a change
// between two samples: it gets a value for each interval that it was granted.
func (v *verdict) replacedInTime(t *tag, i int) bool {
	s := t.samples[i]
	if _, sent := v.sent[t.changes[s.change].Value]; sent || v.cycleAt(s.at).Queue != 1 {
		return false
	}
	for _, later := range t.samples[i+1:] {
		if n, sent := v.sent[t.changes[later.change].Value]; sent {
			cycle := v.cycles[n]
			return !later.first && !interrupted(cycle) && cycle.Until.Sub(s.at) < 2*cycle.Publishing &&
				later.at.Sub(s.at) < cycle.Sampling*3/2
		}
	}
	return false
}

// granted returns the last grant, if there is a subscription.
func (v *verdict) granted() relay.Grant {
	if v.scene.poll {
		return relay.Grant{}
	}
	return v.cycles[len(v.cycles)-1].Grant
}

// cycleAt returns the cycle of a moment, or else the last.
func (v *verdict) cycleAt(at time.Time) relay.Cycle {
	i, _ := slices.BinarySearchFunc(v.cycles, at, func(c relay.Cycle, at time.Time) int { return c.Until.Compare(at) })
	return v.cycles[min(i, len(v.cycles)-1)]
}

// settled reports whether nothing more needs to arrive. Once a heartbeat has called each changing
// tag's last value complete, a missing gap is overdue.
func (v *verdict) settled() bool {
	counts := v.checker.Counts()
	if !v.arrived || counts.InFlight > 0 || v.scene.healed && counts.Announced > 0 {
		return false
	}
	if !*heartbeats {
		v.plant.mu.Lock()
		defer v.plant.mu.Unlock()
		return counts.Missing == 0 || time.Since(v.tags[0].changes[len(v.tags[0].changes)-1].at) > 10*time.Second
	}
	return !slices.ContainsFunc(v.tags, func(t *tag) bool {
		reached, _ := v.checker.Complete(t.topic())
		return t.period > 0 && !reached
	})
}

// spanFollowsValues reports whether the latest heartbeat's span holds one of the first tag's values
// that came after a moment. One in another time than the values' would be true, and of no use.
func (r *trial) spanFollowsValues(since time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	var beat struct {
		From  int64 `json:"complete_from_ms"`
		Until int64 `json:"complete_until_ms"`
	}
	for _, m := range slices.Backward(r.messages) {
		var value struct {
			MS int64 `json:"timestamp_ms"`
		}
		switch _, contract, _, _ := uns.SplitTopic(m.Topic); {
		case m.Time.Before(since):
			return false
		case contract == uns.ContractHeartbeat && beat.Until == 0:
			must(r.t, json.Unmarshal(m.Payload, &beat))
		case m.Topic == r.tags[0].topic() && json.Unmarshal(m.Payload, &value) == nil && beat.From <= value.MS && value.MS <= beat.Until:
			return true
		}
	}
	return false
}

// account is for finding out why a trial failed.
func (v *verdict) account() string {
	var text strings.Builder
	fmt.Fprintf(&text, "granted %+v; began %d; clock stepped %d\n", v.granted(), v.plant.began.UnixMilli(), v.plant.stepped.UnixMilli())
	for _, f := range v.faults {
		fmt.Fprintf(&text, "fault: %s %s\n", f.period, f.name)
	}
	for _, c := range v.causes {
		fmt.Fprintf(&text, "cause: %s %s %s (%s)\n", c.period, c.gap, c.topic, c.reason)
	}
	fmt.Fprintf(&text, "stalls: %v\n", v.plant.stalls)
	for _, m := range v.messages {
		if _, contract, _, _ := uns.SplitTopic(m.Topic); contract == uns.ContractGap || *verbose {
			fmt.Fprintf(&text, "%d %s %s %s\n", m.Time.UnixMilli(), m.Topic, m.Payload, m.Header("_original_timestamp_ms"))
		}
	}
	if *verbose {
		for _, c := range v.cycles {
			fmt.Fprintf(&text, "cycle %s unasked %d delay %d %v %.0f\n", period{c.From, c.Until}, c.Unasked.Milliseconds(), c.Delay.Milliseconds(), c.Grant, c.Values)
		}
		for _, read := range v.reads {
			fmt.Fprintf(&text, "read %s %.0f\n", period{read.Asked, read.Answered}, read.Values)
		}
		for _, t := range v.tags {
			for _, s := range t.samples {
				fmt.Fprintf(&text, "sample %d %.0f of %d, first: %t\n", s.at.UnixMilli(), t.changes[s.change].Value, t.changes[s.change].SourceMS, s.first)
			}
		}
	}
	return text.String()
}
