package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
)

// startProgram starts the binary, and lets the plant run once it is subscribed.
func startProgram(t *testing.T, p *plant, yaml string) (b *program.Bridge, stopPlant func()) {
	t.Helper()
	b = program.New(t, yaml)
	b.Start()
	p.awaitSubscribed()
	stopPlant = p.run(nil)
	p.awaitDelivered()
	return b, stopPlant
}

func TestAStopWithASilentBrokerIsQuickAndLosesNothing(t *testing.T) {
	t.Parallel()
	p, kafka, yaml := startSite(t)
	b, stopPlant := startProgram(t, p, yaml)

	kafka.Silence()
	b.Await("a backlog builds up", func(s status.Status) bool { return s.Spool.Backlog > 30 && s.Spool.OldestAgeSeconds > 1 })
	if took := b.Stop(); took > 10*time.Second {
		t.Errorf("the stop took %s", took)
	}

	kafka.Restore()
	b.Start()
	p.awaitAcknowledged(10)
	stopPlant()
	must(t, p.checker.Await(wait.Patience))
}

func TestKillsWithAndWithoutABrokerLoseNothing(t *testing.T) {
	t.Parallel()
	p, kafka, yaml := startSite(t)
	b, stopPlant := startProgram(t, p, quickHeartbeat+yaml)

	for _, then := range []func(){kafka.Cut, kafka.Restore, func() {}} {
		b.Kill()
		then()
		b.Start()
		p.awaitAcknowledged(20)
	}
	stopPlant()
	must(t, p.checker.Await(wait.Patience))
	if sessions := p.Stats().SessionsCreated; sessions != 1 {
		t.Errorf("the bridge took %d of the server's sessions", sessions)
	}
	awaitAudit(t, b, "audit says complete", func(s audited) bool { return s.State == "complete" && s.exitStatus == 0 })
	if said := succeed(t, b, "status", "--address", b.Address()); !strings.Contains(said, "Yes. Each value is on disk first") {
		t.Errorf("status says:\n%s", said)
	}
}

func TestASecondBridgeOnOneFolderIsRefusedAndHarmsNothing(t *testing.T) {
	t.Parallel()
	p, _, yaml := startSite(t)
	b, stopPlant := startProgram(t, p, yaml)
	connections := p.Stats().Connections

	second := program.Run(t, b.Dir, "run")
	if second.Status != 1 || !strings.Contains(second.Stderr, "another") || !strings.Contains(second.Stderr, b.Dir) {
		t.Errorf("the second bridge should fail, and name the cause and the folder: %+v", second)
	}
	p.awaitDelivered()
	stopPlant()
	must(t, p.checker.Await(wait.Patience))
	if now := p.Stats().Connections; now != connections {
		t.Errorf("the server saw %d further connections", now-connections)
	}
}

func TestSIGHUPAddsASourceAndRefusesABrokenFileWithoutALoss(t *testing.T) {
	t.Parallel()
	p, kafka, yaml := startSite(t)
	b, stopPlant := startProgram(t, p, yaml)
	connections := p.Stats().Connections

	b.Configure(yaml + "sorces: []\n")
	b.Reload()
	b.Await("the status names the mistake", func(s status.Status) bool { return strings.Contains(s.Config.Problem, "sorces") })
	p.awaitDelivered()

	added := startPlant(t, "line2", sim.Options{}, 2, nil)
	follow(t, added.checker, kafka.Options())
	b.Configure(siteConfig(kafka.Addr(), uns.DefaultTopic, siteSource(p.name, p.Addr()), siteSource(added.name, added.Addr())))
	b.Reload()
	b.Await("the file is accepted", func(s status.Status) bool { return s.Config.Problem == "" && len(s.Sources) == 2 })
	must(t, added.checker.Await(wait.Patience))

	p.awaitDelivered()
	stopPlant()
	must(t, p.checker.Await(wait.Patience))
	if now := p.Stats().Connections; now != connections {
		t.Errorf("the unchanged source was connected %d more times", now-connections)
	}
}
