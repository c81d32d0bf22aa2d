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
	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/internal/promise"
)

var polledSeeds = flag.Uint64("polled-seeds", 2, "how many seeds each stack runs with polling; at most 12")

func TestSeededFaultsWithPolling(t *testing.T) {
	t.Parallel()
	var running sync.WaitGroup
	for _, stack := range append(interop.Stacks, interop.Milo) {
		running.Go(func() { t.Run(string(stack), func(t *testing.T) { runPolledSeeds(t, stack) }) })
	}
	running.Wait()
}

func runPolledSeeds(t *testing.T, stack interop.Stack) {
	server := interop.StartServer(t, stack, interop.ServerOptions{Paused: true, Counters: 1, Driven: int(*polledSeeds) * seedVariables})
	var total outcome
	for i := range *polledSeeds {
		seed, played := *firstSeed+i, false
		s := sceneOf(stack, seed)
		s.poll, s.limit, s.interval = true, relay.Grant{}, cmp.Or(s.interval, 50*time.Millisecond)
		passed := t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			total.add(play(t, stack, server, int(i)*seedVariables, s))
			played = true
		})
		if !passed {
			t.Logf("scene: %s\nagain: scripts/interop ./bridge/e2e/stacks -run WithPolling/%s -seed %d -polled-seeds 1 -records", s, stack, seed)
		}
		if !played { // the server may be down
			break
		}
	}
	t.Log(total)
}

// polledChanges says which of a tag's changes must arrive or be announced: those that a read brought
// while no fault was near, and those that were made while reads were missed.
func (v *verdict) polledChanges(t *tag) []promise.Change {
	changes := make([]promise.Change, len(t.changes))
	for n, c := range t.changes {
		changes[n] = c.Change
		changes[n].Optional, changes[n].Resampled = true, v.replaced > 0
	}
	for i, read := range v.reads {
		_, effect := v.withFaults(period{read.Asked, read.Answered.Add(time.Second)})
		for _, value := range read.Values {
			if of, n := v.plant.find(value); of == t {
				changes[n].Optional = changes[n].Optional && effect != harmless
				changes[n].ServerUntilMS = read.Answered.Add(v.plant.serverOffset(read.Answered) + longEcho).UnixMilli()
			}
		}
		if i == 0 {
			continue
		}
		pause := period{v.reads[i-1].Answered, read.Asked}
		for n, c := range t.changes {
			if c.at.After(pause.from) && c.at.Before(pause.until) && pause.length() > 3*v.longestInterval(i-1) {
				changes[n].Optional = false
			}
		}
	}
	return changes
}

// longestInterval returns the most that the bridge may call its real interval after a read: half as much
// again as a starved machine has lately let it keep.
func (v *verdict) longestInterval(read int) time.Duration {
	pauses := make([]time.Duration, 3)
	for i := max(read-6, 1); i <= read; i++ {
		pauses = append(pauses, v.reads[i].Asked.Sub(v.reads[i-1].Asked))
	}
	slices.Sort(pauses)
	if usual := pauses[len(pauses)-3]; usual > v.scene.interval*11/10 {
		return usual*3/2 + longEcho
	}
	return v.scene.interval
}

// findMissedReads allows a gap where a read was late. The bridge merges those that follow each other,
// and all after its first ten.
func (v *verdict) findMissedReads() {
	var last period
	for i := 1; i < len(v.reads); i++ {
		pause := period{v.reads[i-1].Asked, v.reads[i].Answered}
		if pause.length() < v.scene.interval*3/2 {
			continue
		}
		pause, effect := v.withFaults(pause)
		if len(v.causes) >= 10 || pause.widened(2*time.Second+3*v.scene.interval).overlaps(last) {
			pause = pause.joined(last)
		}
		reason := byFault
		if effect == harmless {
			reason = byStarvation
		}
		last, v.causes = pause, append(v.causes, cause{pause, "not_polled", "", reason, 2 * v.scene.interval})
	}
}
