//go:build interop

package stacks

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/internal/relay"
	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/uns"
)

var (
	historySeeds = flag.Uint64("history-seeds", 1, "how many seeds each stack runs with a history")
	historySeed  = flag.Uint64("history-seed", 2, "the first of them; 1 waits for a steady overflow's gaps")
)

const backfilled = "messages from history"

func (v *verdict) backfilled() (n int) {
	for _, m := range v.messages {
		if m.Header(uns.HeaderBackfilled) != nil {
			n++
		}
	}
	return n
}

func playWithHistory(t *testing.T, stack interop.Stack, s scene) outcome {
	options := interop.ServerOptions{Paused: true, Counters: 1, Driven: len(s.periods) + companyTags, History: true}
	o := play(t, stack, interop.StartServer(t, stack, options), 0, s)
	t.Logf("%s, clock %s, all to come back: %t: %+v, %d %s", stack, s.clock.name, s.healed, o.Counts, o.tally[backfilled], backfilled)
	return o
}

// historySceneOf has short queues, so that faults give gaps. Every value must come back, unless the
// history is lost with its server, or the values' times can't select it.
func historySceneOf(stack interop.Stack, seed uint64) scene {
	s := sceneOf(stack, seed)
	s.limit.Queue = cmp.Or(s.limit.Queue, 10)
	forgetful := slices.ContainsFunc(slices.Concat(s.lanes...), func(s step) bool { return s.fault.effect == forgets })
	s.healed = !forgetful && !s.clock.frozen && s.clock.grain == 0
	return s
}

// Each stack's scene and seeds run side by side, since they mostly wait.
func TestGapsAreFilledFromEachStacksHistory(t *testing.T) {
	t.Parallel()
	program.Path(t)
	var running sync.WaitGroup
	for _, stack := range interop.Stacks {
		running.Go(func() {
			t.Run(string(stack)+"/away for ten times the hold", func(t *testing.T) { awayForTenHolds(t, stack) })
		})
		running.Go(func() {
			for seed := *historySeed; seed < *historySeed+*historySeeds; seed++ {
				t.Run(fmt.Sprint(stack, "/seed ", seed), func(t *testing.T) { playWithHistory(t, stack, historySceneOf(stack, seed)) })
			}
		})
	}
	running.Wait()
}

// A queue of ten holds a second of the quick tags, which fill more than one page of the history.
func awayForTenHolds(t *testing.T, stack interop.Stack) {
	const queue, away = 10, 10 * 10 * defaultInterval
	o := playWithHistory(t, stack, scene{
		limit:    relay.Grant{Queue: queue},
		interval: defaultInterval,
		periods:  append(slices.Repeat([]time.Duration{defaultInterval * 3 / 4}, 3), 1700*time.Millisecond, 0),
		healed:   true,
		lanes:    [][]step{{{time.Second, kill, away}}},
	})
	if o.Gaps == 0 || o.Delivered != o.Made || o.tally[backfilled] < 300 {
		t.Error("every value should have arrived, and those of a gap from the history")
	}
}
