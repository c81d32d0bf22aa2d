package bridge_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua/sim"
)

func away(s status.Source) bool { return !s.Connected }

func TestACutOrSilentCableLosesNothing(t *testing.T) {
	t.Parallel()
	for name, pull := range map[string]func(*rig){"cut": func(r *rig) { r.cable.Cut() }, "silent": func(r *rig) { r.cable.Silence() }} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, sim.Options{}, "a")
			r.run("a")
			pull(r)
			r.set("a", 1, 2)
			r.awaitSource("the loss is noticed", away)
			r.expect("_status.connected", "true false")
			r.set("a", 3)
			r.cable.Restore()
			r.expect("_raw.a", "0 1 2 3")
			r.expect("_status.connected", "true false true")
			r.expectGaps()
			equal(t, "sessions", r.plant.Stats().SessionsCreated, 1)
		})
	}
}

func TestAStopOrAPowerCutLosesNothingAndRepeatsNoConstant(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "constant")
	r.run("a", "constant")
	r.stop()
	r.expect("_status.connected", "true false")
	r.set("a", 1, 2)
	r.run()
	r.expect("_raw.a", "0 1 2")
	r.powerCut()
	r.set("a", 3, 4)
	r.run()
	r.expect("_raw.a", "0 1 2 3 4")
	r.expect("_raw.constant", "0")
	r.expectGaps()
	equal(t, "sessions", r.plant.Stats().SessionsCreated, 1)
	r.await("everything is acknowledged", func() bool { return r.plant.Stats().Unacknowledged == 0 })
}

func TestAConstantIsSentOnceAcrossNewSubscriptions(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "constant")
	for n := 1; n <= 3; n++ {
		r.run("a")
		r.pass("a", n)
		r.stop()
		r.plant.Restart()
	}
	r.expect("_raw.constant", "0")
}

func TestASessionThatCantBeReactivatedIsTransferred(t *testing.T) {
	r := newRig(t, sim.Options{Users: map[string]string{"u": "p"}, Faults: sim.Faults{RefuseReactivation: true}}, "a")
	r.source += ", username: u, password: p"
	r.run("a")
	r.powerCut()
	r.set("a", 1, 2)
	r.run()
	r.expect("_raw.a", "0 1 2")
	r.expectGaps()
	equal(t, "transfers", r.plant.Stats().Transfers, 1)
}

func TestAServerThatCantTransferGetsAGapAndIsNotAskedAgain(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]sim.TransferFault{"refuses": sim.TransferUnsupported, "hangs up": sim.TransferHangsUp} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, sim.Options{Users: map[string]string{"u": "p"}, Faults: sim.Faults{RefuseReactivation: true, Transfer: fault}}, "a")
			r.source += ", username: u, password: p"
			r.run("a")
			asked := 0
			for n := range 2 {
				asked = r.plant.Stats().Requests["TransferSubscriptions"]
				r.stop()
				covered := r.setLost(-1)
				r.set("a", n+1)
				r.run()
				r.await("a gap", func() bool { return len(r.gaps()) > n && len(r.on("_raw.a")) > n+1 })
				covered(r.gaps()[n])
			}
			r.expect("_raw.a", "0 1 2")
			equal(t, "transfers asked for at first", asked, map[string]int{"refuses": 1, "hangs up": 2}[name])
			equal(t, "and in all", r.plant.Stats().Requests["TransferSubscriptions"], asked)
		})
	}
}

func TestATransferThatStaysSilentEndsInANewSubscription(t *testing.T) {
	r := newRig(t, sim.Options{Users: map[string]string{"u": "p"}, Faults: sim.Faults{RefuseReactivation: true, Transfer: sim.TransferSilent}}, "a")
	r.source += ", username: u, password: p"
	r.run("a")
	r.stop()
	r.set("a", 1)
	r.start()
	r.expect("_raw.a", "0 1")
	r.expectGaps("subscription_lost")
}

func TestADurableSubscriptionOutlastsItsSession(t *testing.T) {
	r := newRig(t, sim.Options{Users: map[string]string{"u": "p"}, Durable: true}, "a")
	r.source += ", username: u, password: p"
	r.run("a")
	equal(t, "durable", r.bridge.Status().Sources[0].Guarantee.Durable, true)
	r.stop()
	r.plant.ExpireSessions()
	r.set("a", 1, 2)
	r.run()
	r.expect("_raw.a", "0 1 2")
	r.expectGaps()
}

