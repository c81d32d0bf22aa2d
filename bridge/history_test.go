package bridge_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
)

// newHistoryRig has the tag a, with a history, and b, without.
func newHistoryRig(t *testing.T, o sim.Options) *rig {
	r := newRig(t, o, "b")
	r.add(sim.Node{ID: "a", Parent: "F", Value: 0, History: 100_000})
	return r
}

// setApart changes a tag, each time in a millisecond of its own.
func (r *rig) setApart(node string, values ...any) {
	for _, value := range values {
		time.Sleep(2 * time.Millisecond)
		r.set(node, value)
	}
}

// countUp gives a the values from first to last.
func (r *rig) countUp(first, last int) {
	for n := first; n <= last; n++ {
		r.setApart("a", n)
	}
}

// whileAway has the server lose the subscription, with what change sets.
func (r *rig) whileAway(change func()) {
	r.stop()
	r.plant.Restart()
	change()
	r.start()
}

func (r *rig) awaitRecovered(values int64) (all []uns.Recovered) {
	r.t.Helper()
	var sum int64
	r.await(fmt.Sprint(values, " recovered values"), func() bool {
		all, sum = nil, 0
		for _, m := range r.on("_recovered") {
			var recovered uns.Recovered
			must(r.t, json.Unmarshal(m.Payload, &recovered))
			all, sum = append(all, recovered), sum+recovered.Values
		}
		return sum >= values
	})
	equal(r.t, "recovered values", sum, values)
	return all
}

// inTime returns a topic's values by timestamp, with a star for those from history. No timestamp may
// have been stored twice.
func (r *rig) inTime(topic string) string {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	values, positions := map[int64]string{}, map[int64]string{}
	var times []int64
	for _, m := range r.messages {
		if m.Topic != prefix+topic {
			continue
		}
		var p payload
		must(r.t, json.Unmarshal(m.Payload, &p))
		position := string(m.Header(uns.HeaderPosition))
		if before, seen := positions[p.MS]; !seen {
			times = append(times, p.MS)
		} else if before != position {
			r.t.Fatalf("%s has %s and then %s at %d", topic, values[p.MS], p.Value, p.MS)
		}
		if values[p.MS], positions[p.MS] = string(p.Value), position; m.Header(uns.HeaderBackfilled) != nil {
			values[p.MS] += "*"
		}
	}
	slices.Sort(times)
	var texts []string
	for _, ms := range times {
		texts = append(texts, values[ms])
	}
	return strings.Join(texts, " ")
}

func (r *rig) expectCounted(last int) {
	r.t.Helper()
	var want []string
	for n := range last + 1 {
		want = append(want, fmt.Sprint(n))
	}
	r.await("every value", func() bool { return len(r.on("_raw.a")) >= len(want) })
	equal(r.t, "values", strings.ReplaceAll(r.inTime("_raw.a"), "*", ""), strings.Join(want, " "))
	r.await("the topic to end on its newest value", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, m := range slices.Backward(r.messages) {
			if m.Topic == prefix+"_raw.a" {
				return strings.HasSuffix(string(m.Payload), fmt.Sprintf(`"value":%d}`, last))
			}
		}
		return false
	})
}

func TestALostSubscriptionIsFilledFromHistoryAndTheGapStands(t *testing.T) {
	r := newHistoryRig(t, sim.Options{})
	r.run("a", "b")
	r.whileAway(func() {
		r.countUp(1, 4)
		r.setApart("b", 1, 2)
	})
	recovered, gap := r.awaitRecovered(3), r.expectGaps("subscription_lost")[0]
	equal(t, "_recovered", recovered, []uns.Recovered{{
		TimestampMS: recovered[0].TimestampMS, FromMS: gap.FromMS, UntilMS: gap.UntilMS, Cause: gap.Cause, Values: 3, Tags: []string{"a"},
	}})
	equal(t, "a", r.inTime("_raw.a"), "0 1* 2* 3* 4")
	equal(t, "b", r.inTime("_raw.b"), "0 2")
	r.expectCounted(4)
	s := r.awaitSource("the result", func(s status.Source) bool { return len(s.Backfill.Recovered) > 0 && s.Guarantee != nil })
	equal(t, "the status", s.Backfill.Recovered[0], status.Recovered{
		MS: recovered[0].TimestampMS, Location: "acme.line1", Cause: gap.Cause, FromMS: gap.FromMS, UntilMS: gap.UntilMS, Values: 3, Tags: 1,
	})
	contains(t, s.Guarantee.Sentence, "up to 24 h of a gap is read from the server's history for 1 of 2 tags")
	r.powerCut()
	r.cable.Cut()
	r.start()
	again := r.awaitSource("the result after a restart", func(s status.Source) bool { return len(s.Backfill.Recovered) > 0 })
	equal(t, "what was recovered", again.Backfill.Recovered, s.Backfill.Recovered)
}

