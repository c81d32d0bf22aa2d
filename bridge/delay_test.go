package bridge_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua/sim"
)

// awaitPublishing waits for the publishing intervals of the server's subscriptions, shortest first.
func (r *rig) awaitPublishing(want ...time.Duration) {
	r.t.Helper()
	r.await(fmt.Sprint("publishing every ", want), func() bool {
		var got []time.Duration
		for _, sub := range r.plant.Stats().Subscriptions {
			got = append(got, sub.Interval)
		}
		slices.Sort(got)
		return slices.Equal(got, want)
	})
}

func TestADelayGathersValuesAndLosesNoneOverAPowerCut(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.source += ", delay: 1s"
	r.run("a")
	r.awaitPublishing(time.Second)
	r.awaitSource("a hold that leaves the delay out", func(s status.Source) bool { return int(s.Guarantee.HoldSeconds) == 119 })
	before, began := r.plant.Stats().Notifications, time.Now()
	for n := 1; n < 100; n++ {
		r.set("a", n)
		time.Sleep(20 * time.Millisecond)
	}
	if sent, most := r.plant.Stats().Notifications-before, int(time.Since(began).Seconds())+2; sent > most {
		t.Errorf("%d notifications, want at most %d", sent, most)
	}
	r.powerCut()
	r.run()
	r.pass("a", 100)
	equal(t, "values", len(r.values("_raw.a")), 101)
	r.expectGaps()
}

func TestADelayIsCutToHalfOfTheGrantedQueue(t *testing.T) {
	r := newRig(t, sim.Options{MaxQueueSize: 10}, "a")
	r.source = "delay: 10s, tags: [{node: 'nsu=urn:plant;s=a', interval: 500ms}]"
	r.run("a")
	r.awaitPublishing(2500 * time.Millisecond)
	for n := 1; n < 12; n++ {
		r.set("a", n)
		time.Sleep(500 * time.Millisecond)
	}
	r.pass("a", 12)
	equal(t, "values", len(r.values("_raw.a")), 13)
	r.expectGaps()
}

func TestADelayShrinksWhenAServerQueuesMoreThanItSamples(t *testing.T) {
	r := newRig(t, sim.Options{MaxQueueSize: 100}, "a")
	r.source = "delay: 2s, tags: [{node: 'nsu=urn:plant;s=a', interval: 1s}]"
	r.run("a")
	r.awaitPublishing(2 * time.Second)
	n := 0
	r.await("a shorter delay", func() bool {
		n++
		r.set("a", 2*n, 2*n+1)
		time.Sleep(20 * time.Millisecond)
		return r.plant.Stats().Subscriptions[0].Interval < 2*time.Second
	})
}

func TestADelayLeavesHandshakesPrompt(t *testing.T) {
	t.Parallel()
	const prompt = 10 * time.Millisecond
	for limit, want := range map[int][]time.Duration{0: {prompt, time.Second}, 1: {prompt}} {
		t.Run(fmt.Sprint("a limit of ", limit, " subscriptions"), func(t *testing.T) {
			r := newRig(t, sim.Options{MaxSubscriptions: limit}, "a")
			r.add(sim.Node{ID: "trigger", Value: false})
			r.add(sim.Node{ID: "confirm", Value: false})
			r.source += ", records: [{name: part, trigger: 'nsu=urn:plant;s=trigger', confirm: 'nsu=urn:plant;s=confirm', fields: {a: 'nsu=urn:plant;s=a'}, key: [a]}]"
			r.run("a")
			r.awaitPublishing(prompt)
			plain, created := r.source, r.plant.Stats().Requests["CreateMonitoredItems"]
			r.source += ", delay: 1s"
			r.reload()
			r.await("the trigger is placed anew", func() bool { return r.plant.Stats().Requests["CreateMonitoredItems"] > created })
			r.awaitPublishing(want...)
			if subs := r.plant.Stats().Subscriptions; len(subs) > 1 {
				equal(t, "the trigger's interval", subs[1].Interval, prompt)
			}
			r.set("trigger", true)
			r.await("the confirmation", func() bool { confirmed, _ := r.plant.Get("confirm"); return confirmed == true })
			r.pass("a", 1)

			r.source = plain
			r.reload()
			r.awaitPublishing(slices.Repeat([]time.Duration{prompt}, len(want))...)
			r.pass("a", 2)
			r.expectGaps()
		})
	}
}