func TestAfterAServerRestartTheRestResumeAndAMissingNodeIsRetried(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "b")
	r.source = "tags: [{node: 'nsu=urn:plant;s=a'}, {node: 'nsu=urn:plant;s=b'}]"
	r.run("a", "b")
	r.plant.Stop()
	covered := r.setLost(1)
	r.set("a", 2)
	must(t, r.plant.Remove("b"))
	must(t, r.plant.Start())
	r.expect("_raw.a", "0 2")
	r.expect("_quality.b", `"BadNodeIdUnknown"`)
	covered(r.expectGaps("subscription_lost")[0])
	r.awaitProblem("uabridge.yaml:5: the server refuses nsu=urn:plant;s=b")

	r.add(sim.Node{ID: "b", Parent: "F", Value: 7})
	r.expect("_raw.b", "0 7")
	r.expect("_quality.b", `"BadNodeIdUnknown" "Good"`)
	equal(t, "the tags of the second gap", r.expectGaps("subscription_lost", "subscription_lost")[1].Tags, []string{"b"})
	r.awaitSource("no problems", func(s status.Source) bool { return s.BadTags == 0 && len(s.TagProblems) == 0 })
}

func TestTagsThatLoadLateComeBackUnaided(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.run("a")
	r.plant.SetFaults(sim.Faults{HideNodes: true})
	r.plant.Restart()
	r.expect("_quality.a", `"BadNodeIdUnknown"`)
	r.add(sim.Node{ID: "new", Parent: "F", Value: 5})
	r.plant.SetFaults(sim.Faults{})
	r.expect("_raw.new", "5")
	r.pass("a", 1)
	r.expect("_quality.a", `"BadNodeIdUnknown" "Good"`)
}

func TestASubscriptionThatTheServerEndsIsMadeAnew(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.run("a")
	r.plant.ExpireSubscriptions()
	r.pass("a", 1)
	r.expectGaps("subscription_lost")
}

func TestALostNotificationIsRepublishedAcrossTheNumbersWrap(t *testing.T) {
	r := newRig(t, sim.Options{FirstSequence: math.MaxUint32 - 1}, "a")
	r.run("a")
	for n := 1; n <= 3; n++ {
		r.plant.DropNotifications(1)
		r.pass("a", n)
	}
	r.expect("_raw.a", "0 1 2 3")
	r.expectGaps()
	equal(t, "republished", r.plant.Stats().Republished, 3)
}

func TestANotificationThatIsGoneIsAskedForOnceAndAnnounced(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string]sim.Faults{
		"fault": {Republish: sim.RepublishServiceFault}, "bad result": {Republish: sim.RepublishBadResult},
		"empty": {Republish: sim.RepublishEmpty}, "no queue": {NoRetransmission: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, sim.Options{Faults: faults}, "a")
			r.run("a")
			equal(t, "republishes", r.bridge.Status().Sources[0].Guarantee.Republishes, !faults.NoRetransmission)
			sent := r.plant.Stats().Notifications
			r.plant.DropNotifications(1)
			covered := r.setLost(1)
			r.await("the loss", func() bool { return r.plant.Stats().Notifications > sent })
			r.pass("a", 2)
			covered(r.expectGaps("message_lost")[0])
			equal(t, "asked", r.plant.Stats().Requests["Republish"], 1)
		})
	}
}

func TestManyNotificationsThatAreGoneAfterACutDontCostTheSubscription(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.run("a")
	r.plant.DropNotifications(8)
	r.plant.SetFaults(sim.Faults{NoKeepAlive: true, NoRetransmission: true})
	for n := range 8 {
		sent := r.plant.Stats().Notifications
		r.set("a", n+1)
		r.await("the loss", func() bool { return r.plant.Stats().Notifications > sent })
	}
	r.cable.Cut()
	r.awaitSource("down", func(s status.Source) bool { return !s.Connected })
	r.cable.Restore()
	r.pass("a", 9)
	r.pass("a", 10)
	r.expectGaps("message_lost")
	equal(t, "subscriptions made", r.plant.Stats().Requests["CreateSubscription"], 1)
}

func TestABusyServerNeedsNoKeepAlive(t *testing.T) {
	r := newRig(t, sim.Options{Faults: sim.Faults{NoKeepAlive: true}}, "a")
	r.run("a")
	for n, began := 1, time.Now(); time.Since(began) < 5*time.Second; n++ { // past three keep-alives
		r.pass("a", n)
		time.Sleep(200 * time.Millisecond)
	}
	equal(t, "reconnects", r.plant.Stats().Reactivations, 0)
	equal(t, "probes", r.plant.Stats().Requests["Republish"], 0)
}

