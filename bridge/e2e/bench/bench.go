package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/bench/internal/report"
	"github.com/uabridge/uabridge/bridge/e2e/bench/internal/rig"
)

const (
	megabyte = 1e6
	// warmUp lets queues, heaps and the spool's first tables settle before a window.
	warmUp = 3 * time.Second
	// quiet is how long no value may arrive before the rest count as lost.
	quiet = 20 * time.Second

	cpuColumn  = "CPU µs a value"
	peakColumn = "peak MB"
	rateColumn = "values a second"
)

// bench holds the flags, and the table of the scenario that is running.
type bench struct {
	ctx          context.Context
	dir          string
	runs         int
	window, soak time.Duration
	wear         time.Duration
	brokers      []string
	programs     []rig.Program
	rungs        map[string]int // by program, where the last search for its rate ended

	mu       sync.Mutex
	table    *report.Table
	failures []error
}

// figures are one run's results, in the order of their columns.
type figures []report.Figure

func (f *figures) add(column string, value float64) {
	*f = append(*f, report.Figure{Column: column, Value: value})
}

// try runs a case on a rig of its own, and reports whether all went well.
func (b *bench) try(name string, s rig.Setup, run func(*rig.Rig)) bool {
	s.Dir = b.dir
	r, err := rig.New(b.ctx, s)
	if err == nil {
		run(r)
		err = r.Close()
	}
	if err != nil && b.ctx.Err() == nil {
		log.Printf("%s failed: %v", name, err)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.failures = append(b.failures, fmt.Errorf("%s: %s failed", b.table.Title, name))
	}
	return err == nil
}

// measure adds a case's figures to a row, unless it fails.
func (b *bench) measure(row string, s rig.Setup, run func(*rig.Rig, *figures)) {
	var f figures
	if b.try(row, s, func(r *rig.Rig) { run(r, &f) }) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.table.Add(row, f...)
	}
}

// A window is what happened between two moments.
type window struct {
	seconds, cpuSeconds      float64
	arrived, written, uplink float64
	peak, mapped             float64 // since the program's start
}

// watch measures for as long as wait takes.
func watch(r *rig.Rig, wait func()) window {
	arrived, uplink, before, began := r.Arrived(), r.Uplink(), r.Usage(), time.Now()
	wait()
	after, took := r.Usage(), time.Since(began)
	return window{
		seconds: took.Seconds(), cpuSeconds: (after.CPU - before.CPU).Seconds(), peak: after.Peak, mapped: after.Mapped,
		arrived: float64(r.Arrived() - arrived), written: after.Written - before.Written, uplink: r.Uplink() - uplink,
	}
}

// load starts the program, and has every tag change as often as it is sampled.
func load(r *rig.Rig) {
	r.Start()
	r.Produce(r.Interval)
	r.Sleep(warmUp)
}

// steady measures one window of that load.
func (b *bench) steady(r *rig.Rig) window {
	load(r)
	return watch(r, func() { r.Sleep(b.window) })
}

func offered(s rig.Setup) float64 { return float64(s.Tags) / s.Interval.Seconds() }

// keptUp allows for the steps that the window's ends cut.
func (w window) keptUp(r *rig.Rig) bool {
	return w.arrived >= offered(r.Setup)*(w.seconds-3*max(r.Interval.Seconds(), 0.1))
}

func (w window) addCost(f *figures) {
	f.add(rateColumn, w.arrived/w.seconds)
	f.add(cpuColumn, w.cpuSeconds*1e6/w.arrived)
	f.add(peakColumn, w.peak/megabyte)
	f.add("of those, its program file", w.mapped/megabyte)
}

func (f *figures) addPercentiles(times []time.Duration) {
	slices.Sort(times)
	for _, p := range []struct {
		column  string
		percent int
	}{{"median, ms", 50}, {"99th percentile, ms", 99}, {"longest, ms", 100}} {
		if len(times) > 0 {
			f.add(p.column, times[(len(times)*p.percent+99)/100-1].Seconds()*1000)
		}
	}
}
