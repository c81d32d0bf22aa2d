//go:build interop

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/mqtt"
)

func TestMQTTRefusalsOfMosquittoHoldTheBacklogUntilTheyAreFixed(t *testing.T) {
	t.Parallel()
	acl := filepath.Join(t.TempDir(), "acl")
	allow := func(topics string) { must(t, os.WriteFile(acl, []byte("topic read umh/#\n"+topics), 0o600)) }
	allow("")
	broker := interop.StartMosquitto(t, "acl_file "+acl, "message_size_limit 2000")
	p := startPlant(t, "line1", sim.Options{}, 3, nil)
	_, err := p.Add(sim.Node{ID: "large", Parent: "Counters", Value: strings.Repeat("x", 3000)})
	must(t, err)
	broker.Subscribe("umh/v1/#", func(m interop.Publication) {
		p.checker.Read(uns.Message{Topic: strings.ReplaceAll(m.Topic, "/", "."), Payload: []byte(m.Payload)})
	})
	b := program.New(t, "location: "+location+"\nsources:\n"+siteSource(p.name, p.Addr())+mqttKeys(broker.Addr(), "")+edgeKeys(broker.Addr(), "n", "exclude: large"))
	b.Start()
	p.awaitSubscribed()
	p.step()
	b.Await("both name the refusal, and confirm nothing", func(s status.Status) bool {
		refused := func(d status.Destination) bool {
			return strings.Contains(d.Problem, "not authorized") && d.Backlog >= 6
		}
		return refused(s.Destinations[0]) && refused(s.Destinations[1])
	})
	allow("topic write umh/#\ntopic write spBv1.0/#\n") // neither its own birth nor uabridge/
	broker.Reload()
	b.Await("only the large value is set aside", func(s status.Status) bool {
		return s.Spool.Backlog == 0 && s.Spool.Rejected == 1 && s.Destinations[1].Backlog == 0 && s.Destinations[1].Connected
	})
	p.checker.Allow("rejected", time.Time{}, time.Time{})
	wait.Until(t, "the subscriber has all", func() bool { return p.checker.Counts().Delivered == 6 && len(p.checker.Gaps()) == 1 })
}

func TestMQTTOverTLSWithCheckAndTheHeartbeatsOfManyMachines(t *testing.T) {
	t.Parallel()
	const machines = 1200 // more than Mosquitto queues for a subscriber
	id := interop.NewIdentity(t, "broker")
	broker := interop.StartMosquitto(t, "max_queued_messages 1000", "sys_interval 1")
	secure := interop.StartMosquitto(t, "cafile "+id.CertFile, "certfile "+id.CertFile, "keyfile "+id.KeyFile, "require_certificate true")
	broker.Subscribe("umh/v1/#", func(interop.Publication) {}).Leave()
	p := startPlant(t, "line1", sim.Options{}, 1, nil)
	yaml := fmt.Sprintf("location: acme\nsources:\n  - name: line1\n    endpoint: %s\n    security: none\n    machines:\n", p.Addr())
	for i := range machines {
		yaml += fmt.Sprintf("      - {location: m%d, tags: [{node: \"nsu=urn:plant;s=c0\", description: \"two\\tparts\"}]}\n", i)
	}
	b := program.New(t, yaml+mqttKeys(broker.Addr(), "")+
		fmt.Sprintf("  - {name: secure, broker: \"mqtts://%s\", ca_file: %s, certificate: %[2]s, key: %s}\n", secure.Addr(), id.CertFile, id.KeyFile))
	b.Start()
	b.Await("both have all", func(s status.Status) bool {
		return s.Destinations[0].Delivered >= machines && s.Destinations[1].Delivered >= machines
	})
	found := 0
	must(t, mqtt.Heartbeats(t.Context(), mqtt.Options{Address: broker.Addr()}, func(uns.Message) error { found++; return nil }))
	if found != machines {
		t.Errorf("%d heartbeats are found", found)
	}
	if got := program.Run(t, b.Dir, "check").Stdout; !strings.Contains(got, "because a subscriber's queue was full") || !strings.Contains(got, "has dropped no message") {
		t.Errorf("check says:\n%s", got)
	}
}

