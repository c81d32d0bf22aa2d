package promise_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/internal/promise"
	"github.com/uabridge/uabridge/uns"
)

// changes gives value n that source timestamp, and the server's timestamp 5000 + 10n.
func changes(sourceMS ...int64) (made []promise.Change) {
	for n, ms := range sourceMS {
		server := 5000 + 10*int64(n)
		made = append(made, promise.Change{Value: float64(n), SourceMS: ms, ServerFromMS: server, ServerUntilMS: server})
		made[n].Frozen, made[n].Again = n > 0 && ms == sourceMS[n-1], ms < slices.Max(sourceMS[:n+1])
	}
	return made
}

func beat(folder string, from, until int64) []uns.Message {
	return []uns.Message{{Topic: line + "_heartbeat.bridge", Payload: fmt.Appendf(nil,
		`{"spool_id":%q,"complete_from_ms":%d,"complete_until_ms":%d}`, folder, from, until)}}
}

func with(key, text string, messages ...uns.Message) []uns.Message {
	for i := range messages {
		messages[i].Headers = append(messages[i].Headers, uns.Header{Key: key, Value: []byte(text)})
	}
	return messages
}

func expect(t *testing.T, name string, c *promise.Checker, finding string, messages ...[]uns.Message) {
	t.Helper()
	for _, m := range slices.Concat(messages...) {
		c.Read(m)
	}
	if err := c.Err(); (err == nil) != (finding == "") || !strings.Contains(fmt.Sprint(err), finding) {
		t.Errorf("%s: got %v, want %q", name, err, finding)
	}
}

func TestValuesAreFollowedThroughAnyClock(t *testing.T) {
	type messages = []uns.Message
	own := func(ms int64, n string) messages { return messages{value(ms, n)} }
	shifted := func(ms int64, n, original string) messages {
		return with("_original_timestamp_ms", original, value(ms, n))
	}
	lost := func(from, until int64) messages { return messages{gap(line, "spool_full", from, until, "null")} }
	frozen, back := changes(1000, 1000, 1000), changes(1000, 900, 910)
	for _, test := range []struct {
		name     string
		made     []promise.Change
		messages []messages
		finding  string
	}{
		{"shifted", back, []messages{own(1000, "0"), shifted(1001, "1", "900"), shifted(1002, "2", "910")}, ""},
		{"shifted without a word", back, []messages{own(1000, "0"), own(1001, "1"), own(910, "2")}, "was made at 900"},
		{"timed by the server", frozen, []messages{own(1000, "0"), own(5010, "1"), own(5020, "2")}, ""},
		{"timed by the server for no reason", back, []messages{own(1000, "0"), own(5010, "1"), own(910, "2")}, "was made at 900"},
		{"two values under a key", frozen, []messages{own(1000, "0"), own(1000, "1"), own(5020, "2")}, "two contents"},
		{"two units under a key", changes(1000), []messages{own(1000, "0"), with("engineering_unit", "K", value(1000, "0"))}, "two contents"},
		{"two keys for a value", frozen[:2], []messages{own(1000, "0"), own(5010, "1"), shifted(1001, "1", "1000")}, "another timestamp"},
		{"another tag's value", changes(1000), []messages{own(1000, "0"), own(1010, "77")}, "wrong topic"},
		{"a tag that isn't there", changes(1000), []messages{own(1000, "0"), {{Topic: oven + "2"}}}, "wrong topic"},
		{"a gap where it would be shifted to", back, []messages{own(1000, "0"), lost(1001, 1001), shifted(1002, "2", "910")}, ""},
		{"a gap in the server's time, for a source's", back, []messages{own(1000, "0"), lost(5000, 5020), own(910, "2")}, "neither"},
		{"a gap in the server's time, for a frozen tag", frozen, []messages{own(1000, "0"), lost(5005, 5015), own(5020, "2")}, ""},
		{"a gap at the frozen time", frozen, []messages{own(1000, "0"), lost(1000, 1000), own(5020, "2")}, "neither"},
		{"a claim over a frozen value", frozen, []messages{own(1000, "0"), own(5020, "2"), beat("a", 1000, 5020), lost(5005, 5015)}, "too much"},
		{"a claim before its time comes again", changes(1000, 900, 995), []messages{own(1000, "0"), beat("a", 990, 1000), own(900, "1"), lost(901, 995)}, ""},
		{"a value between two samples", append(changes(1000), promise.Change{Value: 1, SourceMS: 1010, Optional: true}), []messages{own(1000, "0")}, ""},
	} {
		c := promise.New()
		c.Sampled(oven, test.made)
		c.ForbidOtherValues()
		c.Allow("spool_full", time.Time{}, time.Time{})
		expect(t, test.name, c, test.finding, test.messages...)
	}
}

func TestOnlyTheTimeBetweenTwoFoldersIsUnclaimed(t *testing.T) {
	for plant, make := range plants {
		for from, finding := range map[int64]string{1031: "", 1030: "values 3 to 3"} {
			c := promise.New()
			make(c)
			c.ReplacedFolder()
			expect(t, plant, c, finding, counts(0, 1), beat("a", 1000, 1010), counts(4), beat("b", from, 1050))
			reached, holds := c.Complete(oven)
			if got := c.Counts().Unclaimed; got != from-1029 || !reached || !holds {
				t.Errorf("%s: %d values are unclaimed; complete: %t", plant, got, holds)
			}
		}
	}
}

func TestAGapNamesOnlyTagsThatAFaultConcerns(t *testing.T) {
	for tags, finding := range map[string]string{`["oven"]`: "", `["oven","door"]`: "for door", `["door"]`: "granted sufficed"} {
		c := promise.New()
		plants["series"](c)
		c.Series([]string{line + "_raw.door"}, nil)
		c.AllowTag(oven, "server_overflow", time.UnixMilli(1000), time.UnixMilli(1040))
		expect(t, tags, c, finding, counts(0, 1, 2, 3, 4), []uns.Message{gap(line, "server_overflow", 1020, 1030, tags)})
	}
}

func TestAcrossPartitionsTheTimeOfSendingGivesTheOrder(t *testing.T) {
	for sent, finding := range map[int64]string{10: "", 11: "claims too much"} {
		c, heartbeat, last := promise.New(), beat("a", 1000, 1040), counts(4)
		plants["series"](c)
		heartbeat[0].Partition, heartbeat[0].Time, last[0].Time = 1, time.UnixMilli(10), time.UnixMilli(sent)
		expect(t, fmt.Sprint("sent at ", sent), c, finding, counts(0, 1, 2, 3), heartbeat, last)
	}
}
