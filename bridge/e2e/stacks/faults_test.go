//go:build interop

package stacks

import (
	"os"
	"path/filepath"
	"time"
)

// An effect is what a fault may do to the values, if the server's grant doesn't prevent it.
type effect int

const (
	harmless   effect = iota
	interrupts        // the server's queues must bridge it
	forgets           // the subscription may be gone
)

// A fault begins, and returns what heals it.
type fault struct {
	name   string
	effect effect
	begin  func(*trial) (heal func())
}

var (
	cut     = fault{"cut", interrupts, func(r *trial) func() { r.cable.Cut(); return r.cable.Restore }}
	silence = fault{"silence", interrupts, func(r *trial) func() { r.cable.Silence(); return r.cable.Restore }}
	stall   = fault{"stall", interrupts, func(r *trial) func() { r.cable.Stall(); return r.cable.Restore }}

	kill   = fault{"kill", interrupts, func(r *trial) func() { r.bridge.Kill(); return r.bridge.Start }}
	stop   = fault{"stop", interrupts, func(r *trial) func() { r.bridge.Stop(); return r.bridge.Start }}
	freeze = fault{"SIGSTOP", interrupts, func(r *trial) func() { r.bridge.Freeze(); return r.bridge.Thaw }}

	replaceFolder = fault{"replaced folder", forgets, func(r *trial) func() {
		r.bridge.Kill()
		must(r.t, os.RemoveAll(filepath.Join(r.bridge.Dir, "data")))
		r.replaced++
		time.Sleep(time.Second) // Nobody swaps a box faster.
		return r.bridge.Start
	}}

	freezeServer          = fault{"server's SIGSTOP", interrupts, func(r *trial) func() { r.server.Freeze(); return r.server.Thaw }}
	restart               = fault{"restart", forgets, func(r *trial) func() { return r.killServer(r.scene.company) }}
	restartBehindStranger = fault{"restart, another client first", forgets, func(r *trial) func() { return r.killServer(true) }}

	// A server whose timers follow its wall clock may end sessions at a step.
	stepClock       = fault{"clock step", forgets, func(r *trial) func() { r.plant.stepClock(); return func() {} }}
	cutAndStepClock = fault{"cut and clock step", forgets, func(r *trial) func() {
		r.cable.Cut()
		time.Sleep(time.Second)
		r.plant.stepClock()
		return r.cable.Restore
	}}
	restartAndStepClock = fault{"restart and clock step", forgets, func(r *trial) func() {
		defer r.plant.stepClock()
		return r.killServer(r.scene.company)
	}}

	cutBroker  = fault{"broker cut", harmless, func(r *trial) func() { r.uplink.Cable.Cut(); return r.uplink.Cable.Restore }}
	thinUplink = fault{"thin uplink that drops", harmless, func(r *trial) func() { return r.uplink.Thin() }}
	forgetTail = fault{"broker forgets its tail", harmless, func(r *trial) func() { return r.uplink.StopSyncing() }}
)

// killServer returns what starts it again. The bridge reaches it only after the other client, if any.
func (r *trial) killServer(company bool) (start func()) {
	r.checkCompany()
	r.relay.SetTarget("")
	r.server.Kill()
	return func() {
		r.server.StartElsewhere()
		r.plant.restarted()
		if company {
			r.bringCompany()
		}
		r.relay.SetTarget(r.server.Addr)
	}
}

// An injected fault is one that has happened.
type injected struct {
	fault
	period
}

func (r *trial) runLane(steps []step) {
	for _, s := range steps {
		if time.Sleep(s.pause); s.fault.begin == nil {
			continue
		}
		from := time.Now()
		heal := s.fault.begin(r)
		time.Sleep(s.length)
		heal()
		r.mu.Lock()
		r.faults = append(r.faults, injected{s.fault, period{from, time.Now()}})
		r.mu.Unlock()
	}
}
