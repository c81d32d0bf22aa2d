package bridge_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/spool/spooltest"
	"github.com/uabridge/uabridge/uns"
)

func connected(s status.Source) bool { return s.Connected }

// A counter raises the tag a, and remembers the timestamp of each value.
type counter struct {
	*rig
	mu    sync.Mutex
	times []int64
	stop  func()
}

func (r *rig) count(step, clockOffset time.Duration) *counter {
	c, quit := &counter{rig: r}, make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for n := 1; ; n++ {
			at := time.Now().Add(clockOffset)
			_ = r.plant.SetAt("a", n, at, sim.Good) // the tag exists
			c.mu.Lock()
			c.times = append(c.times, at.UnixMilli())
			c.mu.Unlock()
			select {
			case <-quit:
				return
			case <-time.After(step):
			}
		}
	})
	c.stop = sync.OnceFunc(func() { close(quit); running.Wait() })
	r.t.Cleanup(c.stop)
	return c
}

// advance waits for so many further values to be made.
func (c *counter) advance(by int) {
	made := func() int { c.mu.Lock(); defer c.mu.Unlock(); return len(c.times) }
	until := made() + by
	c.await("the counter", func() bool { return made() >= until })
}

// judge waits until the bridge calls all complete, and returns how many values are in gaps instead of
// the UNS. Any other missing value fails the test.
func (c *counter) judge() (announced int) {
	c.t.Helper()
	c.stop()
	last := c.times[len(c.times)-1]
	c.awaitSource("the complete mark", func(s status.Source) bool { return s.CompleteUntilMS >= last })
	c.await("the reader", func() bool {
		return len(c.gaps()) >= len(c.bridge.Status().Gaps) && slices.Contains(c.values("_raw.a"), fmt.Sprint(len(c.times)))
	})
	got, gaps := c.values("_raw.a"), c.gaps()
	for i, ms := range c.times {
		if slices.Contains(got, fmt.Sprint(i+1)) {
			continue
		}
		if !slices.ContainsFunc(gaps, func(g uns.Gap) bool { return g.FromMS <= ms && ms <= g.UntilMS }) {
			c.t.Fatalf("value %d, of %d, is lost in silence", i+1, ms)
		}
		announced++
	}
	return announced
}

func TestWhatAShortQueueLosesInAnyInterruptionIsAnnounced(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*counter){
		"a stall":        func(c *counter) { c.cable.Stall(); c.advance(20); c.cable.Restore() },
		"a cut":          func(c *counter) { c.cable.Cut(); c.advance(20); c.cable.Restore() },
		"a power cut":    func(c *counter) { c.powerCut(); c.advance(20); c.start() },
		"a stalled read": func(c *counter) { c.stallPublish(2500*time.Millisecond, 20) },
	} {
		for _, queue := range []int{1, 10} {
			t.Run(fmt.Sprint(name, " with a queue of ", queue), func(t *testing.T) {
				r := newRig(t, sim.Options{MaxQueueSize: queue}, "a")
				r.source = "tags: [{node: 'nsu=urn:plant;s=a', interval: 100ms}]"
				r.run("a")
				c := r.count(105*time.Millisecond, 0)
				c.advance(5)
				interrupt(c)
				r.awaitSource("back", connected)
				c.advance(5)
				equal(t, "some are lost", c.judge() > 0, true)
			})
		}
	}
}

func (c *counter) stallPublish(length time.Duration, values int) {
	c.plant.SetFaults(sim.Faults{Delay: map[string]time.Duration{"Publish": length}})
	c.advance(values)
	c.plant.SetFaults(sim.Faults{})
}

func TestSamplingIsSlowedToWhatAQueueCanLastAndThatIsSaid(t *testing.T) {
	r := newRig(t, sim.Options{MaxQueueSize: 1, MinPublishingInterval: time.Second, Sample: true}, "a")
	r.source = "tags: [{node: 'nsu=urn:plant;s=a', interval: 200ms}]"
	r.run("a")
	s := r.awaitSource("the real interval", func(s status.Source) bool { return s.IntervalMS == 1000 })
	contains(t, s.Guarantee.Sentence, "sampled every 1 s")
	contains(t, strings.Join(s.Warnings, "\n"), "a is sampled every 1 s, not at `interval: 200ms`")
}

