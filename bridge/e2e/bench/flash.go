package main

import (
	"log"
	"sync"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/bench/internal/rig"
)

// flash runs its cases side by side, each on a device of its own.
func flash(b *bench) {
	var cases sync.WaitGroup
	for _, c := range []struct {
		name string
		rig.Setup
	}{
		{"100 tags at 1 Hz", rig.Setup{Tags: 100, Interval: time.Second}},
		{"10 tags at 10 Hz", rig.Setup{Tags: 10}},
		{"10 tags at 10 Hz, delay: 1s", rig.Setup{Tags: 10, Delay: time.Second}},
		{"100 tags at 10 Hz", rig.Setup{Tags: 100}},
		{"1,000 tags at 10 Hz", rig.Setup{Tags: 1000}},
	} {
		c.Program, c.OwnDisk = rig.Uabridge, true
		cases.Go(func() { b.measure(c.name, c.Setup, func(r *rig.Rig, f *figures) { b.wearOut(c.name, r, f) }) })
	}
	cases.Wait()
}

// wearOut counts from before the first start, which makes the data folder. A table is written only
// every few minutes, so what counts is the average since then.
func (b *bench) wearOut(name string, r *rig.Rig, f *figures) {
	began, before := time.Now(), r.DeviceWritten()
	r.Start()
	r.Produce(r.Interval)
	var average, highest float64
	for minute := time.Minute; minute <= b.wear && r.Sleep(time.Until(began.Add(minute))); minute += time.Minute {
		average = (r.DeviceWritten() - before) / 1e9 / time.Since(began).Hours() * 24
		highest = max(highest, average)
		log.Printf("%s: %.2f GB a day in the first %s", name, average, minute)
	}
	seconds := time.Since(began).Seconds()
	f.add(rateColumn, float64(r.Made())/seconds)
	f.add("syncs a second", float64(r.Status().Spool.Syncs)/seconds)
	f.add("GB a day", average)
	f.add("at most, up to any minute", highest)
	r.Lost(quiet)
}
