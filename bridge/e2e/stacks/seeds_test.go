//go:build interop

package stacks

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/internal/promise"
)

var (
	seeds       = flag.Uint64("seeds", 4, "how many seeds each stack runs")
	firstSeed   = flag.Uint64("seed", 1, "the first of them")
	servers     = flag.Int("servers", 2, "how many servers of each stack run seeds side by side")
	heartbeats  = flag.Bool("heartbeats", true, "false for a binary that has none")
	convergence = flag.Duration("convergence", 80*time.Second, "how long a healed bridge may take to account for everything; a steady overflow's gap may wait a minute")
	verbose     = flag.Bool("records", false, "a failure prints every message, cycle and sample")
)

func TestMain(m *testing.M) { program.Main(m) }

const (
	seedVariables = 4 + companyTags
	variables     = 16 * seedVariables
	// serverLife leaves a seed its time before o6 ends, which it does after ten minutes.
	serverLife = 6 * time.Minute
)

// The seeds themselves don't use t.Parallel, which allows one test a core: they mostly wait.
func TestSeededFaultsOnEachStack(t *testing.T) {
	t.Parallel()
	program.Path(t)
	var running sync.WaitGroup
	for _, stack := range append(interop.Stacks, interop.Milo) {
		running.Go(func() { t.Run(string(stack), func(t *testing.T) { runSeeds(t, stack) }) })
	}
	running.Wait()
}

func runSeeds(t *testing.T, stack interop.Stack) {
	queue, outcomes := make(chan uint64, *seeds), make(chan outcome, *seeds)
	for i := range *seeds {
		queue <- *firstSeed + i
	}
	close(queue)
	var running sync.WaitGroup
	for range *servers {
		running.Go(func() {
			for len(queue) > 0 {
				t.Run("server", func(t *testing.T) { useServer(t, stack, queue, outcomes) })
			}
		})
	}
	running.Wait()
	close(outcomes)
	var total outcome
	for o := range outcomes {
		total.add(o)
	}
	t.Log(total)
}

// useServer runs seeds on one server until that is used up, since starting one costs more than a seed.
func useServer(t *testing.T, stack interop.Stack, queue <-chan uint64, outcomes chan<- outcome) {
	var server *interop.Server
	played := true // to its end, which leaves the server running
	for used, began := 0, time.Now(); played && used < variables && time.Since(began) < serverLife; used += seedVariables {
		seed, more := <-queue
		if !more {
			return
		}
		if server == nil {
			server = interop.StartServer(t, stack, interop.ServerOptions{Paused: true, Counters: 1, Driven: variables})
		}
		played = false
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("scene: %s\nagain: scripts/interop ./bridge/e2e/stacks -run SeededFaults/%s -seed %d -seeds 1 -records", sceneOf(stack, seed), stack, seed)
				}
			})
			outcomes <- play(t, stack, server, used, sceneOf(stack, seed))
			played = true
		})
	}
}

// An outcome shows what some trials have exercised.
type outcome struct {
	promise.Counts
	tally map[string]int
}

func (o *outcome) add(other outcome) {
	if o.Add(other.Counts); o.tally == nil {
		o.tally = map[string]int{}
	}
	for what, n := range other.tally {
		o.tally[what] += n
	}
}

func (o outcome) String() string {
	text := fmt.Sprintf("%+v", o.Counts)
	for _, what := range slices.Sorted(maps.Keys(o.tally)) {
		text += fmt.Sprintf("\n%6d %s", o.tally[what], what)
	}
	return text
}

func (v *verdict) outcome() outcome {
	o := outcome{v.checker.Counts(), map[string]int{
		"seeds": 1,
		"samples replaced within their interval in a queue of one": v.replaces,
	}}
	queue := fmt.Sprint("queue ", v.scene.limit.Queue)
	if v.scene.limit.Queue == 0 {
		queue = "ample queue"
	}
	for _, what := range v.reused {
		o.tally[what]++
	}
	o.tally[backfilled] = v.backfilled()
	o.tally["clock: "+v.scene.clock.name]++
	o.tally["CPU of the bridge, in ms"] = int(v.bridge.Usage().CPU.Milliseconds())
	for _, f := range v.faults {
		o.tally["fault: "+f.name]++
	}
	faults := "with faults"
	if len(v.faults) == 0 {
		faults = "without faults"
	}
	o.tally[fmt.Sprintf("%s, %s: seeds", queue, faults)]++
	for _, gap := range v.checker.Gaps() {
		o.tally[fmt.Sprintf("%s, %s: gaps %s, by %s", queue, faults, gap.Cause, v.reasonFor(gap))]++
	}
	return o
}