func TestAGapIsInTheValuesOwnTime(t *testing.T) {
	t.Parallel()
	for _, offset := range []time.Duration{-time.Hour, time.Hour} {
		for _, changesFirst := range []int{0, 5} {
			t.Run(fmt.Sprint(offset, " after ", changesFirst, " changes"), func(t *testing.T) {
				r := newRig(t, sim.Options{}, "a")
				must(t, r.plant.SetAt("a", 0, time.Now().Add(offset), sim.Good))
				r.run("a")
				if changesFirst == 0 {
					r.plant.Stop()
				}
				c := r.count(50*time.Millisecond, offset)
				if changesFirst > 0 {
					r.await("changes", func() bool { return len(r.on("_raw.a")) > changesFirst })
					r.plant.Stop()
				}
				began := time.Now()
				c.advance(5)
				must(t, r.plant.Start())
				r.await("a gap", func() bool { return len(r.gaps()) > 0 })
				took := time.Since(began)
				c.advance(5)
				r.awaitSource("a span in that time", func(s status.Source) bool {
					return s.CompleteUntilMS != 0 && time.Until(time.UnixMilli(s.CompleteUntilMS)).Round(time.Hour) == offset
				})
				equal(t, "some are lost", c.judge() > 0, true)
				gap := r.expectGaps("subscription_lost")[0]
				equal(t, "the gap is narrow", gap.UntilMS-gap.FromMS < 2*took.Milliseconds()+10_000, true)
			})
		}
	}
}

func TestAServerThatRestartsIn2001GivesTwoShortGapsAndANewSpan(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.run("a")
	r.plant.Stop()
	began, covered := time.Now(), r.setLost(1)
	skew := time.Until(time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC))
	r.plant.SetFaults(sim.Faults{ClockSkew: skew})
	r.set("a", 2)
	must(t, r.plant.Start())
	gaps := r.expectGaps("subscription_lost", "subscription_lost")
	covered(gaps[1])
	for _, gap := range gaps {
		equal(t, "the gap is narrow", gap.UntilMS-gap.FromMS < time.Since(began).Milliseconds()+5000, true)
	}
	r.awaitSource("a span in 2001", func(s status.Source) bool { return time.UnixMilli(s.CompleteFromMS).UTC().Year() == 2001 })
	r.plant.SetFaults(sim.Faults{})
	r.pass("a", 3)
	equal(t, "a clock that is put right", headers(r.on("_raw.a")[2])["_original_timestamp_ms"], "")
}

func TestAnotherClientsSessionOrSubscriptionIsNeverTakenAfterARestart(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]sim.Options{
		"numbered tokens":         {NumberedTokens: true},
		"and no session to spare": {NumberedTokens: true, MaxSessions: 1},
		"and the same start time": {NumberedTokens: true, SameStartTime: true},
		"a durable id":            {Durable: true},
		"and a shaky cable":       {NumberedTokens: true},
	} {
		t.Run(name, func(t *testing.T) {
			o.Users, o.PlainPasswords = map[string]string{"u": "p"}, true
			r := newRig(t, o, "a", "b")
			r.source = "tags: [{node: 'nsu=urn:plant;s=a'}], username: u, password: p"
			r.run("a")
			r.stop()
			r.plant.Restart()
			other := &rig{t: t, plant: r.plant, cable: r.cable, dir: t.TempDir(), source: strings.Replace(r.source, "s=a", "s=b", 1)}
			other.run("b")
			other.stop()
			r.set("b", 771)
			shaky, reads := name == "and a shaky cable", r.plant.Stats().Requests["Read"]
			r.plant.SetFaults(sim.Faults{HangUp: map[string]bool{"Read": shaky}})
			r.start()
			r.await("two tries", func() bool { return !shaky || r.plant.Stats().Requests["Read"] > reads+1 })
			r.plant.SetFaults(sim.Faults{})
			if o.MaxSessions == 1 || o.SameStartTime {
				r.await("it sees its mistake", func() bool { return strings.Contains(r.logged(), "another client's now") })
			} else {
				r.pass("a", 1)
				r.expectGaps("subscription_lost")
				equal(t, "taken over", r.plant.Stats().Reactivations+r.plant.Stats().Transfers, 0)
			}
			r.stop()
			equal(t, "b's value under a", slices.Contains(r.values("_raw.a"), "771"), false)
			other.start()
			other.expect("_raw.b", "0 771")
			other.expectGaps()
		})
	}
}

func TestARestartIsAGapEvenIfTheServerKeptADurableSubscription(t *testing.T) {
	r := newRig(t, sim.Options{Users: map[string]string{"u": "p"}, Durable: true, KeepDurable: true}, "a")
	r.source += ", username: u, password: p"
	r.run("a")
	r.plant.Stop()
	covered := r.setLost(1)
	r.set("a", 2)
	must(t, r.plant.Start())
	covered(r.expectGaps("subscription_lost")[0])
}

func TestATagThatIsAcceptedAndStaysSilentIsNotGood(t *testing.T) {
	r := newRig(t, sim.Options{Faults: sim.Faults{Mute: true}}, "a")
	r.start()
	r.expect("_quality.a", `"BadWaitingForInitialData"`)
	equal(t, "bad tags", r.bridge.Status().Sources[0].BadTags, 1)
	r.plant.SetFaults(sim.Faults{})
	r.plant.Restart()
	r.expect("_quality.a", `"BadWaitingForInitialData" "Good"`)
}

