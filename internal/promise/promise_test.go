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

const (
	line = "umh.v1.acme.line1."
	oven = line + "_raw.oven.temperature"
)

func value(ms int64, json string) uns.Message {
	return uns.Message{Topic: oven, Payload: uns.AppendValue(nil, ms, []byte(json))}
}

// counts are the messages of the given counts; count n is made at 1000 + 10n.
func counts(ns ...int) (messages []uns.Message) {
	for _, n := range ns {
		messages = append(messages, value(1000+10*int64(n), fmt.Sprint(n)))
	}
	return messages
}

func gap(source, cause string, from, until int64, tags string) uns.Message {
	return uns.Message{Topic: source + "_gap." + cause, Payload: fmt.Appendf(nil,
		`{"timestamp_ms":7,"from_ms":%d,"until_ms":%d,"cause":%q,"values":null,"tags":%s}`, from, until, cause, tags)}
}

// plants tell a checker in each of its ways that the counts 0 to 4 were made.
var plants = map[string]func(*promise.Checker){
	"made": func(c *promise.Checker) {
		for n := range int64(5) {
			c.Made(oven, time.UnixMilli(1000+10*n), n)
		}
	},
	"series": func(c *promise.Checker) {
		series := c.Series([]string{oven}, nil)
		for n := range int64(5) {
			series.Next(time.UnixMilli(1000 + 10*n))
		}
	},
	"sampled":  func(c *promise.Checker) { c.Sampled(oven, changes(1000, 1010, 1020, 1030, 1040)) },
	"counters": func(c *promise.Checker) { c.Counters([]string{oven}, 0).Reached(4) },
}

func TestEachKindOfViolationIsFound(t *testing.T) {
	whole, holed := func(more ...uns.Message) []uns.Message { return append(counts(0, 1, 2, 3, 4), more...) },
		func(more ...uns.Message) []uns.Message { return append(counts(0, 1, 4), more...) }
	const absent = "neither in the UNS nor in a gap"
	cases := []struct {
		name     string
		messages []uns.Message
		finding  string // "" if the promise holds
	}{
		{"complete", whole(), ""},
		{"repeats", counts(0, 1, 2, 1, 2, 3, 4, 0), ""},
		{"a hole in a gap", holed(gap(line, "spool_full", 1020, 1030, "null")), ""},
		{"a gap for the structure", holed(gap(line, "spool_full", 1020, 1030, `["oven"]`)), ""},
		{"a gap over adjoining allowances", holed(gap(line, "message_lost", 1010, 1040, "null")), ""},
		{"a hole", holed(), "values 2 to 3"},
		{"no first value", counts(1, 2, 3, 4), "values 0 to 0"},
		{"no last value", counts(0, 1, 2, 3), "values 4 to 4"},
		{"a gap that starts late", holed(gap(line, "spool_full", 1021, 1030, "null")), "values 2 to 2"},
		{"a gap that ends early", holed(gap(line, "spool_full", 1020, 1029, "null")), "values 3 to 3"},
		{"a gap for another tag", holed(gap(line, "spool_full", 1020, 1030, `["ove"]`)), absent},
		{"a gap for another source", holed(gap("umh.v1.acme.line2.", "spool_full", 1020, 1030, "null")), absent},
		{"a gap of another cause", whole(gap(line, "rejected", 1020, 1030, "null")), "granted sufficed"},
		{"a gap that is too wide", whole(gap(line, "message_lost", 1010, 1041, "null")), "far wider than its cause"},
		{"a gap that is too early", whole(gap(line, "message_lost", 1009, 1020, "null")), "no fault explains"},
		{"a gap that runs backwards", whole(gap(line, "spool_full", 1030, 1020, "null")), "must not be empty"},
		{"a gap that changes", whole(gap(line, "spool_full", 1, 2, "null"), gap(line, "spool_full", 1, 3, "null")), "two contents"},
		{"out of order", counts(0, 2, 1, 3, 4), "out of order"},
		{"late inside a gap", holed(append([]uns.Message{gap(line, "spool_full", 1020, 1030, "null")}, counts(2)...)...), ""},
		{"a true heartbeat", slices.Concat(counts(0, 1), beat("a", 1000, 1019), counts(2, 3, 4), beat("a", 1000, 1050)), ""},
		{"a heartbeat behind its gap", append(holed(gap(line, "spool_full", 1020, 1030, "null")), beat("a", 1000, 1040)...), ""},
		{"a heartbeat ahead of a value", slices.Concat(counts(0, 1), beat("a", 1000, 1020), counts(2, 3, 4)), "claims too much"},
		{"a heartbeat ahead of a late value", slices.Concat(counts(0, 1), beat("a", 1000, 1020), with("_late", "true", counts(2)...), counts(3, 4)), ""},
		{"a heartbeat ahead of its gap", append(holed(beat("a", 1000, 1040)...), gap(line, "spool_full", 1020, 1030, "null")), "claims too much"},
		{"a heartbeat that runs backwards", whole(beat("a", 1010, 1000)...), "must not be empty"},
		{"a folder that nobody replaced", holed(append(beat("a", 1000, 1010), beat("b", 1040, 1050)...)...), "name 2 data folders"},
		{"two contents", whole(value(1040, "5")), `"value":5} at offset`},
		{"a copy with another timestamp", whole(value(1041, "4")), `1041,"value":4} at offset`},
		{"a number as text", whole(value(1040, `"4"`)), `"4"} at offset`},
		{"another form", whole(uns.Message{Topic: oven, Payload: []byte(`{"value":4,"timestamp_ms":1040}`)}), "form"},
	}
	for plant, make := range plants {
		for _, test := range cases {
			c := promise.New()
			make(c)
			c.Allow("spool_full", time.Time{}, time.Time{})
			c.Allow("message_lost", time.UnixMilli(1026), time.UnixMilli(1040))
			c.Allow("message_lost", time.UnixMilli(1010), time.UnixMilli(1025))
			for _, m := range test.messages {
				c.Read(m)
			}
			if err := c.Err(); (err == nil) != (test.finding == "") || !strings.Contains(fmt.Sprint(err), test.finding) {
				t.Errorf("%s, %s: got %v, want %q", plant, test.name, err, test.finding)
			}
		}
	}
}

