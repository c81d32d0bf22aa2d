//go:build interop

package stacks

import (
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/internal/relay"
	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/uns"
)

// A cause is a measured time in which a gap is right.
type cause struct {
	period
	gap    string // the gap's cause
	topic  string // "" for all
	reason reason
	slack  time.Duration // how coarsely a client can know the time
}

// A reason is why what the server granted didn't suffice.
type reason string

const (
	byRestart    reason = "a server's restart"
	byFault      reason = "a fault"
	byStarvation reason = "a starved machine"
	byFastTag    reason = "more changes in a cycle than the queue holds"
)

const (
	// margin is how far a gap may reach past each end of its cause, besides half of that cause's length
	// and its slack.
	margin = 1500 * time.Millisecond
	// offMargin comes on top at the end where the source's clock is off, which a client can only estimate.
	offMargin = 3500 * time.Millisecond
)

func (v *verdict) findCauses() {
	for i, cycle := range v.cycles {
		outage, effect := v.withFaults(period{cycle.From, cycle.Until})
		slack := max(cycle.Publishing, cycle.Sampling)
		if i > 0 && cycle.First && effect == forgets {
			v.causes = append(v.causes, cause{outage, "subscription_lost", "", v.whyLost(outage), slack})
		}
		if cycle.Hole && effect != harmless {
			v.causes = append(v.causes, cause{outage, "message_lost", "", byFault, slack})
		}
		for _, t := range v.tags {
			if reason := v.mayHaveOverflowed(t, cycle); reason != "" {
				v.causes = append(v.causes, cause{outage, "server_overflow", t.topic(), reason, max(slack, t.period)})
			}
		}
	}
}

// whyLost tells a restart from a step of the clock or a new data folder.
func (v *verdict) whyLost(outage period) reason {
	if slices.ContainsFunc(v.faults, func(f injected) bool { return strings.HasPrefix(f.name, restart.name) && f.overlaps(outage) }) {
		return byRestart
	}
	return byFault
}

// withFaults joins a period with the faults that touch it, and with those that touch these. A
// client may take a second to find its way back.
func (v *verdict) withFaults(p period) (period, effect) {
	worst := harmless
	for range v.faults {
		for _, f := range v.faults {
			if f.effect != harmless && p.overlaps(period{f.from, f.until.Add(time.Second)}) {
				p, worst = p.joined(f.period), max(worst, f.effect)
			}
		}
	}
	return p, worst
}

// interrupted reports whether the server may have missed a cycle for want of a request.
func interrupted(cycle relay.Cycle) bool { return cycle.Unasked >= cycle.Publishing/2 }

// mayHaveOverflowed gives a reason only for a queue that the server sent full.
func (v *verdict) mayHaveOverflowed(t *tag, cycle relay.Cycle) reason {
	var values uint32
	for _, value := range cycle.Values {
		if of, _ := v.plant.find(value); of == t {
			values++
		}
	}
	if values < cycle.Queue || values == 0 {
		return ""
	}
	whole, lasts := period{cycle.From, cycle.Until}, time.Duration(cycle.Queue)*cycle.Sampling
	if v.stack == interop.Asyncua || lasts == 0 { // every change is queued
		lasts = time.Duration(cycle.Queue) * t.period
	}
	_, effect := v.withFaults(whole)
	switch {
	case effect != harmless:
		return byFault
	case cycle.Queue > 1 && t.period > 0 && lasts <= cycle.Publishing*5/4:
		return byFastTag
	case lasts < cycle.Publishing && v.justSubscribed(cycle): // The bridge is to slow the sampling.
		return byFastTag
	case interrupted(cycle) || v.late(t, cycle) || v.bridgeStalled(cycle):
		return byStarvation
	}
	return ""
}

func (v *verdict) justSubscribed(cycle relay.Cycle) bool {
	return slices.ContainsFunc(v.cycles, func(c relay.Cycle) bool {
		return c.First && cycle.From.After(c.From.Add(-1)) && cycle.From.Sub(c.Until) < 2*cycle.Publishing
	})
}

