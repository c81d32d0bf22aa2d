package e2e

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
)

func TestKillsWhileAGapIsFilledFromHistoryLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	const tags, steps = 10, 1500
	p := startPlant(t, "line1", sim.Options{MaxQueueSize: 10, HistoryValues: 2 * steps}, tags, nil)
	kafka, err := broker.Start(broker.Options{Partitions: 1})
	must(t, err)
	t.Cleanup(kafka.Close)
	follow(t, p.checker, kafka.Options())
	b := program.New(t, siteConfig(kafka.Addr(), uns.DefaultTopic, siteSource(p.name, p.Addr())))
	b.Start()
	must(t, p.checker.Await(wait.Patience))

	b.Kill()
	p.checker.Allow("server_overflow", time.Time{}, time.Time{})
	for range steps {
		time.Sleep(time.Millisecond)
		p.step()
	}
	var pages, stallAt atomic.Int32
	p.OnRequest(func(service string) {
		if service != "HistoryRead" {
			return
		}
		for page := pages.Add(1); page == stallAt.Load() && t.Context().Err() == nil; {
			time.Sleep(5 * time.Millisecond)
		}
	})
	for _, page := range []int32{3, 8, 14, 21} {
		stallAt.Store(page)
		b.Start()
		wait.Until(t, "the next pages are asked for", func() bool { return pages.Load() == page })
		b.Kill()
	}
	stallAt.Store(0)
	b.Start()
	s := b.Await("the gap is filled", func(s status.Status) bool { return len(s.Sources[0].Backfill.Recovered) > 0 })
	wait.Until(t, "every value has arrived", func() bool { counts := p.checker.Counts(); return counts.Delivered == counts.Made })
	must(t, p.checker.Err())
	// The queues have kept ten values, and a few may have been sent before the server knew of the kill.
	filled := s.Sources[0].Backfill
	if all := filled.Recovered[0].Values; all > tags*(steps-10) || all < tags*(steps-100) || filled.Values == all {
		t.Errorf("%d values were recovered, %d of them after the last kill", all, filled.Values)
	}
}
