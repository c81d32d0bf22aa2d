package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/bridge/verdict"
	"github.com/uabridge/uabridge/bridge/web"
)

// fixedStatus is a bridge that always says the same.
type fixedStatus status.Status

func (f fixedStatus) Status() status.Status { return status.Status(f) }
func (fixedStatus) Day() status.Day         { return status.Day{} }

func (fixedStatus) Tags(status.TagQuery) status.TagPage { return status.TagPage{} }

func healthyStatus() fixedStatus {
	const now = 1_800_000_000_000
	return fixedStatus{
		Version: "1.2.3", Location: "acme.press", NowMS: now, UptimeSeconds: 7200, Collecting: true, Delivering: true,
		Sources: []status.Source{{
			Name: "line1", Connected: true, SinceMS: now - 600_000, Tags: 1200, BadTags: 2, ValuesPerSecond: 999.7, Shifted: 31,
			Backfill: status.Backfill{Values: 2500, State: status.BackfillWaiting, Recovered: []status.Recovered{
				{Location: "acme.press.line1", Cause: "server_overflow", FromMS: now - 60_000, UntilMS: now - 40_000, Values: 2400, Tags: 12},
			}},
			CompleteUntilMS: now - 5000, ProvenMS: now,
			SkewSeconds: -5, Guarantee: &status.Guarantee{Sentence: "no loss for 120 s"}, Warnings: []string{"try timestamp: server"},
		}},
		Spool: status.Spool{Backlog: 4500, OldestAgeSeconds: 4.5, HoursLeft: new(36.6), Bytes: 3 << 20, MaxBytes: 2 << 30, CatchUpSeconds: new(9.0)},
		UNS:   status.UNS{Connected: true, Topic: "umh.messages", Brokers: []string{"umh.example:9092"}},
		Gaps: []status.Gap{
			{Source: "line1", Cause: "message_lost", FromMS: now - 9_000_000, UntilMS: now - 8_997_000, Values: new(int64(7)), Sent: true},
		},
		GapsByCause: map[string]int64{"message_lost": 1},
		Exchange: status.Exchange{Flows: []status.Flow{
			{Kind: "write", Source: "line1", Name: "setpoint", Results: map[string]int64{"applied": 8, "refused": 1}},
		}},
	}
}

// serveStatus returns the server, and a status command whose configuration leads to it.
func serveStatus(t *testing.T, s fixedStatus, password string) (*web.Server, string) {
	t.Helper()
	server, err := web.Start(config.HTTP{Listen: "127.0.0.1:0", Password: password}, web.Options{Bridge: s})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	dir := t.TempDir()
	for name, text := range map[string]string{"password": password + "\r\n", "uabridge.yaml": fmt.Sprintf(`
location: acme.press
data_dir: data
uns: {brokers: ["127.0.0.1:1"]}
http: {listen: %q, password_file: password}
sources: [{name: line1, endpoint: "opc.tcp://127.0.0.1:1", tags: [{node: i=2258}]}]
`, server.Addr())} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return server, "status -c " + filepath.Join(dir, "uabridge.yaml")
}

func TestStatusSummarisesAHealthyBridge(t *testing.T) {
	server, command := serveStatus(t, healthyStatus(), "open sesame")
	expectRun(t, command, 0, "acme.press (uabridge 1.2.3, up 2 h): Data is arriving, and it is safe",
		"line1 connected for 10 min 1,200 2 1,000 31 5 s behind "+time.UnixMilli(healthyStatus().NowMS-5000).Format(time.DateTime)+" no loss for 120 s",
		"4,500 values; the oldest has waited 4 s; caught up in about 9 s", "room for 36 h", "1 message_lost since the start", " 3 s 7 all yes",
		"2,500 values from the server's history since the start; more waits", "server_overflow acme.press.line1", "20 s 2,400 12",
		"line1/setpoint write 8 applied, 1 refused", "line1: try timestamp: server")
	var report verdict.Report
	if err := json.Unmarshal([]byte(expectRun(t, command+" --json", 0)), &report); err != nil ||
		report.Spool.Backlog != 4500 || report.Verdict.Level != verdict.OK {
		t.Errorf("got %+v, %v", report, err)
	}
	server.Close()
	expectRun(t, command, 1, "no bridge is running at http://"+server.Addr(), "uabridge run")
}

func TestStatusFailsOnAFindingAndEscapesItsText(t *testing.T) {
	s := healthyStatus()
	s.Sources[0].Connected, s.Sources[0].Problem = false, "it said \x1b[2J\tthis\nPROBLEM: made up"
	s.Sources[0].Warnings = []string{"\x1b]0;title\a"}
	server, _ := serveStatus(t, s, "")
	command := "status --address http://" + server.Addr() + "/"
	got := expectRun(t, command, 1, "line1 DOWN for 10 min", "\nPROBLEM: line1 isn't connected\n", `it said \x1b[2J`)
	if strings.ContainsAny(got, "\x1b\a") || strings.Contains(got, "\nPROBLEM: made up") {
		t.Errorf("a server's text acts on the terminal:\n%q", got)
	}
	if strings.Contains(got, "no loss") {
		t.Errorf("a source that is down still promises no loss:\n%s", got)
	}
	expectRun(t, command+" --json", 1, `"level": "problem"`)
}

func TestStatusWarnsWhenAnotherBridgeAnswers(t *testing.T) {
	other := healthyStatus()
	other.Location = "acme.demo"
	_, command := serveStatus(t, other, "open sesame")
	expectRun(t, command, 0, "this is the bridge of acme.demo", "has the location acme.press")
}

func TestStatusSaysHowToAskWithoutAConfiguration(t *testing.T) {
	expectRun(t, "status -c "+filepath.Join(t.TempDir(), "missing.yaml"), 2, "missing.yaml", "uabridge status --address")
	expectRun(t, "status --address 8480", 2, "write HOST:PORT")
}
