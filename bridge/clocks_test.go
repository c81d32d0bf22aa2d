package bridge_test

import (
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua/sim"
)

func TestTheCompleteSpanFollowsTheValuesOfAServerWithoutPublishTimes(t *testing.T) {
	faults := sim.Faults{NoPublishTime: true, SourceSkew: -time.Hour}
	r := newRig(t, sim.Options{Faults: faults}, "a")
	r.run("a")
	n := 0
	for _, faults.ClockSkew = range []time.Duration{0, 5 * time.Hour} {
		r.plant.SetFaults(faults)
		r.awaitSource("a span in the values' time", func(s status.Source) bool {
			n++
			r.set("a", n)
			own := time.Now().Add(faults.ClockSkew + faults.SourceSkew)
			return own.Sub(time.UnixMilli(s.CompleteUntilMS)).Abs() < time.Minute
		})
	}
	equal(t, "gaps", len(r.gaps()), 0)
}

func TestACoarseTimestampIsntFrozenByARestart(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	second := time.Now().Truncate(time.Second)
	must(t, r.plant.SetAt("a", 1, second, sim.Good))
	r.run("a")
	r.stop()
	must(t, r.plant.SetAt("a", 2, second, sim.Good))
	r.start()
	r.expect("_raw.a", "1 2")
	equal(t, "timestamp", r.payloads("_raw.a")[1].MS, second.UnixMilli()+1)
}

func TestACoarseTimestampIsntFrozenByWaitingInAQueue(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	second := time.Now().Truncate(time.Second)
	must(t, r.plant.SetAt("a", 1, second, sim.Good))
	r.run("a")
	r.cable.Cut()
	must(t, r.plant.SetAt("a", 2, second, sim.Good))
	time.Sleep(10_100 * time.Millisecond)
	r.cable.Restore()
	r.expect("_raw.a", "1 2")
	equal(t, "timestamp", r.payloads("_raw.a")[1].MS, second.UnixMilli()+1)
}

func TestAnOldFirstValueThatComesAfterARestartIsNoSignOfALateClock(t *testing.T) {
	r := newRig(t, sim.Options{Faults: sim.Faults{Ignore: map[string]bool{"Publish": true}}}, "a")
	must(t, r.plant.SetAt("a", 1, time.Now().Add(-time.Hour), sim.Good))
	r.run()
	r.stop()
	r.plant.SetFaults(sim.Faults{})
	r.run("a")
	s := r.awaitSource("a span", func(s status.Source) bool { return s.CompleteUntilMS != 0 })
	equal(t, "the span's age", time.Since(time.UnixMilli(s.CompleteUntilMS)).Round(time.Hour), 0)
}

func TestANewDataFolderWaitsToSeeWhetherASharedOldTimestampHasFrozen(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "b")
	frozen := time.UnixMilli(1_750_000_000_123)
	must(t, r.plant.SetAt("a", 1, frozen, sim.Good))
	must(t, r.plant.SetAt("b", 1, frozen, sim.Good))
	r.start()
	r.awaitItems(2)
	time.Sleep(2500 * time.Millisecond)
	must(t, r.plant.SetAt("a", 2, frozen, sim.Good))
	r.expect("_raw.b", "1")
	equal(t, "b has the frozen time", r.payloads("_raw.b")[0].MS == frozen.UnixMilli(), false)
}

func TestAStepBackIsSeenThoughTheBridgeRestartsBeforeItHasSubscribedAnew(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.run("a")
	r.awaitSource("a span", func(s status.Source) bool { return s.CompleteUntilMS != 0 })
	const back = -24 * time.Hour
	r.plant.SetFaults(sim.Faults{ClockSkew: back, Refuse: map[string]sim.Status{"CreateSubscription": sim.BadInternalError}})
	r.plant.Restart()
	r.await("a try to subscribe", func() bool { return r.plant.Stats().Requests["CreateSubscription"] > 1 })
	r.stop()
	r.plant.SetFaults(sim.Faults{ClockSkew: back})
	r.start()
	r.awaitSource("a span by the new clock", func(s status.Source) bool {
		return time.Until(time.UnixMilli(s.CompleteUntilMS)).Round(time.Hour) == back
	})
}

func TestOnlyAServerThatCantChangeASubscriptionKeepsAliveInEveryCycle(t *testing.T) {
	t.Parallel()
	for status, want := range map[sim.Status]time.Duration{sim.Good: time.Second, sim.BadServiceUnsupported: 10 * time.Millisecond} {
		t.Run(want.String(), func(t *testing.T) {
			r := newRig(t, sim.Options{}, "a")
			if status != sim.Good {
				r.plant.SetFaults(sim.Faults{Refuse: map[string]sim.Status{"ModifySubscription": status}})
			}
			r.run("a")
			r.await("the keep-alive period", func() bool { return r.plant.Stats().Subscriptions[0].KeepAlive == want })
		})
	}
}
