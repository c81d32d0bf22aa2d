// Package rig is the benchmark's test stand: a simulated plant in this process, and a broker and
// the program under test each in a process of its own.
//
// A rig remembers its first error, and from then on its methods return at once. So a scenario is a
// plain list of steps, and its figures count only if Close returns nil. One goroutine drives a rig.
package rig

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/promise"
)

// patience is how long a rig waits for what must happen.
const patience = 5 * time.Minute

// Setup describes a rig.
type Setup struct {
	Dir      string // as given to Build
	Program  Program
	Tags     int           // of all sources together
	Interval time.Duration // that the program samples at; the default is 100 ms
	Delay    time.Duration // uabridge's
	Sources  int           // the default is 1, and only uabridge takes more
	Machines int           // that share the tags of one source, by the paths in one tag file; only for uabridge
	Listed   bool          // uabridge gets a tag file with every node id, in place of a folder
	Brokers  []string      // real ones, in place of the embedded broker

	MQTT, Sparkplug int           // destinations of uabridge, on one Mosquitto
	RoundTrip       time.Duration // to that
	NoKafka         bool          // it has only those

	Encrypted bool // Basic256Sha256 with SignAndEncrypt, for uabridge
	Cabled    bool // the way to the first server can be cut
	Timed     bool // Latencies can be called
	Station   bool // Ask can be called
	OwnDisk   bool // the data folder is a new ext4 on a loop device, so that DeviceWritten can be called; needs root
}

// A Rig runs one program once.
type Rig struct {
	Setup
	Cable *cable.Cable // if Cabled

	ctx     context.Context
	fail    context.CancelCauseFunc
	dir     string
	closers []func()

	plant     plant
	broker    broker
	tap       *tap
	machine   machine
	checker   *promise.Checker
	following bool
	endpoints []string
	mosquitto string // its address
	http      string // where uabridge serves its status
	program   *process
}

// Build compiles uabridge and the rig's own programs into a folder of dir.
func Build(ctx context.Context, dir string) error {
	const module = "github.com/uabridge/uabridge/"
	cmd := exec.CommandContext(ctx, "go", "build", "-o", filepath.Join(dir, "bin")+"/",
		module+"cmd/uabridge", module+"bridge/e2e/bench/internal/cmd/...")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build the programs, from within the repository: %w\n%s", err, output)
	}
	return nil
}

// New starts the plant, standing still, and the broker.
func New(ctx context.Context, s Setup) (*Rig, error) {
	s.Interval, s.Sources = cmp.Or(s.Interval, 100*time.Millisecond), max(s.Sources, 1)
	dir, err := os.MkdirTemp(s.Dir, "run-")
	if err != nil {
		return nil, err
	}
	r := &Rig{Setup: s, dir: dir, checker: promise.New()}
	r.ctx, r.fail = context.WithCancelCause(ctx)
	for _, start := range []func(){r.mountDisk, r.startPlant, r.startStation, r.startBroker, r.startMosquitto, r.layCables} {
		if start(); r.ctx.Err() != nil {
			return nil, r.Close()
		}
	}
	return r, nil
}

func (r *Rig) layCables() {
	for _, server := range r.plant.servers {
		r.endpoints = append(r.endpoints, server.Endpoint())
	}
	var err error
	if r.Cabled {
		if r.Cable, err = cable.New(r.Server().Addr()); r.check(err) {
			r.endpoints[0], r.closers = "opc.tcp://"+r.Cable.Addr(), append(r.closers, r.Cable.Close)
			faults := r.Server().Faults()
			faults.AdvertiseURL = r.endpoints[0] // or a client could go round the cable
			r.Server().SetFaults(faults)
		}
	}
	if r.Timed {
		r.startTap()
	}
}

// Close ends all processes, deletes their files, and returns the rig's first error.
func (r *Rig) Close() error {
	r.Pause()
	for _, closer := range slices.Backward(r.closers) {
		closer()
	}
	r.check(os.RemoveAll(r.dir))
	defer r.fail(nil)
	return context.Cause(r.ctx)
}

// check fails the rig unless err is nil, and reports whether the rig is sound.
func (r *Rig) check(err error) bool {
	if err != nil {
		r.fail(err)
	}
	return r.ctx.Err() == nil
}

// Sleep waits, and reports whether the rig is sound.
func (r *Rig) Sleep(d time.Duration) bool { return sleep(r.ctx, d) }

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Await polls until a condition holds, and returns how long that took.
func (r *Rig) Await(what string, holds func() bool) time.Duration {
	began := time.Now()
	for r.ctx.Err() == nil && !holds() {
		if time.Since(began) > patience {
			r.check(fmt.Errorf("waited %s until %s", patience, what))
		}
		r.Sleep(5*time.Millisecond + time.Since(began)/200)
	}
	return time.Since(began)
}
