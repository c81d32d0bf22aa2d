package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/uabridge/uabridge/internal/cable"
)

var (
	faultSeeds     = flag.Uint64("seeds", 16, "how many seeds TestSeededFaults runs")
	faultFirstSeed = flag.Uint64("seed", 1, "the first of them")
	faultsAtOnce   = flag.Int("seeds-at-once", 16, "how many of them run side by side")
	faultTime      = flag.Duration("fault-time", 4*time.Second, "how long each has faults before it heals")
)

// TestSeededFaults lets faults of the box, its disk, the servers and the broker overlap, heals
// them, and checks the promise. A seed fixes the servers, and each part's faults with their
// lengths. How they fall on the bridge's work is up to the scheduler.
func TestSeededFaults(t *testing.T) {
	t.Parallel()
	var (
		total   = faultTotals{gaps: map[string]int{}, faults: map[string]int{}}
		running sync.WaitGroup
		slots   = make(chan struct{}, *faultsAtOnce)
	)
	for seed := *faultFirstSeed; seed < *faultFirstSeed+*faultSeeds; seed++ {
		slots <- struct{}{}
		running.Go(func() { // not t.Parallel, which allows one a core: seeds mostly wait
			defer func() { <-slots }()
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { runSeed(t, seed, &total) })
		})
	}
	running.Wait()
	t.Logf("%+v; gaps %v; faults %v", total.counts, total.gaps, total.faults)
}

func runSeed(t *testing.T, seed uint64, total *faultTotals) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("again: go test ./bridge/e2e -run SeededFaults -seed %d -seeds 1 -count 20", seed)
		}
	})
	w := newWorld(t, rand.New(rand.NewPCG(seed, 0)), total)
	lanes := [][]fault{interrupting(w.boxFaults(), w.machines...), interrupting(w.diskFaults(), w.machines...), w.brokerFaults()}
	for _, m := range w.machines {
		lanes = append(lanes, interrupting(m.faults(), m))
	}
	ctx, cancel := context.WithTimeout(t.Context(), *faultTime)
	defer cancel()
	var running sync.WaitGroup
	for i, faults := range lanes {
		running.Go(func() { w.runLane(ctx, rand.New(rand.NewPCG(seed, uint64(i+1))), faults) })
	}
	running.Wait()
	w.check()
}

// A fault begins, and returns what heals it.
type fault struct {
	name  string
	begin func(*rand.Rand) (heal func())
}

// runLane lets one part of the world have fault after fault.
func (w *world) runLane(ctx context.Context, random *rand.Rand, faults []fault) {
	for pause(ctx, faultLength(random, 2*time.Second)) {
		f := faults[random.IntN(len(faults))]
		length := faultLength(random, 1500*time.Millisecond)
		if random.IntN(40) == 0 {
			length = 8 * time.Second // long enough for the bridge to give up on a silent peer
		}
		w.note(f.name, "begins")
		w.total.countFault(f.name)
		heal := f.begin(random)
		time.Sleep(length)
		heal()
		w.note(f.name, "ends")
	}
}

// interrupting lets each fault bring the gap that is those machines' weakness.
func interrupting(faults []fault, machines ...*machine) []fault {
	for _, m := range machines {
		for i, f := range faults {
			faults[i].begin = func(random *rand.Rand) func() {
				end, heal := m.mayLose(m.kind.weakness), f.begin(random)
				return func() { heal(); end() }
			}
		}
	}
	return faults
}

// faultLength favours the short, so that faults also hit the recovery from the last one.
func faultLength(random *rand.Rand, longest time.Duration) time.Duration {
	return time.Duration(float64(longest) * random.Float64() * random.Float64())
}

// between makes a fault of two actions.
func between(name string, begin, heal func()) fault {
	return fault{name, func(*rand.Rand) func() { begin(); return heal }}
}

