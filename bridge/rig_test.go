package bridge_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge"
	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/spool/spooltest"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
)

const prefix = "umh.v1.acme.line1."

// TestMain runs more tests at once than there are cores, since they mostly wait.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	m.Run()
}

// A rig is a bridge between a simulated plant, whose folder F holds the tags, and a broker.
type rig struct {
	t      *testing.T
	plant  *sim.Server
	cable  *cable.Cable
	broker *broker.Broker
	disk   *spooltest.Disk // nil for the real one
	dir    string
	top    string // further keys of the file
	uns    string // further keys of uns, each after a comma
	name   string // of the source, if not line1
	source string // the source's keys, from tags on

	bridge    *bridge.Bridge
	stop      func()
	stopError error // that Run should end with

	mu       sync.Mutex
	log      strings.Builder
	messages []uns.Message
}

// newRig adds variables with the value 0. It doesn't start the bridge.
func newRig(t *testing.T, o sim.Options, variables ...string) *rig {
	t.Parallel()
	r := &rig{t: t, disk: spooltest.NewDisk(), dir: t.TempDir(), source: "tags: [{folder: 'nsu=urn:plant;s=F'}]"}
	var err error
	r.plant, err = sim.Start(o)
	must(t, err)
	t.Cleanup(r.plant.Close)
	r.cable, err = cable.New(r.plant.Addr())
	must(t, err)
	t.Cleanup(r.cable.Close)
	r.add(sim.Node{ID: "F", Folder: true})
	for _, name := range variables {
		r.add(sim.Node{ID: name, Parent: "F", Value: 0})
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the log:\n%s\ngaps: %+v", r.logged(), r.gaps())
		}
	})
	return r
}

func (r *rig) startBroker(o broker.Options) {
	var err error
	r.broker, err = broker.Start(o)
	must(r.t, err)
	r.t.Cleanup(r.broker.Close)
	options := r.broker.Options()
	if o.Users != nil {
		options.SASL = o.Users[0].SASL
	}
	ctx, cancel := context.WithCancel(context.Background())
	var reading sync.WaitGroup
	reading.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) { // Read fails if the broker is away at its start
			_ = uns.Read(ctx, options, time.Time{}, time.Time{}, func(m uns.Message) error {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.messages = append(r.messages, m)
				return nil
			})
		}
	})
	r.t.Cleanup(func() { cancel(); reading.Wait() })
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) config() (*config.Config, error) {
	text := fmt.Sprintf("location: acme\nuns: {brokers: [%q]%s}\n%s\nsources:\n  - {name: %s, endpoint: 'opc.tcp://%s', security: none, interval: 10ms, %s}\n",
		r.broker.Addr(), r.uns, r.top, cmp.Or(r.name, "line1"), r.cable.Addr(), r.source)
	return config.Parse(filepath.Join(r.dir, "uabridge.yaml"), []byte(text))
}

func (r *rig) start() {
	r.t.Helper()
	if r.broker == nil {
		r.startBroker(broker.Options{Partitions: 1})
	}
	cfg, err := r.config()
	must(r.t, err)
	options := bridge.Options{Log: zerolog.New(r).Level(zerolog.DebugLevel).With().Timestamp().Logger()}
	if r.disk != nil {
		options.Disk = r.disk
	}
	b, err := bridge.New(cfg, options)
	must(r.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- b.Run(ctx) }()
	r.bridge, r.stop = b, sync.OnceFunc(func() {
		cancel()
		if err := <-ended; !errors.Is(err, r.stopError) {
			r.t.Errorf("Run ended with %v", err)
		}
	})
	r.t.Cleanup(r.stop)
}

// run starts the bridge, and waits until the tags' first values have arrived.
func (r *rig) run(tags ...string) {
	r.t.Helper()
	r.start()
	for _, tag := range tags {
		r.await("the first value of "+tag, func() bool { return len(r.on("_raw."+tag)) > 0 })
	}
	r.awaitSource("a guarantee", func(s status.Source) bool { return s.Connected && s.Guarantee != nil })
}

// powerCut ends the bridge with nothing but what it had synced.
func (r *rig) powerCut() {
	r.cable.Cut()
	r.broker.Cut()
	r.disk = r.disk.PowerCut()
	r.stop()
	r.broker.Restore()
	r.cable.Restore()
}

