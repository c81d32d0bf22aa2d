package bridge_test

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
)

const (
	machineM    = "machines: [{location: line1.m, root: {path: F}, tags: [{path: b}]}]"
	machinesMN  = "machines: [{location: line1.m, root: {path: F}, tags: [{path: b}]}, {location: line1.n, root: {path: F}, tags: [{path: a}]}]"
	ovensEvents = ", events: [{node: 'nsu=urn:plant;s=F', name: oven}]"
)

// awaitGapAt waits for a gap on a topic that covers a time.
func (r *rig) awaitGapAt(topic string, at time.Time) {
	r.t.Helper()
	r.await("a gap that covers "+at.String(), func() bool {
		return slices.ContainsFunc(r.on(topic), func(m uns.Message) bool { return r.covers(m, at) })
	})
}

func (r *rig) covers(m uns.Message, at time.Time) bool {
	var gap uns.Gap
	must(r.t, json.Unmarshal(m.Payload, &gap))
	return gap.FromMS <= at.UnixMilli() && at.UnixMilli() <= gap.UntilMS
}

// setAndReplace gives a tag a value that is gone again at once, and returns its time.
func (r *rig) setAndReplace(tag string, clockOffset time.Duration) time.Time {
	at := time.Now().Add(clockOffset)
	must(r.t, r.plant.SetAt(tag, -1, at, sim.Good))
	time.Sleep(2 * time.Millisecond)
	must(r.t, r.plant.SetAt(tag, -2, time.Now().Add(clockOffset), sim.Good))
	return at
}

func TestAMachineThatIsPutBackIsntCalledCompleteUntilItIsWatched(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "b")
	r.top, r.source = "heartbeat: 1s", machinesMN
	r.run()
	r.awaitComplete("n")
	r.source = machineM
	r.reload()
	r.await("its item's end", func() bool { return r.plant.Stats().Items == 1 })
	away := r.setAndReplace("a", 0)
	r.awaitComplete("m")

	r.plant.SetFaults(sim.Faults{Delay: map[string]time.Duration{"CreateMonitoredItems": time.Second}})
	coming := make(chan time.Time, 1)
	r.plant.OnRequest(func(service string) {
		if service == "CreateMonitoredItems" {
			coming <- time.Now().Add(time.Second / 2)
		}
	})
	r.source = machinesMN
	r.reload()
	r.awaitComplete("n")
	r.awaitGapAt("n._gap", away)
	equal(t, "the gap lasts until it is watched", r.covers(r.on("n._gap")[0], <-coming), true)
	for _, m := range r.on("n") {
		var beat uns.Heartbeat
		if strings.Contains(m.Topic, uns.ContractGap) {
			break
		} else if must(t, json.Unmarshal(m.Payload, &beat)); beat.CompleteUntilMS != nil && *beat.CompleteUntilMS >= away.UnixMilli() {
			t.Fatalf("before the gap: %s", m.Payload)
		}
	}
}

func TestAMachineWhoseSourceIsRenamedGetsAGapForTheTimeBetween(t *testing.T) {
	t.Parallel()
	for _, offset := range []time.Duration{0, time.Hour} {
		t.Run(offset.String(), func(t *testing.T) {
			r := newRig(t, sim.Options{}, "a", "b")
			r.top, r.source = "heartbeat: 1s", machineM
			r.run()
			r.awaitComplete("m")
			last := r.setAndReplace("b", offset)
			r.awaitSource("a span", func(s status.Source) bool { return s.CompleteUntilMS > last.UnixMilli() })
			r.stop()
			at := r.setAndReplace("b", offset)
			r.name = "kepware"
			r.start()
			r.awaitGapAt("m._gap", at)
		})
	}
}

func TestEventsThatAreTakenOutAndPutBackGetAGapForTheTimeBetween(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "b")
	r.source += ovensEvents // of which none has ever come
	r.run("a", "b")
	r.source = "tags: [{path: F/a, name: a}]"
	r.reload()
	r.expect("_quality.b", `"Removed"`)
	at := time.Now()
	r.source += ovensEvents
	r.reload()
	r.awaitGapAt("_gap", at)
	equal(t, "tags", r.gaps()[0].Tags, []string{"oven"})
}

func TestAGapOverARestartCoversEachDevicesClock(t *testing.T) {
	offsets := map[string]time.Duration{"a": -time.Hour, "b": -20 * time.Minute, "c": 0, "d": time.Hour}
	r := newRig(t, sim.Options{}, "a", "b", "c", "d")
	r.run("a", "b", "c", "d")
	for tag, offset := range offsets {
		r.setAndReplace(tag, offset)
		r.expect("_raw."+tag, "0 -1 -2")
	}
	r.awaitSource("the lags", func(s status.Source) bool { return s.ProvenMS > s.LastValueMS })
	r.stop()
	r.plant.ExpireSubscriptions()
	var lost []time.Time
	for tag, offset := range offsets {
		lost = append(lost, r.setAndReplace(tag, offset))
	}
	r.start()
	for _, at := range lost {
		r.awaitGapAt("_gap", at)
	}
}

