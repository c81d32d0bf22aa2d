package exchange_test

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/deliver"
	"github.com/uabridge/uabridge/bridge/internal/exchange"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/station"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/kafka"
)

const (
	patience = 2 * time.Minute
	line1    = "umh.v1.acme.line1."
	requests = line1 + "_request.part_release"
	replies  = line1 + "_reply.part_release"
	records  = line1 + "_record.part_finished"
)

// The MES approves the good parts and not the bad one.
var good, good2, bad = findPart("a", true), findPart("b", true), findPart("c", false)

func findPart(prefix string, approved bool) string {
	for n := 0; ; n++ {
		if part := fmt.Sprint(prefix, n); station.Approves(part) == approved {
			return part
		}
	}
}

func keyOf(part string) string { return fmt.Sprintf("[%q,%d]", part, station.Number) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig is a station, a broker and an MES, with an exchange between them over several lives.
type rig struct {
	*testing.T
	ctx     context.Context
	plc     *sim.Server
	machine *station.Station
	kafka   *broker.Broker
	mes     *station.MES
	cables  []*cable.Cable // to the PLC and to the MES
	disk    *spooltest.Disk
	life    atomic.Pointer[life]
	onWrite atomic.Pointer[func(node string, value any)]
}

// A life is an exchange with its spool and forwarder, from one start to its end.
type life struct {
	*exchange.Exchange
	spool  *spool.Spool
	client *opcua.Client
	end    func()
}

func newRig(t *testing.T) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, disk: spooltest.NewDisk()}
	var err error
	r.plc, err = sim.Start(sim.Options{})
	must(t, err)
	t.Cleanup(r.plc.Close)
	_, err = station.Add(r.plc)
	must(t, err)
	r.machine = station.On(r)
	r.plc.OnWrite(func(node string, value any) {
		if hook := r.onWrite.Load(); hook != nil {
			(*hook)(strings.TrimPrefix(node, "Station."), value)
		}
		r.machine.Scan()
	})
	r.kafka, err = broker.Start(broker.Options{Partitions: 1})
	must(t, err)
	t.Cleanup(r.kafka.Close)
	r.mes, err = station.StartMES()
	must(t, err)
	t.Cleanup(r.mes.Close)
	for _, target := range []string{r.plc.Addr(), strings.TrimPrefix(r.mes.URL, "http://")} {
		c, err := cable.New(target)
		must(t, err)
		t.Cleanup(c.Close)
		r.cables = append(r.cables, c)
	}
	r.mes.URL = "http://" + r.cables[1].Addr()
	return r
}

// Get and Set make the rig the machine's PLC, which notifies the exchange as a subscription would.
func (r *rig) Get(node string) (any, error) { return r.plc.Get(node) }

func (r *rig) Set(node string, value any) error {
	err := r.plc.Set(node, value)
	if l := r.life.Load(); l != nil && (node == "Station.Ask" || node == "Station.Finished") {
		l.Wake("line1")
	}
	return err
}

// set takes the station's nodes and their values in turn.
func (r *rig) set(pairs ...any) {
	r.Helper()
	for i := 0; i < len(pairs); i += 2 {
		must(r, r.Set(fmt.Sprint("Station.", pairs[i]), pairs[i+1]))
	}
}

func (r *rig) get(name string) any {
	value, err := r.Get("Station." + name)
	if err != nil {
		r.Error(err)
	}
	return value
}

func (r *rig) await(name string, value any) {
	r.Helper()
	wait.Until(r, fmt.Sprint(name, " is ", value), func() bool { return r.get(name) == value })
}

func (r *rig) raise(trigger, part string) {
	r.set("Part", part, "Station", int32(station.Number), trigger, true)
}

// source is a configuration's list of sources, with flows as the keys of line1.
func (r *rig) source(flows string) string {
	return fmt.Sprintf("sources:\n  - name: line1\n    endpoint: opc.tcp://%s\n    security: none\n%s", r.cables[0].Addr(), flows)
}

func (r *rig) whole() string {
	return r.source(station.SourceYAML()) + r.mes.CallsYAML("acme", "line1")
}