func TestAnOverflowIsFilledOnEveryKindOfHistory(t *testing.T) {
	for name, quirks := range map[string]sim.HistoryQuirks{
		"open62541":   {SourceOnly: true},
		"node-opcua":  {IncludesEnd: true},
		"asyncua":     {IncludesEnd: true, NoPoints: true, EmptyForNone: true},
		"short pages": {NoPoints: true, MaxValues: 7},
		"small":       {MaxBytes: 300},
	} {
		t.Run(name, func(t *testing.T) {
			r := newHistoryRig(t, sim.Options{MaxQueueSize: 10, MaxNotifications: 3, MaxContinuationPoints: 1, History: quirks})
			r.run("a")
			r.stop()
			r.countUp(1, 250)
			r.start()
			r.expectCounted(250)
			equal(t, "cause", r.awaitRecovered(int64(strings.Count(r.inTime("_raw.a"), "*")))[0].Cause, "server_overflow")
		})
	}
}

func TestMissedReadsOfAPolledTagAreFilledFromHistory(t *testing.T) {
	r := newHistoryRig(t, sim.Options{})
	r.source += ", poll: true"
	r.run("a")
	r.stop()
	time.Sleep(100 * time.Millisecond)
	r.countUp(1, 50)
	r.start()
	equal(t, "cause", r.awaitRecovered(49)[0].Cause, "not_polled")
	r.expectCounted(50)
}

func TestHistoryGoesOnAfterAPowerCutOrALostConnectionHalfWay(t *testing.T) {
	r := newRig(t, sim.Options{History: sim.HistoryQuirks{MaxValues: 400}})
	r.add(sim.Node{ID: "a", Parent: "F", Value: 0, History: 100_000})
	r.run("a")
	const last = 4000
	var pages, stallAt atomic.Int32
	stallAt.Store(6)
	r.plant.OnRequest(func(service string) {
		if service != "HistoryRead" {
			return
		}
		for page := pages.Add(1); page == stallAt.Load() && t.Context().Err() == nil; {
			time.Sleep(5 * time.Millisecond)
		}
	})
	r.whileAway(func() {
		began := time.Now()
		time.Sleep((last + 2) * time.Millisecond)
		for n := 1; n <= last; n++ {
			must(t, r.plant.SetAt("a", n, began.Add(time.Duration(n)*time.Millisecond), sim.Good))
		}
	})
	r.await("some pages", func() bool { return pages.Load() == 6 })
	if stored := r.bridge.Status().Sources[0].Backfill.Values; stored == 0 || stored > last/2 {
		t.Fatalf("%d values are stored, which isn't half way", stored)
	}
	r.powerCut()
	stallAt.Store(12)
	r.start()
	r.await("further pages", func() bool { return pages.Load() == 12 })
	r.cable.Cut()
	stallAt.Store(0)
	r.cable.Restore()
	r.awaitRecovered(last - 1)
	r.expectCounted(last)
}

