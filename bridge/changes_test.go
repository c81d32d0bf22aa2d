package bridge_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua/sim"
)

// awaitItems waits until the server has no other items than the wanted.
func (r *rig) awaitItems(n int) {
	r.t.Helper()
	r.await("the items", func() bool { return r.plant.Stats().Items == n })
}

func TestANodeThatIsDeletedAndMadeAgainIsWatchedAgain(t *testing.T) {
	t.Parallel()
	for _, crash := range []bool{false, true} {
		t.Run("with a crash: "+strconv.FormatBool(crash), func(t *testing.T) {
			r := newRig(t, sim.Options{Faults: sim.Faults{RemovalEndsItems: true}}, "a")
			r.run("a")
			if crash { // the bridge hears of it, and gets no further
				r.plant.SetFaults(sim.Faults{RemovalEndsItems: true, Ignore: map[string]bool{"Read": true}})
			}
			must(t, r.plant.Remove("a"))
			r.add(sim.Node{ID: "a", Parent: "F", Value: 1})
			if crash {
				r.expect("_quality.a", `"BadNodeIdInvalid"`)
				r.powerCut()
				r.plant.SetFaults(sim.Faults{})
				r.start()
			}
			r.expect("_raw.a", "0 1")
			r.expectGaps("subscription_lost")
		})
	}
}

func TestAnItemThatTheServerEndsWithoutAWordIsFound(t *testing.T) {
	t.Parallel()
	for name, find := range map[string]func(*rig){
		"at the next look-up": (*rig).reload,
		"when it is replaced": func(r *rig) {
			r.source = "tags: [{folder: 'nsu=urn:plant;s=F', interval: 20ms}]"
			r.reload()
		},
		"on the next connection": func(r *rig) {
			r.cable.Cut()
			r.cable.Restore()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, sim.Options{Faults: sim.Faults{RemovalEndsItems: true, RemovalIsSilent: true}}, "a", "constant")
			r.run("a", "constant")
			must(t, r.plant.Remove("a"))
			r.add(sim.Node{ID: "a", Parent: "F", Value: 1})
			at := r.setAndReplace("a", 0)
			find(r)
			r.expect("_raw.a", "0 -2")
			r.awaitGapAt("_gap", at)
			equal(t, "tags", r.expectGaps("subscription_lost")[0].Tags, []string{"a"})
		})
	}
}

func TestATagThatGetsAnotherNodeHasNoMoreOfTheOldOnesValues(t *testing.T) {
	r := newRig(t, sim.Options{MinPublishingInterval: 200 * time.Millisecond}, "a", "b", "quiet", "end")
	r.set("quiet", -1)
	r.source = "tags: [{path: F/a, name: x}, {path: F/b, name: b}, {path: F/end, name: end}]"
	r.run("x")
	r.count(20*time.Millisecond, 0).advance(5)
	r.source = "tags: [{path: F/quiet, name: x}, {path: F/end, name: end}]"
	r.reload()
	r.expect("_quality.b", `"Removed"`)
	r.pass("end", 1)
	values := r.values("_raw.x")
	equal(t, "the current value", values[len(values)-1], "-1")
	for i, value := range values[:len(values)-1] {
		equal(t, "the old node's values", value, strconv.Itoa(i))
	}
}

func TestATagWhoseNewNodeIsRefusedDoesntGoOnWithTheOld(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "b", "end")
	r.source = "tags: [{path: F/a, name: x}, {path: F/end, name: end}]"
	r.run("x", "end")
	r.plant.SetFaults(sim.Faults{Refuse: map[string]sim.Status{"CreateMonitoredItems": sim.BadUserAccessDenied}})
	r.source = "tags: [{path: F/b, name: x}, {path: F/end, name: end}]"
	r.reload()
	r.expect("_quality.x", `"BadUserAccessDenied"`)
	r.set("a", 771)
	r.pass("end", 1)
	r.expect("_raw.x", "0")
}

func TestAChangeThatOnlyTheReplacingItemSamplesArrives(t *testing.T) {
	r := newRig(t, sim.Options{Sample: true, MinPublishingInterval: 500 * time.Millisecond}, "a", "end")
	r.source = "tags: [{path: F/a, name: a, interval: 1m}, {path: F/end, name: end}]"
	r.run("a", "end")
	r.source = "tags: [{path: F/a, name: a}, {path: F/end, name: end}]"
	r.reload()
	r.awaitItems(3)
	r.set("a", 1) // the old item takes this, and then waits for its minute
	time.Sleep(2 * time.Millisecond)
	r.set("a", 2)
	r.awaitItems(2)
	r.pass("end", 1)
	r.expect("_raw.a", "0 1 2")
}

