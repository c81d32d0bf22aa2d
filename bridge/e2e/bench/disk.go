package main

import (
	"fmt"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/bench/internal/rig"
)

const (
	smallBacklog = 5_000_000
	largeBacklog = 50_000_000
	fullBacklog  = 140_000_000 // more than 2 GiB hold
)

// outage follows values all the way into a backlog and out of it. To save time they come at
// 100,000 a second.
func outage(b *bench) {
	setup := rig.Setup{Program: rig.Uabridge, Tags: 1000, Interval: 10 * time.Millisecond}
	b.measure(rig.Uabridge.Name, setup, func(r *rig.Rig, f *figures) {
		r.SetBroker(rig.Cut)
		r.Start()
		r.Produce(r.Interval)
		r.Await("the backlog is made", func() bool { return r.Made() >= smallBacklog })
		r.Pause()
		r.Await("the backlog is stored", func() bool { return r.Served().Acknowledged >= r.Made() })
		f.add("bytes held a value", r.Held()/float64(r.Made()))
		r.SetBroker(rig.Restored)
		f.add("lost", r.Lost(quiet))
		f.add("disk bytes written a value", r.Usage().Written/float64(r.Made()))
		f.add(peakColumn, r.Usage().Peak/megabyte)
	})
}

// trickle gives what a value holds when few share a notification, and with it a batch's header. It
// measures growth, since the spool's logs would outweigh so small a backlog.
func trickle(b *bench) {
	const logsMade, more = 100_000, 300_000
	for _, tags := range []int{10, 100} {
		setup := rig.Setup{Program: rig.Uabridge, Tags: tags, Interval: 10 * time.Millisecond}
		b.measure(fmt.Sprint(tags, " values a notification"), setup, func(r *rig.Rig, f *figures) {
			r.SetBroker(rig.Cut)
			load(r)
			r.Sleep(time.Duration(logsMade/tags) * r.Interval)
			held, made := r.Held(), r.Made()
			r.Sleep(time.Duration(more/tags) * r.Interval)
			f.add("bytes held a value", (r.Held()-held)/float64(r.Made()-made))
			r.SetBroker(rig.Restored)
			f.add("lost", r.Lost(quiet))
		})
	}
}

func backlog(b *bench) {
	for _, c := range []struct {
		name   string
		values int
	}{{"5 million values", smallBacklog}, {"50 million values", largeBacklog}} {
		b.measure(c.name, rig.Setup{Program: rig.Uabridge, Tags: 1000}, func(r *rig.Rig, f *figures) {
			r.Preload(c.values)
			r.SetBroker(rig.Cut)
			load(r)
			r.Sleep(b.window / 2)
			f.add("bytes held a value", r.Held()/float64(r.Made()))
			f.add("peak MB, filling", r.Usage().Peak/megabyte)

			r.SetBroker(rig.Restored)
			r.Await("the bridge finds the broker again", func() bool { return r.Arrived() > 0 })
			taken := r.Served().Acknowledged
			w := watch(r, func() { r.Await("the backlog drains", func() bool { return r.Arrived() >= int64(c.values) }) })
			f.add("peak MB, draining", w.peak/megabyte)
			f.add("drained a second", w.arrived/w.seconds)
			f.add("taken in meanwhile, a second", float64(r.Served().Acknowledged-taken)/w.seconds)
			f.add(cpuColumn, w.cpuSeconds*1e6/w.arrived)
			f.add("lost", r.Lost(quiet))
		})
	}
}

// start times a process from its launch until it has acknowledged a value, which is then on disk.
// The broker stays away, so that the spool stays full.
func start(b *bench) {
	b.measure(rig.Uabridge.Name, rig.Setup{Program: rig.Uabridge, Tags: 1000}, func(r *rig.Rig, f *figures) {
		r.Preload(fullBacklog)
		r.SetBroker(rig.Cut)
		f.add("MiB held", r.Held()/(1<<20))
		for _, column := range []string{"seconds, subscribing anew", "seconds, resuming after kill -9"} {
			before := r.Served().Acknowledged
			r.Launch()
			r.Produce(r.Interval)
			// Two steps are more than a killed process can have stored and not acknowledged.
			took := r.Await("the bridge collects", func() bool { return r.Served().Acknowledged > before+2*int64(r.Tags) })
			f.add(column, took.Seconds())
			r.Sleep(warmUp)
			r.Kill()
			r.Sleep(r.Interval)
		}
	})
}
