//go:build interop

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/internal/promise"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
)

var stackKills = flag.Int("kills", 5, "how often the bridge is killed in front of each independent server")

// TestIndependentServersIntoKafka has one broker, which takes long to start, for all its parts.
func TestIndependentServersIntoKafka(t *testing.T) {
	program.Path(t) // built first, since open62541 runs for ten minutes at most
	kafka := interop.StartKafka(t)
	t.Run("kills and cuts", func(t *testing.T) { testStacks(t, kafka) })
	t.Run("outage", func(t *testing.T) { testOutage(t, kafka) })
}

// A stackLine is an independent server with a bridge and a Kafka topic of its own.
type stackLine struct {
	t        *testing.T
	name     string
	tags     int
	server   *interop.Server
	cable    *cable.Cable
	bridge   *program.Bridge
	checker  *promise.Checker
	counters *promise.Counters
}

// startStackLine returns a line whose counters are subscribed, and still stand at 0.
func startStackLine(t *testing.T, kafka *interop.Kafka, name string, stack interop.Stack, o interop.ServerOptions, more string) *stackLine {
	t.Helper()
	o.Paused = true
	l := &stackLine{t: t, name: name, tags: o.Counters, server: interop.StartServer(t, stack, o), checker: promise.New()}
	l.cable = layCable(t, l.server.Addr)
	l.counters = l.checker.Counters(counterTopics("line1", l.tags), 0)
	var keys []string
	if o.SecureOnly {
		keys = []string{"username: " + o.Username, "password: " + o.Password}
	}
	l.bridge = program.New(t, siteConfig(kafka.Addr(), name, siteSource("line1", l.cable.Addr(), keys...)+more))
	if o.SecureOnly { // from a file, since open62541 then shows its certificate to no stranger
		must(t, os.WriteFile(filepath.Join(l.bridge.Dir, "server.der"), l.server.Certificate.DER, 0o600))
		succeed(t, l.bridge, "trust", "accept", "line1", "--file", "server.der", "--yes")
	}
	l.bridge.Start()
	l.awaitValues(l.tags)
	return l
}

// awaitValues waits until the running process has stored that many further values.
func (l *stackLine) awaitValues(n int) {
	l.t.Helper()
	l.bridge.Await(l.name+" collects", func(s status.Status) bool { return s.Sources[0].Values >= int64(n) })
}

// awaitCollecting waits until the bridge stores a further value.
func (l *stackLine) awaitCollecting() {
	l.t.Helper()
	now := time.Now().UnixMilli()
	l.bridge.Await(l.name+" collects", func(s status.Status) bool {
		return s.Sources[0].Connected && s.Sources[0].LastValueMS > now
	})
}

// finish stops the counters and the bridge, and judges the topic as kcat reads it.
func (l *stackLine) finish(kafka *interop.Kafka) []interop.Record {
	l.t.Helper()
	count := l.server.Pause()
	l.counters.Reached(count)
	follow(l.t, l.checker, uns.Options{Brokers: []string{kafka.Addr()}, Topic: l.name})
	if err := l.checker.Await(wait.Patience); err != nil {
		l.t.Errorf("%s: %v", l.name, err)
	}
	l.bridge.Await(l.name+" is drained", func(s status.Status) bool { return s.Spool.Backlog+s.Spool.UrgentBacklog == 0 })
	l.bridge.Stop()

	records, second := kafka.Read(l.name), promise.New()
	second.Counters(counterTopics("line1", l.tags), 0).Reached(count)
	for _, record := range records {
		second.Read(uns.Message{Topic: record.Key, Payload: []byte(record.Payload), Offset: record.Offset})
	}
	if err := second.Err(); err != nil {
		l.t.Errorf("%s, as kcat reads it: %v", l.name, err)
	}
	l.t.Logf("%s: %+v", l.name, second.Counts())
	return records
}

