package main

import (
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/bench/internal/rig"
)

func cost(b *bench) {
	for _, p := range b.programs {
		b.measure(p.Name, rig.Setup{Program: p, Tags: 1000}, b.steadyCost)
	}
}

func (b *bench) steadyCost(r *rig.Rig, f *figures) {
	w := b.steady(r)
	w.addCost(f)
	f.add("disk bytes written a value", w.written/w.arrived)
	if r.Brokers == nil {
		f.add("uplink bytes a value", w.uplink/w.arrived)
	}
	if w.keptUp(r) || r.Program.Durable() { // a peer that lags could take minutes to catch up
		f.add("lost", r.Lost(quiet))
	}
}

const keptUpColumn = "values a second kept up with"

// ladder holds the rates that are tried. Each is a tenth as many tags at 10 Hz.
var ladder = []int{500, 1000, 2000, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 750_000, 1_000_000}

// rate climbs the ladder until a program falls behind, or descends it until one doesn't. It begins
// where the last run ended, or else where the program's cost says that one core is full.
func rate(b *bench) {
	if b.rungs == nil {
		b.rungs = map[string]int{}
	}
	for _, p := range b.programs {
		rung, known := b.rungs[p.Name]
		if !known {
			rung = b.guessRung(p)
		}
		best := b.climb(p, rung)
		for best != nil && rung+1 < len(ladder) {
			higher := b.climb(p, rung+1)
			if higher == nil {
				break
			}
			best, rung = higher, rung+1
		}
		for best == nil && rung > 0 {
			rung--
			best = b.climb(p, rung)
		}
		b.rungs[p.Name] = rung
		b.table.Add(p.Name, best...)
	}
}

func (b *bench) guessRung(p rig.Program) (rung int) {
	b.try(p.Name, rig.Setup{Program: p, Tags: 200}, func(r *rig.Rig) {
		r.Start()
		r.Produce(r.Interval)
		w := watch(r, func() { r.Sleep(warmUp) })
		rung, _ = slices.BinarySearch(ladder, int(w.arrived/w.cpuSeconds))
	})
	return min(rung, len(ladder)-1)
}

// climb returns nil unless the program keeps up with a rung and loses nothing.
func (b *bench) climb(p rig.Program, rung int) (f figures) {
	name := fmt.Sprintf("%s at %d a second", p.Name, ladder[rung])
	sound := b.try(name, rig.Setup{Program: p, Tags: ladder[rung] / 10}, func(r *rig.Rig) {
		w := b.steady(r)
		log.Printf("%s: %.0f arrive", name, w.arrived/w.seconds)
		if w.keptUp(r) && r.Lost(quiet) == 0 {
			f.add(keptUpColumn, float64(ladder[rung]))
			f.add(cpuColumn, w.cpuSeconds*1e6/w.arrived)
			f.add(peakColumn, w.peak/megabyte)
		}
	})
	if !sound {
		return nil
	}
	return f
}

func scale(b *bench) {
	for _, c := range []struct {
		name string
		rig.Setup
	}{
		{"1,000 tags at 10 Hz, SignAndEncrypt", rig.Setup{Tags: 1000, Encrypted: true}},
		{"10,000 tags at 1 Hz", rig.Setup{Tags: 10_000, Interval: time.Second}},
		{"1,000 tags at 100 Hz", rig.Setup{Tags: 1000, Interval: 10 * time.Millisecond}},
		{"10,000 tags at 10 Hz", rig.Setup{Tags: 10_000}},
		{"50,000 tags at 1 Hz", rig.Setup{Tags: 50_000, Interval: time.Second}},
	} {
		c.Program = rig.Uabridge
		b.measure(c.name, c.Setup, b.steadyCost)
	}
}

func kafka(b *bench) {
	if b.brokers == nil {
		log.Print("left out: it needs -brokers")
		return
	}
	b.measure("1,000 tags at 10 Hz", rig.Setup{Program: rig.Uabridge, Tags: 1000, Brokers: b.brokers}, b.steadyCost)
	b.measure("25,000 tags at 10 Hz", rig.Setup{Program: rig.Uabridge, Tags: 25_000, Brokers: b.brokers}, b.steadyCost)
}

func slowDisk(b *bench) {
	b.measure("1,000 tags at 10 Hz", rig.Setup{Program: rig.SlowDisk, Tags: 1000, Sources: 10}, func(r *rig.Rig, f *figures) {
		load(r)
		syncs, served := r.Status().Spool.Syncs, r.Served()
		w := watch(r, func() { r.Sleep(b.window) })
		f.add(rateColumn, w.arrived/w.seconds)
		f.add("notifications a second", float64(r.Served().Notifications-served.Notifications)/w.seconds)
		f.add("syncs a second", float64(r.Status().Spool.Syncs-syncs)/w.seconds)
		f.add("ms a sync", r.Status().Spool.SyncSeconds*1000)
		f.add("lost", r.Lost(quiet))
	})
}

func idle(b *bench) {
	const settled = 7 * time.Second // the spool trims after five idle seconds
	for _, c := range []struct {
		name string
		tags int
	}{{"1,000 tags", 1000}, {"50,000 tags", 50_000}} {
		b.measure(c.name, rig.Setup{Program: rig.Uabridge, Tags: c.tags}, func(r *rig.Rig, f *figures) {
			r.Start()
			r.Lost(quiet)
			r.Sleep(settled)
			w := watch(r, func() { r.Sleep(2 * b.window) })
			f.add("% of a core", 100*w.cpuSeconds/w.seconds)
			f.add("CPU µs a tag and second", w.cpuSeconds*1e6/w.seconds/float64(c.tags))
			f.add(peakColumn, w.peak/megabyte)
			f.add("disk bytes written", w.written)
			r.Reload() // which browses again, as happens every ten minutes
			r.Sleep(b.window)
			f.add("peak MB, browsing again", r.Usage().Peak/megabyte)
		})
	}
}

// machines measures until every tag's first value is in the UNS.
func machines(b *bench) {
	for _, c := range []struct {
		name string
		rig.Setup
	}{
		{"one folder", rig.Setup{}},
		{"a tag file of node ids", rig.Setup{Listed: true}},
		{"200 machines, from one list of 250 paths", rig.Setup{Machines: 200}},
	} {
		c.Program, c.Tags = rig.Uabridge, 50_000
		b.measure(c.name, c.Setup, func(r *rig.Rig, f *figures) {
			r.Start()
			r.Lost(quiet)
			f.add("CPU seconds", r.Usage().CPU.Seconds())
			f.add(peakColumn, r.Usage().Peak/megabyte)
		})
	}
}
