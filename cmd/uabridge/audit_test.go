package main

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/uns/broker"
)

// expectRun runs a command line, and returns its stdout once it has ended with the status and has
// printed each of the parts on either stream. Runs of spaces count as one.
func expectRun(t *testing.T, line string, status int, parts ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	got := execute(t.Context(), strings.Fields(line), strings.NewReader("y\n"), &stdout, &stderr)
	printed := regexp.MustCompile(` +`).ReplaceAllString(stdout.String()+stderr.String(), " ")
	if got != status {
		t.Fatalf("%s ended with %d, not %d:\n%s", line, got, status, printed)
	}
	for _, part := range parts {
		if !strings.Contains(printed, part) {
			t.Fatalf("%s didn't print %q:\n%s", line, part, printed)
		}
	}
	return stdout.String()
}

func TestAuditFailsOnlyForWhatIsMissingWithoutAGap(t *testing.T) {
	u := startFilledUNS(t, broker.Options{})
	audit := "audit --until 2200-01-01 --from 2020-01-01 --brokers " + u.Addr()
	u.values("temp", 1, 2, 3)
	expectRun(t, audit, 0, "acme.line1 unproven 1 3 0 0 0 0 unknown", "no heartbeat", "not every source is proven")
	u.heartbeat("a", 1000, 3000)
	expectRun(t, audit, 0, "acme.line1 complete 1 3 0 0 0 0 "+localMS(3000), "Nothing is missing")
	u.values("temp", 2, 3, 4)
	expectRun(t, audit, 0, "acme.line1 complete 1 4 2 0 0 0")
	u.values("temp", 7)
	expectRun(t, audit, 1, "acme.line1 missing 1 5 2 0 2 0", "missing: 2 values of umh.v1.acme.line1._raw.temp between "+localMS(4000))
	u.send("_gap.spool_full", `{"timestamp_ms":9,"from_ms":5000,"until_ms":6000,"cause":"spool_full","values":2,"tags":null}`)
	expectRun(t, audit, 0, "acme.line1 gaps 1 5 2 2 0 0", "gap: spool_full from "+localMS(5000), "2 values of all tags")

	u.send("_raw.temp", `{"timestamp_ms":7000,"value":8}`)
	var result auditResult
	if err := json.Unmarshal([]byte(expectRun(t, audit+" --json", 1)), &result); err != nil {
		t.Fatal(err)
	}
	if s := result.Sources[0]; result.OK || s.Conflicts != 1 || s.FirstConflicts[0].TimestampMS != 7000 || len(s.Gaps) != 1 {
		t.Errorf("got %+v", result)
	}
	expectRun(t, "audit --until 2020-01-01 --brokers "+u.Addr(), 0, "nothing was checked")
}

func TestAuditNamesTheTimeBetweenTwoDataFolders(t *testing.T) {
	u := startFilledUNS(t, broker.Options{})
	u.heartbeat("a", 1000, 3000)
	u.heartbeat("b", 8000, 9000)
	expectRun(t, "audit --until 2200-01-01 --from 2020-01-01 --brokers "+u.Addr(), 1,
		"acme.line1 missing", "missing: the time from "+localMS(3001)+" until "+localMS(7999))
}

func TestAuditWarnsOfATopicThatCanHideALoss(t *testing.T) {
	u := startFilledUNS(t, broker.Options{Partitions: 1, Settings: map[string]string{"cleanup.policy": "compact"}})
	u.values("temp", 1)
	u.heartbeat("a", 1000, 1000)
	expectRun(t, "audit --brokers "+u.Addr(), 0, "acme.line1 unproven", "Warning: the topic umh.messages is compacted")
}

func TestAuditAndTailSayWhatIsWrong(t *testing.T) {
	u := startFilledUNS(t, broker.Options{})
	where := " --brokers " + u.Addr()
	expectRun(t, "audit --since soon"+where, 2, "such as 90s")
	expectRun(t, "audit --from 2.3.2026"+where, 2, "such as 2026-03-02")
	expectRun(t, "audit --from 2026-03-02 --until 2026-03-01"+where, 2, "range is empty")
	expectRun(t, "audit"+where, 1, "umh.messages doesn't exist")
	expectRun(t, "tail oven..temp"+where, 2, "empty")
	expectRun(t, "tail --topic other"+where, 1, "other doesn't exist")
}