// testOutage stops Kafka for 30 s under 10,000 values a second, and kills the bridge meanwhile.
func testOutage(t *testing.T, kafka *interop.Kafka) {
	const tags = 1000
	l := startStackLine(t, kafka, "outage", interop.NodeOPCUA, interop.ServerOptions{Counters: tags}, "")
	l.server.Resume()
	l.bridge.Await("values are delivered", func(s status.Status) bool { return s.UNS.Delivered > 50*tags })

	kafka.Stop()
	back := time.After(30 * time.Second)
	l.bridge.Await("a backlog builds up", func(s status.Status) bool { return s.Spool.Backlog > 100*tags && !s.Delivering })
	l.bridge.Kill()
	l.bridge.Start()
	if backlog := l.bridge.Status().Spool.Backlog; backlog <= 100*tags {
		t.Errorf("only %d values of the backlog outlived the kill", backlog)
	}
	<-back
	kafka.Start()
	l.bridge.Await("the backlog drains", func(s status.Status) bool { return s.Delivering && s.Spool.Backlog < 10*tags })

	l.finish(kafka)
	usage := l.bridge.Usage()
	t.Logf("%.1f µs of CPU a value; peak memory %.1f MB",
		float64(usage.CPU.Microseconds())/float64(l.checker.Counts().Made), float64(usage.PeakBytes)/1e6)
}

// testStacks puts each stack, open and secured, through kills of the bridge, a cut of 10 s and a
// kill of Kafka. No gap is allowed.
func testStacks(t *testing.T, kafka *interop.Kafka) {
	var lines []*stackLine
	for _, stack := range interop.Stacks {
		open := interop.ServerOptions{Counters: 20}
		if stack == interop.Open62541 {
			open.Rate = 2 // its queues hold 100
		}
		secured := open
		secured.SecureOnly, secured.Username, secured.Password = true, "operator", "s3cret"
		lines = append(lines,
			startStackLine(t, kafka, string(stack), stack, open, "    events: [{node: i=2253, name: server}]\n"),
			startStackLine(t, kafka, string(stack)+"-secured", stack, secured, ""))
	}
	each := func(do func(*stackLine)) {
		var running sync.WaitGroup
		for _, l := range lines {
			running.Go(func() { do(l) })
		}
		if running.Wait(); t.Failed() {
			t.FailNow()
		}
	}
	each(func(l *stackLine) {
		l.server.Resume()
		l.killRepeatedly(*stackKills)
		l.cable.Cut()
		time.Sleep(10 * time.Second)
		l.cable.Restore()
		l.awaitCollecting()
	})
	kafka.Kill()
	each(func(l *stackLine) {
		l.bridge.Await("a backlog builds up", func(s status.Status) bool { return s.Spool.Backlog > 5*int64(l.tags) })
	})
	kafka.Start()
	each(func(l *stackLine) {
		if records := l.finish(kafka); !strings.HasSuffix(l.name, "-secured") {
			l.checkEvents(records)
		}
	})
}

// killRepeatedly kills the bridge at any point of its round, and leaves it down for up to a second.
func (l *stackLine) killRepeatedly(kills int) {
	for range kills {
		l.awaitCollecting()
		time.Sleep(rand.N(500 * time.Millisecond))
		l.bridge.Kill()
		time.Sleep(rand.N(time.Second))
		l.bridge.Start()
	}
	l.awaitCollecting()
}

// checkEvents wants the server's events, one a second, to arrive without a hole and in order.
func (l *stackLine) checkEvents(records []interop.Record) {
	last := 0
	for _, record := range records {
		var event struct{ Message string }
		var n int
		if !strings.Contains(record.Key, "._event.") {
			continue
		}
		must(l.t, json.Unmarshal([]byte(record.Payload), &event))
		if _, err := fmt.Sscanf(event.Message, "event %d", &n); err != nil {
			continue // an alarm
		}
		if n > last+1 {
			l.t.Errorf("%s: event %d follows event %d", l.name, n, last)
		}
		last = max(last, n)
	}
	if last < 10 {
		l.t.Errorf("%s: only %d events arrived", l.name, last)
	}
}
