package config

import (
	"strings"
	"testing"
)

func TestChangesNameKeysAndTagsButNoValues(t *testing.T) {
	const before = `location: acme
uns: {brokers: [umh:9092], tls: {server_name: umh}}
mqtt: [{name: plant, broker: "mqtts://a"}]
sources:
- name: line1
  endpoint: plc1
  username: me
  password: old
  tags: [{node: i=1, name: a}, {node: i=2, name: b, bits: {x: 1}}]
  machines: [{location: press, root: i=85, tags: [{path: P}]}]
calls: [{name: mes, from: umh.v1.**._record.a, url: "https://mes/a", headers: {X-Key: old}}]
`
	for _, c := range [][3]string{
		{"location: acme", "\n\nlocation: acme", ""},
		{"location: acme", "location: acme\nheartbeat: 5s", "heartbeat changed"},
		{"server_name: umh", "server_name: new", "uns changed"},
		{"mqtts://a", "mqtts://b", "destination plant: broker changed"},
		{"password: old", "password: new\n  hold: 5m", "source line1: password, hold changed"},
		{"name: a}", "name: c}", "source line1: tags added: c; source line1: tags removed: a"},
		{"x: 1", "x: 2", "source line1: tags changed: b"},
		{"{path: P}", "{path: P, unit: bar}", "source line1: tags changed: press/P"},
		{"line1", "line2", "source line2 added; source line1 removed"},
		{"X-Key: old", "X-Key: new", "call mes: headers changed"},
	} {
		if got := strings.Join(parse(t, before).Changes(parse(t, strings.Replace(before, c[0], c[1], 1))), "; "); got != c[2] {
			t.Errorf("%s: got %q, want %q", c[1], got, c[2])
		}
	}
}