func TestHistoryIsShapedAsLiveValuesAre(t *testing.T) {
	r := newRig(t, sim.Options{})
	r.source = `tags: [{node: 'nsu=urn:plant;s=level', scale: {from: [0, 1], to: [0, 10]}, deadband: 15}, {node: 'nsu=urn:plant;s=word', bits: {run: 0, jam: 1}}]`
	r.add(sim.Node{ID: "level", Value: 0, History: 100})
	r.add(sim.Node{ID: "word", Value: uint16(1), History: 100})
	r.run("level", "word.jam")
	r.whileAway(func() {
		r.setApart("level", 1, 2, 3, "broken", 5)
		must(t, r.plant.SetAt("level", 9, time.Now().Add(time.Millisecond), sim.BadSensorFailure))
		r.setApart("level", 0)
		r.setApart("word", uint16(3), uint16(1), uint16(5))
	})
	r.awaitRecovered(4)
	equal(t, "level", r.inTime("_raw.level"), "0 20* 50* 0")
	equal(t, "jam", r.inTime("_raw.word.jam"), "false true* false* false")
	equal(t, "run", r.inTime("_raw.word.run"), "true true")
}

// After a jump of over half an hour, the time before it is free for a clock that goes back.
func TestALiveValueNeverLandsOnAMillisecondThatHistoryUsed(t *testing.T) {
	r := newHistoryRig(t, sim.Options{})
	r.run("a")
	var lost time.Time
	r.whileAway(func() {
		r.plant.SetFaults(sim.Faults{ClockSkew: time.Hour}) // as if the bridge had been off for so long
		lost = time.Now().Add(time.Hour)
		must(t, r.plant.SetAt("a", 1, lost, sim.Good))
		r.setApart("a", 2)
	})
	r.awaitRecovered(1)
	r.stop()
	r.start()
	must(t, r.plant.SetAt("a", 3, lost, sim.Good))
	r.await("the last value", func() bool { return len(r.on("_raw.a")) == 4 })
	equal(t, "a", r.inTime("_raw.a"), "0 1* 2 3")
}

func TestOnlyTheEndOfALongGapIsReadAndNothingWithoutSourceTimes(t *testing.T) {
	r := newHistoryRig(t, sim.Options{})
	r.source += ", backfill: 10m"
	r.run("a")
	r.whileAway(func() {
		r.countUp(1, 2)
		r.plant.SetFaults(sim.Faults{ClockSkew: time.Hour}) // as if the bridge had been off for so long
		r.countUp(3, 4)
	})
	r.awaitRecovered(1)
	equal(t, "a", r.inTime("_raw.a"), "0 3* 4")
	for i, setting := range []string{"backfill: 0s", "timestamp: server"} {
		r.source = "tags: [{folder: 'nsu=urn:plant;s=F'}], " + setting
		asked := r.plant.Stats().Requests["HistoryRead"]
		r.whileAway(func() { r.countUp(10*i+10, 10*i+12) })
		r.await("the gap", func() bool { return len(r.gaps()) == i+2 })
		until := r.gaps()[i+1].UntilMS + 500
		s := r.awaitSource("the time after the gap", func(s status.Source) bool { return s.CompleteUntilMS > until })
		equal(t, setting, []int{s.Backfill.Tags, r.plant.Stats().Requests["HistoryRead"] - asked}, []int{0, 0})
	}
}

func TestHistoryWaitsWhileLiveValuesDo(t *testing.T) {
	r := newHistoryRig(t, sim.Options{})
	r.run("a")
	r.broker.Cut()
	r.whileAway(func() { r.countUp(1, 5) })
	s := r.awaitSource("waiting", func(s status.Source) bool { return s.Backfill.State == status.BackfillWaiting })
	equal(t, "values stored", s.Backfill.Values, 0)
	r.broker.Restore()
	r.expectCounted(5)
}

func TestARefusedHistoryIsAskedForAgainWhileLiveValuesGoOn(t *testing.T) {
	r := newHistoryRig(t, sim.Options{})
	r.run("a")
	r.plant.SetFaults(sim.Faults{Refuse: map[string]sim.Status{"HistoryRead": sim.BadInternalError}})
	r.whileAway(func() { r.countUp(1, 5) })
	r.awaitSource("retrying", func(s status.Source) bool { return s.Backfill.State == status.BackfillRetrying })
	r.pass("a", 6)
	r.plant.SetFaults(sim.Faults{})
	r.expectCounted(6)
}