// start begins a life on the rig's disk, and connects line1.
func (r *rig) start(yaml string) *life {
	r.Helper()
	dir := r.TempDir()
	cfg, err := config.Parse(filepath.Join(dir, "uabridge.yaml"),
		fmt.Appendf(nil, "location: acme\ndata_dir: data\nuns: {brokers: [%q]}\n%s", r.kafka.Addr(), yaml))
	must(r, err)
	log := zerolog.New(zerolog.NewTestWriter(r)).Level(zerolog.WarnLevel)
	l := &life{}
	l.spool, err = spool.Open(spool.Options{Dir: "spool", MaxSize: 16 << 20, Disk: r.disk})
	must(r, err)
	ctx, cancel := context.WithCancel(r.ctx)
	var delivering sync.WaitGroup
	delivering.Go(func() {
		o := deliver.Options{Config: cfg, Destination: kafka.New(cfg.UNS.Options(), 0), Status: func() status.Status { return status.Status{} }}
		_ = deliver.New(l.spool, l.spool.Reader(spool.MainReader), zerolog.Nop()).Run(ctx, o)
	})
	l.Exchange = exchange.Start(ctx, cfg, l.spool, log)
	l.end = sync.OnceFunc(func() {
		l.Stop()
		cancel()
		delivering.Wait()
		if l.client != nil {
			_ = l.client.Close(ctx)
		}
		_ = l.spool.Close()
	})
	r.Cleanup(l.end)
	r.life.Store(l)
	if len(cfg.Sources) > 0 {
		l.client, err = opcua.Connect(ctx, cfg.Sources[0].Options())
		must(r, err)
		l.Connected("line1", l.client)
	}
	return l
}

// cutPower takes the box off the network and then returns what its disk is left with. In this
// order nobody has heard of anything that came after the cut.
func (r *rig) cutPower() *spooltest.Disk {
	r.kafka.Cut()
	for _, c := range r.cables {
		c.Cut()
	}
	return r.disk.PowerCut()
}

func (r *rig) reboot(disk *spooltest.Disk, yaml string) *life {
	r.Helper()
	r.life.Load().end()
	r.kafka.Restore()
	for _, c := range r.cables {
		c.Restore()
	}
	r.disk = disk
	return r.start(yaml)
}

// awaitTwoPolls returns once the exchange has read the signals twice more, so that it has acted on them.
func (r *rig) awaitTwoPolls() {
	r.Helper()
	for range 8 { // more than the Reads of two rounds
		reads := r.plc.Stats().Requests["Read"]
		r.life.Load().Wake("line1")
		wait.Until(r, "a Read", func() bool { return r.plc.Stats().Requests["Read"] > reads })
	}
}

func (r *rig) publish(topic, key, payload string) {
	r.Helper()
	r.publishAll(topic, [][2]string{{key, payload}})
}

// publishAll sends messages that are each a key, or "" for none, and a payload.
func (r *rig) publishAll(topic string, messages [][2]string) {
	r.Helper()
	var all []uns.Message
	for _, m := range messages {
		var headers []uns.Header
		if m[0] != "" {
			headers = []uns.Header{{Key: uns.HeaderIdempotencyKey, Value: []byte(m[0])}}
		}
		all = append(all, uns.Message{Topic: topic, Payload: []byte(m[1]), Headers: headers})
	}
	must(r, kafka.Publish(r.ctx, r.kafka.Options(), all...))
}

// A seen message has its payload decoded.
type seen struct {
	uns.Message
	key    string
	fields map[string]any
}

// read returns a topic's messages, once there are at least that many.
func (r *rig) read(topic string, least int) (all []seen) {
	r.Helper()
	wait.Until(r, fmt.Sprint(least, " messages on ", topic), func() bool {
		all = nil
		must(r, uns.Read(r.ctx, r.kafka.Options(), time.Time{}, time.Now().Add(time.Hour), func(m uns.Message) error {
			if m.Topic == topic {
				s := seen{Message: m, key: string(m.Header(uns.HeaderIdempotencyKey))}
				_ = json.Unmarshal(m.Payload, &s.fields) // some tests publish garbage
				all = append(all, s)
			}
			return nil
		}))
		return len(all) >= least
	})
	return all
}

func (r *rig) flow(name string) status.Flow {
	for _, f := range r.life.Load().Status().Flows {
		if f.Name == name {
			return f
		}
	}
	r.Fatalf("the status has no flow %s", name)
	return status.Flow{}
}

func (r *rig) awaitResult(flow, result string, count int64) {
	r.Helper()
	wait.Until(r, fmt.Sprint(flow, " has ", count, " × ", result), func() bool { return r.flow(flow).Results[result] >= count })
}

func (r *rig) awaitProblem(flow, words string) {
	r.Helper()
	wait.Until(r, flow+" has the problem "+words, func() bool { return strings.Contains(r.flow(flow).Problem, words) })
}

// work takes a part through the station, and checks its answer.
func (r *rig) work(part string) {
	r.Helper()
	answer, err := r.machine.Work(r.ctx, part, 12.5)
	must(r, err)
	if answer.Approved != station.Approves(part) {
		r.Errorf("part %s got the answer %v", part, answer.Approved)
	}
}

// aside returns what the spool has set aside as unreadable.
func (r *rig) aside() (all []string) {
	must(r, r.life.Load().spool.Export(func(e spool.Exported) error {
		if e.Unreadable != nil {
			all = append(all, string(e.Unreadable))
		}
		return nil
	}))
	return all
}