func TestCountsFollowEachValue(t *testing.T) {
	c := promise.New()
	series := c.Series([]string{oven}, nil)
	for n := range int64(10) {
		series.Next(time.UnixMilli(1000 + 10*n))
	}
	for _, m := range append(counts(0, 1, 1, 5, 6), gap(line, "spool_full", 1010, 1030, "null")) {
		c.Read(m)
	}
	want := promise.Counts{Made: 10, Delivered: 4, Announced: 2, Missing: 1, InFlight: 3, Repeated: 1, Gaps: 1}
	if got := c.Counts(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestStepsInOneMillisecondGetTimesOfTheirOwn(t *testing.T) {
	series := promise.New().Series([]string{oven}, nil)
	series.Next(time.UnixMilli(1000))
	if n, at := series.Next(time.UnixMilli(1000)); n != 1 || at.UnixMilli() != 1001 {
		t.Errorf("got step %d at %d", n, at.UnixMilli())
	}
}

func TestACheckOfNothingFails(t *testing.T) {
	if promise.New().Await(time.Minute) == nil {
		t.Error("an empty checker finds the promise kept")
	}
}

func TestForgettingKeepsCountsAndFindings(t *testing.T) {
	c := promise.New()
	for n := range int64(10) {
		c.Made(oven, time.UnixMilli(1000+10*n), n)
	}
	for _, m := range append(counts(0, 1, 3, 5, 6), gap(line, "spool_full", 1020, 1020, "null")) {
		c.Read(m)
	}
	want, findings := c.Counts(), fmt.Sprint(c.Err())
	c.Forget(time.UnixMilli(2000))
	if got := fmt.Sprint(c.Err()); got != findings || !strings.Contains(got, "values 4 to 4") {
		t.Errorf("got %s, want %s", got, findings)
	}

	c.Read(value(1030, "forgotten, so not compared"))
	c.Read(counts(7)[0])
	want.Repeated, want.Delivered, want.InFlight = 1, want.Delivered+1, want.InFlight-1
	if got := c.Counts(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
