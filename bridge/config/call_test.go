package config

import (
	"strings"
	"testing"
)

func TestAMistakeInACallsBodyHeadersOrReplyIsNamed(t *testing.T) {
	const call = head + "calls:\n  - name: mes\n    from: umh.v1.**\n    url: https://mes.example\n    "
	for keys, want := range map[string]string{
		`body: '{"sn": $part}'`:             "no quotes around the whole",
		"body: {sn: $part, sn: $serial}":    "sn is already",
		"body: {sn:$part}":                  "a space must follow",
		"headers: [X-Plant]":                "without dashes",
		"headers: {X Plant: a}":             "a header's name",
		"headers: {idempotency-key: $part}": "sets this header itself",
		"headers: {X-A: 1, x-a: 2}":         "already",
		`headers: {X-A: "a\r\nX-B: b"}`:     "control character",
		"headers: {X-Key:s3cret}":           "headers: X-Key needs a colon, a space",
		"reply: {approved: result..ok}":     "with dots between",
		"reply: {timestamp_ms: at}":         "another name",
	} {
		refused(t, call+keys, "u.yaml:7", want)
	}
}

func TestConstantsAndLimitsAreReadAndChecked(t *testing.T) {
	const record = oneSource + "    records: {name: r, trigger: i=1, confirm: i=2, key: [part, at], fields: {part: i=3, at: %s}}\n"
	with := func(field string) string { return strings.Replace(record, "%s", field, 1) }
	for field, want := range map[string]string{
		"{value: P1}": `"P1"`, "{value: 3}": "3", "{value: '3'}": `"3"`, "{value: 030}": `"030"`, "{Value: $location}": `"acme.line1"`,
	} {
		if got := parse(t, with(field)).Sources[0].Records[0].Fields[1].Constant; got != want {
			t.Errorf("%s is %s", field, got)
		}
	}
	refused(t, with("{value: $station}"), "u.yaml:6", "may use $location")
	refused(t, with("{value: ''}"), "u.yaml:6", "is empty")
	refused(t, with("{value: 1, node: i=4}"), "u.yaml:6", "either node or value")
	refused(t, strings.Replace(with("{value: 1}"), "[part, at]", "[at]", 1), "u.yaml:6", "constants alone")

	const write = oneSource + "    writes: {from: umh.v1.a._set.b, node: i=1, max_age: 1m, "
	if w := parse(t, write+"min: -0.1}").Sources[0].Writes[0]; w.Min != "-0.1" || w.Max != "" {
		t.Errorf("the limits are %q and %q", w.Min, w.Max)
	}
	refused(t, write+"min: 220, max: 150}", "u.yaml:6", "above the max")
	refused(t, write+"max: hot}", "u.yaml:6", "not a plain number")
}