// bridgeStalled reports whether the bridge left a response lying for half a cycle, during this cycle or
// just before. Where responses don't say when they were sent, it can't tell that from a missed cycle.
func (v *verdict) bridgeStalled(cycle relay.Cycle) bool {
	i, _ := slices.BinarySearchFunc(v.cycles, cycle.Until, func(c relay.Cycle, at time.Time) int { return c.Until.Compare(at) })
	return v.stack == interop.NodeOPCUA &&
		slices.ContainsFunc(v.cycles[max(i-3, 0):min(i+3, len(v.cycles))], func(c relay.Cycle) bool { return c.Delay > c.Publishing/2 })
}

// late reports whether the server stalled during a cycle, or kept a sample for longer than one.
func (v *verdict) late(t *tag, cycle relay.Cycle) bool {
	whole, jitter := period{cycle.From, cycle.Until}, cycle.Publishing/4
	i, _ := slices.BinarySearchFunc(t.samples, cycle.From, func(s sample, at time.Time) int { return s.at.Compare(at) })
	return i < len(t.samples) && cycle.Until.Sub(t.samples[i].at) > cycle.Publishing+jitter ||
		slices.ContainsFunc(v.plant.stalls, func(stall period) bool {
			// A stall may have begun just after the echo before.
			return stall.length()+echoPeriod > jitter && stall.widened(echoPeriod).overlaps(whole)
		})
}

// spans turns a cause into the values' own time, by each clock that may have timed them.
func (v *verdict) spans(c cause) (spans []period) {
	p, clock, stepped := c.widened(margin+c.length()/2+c.slack), v.scene.clock, v.plant.stepped
	if clock.source != 0 {
		p.until = p.until.Add(offMargin)
	}
	add := func(p period, offset time.Duration) {
		spans = append(spans, period{p.from.Add(offset - clock.grain).Round(0), p.until.Add(offset).Round(0)})
	}
	if stepped.IsZero() || p.from.Before(stepped) {
		add(p, clock.server+clock.source)
	}
	if !stepped.IsZero() && p.until.After(stepped) {
		add(p, clock.server+clock.source+clock.step)
	}
	if v.lagUnknown(c.period) {
		add(p, clock.server)
	}
	// Values whose times were used are shifted to just behind the last one, a millisecond each.
	if clock.step < 0 && !stepped.IsZero() && p.until.After(stepped) {
		add(period{stepped, stepped}.widened(margin+c.slack), clock.server+clock.source)
	}
	if clock.frozen {
		add(period{v.plant.frozenTime(), v.plant.frozenTime()}.widened(margin), 0)
	}
	return spans
}

// lagUnknown reports whether the data folder had hardly seen a change when a cause began. A first value
// may be of any age, so the bridge must then reckon with the server's clock as well as the source's.
func (v *verdict) lagUnknown(cause period) bool {
	var began time.Time
	for _, f := range v.faults {
		if f.name == replaceFolder.name && f.from.Before(cause.until) && f.from.After(began) {
			began = f.from
		}
	}
	notifications := 0
	for _, c := range v.cycles {
		if len(c.Values) > 0 && c.Until.After(began) && !c.Until.After(cause.from) {
			notifications++
		}
	}
	return v.scene.clock.source != 0 && notifications < 3
}

// reasonFor names the strongest reason for a gap.
func (v *verdict) reasonFor(gap uns.Gap) reason {
	announced := period{time.UnixMilli(gap.FromMS), time.UnixMilli(gap.UntilMS)}
	for _, reason := range []reason{byRestart, byFault, byFastTag, byStarvation} {
		if slices.ContainsFunc(v.causes, func(c cause) bool {
			return c.reason == reason && c.gap == gap.Cause && slices.ContainsFunc(v.spans(c), announced.overlaps)
		}) {
			return reason
		}
	}
	return "nothing"
}