func (r *rig) reload() {
	r.t.Helper()
	must(r.t, r.bridge.Reload(r.config()))
}

func (r *rig) add(node sim.Node) {
	r.t.Helper()
	_, err := r.plant.Add(node)
	must(r.t, err)
}

func (r *rig) set(node string, values ...any) {
	r.t.Helper()
	for _, value := range values {
		must(r.t, r.plant.Set(node, value))
	}
}

// pass changes a tag, and waits for the value. All that was stored before it has then arrived too.
func (r *rig) pass(tag string, value any) {
	r.t.Helper()
	r.set(tag, value)
	r.await(fmt.Sprintf("%s = %v", tag, value), func() bool { return slices.Contains(r.values("_raw."+tag), fmt.Sprint(value)) })
}

func (r *rig) await(what string, holds func() bool) {
	r.t.Helper()
	wait.Until(r.t, what, holds)
}

func (r *rig) awaitSource(what string, holds func(status.Source) bool) (s status.Source) {
	r.t.Helper()
	r.await(what, func() bool {
		sources := r.bridge.Status().Sources
		if len(sources) > 0 {
			s = sources[0]
		}
		return len(sources) > 0 && holds(s)
	})
	return s
}

func (r *rig) awaitProblem(text string) {
	r.t.Helper()
	r.awaitSource("a problem with "+text, func(s status.Source) bool { return strings.Contains(strings.Join(s.TagProblems, "\n"), text) })
}

// on returns a topic's messages, each once.
func (r *rig) on(topic string) (messages []uns.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen := map[string]bool{}
	for _, m := range r.messages {
		if key := m.Topic + string(m.Payload); strings.HasPrefix(m.Topic+".", prefix+topic+".") && !seen[key] {
			messages, seen[key] = append(messages, m), true
		}
	}
	return messages
}

type payload struct {
	MS    int64           `json:"timestamp_ms"`
	Value json.RawMessage `json:"value"`
}

func (r *rig) payloads(topic string) (payloads []payload) {
	for _, m := range r.on(topic) {
		var p payload
		must(r.t, json.Unmarshal(m.Payload, &p))
		payloads = append(payloads, p)
	}
	return payloads
}

func (r *rig) values(topic string) (values []string) {
	for _, p := range r.payloads(topic) {
		values = append(values, string(p.Value))
	}
	return values
}

// expect waits until a topic has as many values as want, which are separated by spaces, and compares.
func (r *rig) expect(topic, want string) {
	r.t.Helper()
	r.await(topic+" = "+want, func() bool { return len(r.on(topic)) >= len(strings.Fields(want)) })
	equal(r.t, topic, strings.Join(r.values(topic), " "), want)
}

func (r *rig) gaps() (gaps []uns.Gap) {
	for _, m := range r.on("_gap") {
		var gap uns.Gap
		must(r.t, json.Unmarshal(m.Payload, &gap))
		gaps = append(gaps, gap)
	}
	return gaps
}

// expectGaps waits until all gaps are sent, and compares their causes.
func (r *rig) expectGaps(causes ...string) []uns.Gap {
	r.t.Helper()
	r.await(fmt.Sprint("the gaps ", causes), func() bool { return len(r.gaps()) >= max(len(causes), len(r.bridge.Status().Gaps)) })
	var got []string
	for _, gap := range r.gaps() {
		got = append(got, gap.Cause)
	}
	equal(r.t, "gaps", got, causes)
	return r.gaps()
}

// setLost changes the tag a while its value can't get through, and returns a check that a gap covers it.
func (r *rig) setLost(value any) (covered func(uns.Gap)) {
	const node = "a"
	at := time.Now()
	must(r.t, r.plant.SetAt(node, value, at, sim.Good))
	time.Sleep(2 * time.Millisecond) // the next value gets a timestamp of its own
	return func(gap uns.Gap) {
		r.t.Helper()
		if ms := at.UnixMilli(); ms < gap.FromMS || ms > gap.UntilMS || gap.Tags != nil && !slices.Contains(gap.Tags, node) {
			r.t.Errorf("%s at %d is outside %+v", node, ms, gap)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Fatalf("%q is not in %q", want, text)
	}
}