func TestATagThatIsPutBackBeforeItWasCalledRemovedGetsAGapToo(t *testing.T) {
	t.Parallel()
	for _, crash := range []bool{false, true} {
		t.Run("with a crash: "+strconv.FormatBool(crash), func(t *testing.T) {
			r := newRig(t, sim.Options{}, "a", "b", "silent")
			both := "tags: [{path: F/a, name: a}, {path: F/b, name: b}]"
			r.source = both
			r.run("a", "b")
			r.awaitSource("a span", func(s status.Source) bool { return s.CompleteUntilMS != 0 })
			c := r.count(10*time.Millisecond, 0)
			r.plant.SetFaults(sim.Faults{Mute: true}) // its first value is waited for
			r.source = "tags: [{path: F/a, name: a}, {path: F/silent, name: silent, interval: 5s}]"
			r.reload()
			r.await("the deletion", func() bool { return r.plant.Stats().Requests["DeleteMonitoredItems"] > 0 && r.plant.Stats().Items == 2 })
			c.advance(5)
			r.plant.SetFaults(sim.Faults{})
			at := r.setAndReplace("b", 0)
			r.source = both
			if crash {
				r.powerCut()
				r.start()
			} else {
				r.reload()
			}
			r.awaitGapAt("_gap", at)
		})
	}
}

func TestATagThatIsPutBackAfterAnUnansweredDeletionIsWatchedAgain(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "b")
	both := r.source
	r.run("a", "b")
	r.count(10*time.Millisecond, 0)
	cut := sync.OnceFunc(r.cable.Cut)
	r.plant.OnRequest(func(service string) {
		if service == "DeleteMonitoredItems" {
			cut()
		}
	})
	r.source = "tags: [{folder: 'nsu=urn:plant;s=F', exclude: [b]}]"
	r.reload()
	r.awaitItems(1)
	at := r.setAndReplace("b", 0)
	r.source = both
	r.reload()
	r.cable.Restore()
	r.expect("_raw.b", "0 -2")
	r.awaitGapAt("_gap", at)
}

func TestAGapAfterARestartCoversTheClockOfATagThatHasntChangedSince(t *testing.T) {
	t.Parallel()
	for name, slow := range map[string]string{"before the tags are looked up": "Browse", "after": "Publish"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, sim.Options{Faults: sim.Faults{NoRetransmission: true}}, "a", "b", "c")
			r.run("a", "b", "c")
			for tag, offset := range map[string]time.Duration{"a": -time.Hour, "b": -20 * time.Minute, "c": 0} {
				r.setAndReplace(tag, offset)
				r.expect("_raw."+tag, "0 -1 -2")
			}
			r.awaitSource("the lags", func(s status.Source) bool { return s.ProvenMS > s.LastValueMS })
			sent, lost := r.plant.Stats().Notifications, time.Now().Add(-20*time.Minute)
			r.cable.Silence()
			must(t, r.plant.SetAt("b", 1, lost, sim.Good))
			r.await("the loss", func() bool { return r.plant.Stats().Notifications > sent })
			r.powerCut()
			r.plant.SetFaults(sim.Faults{NoRetransmission: true, Ignore: map[string]bool{slow: true}})
			r.start()
			if slow == "Publish" {
				r.await("the look-up", func() bool { // until then the status has no qualities
					tags := r.bridge.Tags(status.TagQuery{Limit: 1}).Tags
					return len(tags) > 0 && tags[0].Quality != ""
				})
				r.plant.SetFaults(sim.Faults{NoRetransmission: true})
				r.cable.Cut()
				r.cable.Restore()
			}
			r.awaitGapAt("_gap", lost)
		})
	}
}

func TestATagThatIsPutBackGetsItsGapByItsOwnClock(t *testing.T) {
	t.Parallel()
	for _, offset := range []time.Duration{4 * time.Second, time.Hour, -time.Hour} {
		t.Run(offset.String(), func(t *testing.T) {
			r := newRig(t, sim.Options{}, "a", "b")
			both := r.source
			r.run("a", "b")
			r.setAndReplace("b", offset)
			r.expect("_raw.b", "0 -1 -2")
			r.stop() // b's clock is then no longer among those of the changing tags
			r.start()
			r.pass("a", 1)
			r.awaitSource("the lags", func(s status.Source) bool { return s.ProvenMS > s.LastValueMS })
			r.source = "tags: [{folder: 'nsu=urn:plant;s=F', exclude: [b]}]"
			r.reload()
			r.expect("_quality.b", `"Removed"`)
			at := r.setAndReplace("b", offset)
			r.source = both
			r.reload()
			r.awaitGapAt("_gap", at)
		})
	}
}