func TestAnOverflowedQueueIsAGapForItsTag(t *testing.T) {
	t.Parallel()
	for _, queue := range []int{1, 3} {
		t.Run(fmt.Sprint("a queue of ", queue), func(t *testing.T) {
			r := newRig(t, sim.Options{MaxQueueSize: queue}, "a", "quiet")
			// A stall that outlasts a queue is rightly a gap too, so the queue must outlast a busy machine's.
			r.source = "tags: [{node: 'nsu=urn:plant;s=a', interval: 1s}, {node: 'nsu=urn:plant;s=quiet', interval: 1s}]"
			r.run("a", "quiet")
			g := r.bridge.Status().Sources[0].Guarantee
			equal(t, "queue", g.Queue, queue)
			equal(t, "warns", strings.Contains(g.Sentence, "an interruption will be a gap"), queue == 1)
			r.stop()
			r.await("the server has noticed", func() bool { return r.plant.Stats().OpenConnections == 0 })
			covered := r.setLost(1)
			r.set("a", 2, 3, 4)
			time.Sleep(2 * time.Second) // longer than a queue of one lasts
			r.run()
			r.await("a gap", func() bool { return len(r.gaps()) > 0 })
			gap := r.expectGaps("server_overflow")[0]
			covered(gap)
			equal(t, "tags", gap.Tags, []string{"a"})
		})
	}
}

func TestAShortQueueIsPublishedFaster(t *testing.T) {
	r := newRig(t, sim.Options{MaxQueueSize: 1}, "a")
	r.source = "tags: [{node: 'nsu=urn:plant;s=a', interval: 200ms}]"
	r.run("a")
	r.await("half the sampling interval", func() bool { return r.plant.Stats().Subscriptions[0].Interval == 100*time.Millisecond })
}

func TestAServerThatRefusesSessionsIsTriedGentlyAndLoggedOnce(t *testing.T) {
	r := newRig(t, sim.Options{MaxSessions: 1, Faults: sim.Faults{Refuse: map[string]sim.Status{"CreateSession": 0x80560000}}}, "a")
	began := time.Now()
	r.start()
	r.await("five tries", func() bool { return r.plant.Stats().Requests["CreateSession"] >= 5 })
	equal(t, "with pauses", time.Since(began) > time.Second, true)
	equal(t, "logged", strings.Count(r.logged(), "not connected"), 1)
	r.plant.SetFaults(sim.Faults{})
	r.expect("_raw.a", "0")
	r.expect("_status.connected", "false true")
}

func TestASmallServerGetsWhatFitsAndTheRestAreNamed(t *testing.T) {
	t.Parallel()
	for _, hidden := range []bool{false, true} {
		t.Run(fmt.Sprint("hidden limits: ", hidden), func(t *testing.T) {
			var names []string
			for i := range 253 {
				names = append(names, fmt.Sprintf("t%03d", i))
			}
			r := newRig(t, sim.Options{MaxItemsPerCall: 20, MaxItemsPerSubscription: 100, MaxItems: 250, MaxNodesPerRead: 30, HideLimits: hidden}, names...)
			r.run("t249")
			r.awaitProblem("3 tags with BadTooManyMonitoredItems: t250, t251, t252")
			equal(t, "watched", r.bridge.Status().Sources[0].Tags, 250)
			equal(t, "subscriptions", len(r.plant.Stats().Subscriptions), 3)
			r.expect("_quality.t252", `"BadTooManyMonitoredItems"`)
			r.pass("t000", 1)
			r.pass("t249", 1)
			r.expectGaps()
		})
	}
}

func TestAPowerCutWhileSubscribingAnewCostsNoSecondGap(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.run("a")
	r.plant.SetFaults(sim.Faults{Delay: map[string]time.Duration{"CreateMonitoredItems": time.Second}})
	asked := make(chan struct{}, 1)
	r.plant.OnRequest(func(service string) {
		if service == "CreateMonitoredItems" && len(asked) == 0 {
			asked <- struct{}{}
		}
	})
	r.plant.ExpireSubscriptions()
	r.await("the request for the item", func() bool { return len(asked) > 0 })
	r.powerCut()
	r.await("the item, whose queue the bridge never learns", func() bool { return r.plant.Stats().Items == 1 })
	r.plant.SetFaults(sim.Faults{})
	r.set("a", 1, 2)
	r.start()
	r.await("the gap", func() bool { return len(r.gaps()) > 0 })
	r.pass("a", 3)
	r.expectGaps("subscription_lost")
}