func TestTheUNSStaysWithinADeadbandAcrossSubscriptions(t *testing.T) {
	r := newRig(t, sim.Options{}, "b")
	r.add(sim.Node{ID: "a", Parent: "F", Value: 0.0})
	r.source = "tags: [{node: 'nsu=urn:plant;s=a', deadband: 1}, {node: 'nsu=urn:plant;s=b'}]"
	r.run("a", "b")
	r.set("a", 0.9)
	r.plant.Restart()
	r.expectGaps("subscription_lost")
	r.set("a", 1.8)
	r.expect("_raw.a", "0 1.8")
}

func TestASourceOrTagThatIsTakenOutAndPutBackGetsAGapForTheTimeBetween(t *testing.T) {
	t.Parallel()
	for _, what := range []string{"source", "tag"} {
		t.Run(what, func(t *testing.T) {
			r := newRig(t, sim.Options{}, "a", "b")
			r.run("a", "b")
			r.awaitSource("a span", func(s status.Source) bool { return s.CompleteUntilMS != 0 })
			if what == "source" {
				r.name = "lien1"
				r.reload()
				r.expect("_status.connected", "true false")
			} else {
				r.source = "tags: [{folder: 'nsu=urn:plant;s=F', exclude: [a]}]"
				r.reload()
				r.expect("_quality.a", `"Removed"`)
			}
			covered := r.setLost(1)
			r.set("a", 2)
			r.name, r.source = "", "tags: [{folder: 'nsu=urn:plant;s=F'}]"
			r.reload()
			r.expect("_raw.a", "0 2")
			r.await("a gap", func() bool { return len(r.gaps()) > 0 })
			covered(r.gaps()[0])
			r.expect("_quality.b", "")
		})
	}
}

func TestFrozenTimestampsGiveANewDataFolderKeysOfItsOwn(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	frozen := time.UnixMilli(1_750_000_000_123)
	n := 0
	change := func() {
		n++
		must(t, r.plant.SetAt("a", n, frozen, sim.Good))
	}
	for range 2 {
		change()
		r.disk = spooltest.NewDisk()
		before := len(r.on("_raw.a"))
		r.start()
		r.await("values", func() bool { change(); return len(r.on("_raw.a")) > before+20 })
		r.stop()
	}
	contents := map[int64]string{}
	for _, p := range r.payloads("_raw.a") {
		if earlier, used := contents[p.MS]; used {
			t.Fatalf("%d has the contents %s and %s", p.MS, earlier, p.Value)
		}
		contents[p.MS] = string(p.Value)
	}
}

func TestANumberThatTurnsToTextKeepsItsTopicNumeric(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.run("a")
	r.set("a", 10, "ERR")
	r.expect("_raw.a--text", `"ERR"`)
	r.powerCut()
	r.set("a", "OFF", 30)
	r.start()
	r.expect("_raw.a", "0 10 30")
	r.expect("_raw.a--text", `"ERR" "OFF"`)
	r.expect("_quality.a", `"TypeChanged" "Good"`)
}

func TestAChangedUnitSendsTheCurrentValueUnderANewTimestamp(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.source = "tags: [{node: 'nsu=urn:plant;s=a'}]"
	r.run("a")
	r.source = "tags: [{node: 'nsu=urn:plant;s=a', unit: bar}]"
	r.reload()
	r.expect("_raw.a", "0 0")
	equal(t, "unit", headers(r.on("_raw.a")[1])["engineering_unit"], "bar")
	r.expectGaps()
}

func TestANewTagsFirstValueIsLateIfItsTimeWasCalledComplete(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "b")
	r.top, r.source = "heartbeat: 1s", "tags: [{node: 'nsu=urn:plant;s=a'}]"
	r.run("a")
	s := r.awaitSource("a span", func(s status.Source) bool { return s.CompleteUntilMS != 0 })
	must(t, r.plant.SetAt("b", 1, time.UnixMilli(s.CompleteUntilMS), sim.Good))
	r.source = "tags: [{folder: 'nsu=urn:plant;s=F'}]"
	r.reload()
	r.expect("_raw.b", "1")
	r.pass("a", 1)
	equal(t, "late", []string{headers(r.on("_raw.b")[0])[uns.HeaderLate], headers(r.on("_raw.a")[1])[uns.HeaderLate]}, []string{"true", ""})
	r.await("a heartbeat with the span and the interval", func() bool {
		return slices.ContainsFunc(r.on(uns.ContractHeartbeat), func(m uns.Message) bool {
			var beat struct {
				From     int64 `json:"complete_from_ms"`
				Interval int64 `json:"interval_ms"`
			}
			must(t, json.Unmarshal(m.Payload, &beat))
			return beat.From == s.CompleteFromMS && beat.Interval == 10
		})
	})
}
