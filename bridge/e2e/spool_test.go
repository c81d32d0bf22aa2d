package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/promise"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
)

type exportedLine struct {
	State, Topic, Reason string
	Payload              json.RawMessage
	Headers              map[string]string
}

// succeed runs a command on the bridge's folder, and returns its output.
func succeed(t *testing.T, b *program.Bridge, args ...string) string {
	t.Helper()
	result := program.Run(t, b.Dir, args...)
	if result.Status != 0 {
		t.Fatalf("uabridge %s: %+v", args, result)
	}
	return result.Stdout
}

func export(t *testing.T, b *program.Bridge, flags ...string) (lines []exportedLine) {
	t.Helper()
	for text := range strings.Lines(succeed(t, b, append([]string{"spool", "export"}, flags...)...)) {
		var line exportedLine
		must(t, json.Unmarshal([]byte(text), &line))
		lines = append(lines, line)
	}
	return lines
}

func TestExportCarriesOffTheWholeBacklogAndKeepsIt(t *testing.T) {
	t.Parallel()
	const steps = 20
	p, kafka, yaml := startSite(t)
	kafka.Cut()
	b := program.New(t, yaml)
	b.Start()
	p.awaitSubscribed()
	for range steps {
		p.step()
	}
	wait.Until(t, "all is acknowledged", func() bool { return p.Stats().AcknowledgedValues == p.checker.Counts().Made })

	running := succeed(t, b, "spool", "export")
	b.Kill()
	if killed := succeed(t, b, "spool", "export"); killed != running {
		t.Errorf("the running bridge exports\n%s\nand the killed one\n%s", running, killed)
	}
	carried := promise.New()
	carried.Counters(counterTopics(p.name, len(p.variables)), 0).Reached(steps)
	for _, line := range export(t, b) {
		if line.State != "waiting" || line.Headers[uns.HeaderPosition] == "" {
			t.Errorf("exported: %+v", line)
		}
		carried.Read(uns.Message{Topic: line.Topic, Payload: line.Payload})
	}
	must(t, carried.Err())

	kafka.Restore()
	b.Start()
	must(t, p.checker.Await(wait.Patience))
}

func TestRetryDeliversWhatWasRejectedOnceTheBrokerTakesIt(t *testing.T) {
	t.Parallel()
	for name, running := range map[string]bool{"while it runs": true, "while it is stopped": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			retryRejected(t, running)
		})
	}
}

func retryRejected(t *testing.T, running bool) {
	p := startPlant(t, "line1", sim.Options{}, 1, noise(50_000))
	site := func(settings map[string]string) (*broker.Broker, string) {
		kafka, err := broker.Start(broker.Options{Partitions: 1, Settings: settings})
		must(t, err)
		t.Cleanup(kafka.Close)
		return kafka, siteConfig(kafka.Addr(), uns.DefaultTopic, siteSource(p.name, p.Addr()))
	}
	_, strict := site(map[string]string{"max.message.bytes": "20000"})
	b := program.New(t, strict)
	b.Start()
	b.Await("the rejection is announced", func(s status.Status) bool {
		return len(s.Gaps) == 1 && s.Spool.Backlog+s.Spool.UrgentBacklog == 0
	})
	lines := export(t, b)
	if len(lines) != 1 || lines[0].State != "rejected" || !strings.Contains(lines[0].Reason, "max.message.bytes") {
		t.Fatalf("exported: %.200v", lines)
	}

	b.Stop()
	kafka, fixed := site(nil)
	follow(t, p.checker, kafka.Options())
	if b.Configure(fixed); running {
		b.Start()
	}
	if out := succeed(t, b, "spool", "retry"); out != "Rejected messages queued again: 1\n" {
		t.Errorf("retry printed %q", out)
	}
	var again struct{ Queued *int }
	if must(t, json.Unmarshal([]byte(succeed(t, b, "spool", "retry", "--json")), &again)); again.Queued == nil || *again.Queued != 0 {
		t.Errorf("a second retry queued %v", again.Queued)
	}
	if !running {
		b.Start()
	}
	must(t, p.checker.Await(wait.Patience))
	wait.Until(t, "nothing is left to export", func() bool { return len(export(t, b)) == 0 })
}

func TestTheSpoolCommandsMakeNoSpoolWhereThereIsNone(t *testing.T) {
	t.Parallel()
	_, _, yaml := startSite(t)
	b := program.New(t, yaml)
	for _, command := range []string{"export", "retry"} {
		if result := program.Run(t, b.Dir, "spool", command); result.Status != 1 || result.Stdout != "" || !strings.Contains(result.Stderr, "no spool") {
			t.Errorf("spool %s: %+v", command, result)
		}
	}
	if _, err := os.Stat(filepath.Join(b.Dir, "data")); !os.IsNotExist(err) {
		t.Errorf("the data folder was made: %v", err)
	}
}

func TestAFlippedBitInTheSpoolIsRepairedUnaidedAndAnnounced(t *testing.T) {
	t.Parallel()
	p, kafka, yaml := startSite(t)
	kafka.Cut()
	b := program.New(t, yaml)
	b.Start()
	p.awaitSubscribed()
	for range 20 { // each in a commit of its own
		p.step()
		wait.Until(t, "all is acknowledged", func() bool { return p.Stats().AcknowledgedValues == p.checker.Counts().Made })
	}
	b.Kill()
	folder := filepath.Join(b.Dir, "data", "spool")
	logs, err := filepath.Glob(filepath.Join(folder, "db", "*.log"))
	must(t, err)
	data, err := os.ReadFile(logs[len(logs)-1])
	must(t, err)
	data[len(bytes.TrimRight(data, "\x00"))*3/4] ^= 1 // zeros are written ahead of the log's end
	must(t, os.WriteFile(logs[len(logs)-1], data, 0o600))

	p.checker.Allow("spool_damaged", time.Time{}, time.Time{})
	kafka.Restore()
	b.Start()
	wait.Until(t, "the gap", func() bool { return len(p.checker.Gaps()) > 0 })
	wait.Until(t, "all commits but one arrive", func() bool { c := p.checker.Counts(); return c.Delivered >= c.Made-3 })
	must(t, p.checker.Await(wait.Patience))
	if kept, err := os.ReadDir(filepath.Join(folder, "damaged")); len(kept) == 0 {
		t.Errorf("the damaged file isn't kept: %v", err)
	}
}
