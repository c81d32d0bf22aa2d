package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/promise"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/mqtt/mqtttest"
)

// startMQTT starts a test broker, which a checker reads.
func startMQTT(t testing.TB, checker *promise.Checker) *mqtttest.Broker {
	b, read := mqtttest.Start(t, mqtttest.Options{Window: 20}), 0
	background(t, func(ctx context.Context) {
		for pause(ctx, 10*time.Millisecond) {
			for _, m := range b.Accepted()[read:] {
				checker.Read(m.UNS())
				read++
			}
		}
	})
	return b
}

func mqttKeys(addr, more string) string {
	return fmt.Sprintf("mqtt:\n  - {name: plant, broker: \"mqtt://%s\", %s}\n", addr, more)
}

func edgeKeys(addr, node, more string) string {
	return fmt.Sprintf("sparkplug:\n  - {name: scada, broker: \"mqtt://%s\", group: g, node: %s, %s}\n", addr, node, more)
}

func destination(s status.Status, name string) status.Destination {
	if i := slices.IndexFunc(s.Destinations, func(d status.Destination) bool { return d.Name == name }); i >= 0 {
		return s.Destinations[i]
	}
	return status.Destination{}
}

func TestADestinationThatIsDownTooLongCostsTheOtherNothing(t *testing.T) {
	t.Parallel()
	for _, down := range []string{"uns", "plant"} {
		t.Run(down, func(t *testing.T) {
			t.Parallel()
			p := startPlant(t, "line1", sim.Options{}, 4, noise(32<<10))
			kafka, err := broker.Start(broker.Options{Partitions: 1})
			must(t, err)
			t.Cleanup(kafka.Close)
			follow(t, p.checker, kafka.Options())
			checkers := map[string]*promise.Checker{"uns": p.checker, "plant": p.addChecker(promise.New())}
			mqtt := startMQTT(t, checkers["plant"])
			yaml := siteConfig(kafka.Addr(), uns.DefaultTopic, siteSource(p.name, p.Addr())) + mqttKeys(mqtt.Addr(), "") + "spool: {max_size: 16MiB}\nheartbeat: 200ms"
			b := startBoot(parseConfig(t, yaml), spooltest.NewDisk(), zerolog.New(newJournal(t)))
			defer func() { must(t, b.stop()) }()
			p.awaitSubscribed()
			cut, restore, up := kafka.Cut, kafka.Restore, "plant"
			if down == "plant" {
				cut, restore, up = func() { mqtt.SetDown(true) }, func() { mqtt.SetDown(false) }, "uns"
			}
			cut()
			b.await(t, "the spool has deleted some of its backlog", func(s status.Status) bool {
				if destination(s, up).Backlog == 0 && p.Stats().AcknowledgedValues == p.checker.Counts().Made {
					p.step()
					p.step()
				}
				return destination(s, down).Evicted > 0
			})
			b.await(t, "the status tells them apart", func(s status.Status) bool {
				return destination(s, up).Connected && !destination(s, down).Connected && s.Delivering == (up == "uns")
			})
			must(t, checkers[up].Await(wait.Patience)) // which allows no gap
			restore()
			checkers[down].Allow(spool.CauseFull, time.Time{}, time.Time{})
			must(t, checkers[down].Await(wait.Patience))
			must(t, checkers[up].Err())
			if lost := checkers[down].Counts().Announced; lost == 0 {
				t.Error("nothing was lost, so the test has shown nothing")
			}
		})
	}
}

func TestAReloadAddsAndRemovesADestinationAndLeavesTheOthersAlone(t *testing.T) {
	t.Parallel()
	p, _, yaml := startSite(t)
	scada, plant := mqtttest.Start(t, mqtttest.Options{}), mqtttest.Start(t, mqtttest.Options{})
	yaml += edgeKeys(scada.Addr(), "n", "")
	b := program.New(t, yaml)
	b.Start()
	p.awaitSubscribed()
	p.step()
	must(t, p.checker.Await(wait.Patience))
	reload := func(yaml string, destinations int) {
		before := b.Status().Config.LoadedMS
		b.Configure(yaml)
		b.Reload()
		b.Await("the reload is applied", func(s status.Status) bool { return s.Config.LoadedMS > before && len(s.Destinations) == destinations })
	}
	current := func(tag string) bool { return plant.Retained()["umh/v1/acme/cologne/line1/_raw/"+tag].Payload != nil }

	reload(yaml+mqttKeys(plant.Addr(), "include: [_raw.c1]"), 3)
	wait.Until(t, "the new destination has the current value", func() bool { return current("c1") })
	stop := p.run(nil)
	b.Await("it gets further ones", func(s status.Status) bool { return destination(s, "plant").Delivered > 3 })
	if stop(); current("c0") || current("c2") {
		t.Error("it got tags that it doesn't include")
	}
	reload(yaml+mqttKeys(plant.Addr(), "exclude: [c0]"), 3)
	wait.Until(t, "a wider filter brings current values", func() bool { return current("c2") })

	plant.SetDown(true)
	p.run(nil)
	b.Await("it has a backlog", func(s status.Status) bool { return destination(s, "plant").Backlog > 20 })
	lines := export(t, b, "--destination", "plant")
	if len(lines) < 10 || slices.ContainsFunc(lines, func(line exportedLine) bool { return strings.HasSuffix(line.Topic, ".c0") }) {
		t.Errorf("exported for it: %+v", lines)
	}
	reload(yaml, 2)
	p.awaitDelivered()
	if current("c0") || !strings.Contains(b.Log(), "its backlog is deleted") {
		t.Error("it got an excluded tag, or the log doesn't tell of its backlog")
	}
	births := slices.DeleteFunc(slices.Clone(scada.Accepted()), func(m mqtttest.Message) bool { return m.Topic != "spBv1.0/g/NBIRTH/n" })
	if counts := p.checker.Counts(); len(births) != 1 || counts.Repeated > int64(len(p.variables)) || counts.Missing+counts.Announced > 0 {
		t.Errorf("the edge node was born %d times, and Kafka has %+v", len(births), counts)
	}
}