func TestATagThatIsPutBackAndRefusedGetsAGapUntilItIsAccepted(t *testing.T) {
	t.Parallel()
	const onlyA, both = "tags: [{path: F/a, name: a}]", "tags: [{path: F/a, name: a}, {path: F/b, name: b}]"
	for name, takeOut := range map[string]func(*rig){
		"before its deletion": func(r *rig) {
			r.source = "tags: [{path: F/a, name: a}, {path: F/c, name: c}]"
			r.reload()
			r.awaitItems(3)
		},
		"after it": func(r *rig) {
			r.source = onlyA
			r.reload()
			r.expect("_quality.b", `"Removed"`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, sim.Options{MinPublishingInterval: 300 * time.Millisecond}, "a", "b", "c")
			r.source = both
			r.run("a", "b")
			c := r.count(100*time.Millisecond, 0)
			takeOut(r)
			r.plant.SetFaults(sim.Faults{Refuse: map[string]sim.Status{"CreateMonitoredItems": sim.BadInternalError}})
			r.source = both
			r.reload()
			r.await("the refusal", func() bool { return slices.Contains(r.values("_quality.b"), `"BadInternalError"`) })
			r.awaitItems(1)
			c.advance(5)
			at := r.setAndReplace("b", 0)
			r.plant.SetFaults(sim.Faults{})
			r.reload()
			r.expect("_raw.b", "0 -2")
			r.awaitGapAt("_gap", at)
		})
	}
}

func TestAGapCoversTheServersOwnEventsThoughTheTagsClockIsOff(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.source += ovensEvents
	r.run("a")
	r.setAndReplace("a", -time.Hour)
	r.expect("_raw.a", "0 -1 -2")
	r.awaitSource("the lags", func(s status.Source) bool { return s.ProvenMS > s.LastValueMS })
	r.plant.Stop()
	lost := time.Now()
	_, err := r.plant.Emit(sim.Event{Source: "F", Time: lost})
	must(t, err)
	must(t, r.plant.Start())
	r.awaitGapAt("_gap", lost)
}

func TestAGapCoversAQuietTagWithATrueClockThoughTheOthersAreOff(t *testing.T) {
	r := newRig(t, sim.Options{Faults: sim.Faults{NoRetransmission: true}}, "a", "b")
	r.run("a", "b")
	r.pass("b", 1)
	r.stop()
	r.start()
	r.setAndReplace("a", -time.Hour)
	r.expect("_raw.a", "0 -1 -2")
	r.awaitSource("the lags", func(s status.Source) bool { return s.ProvenMS > s.LastValueMS })
	sent, lost := r.plant.Stats().Notifications, time.Now()
	r.cable.Silence()
	must(t, r.plant.SetAt("b", 2, lost, sim.Good))
	r.await("the loss", func() bool { return r.plant.Stats().Notifications > sent })
	r.cable.Cut()
	r.cable.Restore()
	r.awaitGapAt("_gap", lost)
}

func TestAMachineThatIsPutBackGetsItsGapByItsOwnClock(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "b")
	r.top, r.source = "heartbeat: 1s", machinesMN
	r.run()
	r.awaitComplete("n")
	r.setAndReplace("a", time.Hour)
	r.expect("n._raw.a", "0 -1 -2")
	r.stop()
	r.source = machineM
	r.start()
	r.awaitItems(1)
	r.setAndReplace("b", 0)
	r.expect("m._raw.b", "0 -1 -2")
	r.awaitSource("the lags", func(s status.Source) bool { return s.ProvenMS > s.LastValueMS })
	away := r.setAndReplace("a", time.Hour)
	r.source = machinesMN
	r.reload()
	r.awaitGapAt("n._gap", away)
}

func TestAMachineThatLeavesAsAnothersClockRunsAheadGetsItsWholeGap(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "b")
	r.top, r.source = "heartbeat: 1s", machinesMN
	r.run()
	r.awaitComplete("n")
	r.count(10*time.Millisecond, 0).advance(2)
	r.setAndReplace("b", time.Hour)
	r.expect("m._raw.b", "0 -1 -2")
	r.awaitReads(2)
	r.source = machineM
	r.reload()
	r.awaitItems(1)
	away := time.Now()
	r.source = machinesMN
	r.reload()
	r.awaitGapAt("n._gap", away)
}
