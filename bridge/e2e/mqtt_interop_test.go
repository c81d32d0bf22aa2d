//go:build interop

package e2e

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/internal/promise"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/spool/spooltest"
	"github.com/uabridge/uabridge/uns"
)

var (
	mqttRounds = flag.Int("mqtt-rounds", 1, "how often TestMQTTAndSparkplugKeepThePromise goes through its faults")
	mqttHour   = flag.Int("mqtt-hour", 3600, "how often each tag changes in its hour of backlog")
)

// A hostReader shows the checker what Tahu has accepted. Births and live values may overtake a
// backlog, so those are held back until their turn. Historical ones have to come in order by themselves.
type hostReader struct {
	checker *promise.Checker
	mu      sync.Mutex
	next    map[string]int // by topic: the count that is due
	held    map[string]map[int]uns.Message
	from    map[string]string // by device: the start of its complete span
}

func newHostReader(checker *promise.Checker) *hostReader {
	return &hostReader{checker: checker, next: map[string]int{}, held: map[string]map[int]uns.Message{}, from: map[string]string{}}
}

func (r *hostReader) read(m interop.Metric) {
	r.mu.Lock()
	defer r.mu.Unlock()
	topic := func(contract, name string) string {
		return uns.Topic{Location: location + "." + m.Device, Contract: contract, Name: name}.String()
	}
	switch value := string(m.Value); {
	case m.Name == "_heartbeat/complete_from":
		r.from[m.Device] = value
	case m.Name == "_heartbeat/complete_until":
		r.checker.Read(uns.Message{
			Topic:   topic(uns.ContractHeartbeat, uns.HeartbeatName),
			Payload: fmt.Appendf(nil, `{"complete_from_ms":%s,"complete_until_ms":%s}`, r.from[m.Device], value),
		})
	case value == "null" || m.Device == "" || m.Verb == "death":
	case m.Name == "_gap": // none is allowed, so its topic needn't be right
		payload, _ := strconv.Unquote(value)
		r.checker.Read(uns.Message{Topic: topic(uns.ContractGap, "any"), Payload: []byte(payload)})
	case !strings.HasPrefix(m.Name, "_"):
		count, _ := strconv.ParseFloat(value, 64)
		r.readCount(topic(uns.ContractRaw, m.Name), int(count), m)
	}
}

func (r *hostReader) readCount(topic string, count int, m interop.Metric) {
	message := uns.Message{Topic: topic, Payload: uns.AppendValue(nil, m.MS, strconv.AppendInt(nil, int64(count), 10))}
	if r.held[topic] == nil {
		r.held[topic] = map[int]uns.Message{}
	}
	if count > r.next[topic] && !m.Historical {
		r.held[topic][count] = message
		return
	}
	for ok := true; ok; message, ok = r.held[topic][count] {
		r.checker.Read(message)
		delete(r.held[topic], count)
		r.next[topic] = max(r.next[topic], count+1)
		count = r.next[topic]
	}
}

func cableTo(t testing.TB, addr string) *cable.Cable {
	c, err := cable.New(addr)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

// Two bridges send to each broker, as MQTT and as Sparkplug. One is a process that is killed, and
// the other runs on a disk that loses power. mosquitto_sub and Tahu each have a checker, which allows no gap.
func TestMQTTAndSparkplugKeepThePromise(t *testing.T) {
	for name, startBroker := range map[string]func(testing.TB) *interop.MQTTBroker{
		"Mosquitto": func(t testing.TB) *interop.MQTTBroker { return interop.StartMosquitto(t) }, "HiveMQ": interop.StartHiveMQ,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := startMQTTWorld(t, startBroker(t))
			for range *mqttRounds {
				w.crash()
				w.silence()
				w.restart("Tahu is killed", w.tahu.Kill, w.tahu.Start)
				w.restart("the broker is stopped", w.broker.Stop, w.broker.Start)
				w.restart("the broker is killed", w.broker.Kill, w.broker.Start)
			}
			w.hourOfBacklog()
			for name, checker := range w.checkers {
				if err := checker.Await(wait.Patience); err != nil {
					t.Errorf("%s: %v", name, err)
				}
				wait.Until(t, name+" hears that all is complete", func() bool {
					_, killed := checker.Complete(counterTopics("killed", 1)[0])
					_, powered := checker.Complete(counterTopics("powered", 1)[0])
					return killed && powered
				})
				t.Logf("%s: %+v", name, checker.Counts())
			}
		})
	}
}

