package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/e2e/internal/uplink"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/promise"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/spool/spooltest"
	"github.com/uabridge/uabridge/uns"
)

const worldDisk = 256 << 20

// A world is one seed's box, between its machines and its broker.
type world struct {
	t            *testing.T
	total        *faultTotals
	log          zerolog.Logger
	config       *config.Config
	machines     []*machine
	stopPlants   []func()
	uplink       *uplink.Uplink
	brokerForgot time.Time // belongs to the lane of the broker's faults
	partitions   int32
	plugs        []*cable.Cable // all of the box's connections
	boot         *boot          // belongs to the lane of the box's faults

	mu   sync.Mutex
	disk *spooltest.Disk
}

func newWorld(t *testing.T, random *rand.Rand, total *faultTotals) *world {
	w := &world{t: t, total: total, disk: spooltest.NewDisk(), partitions: 1 + 2*random.Int32N(2)}
	w.log = zerolog.New(newJournal(t)).Level(zerolog.InfoLevel).Hook(zerolog.HookFunc(func(e *zerolog.Event, _ zerolog.Level, _ string) {
		e.Int64("ms", time.Now().UnixMilli())
	}))
	w.disk.SetCapacity(worldDisk)
	w.uplink = uplink.Start(t, w.partitions)
	w.plugs = []*cable.Cable{w.uplink.Cable}

	var sources []string
	for i := range 1 + random.IntN(3)/2 {
		m := newMachine(t, fmt.Sprint("line", i+1), random)
		w.note(m.name, fmt.Sprintf("is of the kind %q; unsteady: %t; bulky: %t", m.kind.name, m.unsteady, m.bulky))
		w.machines, w.plugs, sources = append(w.machines, m), append(w.plugs, m.plug), append(sources, m.source())
	}
	w.config = parseConfig(t, siteConfig(w.plugs[0].Addr(), uns.DefaultTopic, sources...)+"spool: {max_size: 16MiB}\nheartbeat: 1s\n")
	w.start()
	t.Cleanup(w.stop)
	for _, m := range w.machines {
		wait.Until(t, m.name+"'s first values are stored", func() bool { return m.Stats().Acknowledgements > 0 })
		w.stopPlants = append(w.stopPlants, m.run(m.noteAcknowledgements))
	}
	return w
}

func (w *world) note(subject, happens string) { w.log.Log().Msgf("*** %s %s", subject, happens) }

func (w *world) onDisk(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) start() {
	for _, plug := range w.plugs {
		plug.Restore()
	}
	w.onDisk(func() { w.boot = startBoot(w.config, w.disk, w.log) })
}

// stop takes no offence at a full disk, which a stop reports rather than waits for.
func (w *world) stop() {
	if err := w.boot.stop(); err != nil && !errors.Is(err, syscall.ENOSPC) {
		w.t.Errorf("the bridge ended with: %v", err)
	}
}

// crash leaves a disk with what was synced and a percentage of the rest. A cancelled bridge goes
// on working for a moment, so nothing that it does from here on may reach the new disk or a peer.
// Syncs are held first, or one could complete behind an acknowledgement that came too early.
func (w *world) crash(survives int, seed uint64) {
	w.onDisk(func() {
		old := w.disk
		release := old.HoldSync()
		defer release()
		for _, plug := range w.plugs {
			plug.Silence()
		}
		w.disk = old.TornPowerCut(survives, seed)
		old.Fill(0)
		old.SetSyncDelay(0)
	})
	w.boot.cancel()
	for _, plug := range w.plugs {
		plug.Cut()
	}
	w.stop()
}

// failDisk fails every sync until the bridge ends by itself. What wasn't synced is in doubt.
func (w *world) failDisk(seed uint64) {
	w.onDisk(func() {
		w.disk.SetHook(func(operation, _ string) error {
			if operation == "sync" {
				return syscall.EIO
			}
			return nil
		})
	})
	select {
	case <-w.boot.ended:
		if w.boot.err == nil {
			w.t.Error("the bridge ended without an error although its disk failed")
		}
		w.boot.err = nil
	case <-time.After(wait.Patience):
		w.t.Error("the bridge goes on although its disk fails")
	}
	w.crash(50, seed)
}

// check waits for the healed world to converge, and judges all that the broker then holds.
func (w *world) check() {
	w.note("the world", "is healed")
	for i, m := range w.machines {
		m.awaitRecovery()
		w.stopPlants[i]()
		m.allowLosses(w.brokerForgot)
	}
	var read atomic.Int64
	background(w.t, func(ctx context.Context) {
		err := uns.Read(ctx, w.uplink.Options(), time.Time{}, time.Time{}, func(message uns.Message) error {
			w.route(message)
			read.Add(1)
			return nil
		})
		if ctx.Err() == nil {
			w.t.Errorf("read the UNS: %v", err)
		}
	})
	for _, m := range w.machines {
		wait.Until(w.t, m.name+"'s last values arrive", func() bool { return m.checker.Counts().InFlight == 0 })
	}
	for _, m := range w.machines {
		wait.Until(w.t, "a heartbeat calls "+m.name+" complete", func() bool {
			reached, _ := m.checker.Complete(counterTopics(m.name, machineTags)[1])
			return reached
		})
	}
	w.boot.await(w.t, "the spool is drained", func(s status.Status) bool { return s.Spool.Backlog+s.Spool.UrgentBacklog == 0 })
	w.stop()
	wait.Until(w.t, "the UNS is read", func() bool { return read.Load() >= w.messages() })
	for _, m := range w.machines {
		if err := m.checker.Err(); err != nil {
			w.t.Errorf("%s (%s): %v\ngaps: %+v", m.name, m.kind.name, err, m.checker.Gaps())
		}
		w.total.countValues(m.checker)
	}
}

func (w *world) messages() (n int64) {
	for partition := range w.partitions {
		n += w.uplink.End(partition)
	}
	return n
}

// route shows a message to its source's checker.
func (w *world) route(message uns.Message) {
	for _, m := range w.machines {
		if strings.HasPrefix(message.Topic, uns.Prefix+location+"."+m.name+".") {
			m.checker.Read(message)
			return
		}
	}
	w.t.Errorf("%s belongs to no source: %s", message.Topic, message.Payload)
}

// faultTotals show what a run has exercised.
type faultTotals struct {
	mu           sync.Mutex
	counts       promise.Counts
	gaps, faults map[string]int
}

func (f *faultTotals) countFault(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.faults[name]++
}

func (f *faultTotals) countValues(checker *promise.Checker) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.counts.Add(checker.Counts())
	for _, gap := range checker.Gaps() {
		f.gaps[gap.Cause]++
	}
}