func TestARestoredDataFolderDoesntTrustTheItemsThatItRemembers(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "b")
	r.run("a", "b")
	r.stop()
	backup, before := r.disk.PowerCut(), r.source
	r.source = "tags: [{folder: 'nsu=urn:plant;s=F', exclude: [a]}]"
	r.start()
	r.awaitItems(1)
	for n := range 10 {
		r.pass("b", n+1)
	}
	r.stop()
	r.disk, r.source = backup, before
	covered := r.setLost(1)
	r.set("a", 2)
	r.start()
	r.await("the tag that the server had dropped", func() bool { return slices.Contains(r.values("_raw.a"), "2") })
	r.await("a gap", func() bool { return len(r.gaps()) > 0 })
	covered(r.gaps()[0])
	r.awaitSource("the old subscription's end", func(status.Source) bool { return r.plant.Stats().Items == 2 })
}

func TestAnEventsUnreadableFieldIsAnnounced(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.source += ", events: [{node: 'nsu=urn:plant;s=F', name: oven, fields: ['2:Batch']}]"
	must(t, r.plant.AddType(sim.Type{ID: "Batch", Fields: []sim.Field{{Name: "Number", Type: "Int32"}}}))
	r.run("a")
	_, err := r.plant.Emit(sim.Event{Source: "F", Fields: map[string]any{"2:Batch": sim.Structure{Type: "Batch", Body: []byte{1}}}})
	must(t, err)
	r.await("the rest of the event", func() bool { return len(r.on("_event.oven")) == 1 })
	r.pass("a", 1)
	equal(t, "tags", r.expectGaps("undecodable")[0].Tags, []string{"oven"})
}

func TestAGapCoversEventsFromAnotherClock(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.source += ovensEvents
	emit := func(e sim.Event) time.Time {
		e.Source = "F"
		_, err := r.plant.Emit(e)
		must(t, err)
		return e.Time
	}
	emit(sim.Event{Alarm: "Hot", Active: true, Time: time.Now().Add(-24 * time.Hour)})
	r.run("a")
	emit(sim.Event{Time: time.Now().Add(-time.Hour)})
	r.await("the events", func() bool { return len(r.on("_event.oven")) == 2 })
	r.plant.Stop()
	lost := emit(sim.Event{Time: time.Now().Add(-time.Hour)})
	must(t, r.plant.Start())
	r.awaitGapAt("_gap", lost)
	for _, gap := range r.gaps() {
		equal(t, "an old alarm is taken for a clock", gap.FromMS < time.Now().Add(-2*time.Hour).UnixMilli(), false)
	}
}

func TestAGapIsntFilledFromTheHistoryOfATagsNewNode(t *testing.T) {
	r := newHistoryRig(t, sim.Options{Faults: sim.Faults{Refuse: map[string]sim.Status{"HistoryRead": sim.BadInternalError}}})
	r.add(sim.Node{ID: "c", Parent: "F", Value: 0, History: 100})
	r.source = "tags: [{path: F/a, name: a}, {path: F/b, name: b}]"
	r.run("a", "b")
	r.whileAway(func() {
		r.setApart("c", 771)
		r.countUp(1, 2)
	})
	r.await("a try", func() bool { return r.plant.Stats().Requests["HistoryRead"] > 0 })
	r.stop()
	must(t, r.plant.SetAt("c", 0, time.Time{}, sim.BadSensorFailure))
	r.plant.SetFaults(sim.Faults{})
	r.source = "tags: [{path: F/c, name: a}, {path: F/b, name: b}]"
	asked := r.plant.Stats().Requests["HistoryRead"]
	r.start()
	r.await("another try", func() bool { return r.plant.Stats().Requests["HistoryRead"] > asked })
	r.awaitSource("its end", func(s status.Source) bool { return s.Backfill.State == status.BackfillIdle })
	r.pass("b", 1)
	r.expect("_raw.a", "0 2")
}

func TestATagWhoseNewNodeIsInAnotherSubscriptionLosesNothingOfTheOldInSilence(t *testing.T) {
	r := newRig(t, sim.Options{MaxItemsPerSubscription: 2}, "a", "b", "quiet")
	r.set("quiet", -1)
	r.source = "delay: 1s, tags: [{path: F/a, name: a}, {path: F/b, name: b}]"
	r.run("a", "b")
	r.pass("b", 1)
	r.plant.SetFaults(sim.Faults{Delay: map[string]time.Duration{"ModifySubscription": 50 * time.Millisecond}}) // its first value comes undelayed
	at := time.Now()
	must(t, r.plant.SetAt("a", 1, at, sim.Good))
	r.source = "delay: 1s, tags: [{path: F/quiet, name: a}, {path: F/b, name: b}]"
	r.reload()
	r.await("the new node", func() bool { return slices.Contains(r.values("_raw.a"), "-1") })
	r.awaitSource("complete", func(s status.Source) bool { return s.CompleteUntilMS > at.UnixMilli() })
	if !slices.Contains(r.values("_raw.a"), "1") {
		r.awaitGapAt("_gap", at)
	}
}
