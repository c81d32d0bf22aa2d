package check

import (
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns/broker"
)

const patience = time.Minute

// TestMain runs more tests at once than there are cores: they mostly wait for keep-alives.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8")
	m.Run()
}

// site is a simulated plant with a broker.
type site struct {
	*testing.T
	plant  *sim.Server
	broker *broker.Broker
	dir    string
	listen string // of the status page; nothing is there unless a test puts it
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSite(t *testing.T, o sim.Options, nodes ...sim.Node) *site {
	t.Helper()
	t.Parallel()
	return startSite(t, o, nodes...)
}

// startSite is for a test that needs more than one.
func startSite(t *testing.T, o sim.Options, nodes ...sim.Node) *site {
	t.Helper()
	plant, err := sim.Start(o)
	must(t, err)
	t.Cleanup(plant.Close)
	oven := []sim.Node{
		{ID: "Oven", Folder: true},
		{ID: "Oven.Temperature", Name: "Temperature", Parent: "Oven", Value: 0.0},
		{ID: "Oven.Pressure", Name: "Pressure", Parent: "Oven", Value: 0.0},
	}
	for _, node := range append(oven, nodes...) {
		_, err := plant.Add(node)
		must(t, err)
	}
	b, err := broker.Start(broker.Options{})
	must(t, err)
	t.Cleanup(b.Close)
	return &site{T: t, plant: plant, broker: b, dir: t.TempDir(), listen: deadEnd(t)}
}

// deadEnd returns an address of the test's own that hangs up on everyone.
func deadEnd(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

const wholeOven = "    tags: [{folder: ns=2;s=Oven}]\n"

// config completes the source line1 with rest, which starts on line 8.
func (s *site) config(rest string) *config.Config {
	s.Helper()
	cfg, err := config.Parse(filepath.Join(s.dir, "uabridge.yaml"), fmt.Appendf(nil, `location: acme
uns: {brokers: ['%s']}
http: {listen: '%s'}
sources:
  - name: line1
    endpoint: %s
    security: none
%s`, s.broker.Addr(), s.listen, s.plant.Endpoint(), rest))
	must(s, err)
	return cfg
}

// check is Run, with less time for counting values.
func (s *site) check(rest string) Report {
	s.Helper()
	return (&checker{cfg: s.config(rest), span: 50 * time.Millisecond}).run(s.Context())
}

// expect wants a finding of a level that holds each of the texts, in its place or its text.
func expect(t testing.TB, r Report, level Level, texts ...string) {
	t.Helper()
	for _, f := range findings(r, level) {
		found := 0
		for _, text := range texts {
			if strings.Contains(f.At+": "+f.Text, text) {
				found++
			}
		}
		if found == len(texts) {
			return
		}
	}
	t.Errorf("no %s with %q in %s", level, texts, show(r))
}

func findings(r Report, level Level) (found []Finding) {
	for _, part := range r.Parts {
		for _, f := range part.Findings {
			if f.Level == level {
				found = append(found, f)
			}
		}
	}
	return found
}

func show(r Report) []byte {
	text, _ := json.MarshalIndent(r, "", " ")
	return text
}