type mqttWorld struct {
	t        *testing.T
	broker   *interop.MQTTBroker
	tahu     *interop.Tahu
	uplink   *cable.Cable
	plants   []*plant
	stops    []func()
	checkers map[string]*promise.Checker
	killed   *program.Bridge
	powerCut func()
}

func startMQTTWorld(t *testing.T, broker *interop.MQTTBroker) *mqttWorld {
	w := &mqttWorld{t: t, broker: broker, uplink: cableTo(t, broker.Addr())}
	subscriber := promise.New()
	host := newHostReader(promise.New())
	w.checkers = map[string]*promise.Checker{"mosquitto_sub": subscriber, "Tahu": host.checker}
	for _, name := range []string{"killed", "powered"} {
		p := startPlant(t, name, sim.Options{}, 4, nil)
		p.addChecker(subscriber)
		p.addChecker(host.checker)
		w.plants = append(w.plants, p)
	}
	broker.Subscribe("umh/v1/#", func(p interop.Publication) {
		subscriber.Read(uns.Message{Topic: strings.ReplaceAll(p.Topic, "/", "."), Payload: []byte(p.Payload)})
	})
	w.tahu = interop.StartTahu(t, broker.Addr(), host.read)
	yaml := func(name, server, broker string) string {
		return fmt.Sprintf("location: %s\nheartbeat: 300ms\nsources:\n%s%s%s",
			location, siteSource(name, server), mqttKeys(broker, ""), edgeKeys(broker, name, "primary_host: "+interop.TahuHostID))
	}
	w.killed = program.New(t, yaml("killed", w.plants[0].Addr(), w.uplink.Addr()))
	w.killed.Start()

	cables := []*cable.Cable{cableTo(t, w.plants[1].Addr()), cableTo(t, w.uplink.Addr())}
	cfg, disk, log := parseConfig(t, yaml("powered", cables[0].Addr(), cables[1].Addr())), spooltest.NewDisk(), zerolog.New(newJournal(t))
	box := startBoot(cfg, disk, log)
	t.Cleanup(func() { must(t, box.stop()) })
	w.powerCut = func() {
		for _, c := range cables { // a box without power says nothing more
			c.Cut()
		}
		disk = disk.PowerCut()
		must(t, box.stop())
		for _, c := range cables {
			c.Restore()
		}
		box = startBoot(cfg, disk, log)
	}
	for _, p := range w.plants {
		p.awaitSubscribed()
		w.stops = append(w.stops, p.run(nil))
	}
	w.awaitFlow("the start")
	return w
}

// awaitFlow waits until both consumers have as many values as there are now.
func (w *mqttWorld) awaitFlow(after string) {
	w.t.Helper()
	began := time.Now()
	for name, checker := range w.checkers {
		made := checker.Counts().Made + 40
		wait.Until(w.t, name+" catches up after "+after, func() bool { return checker.Counts().Delivered >= made })
	}
	w.t.Logf("after %s, all had caught up in %s", after, time.Since(began).Round(time.Millisecond))
}

func (w *mqttWorld) crash() {
	for range 2 {
		w.killed.Kill()
		w.killed.Start()
		w.powerCut()
		w.awaitFlow("a kill and a power cut")
	}
}

// silence lasts until the bridge has noticed it.
func (w *mqttWorld) silence() {
	w.uplink.Silence()
	w.killed.Await("the silence is noticed", func(s status.Status) bool {
		return strings.Contains(destination(s, "plant").Problem, "silent") && strings.Contains(destination(s, "scada").Problem, "silent")
	})
	w.uplink.Restore()
	w.awaitFlow("a silent cable")
}

func (w *mqttWorld) restart(what string, end, start func()) {
	end()
	start()
	w.awaitFlow(what)
}

// hourOfBacklog also stops the plants.
func (w *mqttWorld) hourOfBacklog() {
	w.uplink.Cut()
	var making sync.WaitGroup
	for i, p := range w.plants {
		w.stops[i]()
		making.Go(func() {
			for range *mqttHour { // no faster than the timestamps can rise
				p.step()
				time.Sleep(time.Millisecond)
			}
		})
	}
	making.Wait()
	w.uplink.Restore()
	w.t.Log("the hour's backlog is made")
}
