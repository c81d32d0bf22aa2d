package e2e

import (
	"testing"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
)

func TestMemoryFollowsTheLargestValueAndNotTheServersQueue(t *testing.T) {
	t.Setenv("GOGC", "") // the bridge sets its own
	const size, queued, limit = 2_000_000, 40, 150_000_000
	p := startPlant(t, "line1", sim.Options{OneNotification: true}, 1, noise(size))
	link, err := cable.New(p.Addr())
	must(t, err)
	t.Cleanup(link.Close)
	kafka, err := broker.Start(broker.Options{Partitions: 1, Settings: map[string]string{"max.message.bytes": "4000000"}})
	must(t, err)
	t.Cleanup(kafka.Close)
	follow(t, p.checker, kafka.Options())
	b := program.New(t, siteConfig(kafka.Addr(), uns.DefaultTopic, siteSource(p.name, link.Addr())))
	b.Start()
	must(t, p.checker.Await(wait.Patience))

	link.Cut()
	kafka.Cut()
	b.Await("the cut shows", func(s status.Status) bool { return !s.Sources[0].Connected })
	for range queued {
		p.step()
	}
	link.Restore()
	b.Await("all is stored", func(s status.Status) bool { return s.Sources[0].Values > queued })
	b.Kill() // the next start has to replay it
	collecting := b.Usage().PeakBytes
	kafka.Restore()
	b.Start()
	must(t, p.checker.Await(wait.Patience))
	b.Stop()
	peak := max(collecting, b.Usage().PeakBytes)
	t.Logf("the bridge took %d MB", peak/1e6)
	if peak > limit {
		t.Errorf("that is more than %d MB", limit/1_000_000)
	}
}