func TestABridgeWithoutKafkaIsCheckedWatchedAndExported(t *testing.T) {
	t.Parallel()
	p := startPlant(t, "line1", sim.Options{}, 3, nil)
	mqtt := startMQTT(t, p.checker)
	b := program.New(t, "location: "+location+"\nsources:\n"+siteSource(p.name, p.Addr())+mqttKeys(mqtt.Addr(), ""))
	b.Start()
	p.awaitSubscribed()
	p.step()
	must(t, p.checker.Await(wait.Patience))
	b.Await("the released fields mean that broker", func(s status.Status) bool { return s.Delivering && s.UNS.Delivered >= 6 })
	for command, want := range map[string]string{
		"check": "acknowledge", "tail --last _raw.c1": "line1._raw.c1  1", "status --address " + b.Address(): "umh/v1/# on mqtt://",
	} {
		if got := program.Run(t, b.Dir, strings.Fields(command)...); !strings.Contains(got.Stdout, want) {
			t.Errorf("uabridge %s lacks %q: %+v", command, want, got)
		}
	}
	if got := program.Run(t, b.Dir, "audit"); got.Status == 0 || !strings.Contains(got.Stderr, "Kafka") {
		t.Errorf("uabridge audit: %+v", got)
	}
	mqtt.SetDown(true)
	p.step()
	b.Await("there is a backlog", func(s status.Status) bool { return !s.Delivering && s.Spool.Backlog >= 3 })
	b.Kill()
	if lines := export(t, b); len(lines) < 3 {
		t.Errorf("exported: %+v", lines)
	}
	mqtt.SetDown(false)
	b.Start()
	must(t, p.checker.Await(wait.Patience))
}

func TestAnMQTTBrokerThatLostItsMemoryGetsTheCurrentValuesAgain(t *testing.T) {
	t.Parallel()
	p := startPlant(t, "line1", sim.Options{}, 3, nil)
	mqtt := startMQTT(t, p.checker)
	yaml := "location: " + location + "\nheartbeat: 100ms\nsources:\n" + siteSource(p.name, p.Addr()) + mqttKeys(mqtt.Addr(), "")
	b := startBoot(parseConfig(t, yaml), spooltest.NewDisk(), zerolog.New(newJournal(t)))
	defer func() { must(t, b.stop()) }()
	complete := func() bool { return len(mqtt.Retained()) == len(p.variables)+2 } // with the status and the heartbeat
	wait.Until(t, "all is retained", complete)
	mqtt.SetDown(true)
	mqtt.ForgetRetained()
	mqtt.SetDown(false)
	wait.Until(t, "all is retained again", complete)
	must(t, p.checker.Err())
}

func TestAnEdgeNodeCountsItsConnectionsOverARestartWhileItsHostIsOffline(t *testing.T) {
	t.Parallel()
	p, scada := startPlant(t, "line1", sim.Options{}, 1, nil), mqtttest.Start(t, mqtttest.Options{})
	scada.Publish(mqtttest.Message{Topic: "spBv1.0/STATE/h", Retain: true, Payload: []byte(`{"online":false,"timestamp":1}`)})
	cfg := parseConfig(t, "location: "+location+"\nsources:\n"+siteSource(p.name, p.Addr())+edgeKeys(scada.Addr(), "n", "primary_host: h"))
	disk := spooltest.NewDisk()
	for bdSeq := range byte(2) {
		b := startBoot(cfg, disk, zerolog.New(newJournal(t)))
		b.await(t, "it waits for the host", func(s status.Status) bool { return strings.Contains(s.UNS.Problem, "is offline") })
		must(t, b.stop())
		wait.Until(t, "its will is published", func() bool { return len(scada.Accepted()) == int(bdSeq)+2 })
		if will := scada.Accepted()[bdSeq+1].Payload; will[len(will)-1] != bdSeq { // the payload's last field
			t.Errorf("start %d has the will %x", bdSeq, will)
		}
	}
}
