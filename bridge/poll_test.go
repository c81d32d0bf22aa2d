package bridge_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/station"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
)

var noSubscriptions = sim.Faults{Refuse: map[string]sim.Status{"CreateSubscription": 0x800B0000}}

// polledTags have an interval that a starved machine keeps.
const polledTags = "tags: [{folder: 'nsu=urn:plant;s=F', interval: 500ms}]"

// awaitReads waits until the source has been complete up to a later time so often.
func (r *rig) awaitReads(count int) {
	r.t.Helper()
	for range count {
		proven := r.bridge.Status().Sources[0].ProvenMS
		r.awaitSource("another read", func(s status.Source) bool { return s.ProvenMS > proven })
	}
}

// awaitGap returns the first gap of a cause that reaches a time.
func (r *rig) awaitGap(cause string, at time.Time) (found uns.Gap) {
	r.t.Helper()
	r.await("a gap "+cause, func() bool {
		return slices.ContainsFunc(r.gaps(), func(gap uns.Gap) bool {
			found = gap
			return gap.Cause == cause && gap.UntilMS >= at.UnixMilli()
		})
	})
	return found
}

func TestAServerWithoutSubscriptionsIsPolledWithinItsLimits(t *testing.T) {
	r := newRig(t, sim.Options{Faults: noSubscriptions, MaxNodesPerRead: 2, HideLimits: true}, "a", "b", "c", "d", "e")
	r.source = polledTags
	r.run("a", "e")
	r.pass("a", 1)
	r.pass("e", 2)
	r.expect("_raw.a", "0 1")
	r.expect("_raw.b", "0")
	s := r.awaitSource("a complete span", func(s status.Source) bool { return s.CompleteUntilMS >= r.payloads("_raw.e")[1].MS })
	contains(t, s.Guarantee.Sentence, "tags are polled every ")
	if s.IntervalMS < 500 || s.Tags != 5 || s.Guarantee.HoldSeconds != 0 || s.Resumed != "polled" {
		t.Errorf("the status is %+v, with %+v", s, s.Guarantee)
	}
}

func TestAValueThatIsReadAgainIsNeitherSentNorWrittenEvenAfterAPowerCut(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "noisy")
	r.add(sim.Node{ID: "text", Parent: "F", Value: strings.Repeat("long ", 1000)})
	r.source = "poll: true, tags: [{folder: 'nsu=urn:plant;s=F', interval: 500ms, deadband: 5}]"
	r.run("a", "text")
	r.awaitReads(2)
	touch := func(noise int) {
		r.set("text", strings.Repeat("long ", 1000)) // with a new timestamp
		r.set("noisy", noise)
		r.awaitReads(1)
	}
	r.await("reads that write nothing", func() bool { // a starved machine may miss one, and store that gap
		written := r.disk.Written()
		touch(1)
		touch(2)
		touch(3)
		return r.disk.Written() == written
	})
	r.powerCut()
	r.set("text", strings.Repeat("long ", 1000))
	r.start()
	r.pass("a", 10)
	equal(t, "texts", len(r.on("_raw.text")), 1)
	r.expect("_raw.noisy", "0")
	equal(t, "subscriptions", r.plant.Stats().Requests["CreateSubscription"], 0)
}

func TestWhatChangesBetweenMissedReadsIsAGapForThePolledTagsAlone(t *testing.T) {
	for name, interrupt := range map[string]func(*rig) (heal func()){
		"cut":       func(r *rig) func() { r.cable.Cut(); return r.cable.Restore },
		"stall":     func(r *rig) func() { r.cable.Stall(); return r.cable.Restore },
		"power cut": func(r *rig) func() { r.powerCut(); return r.start },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, sim.Options{}, "a", "b")
			r.source = "tags: [{node: 'nsu=urn:plant;s=a', poll: true, interval: 200ms}, 'nsu=urn:plant;s=b']"
			r.run("a", "b")
			r.pass("a", 1)
			heal := interrupt(r)
			time.Sleep(100 * time.Millisecond)
			lost, covered := time.Now(), r.setLost(2)
			r.set("b", 1, 2)
			time.Sleep(4 * time.Duration(max(r.bridge.Status().Sources[0].IntervalMS, 200)) * time.Millisecond)
			r.set("a", 3)
			heal()
			gap := r.awaitGap("not_polled", lost)
			covered(gap)
			equal(t, "tags", gap.Tags, []string{"a"})
			r.expect("_raw.b", "0 1 2")
			r.pass("a", 3)
			s := r.awaitSource("a guarantee", func(s status.Source) bool { return s.Guarantee != nil && s.Tags == 2 })
			contains(t, s.Guarantee.Sentence, "but for the 1 of 2 that are polled")
		})
	}
}