func (w *world) boxFaults() []fault {
	crash := func(name string, survives func(*rand.Rand) int) fault {
		return fault{name, func(random *rand.Rand) func() {
			w.crash(survives(random), random.Uint64())
			return w.start
		}}
	}
	return []fault{
		crash("kill", func(*rand.Rand) int { return 100 }),
		crash("power cut", func(*rand.Rand) int { return 0 }),
		crash("torn power cut", func(random *rand.Rand) int { return random.IntN(100) }),
		between("stop", w.stop, w.start),
		{"failing sync", func(random *rand.Rand) func() {
			w.failDisk(random.Uint64())
			return w.start
		}},
	}
}

func (w *world) diskFaults() []fault {
	return []fault{
		{"slow disk", func(random *rand.Rand) func() {
			delay := time.Duration(5+random.IntN(100)) * time.Millisecond
			w.onDisk(func() { w.disk.SetSyncDelay(delay) })
			return func() { w.onDisk(func() { w.disk.SetSyncDelay(0) }) }
		}},
		{"stalled disk", func(*rand.Rand) (release func()) {
			w.onDisk(func() { release = w.disk.HoldSync() })
			return release
		}},
		{"full disk", w.fillDisk},
	}
}

// fillDisk leaves the spool a few MiB, which makes it evict, or nothing at all.
func (w *world) fillDisk(random *rand.Rand) (heal func()) {
	left := random.Int64N(3) * (4 << 20)
	w.onDisk(func() { w.disk.Fill(worldDisk - left) })
	return func() {
		w.onDisk(func() { w.disk.Fill(0) })
		for _, m := range w.machines {
			m.mayHaveEvicted()
		}
	}
}

func (w *world) brokerFaults() []fault {
	const notEnoughReplicas, notLeader = 19, 6
	u, nothing := w.uplink, func() {}
	return []fault{
		between("broker cut", u.Cut, u.Restore),
		between("broker silent", u.Silence, u.Restore),
		{"thin uplink that drops", func(*rand.Rand) func() { return u.Thin() }},
		{"broker forgets its tail", func(*rand.Rand) func() {
			forget := u.StopSyncing()
			return func() { forget(); w.brokerForgot = time.Now() }
		}},
		{"full disk under a backlog", func(random *rand.Rand) func() {
			u.Cut()
			time.Sleep(time.Second)
			heal := w.fillDisk(random)
			return func() { heal(); u.Restore() }
		}},
		{"doubtful acknowledgement", func(random *rand.Rand) func() {
			u.TimeOutAfterWrite(1 + random.IntN(3))
			return nothing
		}},
		{"broker refuses", func(random *rand.Rand) func() {
			u.RefuseWrites([]int16{notEnoughReplicas, notLeader}[random.IntN(2)], 1+random.IntN(3))
			return nothing
		}},
	}
}

func (m *machine) faults() []fault {
	nothing := func() {}
	faults := []fault{
		between("cable cut", m.cable.Cut, m.cable.Restore),
		between("cable silent", m.cable.Silence, m.cable.Restore),
		between("cable stalls", m.cable.Stall, m.cable.Restore),
		{"notifications dropped", func(random *rand.Rand) func() {
			m.DropNotifications(1 + random.IntN(3))
			return nothing
		}},
	}
	if m.kind.options.Users != nil {
		faults = append(faults, between("session expires", m.ExpireSessions, nothing))
	}
	if !m.unsteady {
		return faults
	}
	return append(faults,
		fault{"server restart", func(*rand.Rand) func() {
			end := m.mayLose("subscription_lost")
			m.cable.Cut() // not Stop: another seed could take the free port
			m.Restart()
			m.bringCompany()
			return func() {
				m.cable.Restore()
				end()
			}
		}},
		fault{"subscription expires", func(*rand.Rand) func() {
			end := m.mayLose("subscription_lost")
			m.ExpireSubscriptions()
			return end
		}})
}

func layCable(t testing.TB, target string) *cable.Cable {
	t.Helper()
	c, err := cable.New(target)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}
