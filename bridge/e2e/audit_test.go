package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/wait"
)

const quickHeartbeat = "heartbeat: 200ms\n"

type auditedSpan struct {
	FromMS  int64 `json:"from_ms"`
	UntilMS int64 `json:"until_ms"`
}

func covers(spans []auditedSpan, ms int64) bool {
	return slices.ContainsFunc(spans, func(s auditedSpan) bool { return s.FromMS <= ms && ms <= s.UntilMS })
}

// audited is a source in the report of `audit --json`.
type audited struct {
	Source, State                        string
	Values, Repeated, Missing, Conflicts int64
	Gaps                                 []auditedSpan
	MissingSpans                         []auditedSpan `json:"missing_spans"`
	CompleteUntilMS                      int64         `json:"complete_until_ms"`

	exitStatus int
}

// awaitAudit runs audit until what it says of line1 holds.
func awaitAudit(t *testing.T, b *program.Bridge, what string, holds func(audited) bool) (line1 audited) {
	t.Helper()
	wait.Until(t, what, func() bool {
		result := program.Run(t, b.Dir, "audit", "--json")
		var report struct{ Sources []audited }
		if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
			t.Fatalf("%v: %+v", err, result)
		}
		i := slices.IndexFunc(report.Sources, func(s audited) bool { return s.Source == location+".line1" })
		if i < 0 {
			return false
		}
		line1 = report.Sources[i]
		line1.exitStatus = result.Status
		return holds(line1)
	})
	return line1
}

func awaitCompleteUntilNow(t *testing.T, b *program.Bridge) audited {
	t.Helper()
	now := time.Now().UnixMilli()
	return awaitAudit(t, b, "a heartbeat is complete until now", func(s audited) bool { return s.CompleteUntilMS >= now })
}

func TestAuditShowsWhatADeadBoxTookWithItAndCountsItsBacklogOnce(t *testing.T) {
	t.Parallel()
	p, kafka, yaml := startSite(t)
	dead, stopPlant := startProgram(t, p, quickHeartbeat+yaml)
	stopPlant()
	if s := awaitCompleteUntilNow(t, dead); s.exitStatus != 0 || len(s.Gaps) > 0 {
		t.Fatalf("before the fault: %+v", s)
	}

	kafka.Cut()
	stopPlant = p.run(nil)
	p.awaitAcknowledged(30)
	inBacklog := time.Now().UnixMilli()
	p.awaitAcknowledged(30)
	backlog := dead.Await("a backlog builds up", func(s status.Status) bool { return s.Spool.Backlog >= 60 }).Spool.Backlog
	dead.Kill()
	kafka.Restore()
	if s := awaitAudit(t, dead, "the heartbeats are missed", func(s audited) bool { return s.State == "stopped" }); s.CompleteUntilMS >= inBacklog {
		t.Errorf("the dead box is complete into its backlog: %+v", s)
	}
	unwatched := time.Now().UnixMilli()

	spare := program.New(t, quickHeartbeat+yaml)
	spare.Start()
	awaitCompleteUntilNow(t, spare)
	spare.Stop()
	before := awaitAudit(t, spare, "the report", func(audited) bool { return true })
	if before.State != "missing" || before.exitStatus != 1 || !covers(before.MissingSpans, inBacklog) {
		t.Errorf("with the spare: %+v", before)
	}

	stopPlant()
	p.Stop()
	dead.Start()
	after := awaitAudit(t, dead, "the old backlog is complete", func(s audited) bool { return !covers(s.MissingSpans, inBacklog) })
	if after.Values < before.Values+backlog || after.Repeated != before.Repeated || after.Missing+after.Conflicts > 0 ||
		!covers(after.MissingSpans, unwatched) {
		t.Errorf("a backlog of %d turned %+v into %+v", backlog, before, after)
	}
}

func TestTheTimeThatASourceHadAnotherNameIsAGap(t *testing.T) {
	t.Parallel()
	p, _, yaml := startSite(t)
	b, _ := startProgram(t, p, quickHeartbeat+yaml)
	awaitCompleteUntilNow(t, b)
	rename := func(name string) {
		b.Configure(quickHeartbeat + strings.Replace(yaml, "name: line1", "name: "+name, 1))
		b.Reload()
		b.Await(name+" is collected", func(s status.Status) bool {
			return len(s.Sources) == 1 && s.Sources[0].Name == name && s.Sources[0].Values > 30
		})
	}
	rename("lien1")
	renamed := time.Now().UnixMilli()
	p.awaitAcknowledged(30)
	rename("line1")
	if s := awaitCompleteUntilNow(t, b); !covers(s.Gaps, renamed) {
		t.Errorf("no gap covers %d: %+v", renamed, s)
	}
}