func TestASlowServersRealIntervalIsShown(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.source = "poll: true, " + r.source
	r.run("a")
	r.plant.SetFaults(sim.Faults{Delay: map[string]time.Duration{"Read": 200 * time.Millisecond}})
	s := r.awaitSource("the real interval", func(s status.Source) bool { return s.IntervalMS >= 200 })
	contains(t, strings.Join(s.Warnings, "\n"), "not every 10 ms")
	r.pass("a", 1) // and so no reads wait in front of it
}

func TestAPolledTagThatLeavesTheServerOrChangesItsWayGetsAGap(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "b")
	r.source = polledTags
	subscribed := r.source
	r.run("a", "b")
	for i, source := range []string{"poll: true, " + subscribed, subscribed, "poll: true, " + subscribed} {
		r.source = source
		at := time.Now()
		r.reload()
		equal(t, "tags", r.awaitGap("subscription_lost", at).Tags, []string{"a", "b"})
		r.pass("a", i+1)
	}
	r.expect("_raw.a", "0 1 2 3")
	must(t, r.plant.Remove("b"))
	r.expect("_quality.b", `"BadNodeIdUnknown"`)
	r.stop()
	r.add(sim.Node{ID: "b", Parent: "F", Value: 7})
	back := time.Now()
	r.start()
	equal(t, "tags", r.awaitGap("subscription_lost", back).Tags, []string{"b"})
	r.expect("_raw.b", "0 7")
}

func TestSilenceIsNoticedBetweenSlowReads(t *testing.T) {
	r := newRig(t, sim.Options{Faults: noSubscriptions}, "a", "b")
	r.source = "tags: [{node: 'nsu=urn:plant;s=a', interval: 1h}, {node: 'nsu=urn:plant;s=b', poll: false}]"
	r.run("a")
	r.awaitProblem("BadServiceUnsupported: b")
	r.cable.Silence()
	r.awaitSource("the silence is noticed", func(s status.Source) bool { return !s.Connected })
}

func TestAHandshakeWorksOnAServerThatIsPolled(t *testing.T) {
	r := newRig(t, sim.Options{Faults: noSubscriptions})
	machine, err := station.Add(r.plant)
	must(t, err)
	r.source = strings.ReplaceAll("records: [{name: done, trigger: @Finished', confirm: @FinishedAck', fields: {part: @Part'}, key: [part]}]",
		"@", "'nsu=urn:plant;s=Station.")
	r.run()
	ctx, cancel := context.WithTimeout(t.Context(), wait.Patience)
	defer cancel()
	for part := range 5 {
		must(t, machine.Finish(ctx, fmt.Sprint(part), 1))
	}
	r.await("the records", func() bool { return len(r.on("_record.done")) == 5 })
	r.awaitReads(1)
	r.expectGaps()
}

func TestAPolledTagWhoseSubscriptionIsRefusedGetsAGapUntilItHasOne(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "b")
	r.source = "tags: [{path: F/a, name: a}, {path: F/b, name: b, poll: true, interval: 500ms}]"
	r.run("a", "b")
	r.plant.SetFaults(sim.Faults{Refuse: map[string]sim.Status{"CreateMonitoredItems": sim.BadInternalError}})
	r.source = "tags: [{path: F/a, name: a}, {path: F/b, name: b}]"
	r.reload()
	r.expect("_quality.b", `"BadInternalError"`)
	r.pass("a", 1)
	at := r.setAndReplace("b", 0)
	r.plant.SetFaults(sim.Faults{})
	r.expect("_raw.b", "0 -2")
	r.awaitGapAt("_gap", at)
}

func TestAPolledTagThatIsTakenOutWhileReadsAreMissedGetsAGapForThose(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "b")
	r.source = "tags: [{path: F/a, name: a}, {path: F/b, name: b, poll: true, interval: 500ms}]"
	r.run("a", "b")
	r.stop()
	at := r.setAndReplace("b", 0)
	r.source = "tags: [{path: F/a, name: a}]"
	r.start()
	r.awaitGapAt("_gap", at)
}
