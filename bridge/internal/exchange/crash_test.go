package exchange_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/uabridge/uabridge/internal/station"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/spool/spooltest"
)

// What a machine does when the bridge crashes while it asks.
const (
	waits    = "waits"
	repeats  = "repeats its request"
	movesOn  = "moves on"
	restarts = "restarts" // its trigger and confirm begin at 0 again, and ready keeps an old number
	skips    = "skips two numbers"
)

// A step is each sync before it is durable, each Write before and each value after it takes effect,
// and each call before and after the MES books it. The power fails at the first step, then in a new
// plant at the second, and so on until a round trip ends first.
func TestAPowerCutAtEveryStepOfTheRoundTripChangesNoEffect(t *testing.T) {
	t.Parallel()
	crashAtEveryStep(t, []string{waits, repeats, movesOn}, crashAt)
}

func crashAtEveryStep(t *testing.T, machines []string, crashAt func(r *rig, step int64, machine string) bool) {
	var plants sync.WaitGroup
	for _, machine := range machines {
		var steps atomic.Int64
		var last atomic.Bool
		var workers sync.WaitGroup
		for range 6 { // most of a run is waiting
			workers.Go(func() {
				for !last.Load() && !t.Failed() {
					step := steps.Add(1)
					t.Run(fmt.Sprint(machine, "/", step), func(t *testing.T) {
						if !crashAt(newRig(t), step, machine) {
							last.Store(true)
						}
					})
					if step > 200 { // -run has left this machine out
						return
					}
				}
			})
		}
		plants.Go(func() {
			if workers.Wait(); steps.Load() < 20 && !t.Failed() {
				t.Errorf("a round trip has only %d steps", steps.Load())
			}
		})
	}
	plants.Wait()
}

// crashAt reports whether the round trip had that many steps.
func crashAt(r *rig, step int64, machine string) bool {
	r.start(r.whole())
	r.work(bad) // leaves a no in the reply's fields, and the groups joined
	r.awaitRest()
	if machine == skips {
		r.machine.Skip.Store(2)
	}

	asking, giveUp := context.WithCancel(r.ctx)
	defer giveUp()
	var left atomic.Int64
	left.Store(step)
	cut := make(chan *spooltest.Disk, 1)
	onEachStep(r, func() {
		if left.Add(-1) == 0 {
			if cut <- r.cutPower(); machine != waits && machine != skips {
				giveUp()
			}
		}
	})
	finished := make(chan bool, 1)
	go func() { finished <- workThrough(asking, r, machine) }()
	wait.Until(r, "the crash or the end", func() bool {
		return len(cut) > 0 || len(finished) > 0 && r.mes.Counts(station.Finished).Effects > 0 && r.get("FinishedAck") == r.get("Finished")
	})
	crashed := left.Swap(-1) <= 0
	if crashed {
		r.reboot(<-cut, r.whole())
	}
	want := []string{good2}
	if <-finished {
		want = append(want, good)
	}
	r.work(findPart("d", false))
	r.work(good2)
	checkEffects(r, want)
	return crashed
}

// awaitRest returns once the bridge has nothing left to write for the last request.
func (r *rig) awaitRest() {
	wait.Until(r, "rest", func() bool { return r.get("ReplyReady") == r.get("Ask") })
}

func onEachStep(r *rig, step func()) {
	r.disk.SetHook(func(operation, _ string) error {
		if operation == "sync" {
			step()
		}
		return nil
	})
	r.plc.OnRequest(func(service string) {
		if service == "Write" {
			step()
		}
	})
	r.onWrite.Store(new(func(node string, value any) {
		if part := fmt.Sprint(r.get("ReplyPart")); node == "ReplyReady" && value == r.get("Ask") && value != false && r.get("Approved") != station.Approves(part) {
			r.Errorf("ready rose with another part's answer for %s", part)
		}
		step()
	}))
	r.mes.SetHook(func(string, bool) int {
		step()
		return 0
	})
}

// workThrough reports whether the machine has finished the good part.
func workThrough(asking context.Context, r *rig, machine string) bool {
	answer, err := r.machine.Ask(asking, good)
	if errors.Is(err, context.Canceled) {
		if machine == movesOn {
			return false
		}
		if machine == restarts {
			r.set("Ask", uint16(0), "AskAck", uint16(0))
		}
		answer, err = r.machine.Ask(r.ctx, good)
	}
	if err == nil && answer.Approved {
		err = r.machine.Finish(r.ctx, good, 1)
	}
	if err != nil || !answer.Approved {
		r.Errorf("the good part got %+v, %v", answer, err)
	}
	return true
}

func checkEffects(r *rig, finished []string) {
	for _, part := range finished {
		wait.Until(r, "the record of "+part, func() bool { return r.mes.Keys(station.Finished, part) != nil })
		for _, path := range []string{station.Release, station.Finished} {
			if keys := r.mes.Keys(path, part); !slices.Equal(keys, []string{keyOf(part)}) {
				r.Errorf("%s has the effects %q on %s", part, keys, path)
			}
		}
	}
	if released, booked := r.mes.Counts(station.Release), r.mes.Counts(station.Finished); released.Twice > 0 || booked.Effects != len(finished) {
		r.Errorf("the MES counts %+v and %+v", released, booked)
	}
}

func TestACrashBringsAPendingPartAgainThoughALaterOneWasAnswered(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.mes.SetHook(func(part string, _ bool) int {
		if part == "101" {
			return http.StatusServiceUnavailable
		}
		return 0
	})
	calls := r.mes.CallsYAML("acme", "line1")
	r.start(calls)
	r.publish(requests, keyOf("101"), `{"part":"101","station":3}`)
	r.publish(requests, keyOf("102"), `{"part":"102","station":3}`)
	r.read(replies, 1)
	r.life.Load().Stop() // commits as far as it may, which a crash could have done too
	disk := r.cutPower()
	r.mes.SetHook(nil)
	r.reboot(disk, calls)
	r.awaitResult("release", "answered", 1)
	r.awaitResult("release", "repeat", 1)
	if counts := r.mes.Counts(station.Release); counts != (station.Counts{Calls: 2, Effects: 2}) {
		t.Errorf("the MES counts %+v", counts)
	}
}

func TestAReplyWaitsOnDiskForAPLCThatIsDown(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	yaml := r.source(station.SourceYAML())
	l := r.start(yaml)
	r.raise("Ask", good)
	r.await("AskAck", true)
	l.Connected("line1", nil)
	r.publish(replies, keyOf(good), fmt.Sprintf(`{"part":%q,"station":3,"approved":true}`, good))
	r.publish(replies, "", "a later message")
	r.awaitResult("part_release", "unreadable", 1)
	l.Stop()
	r.reboot(r.cutPower(), yaml)
	r.await("ReplyReady", true)
	if r.get("Approved") != true || r.get("ReplyPart") != good {
		t.Errorf("the machine has %v for %v", r.get("Approved"), r.get("ReplyPart"))
	}
}