func TestMQTTHostReadsEachTypeAndItsWriteIsRefused(t *testing.T) {
	t.Parallel()
	broker, p := interop.StartMosquitto(t), startPlant(t, "line1", sim.Options{}, 1, nil)
	var seen sync.Map
	host := interop.StartTahu(t, broker.Addr(), func(m interop.Metric) {
		seen.Store(fmt.Sprintf("%s %s/%s %d %s %v %v", m.Verb, m.Device, m.Name, m.Type, m.Value, m.Properties["engUnit"], m.Properties["Quality"]), true)
	})
	await := func(format string, args ...any) {
		t.Helper()
		want := fmt.Sprintf(format, args...)
		wait.Until(t, "Tahu has "+want, func() bool { _, ok := seen.Load(want); return ok })
	}
	values := map[int]any{ // by Sparkplug's number for the type
		1: int8(-128), 2: int16(-2), 3: int32(-3), 4: int64(-9007199254740993), 5: uint8(255), 6: uint16(65535), 7: uint32(4294967295),
		8: uint64(18446744073709551615), 9: float32(0.1), 10: 0.3, 11: true,
	}
	add := func(id string, value any) {
		_, err := p.Add(sim.Node{ID: id, Parent: "Counters", Value: value, Unit: "°C"})
		must(t, err)
	}
	for kind, value := range values {
		add(fmt.Sprint("t", kind), value)
	}
	add("text", "Öl \"heiß\"")
	add("time", time.UnixMilli(1798216800123))
	b := program.New(t, "location: "+location+"\nsources:\n"+siteSource(p.name, p.Addr())+edgeKeys(broker.Addr(), "n", "primary_host: "+interop.TahuHostID))
	b.Start()
	for kind, value := range values {
		await("birth line1/t%d %[1]d %v °C <nil>", kind, value)
	}
	await(`birth line1/text 12 "Öl \"heiß\"" °C <nil>`)
	await("birth line1/time 13 1798216800123 °C <nil>")
	must(t, p.SetAt("t10", 0.0, time.Time{}, 0x808C0000))
	await("data line1/t10 10 null <nil> 0")
	host.Write("g/n/line1", "t10")
	await(`data /Node Info/Refused Write 12 "a write to line1/t10 is refused: the bridge takes no writes over Sparkplug" <nil> <nil>`)
	if got := program.Run(t, b.Dir, "check").Stdout; !strings.Contains(got, "the primary host tahu is online") {
		t.Errorf("check says:\n%s", got)
	}
	p.Close()
	await("death line1/ 0  <nil> <nil>")
}

func TestMQTTDropsMakeTahuAskForARebirthAndItGetsAll(t *testing.T) {
	t.Parallel()
	acl := filepath.Join(t.TempDir(), "acl")
	must(t, os.WriteFile(acl, []byte("topic readwrite #\n"), 0o600))
	broker, p := interop.StartMosquitto(t, "acl_file "+acl), startPlant(t, "line1", sim.Options{}, 3, nil)
	host, births := newHostReader(p.checker), atomic.Int64{}
	interop.StartTahu(t, broker.Addr(), func(m interop.Metric) {
		if host.read(m); m.Name == "bdSeq" {
			births.Add(1)
		}
	})
	b := program.New(t, "location: "+location+"\nsources:\n"+siteSource(p.name, p.Addr())+edgeKeys(broker.Addr(), "n", "primary_host: "+interop.TahuHostID))
	b.Start()
	p.awaitSubscribed()
	stop := p.run(nil)
	p.awaitDelivered()
	must(t, os.WriteFile(acl, []byte("topic deny spBv1.0/g/DDATA/#\ntopic readwrite #\n"), 0o600))
	broker.Reload()
	born, made := births.Load(), p.checker.Counts().Made
	b.Await("the broker has dropped what the bridge counts as delivered", func(s status.Status) bool { return s.UNS.Delivered > made+30 })
	must(t, os.WriteFile(acl, []byte("topic readwrite #\n"), 0o600))
	broker.Reload()
	wait.Until(t, "Tahu gets a new birth", func() bool { return births.Load() > born })
	stop()
	must(t, p.checker.Await(wait.Patience))
}
