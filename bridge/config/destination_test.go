package config

import (
	"fmt"
	"strings"
	"testing"
)

// withoutUNS is five lines long.
var withoutUNS = strings.Replace(working, "uns: {brokers: [umh:9092]}\n", "", 1)

func TestDestinationsComeInTheirOrderWithTheirDefaults(t *testing.T) {
	cfg := parse(t, working+`
sparkplug: [{name: scada, broker: "tcp://ignition", group: Köln, node: edge-17, primary_host: ignition}]
mqtt:
  - {name: plant, broker: "MQTTS://[::1]/", username: bridge, password: hush, max_rate: 10kB/s, include: [_raw.oven.**], exclude: secret}
`)
	var got []string
	for _, d := range cfg.Destinations() {
		brokers, topic := d.Where()
		got = append(got, fmt.Sprint(d.Reader(), brokers, topic))
	}
	if want := "uns[umh:9092]umh.messages mqtt:plant[mqtts://[::1]:8883]umh/v1/# sparkplug:scada[mqtt://ignition:1883]spBv1.0/Köln/+/edge-17/#"; strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s", got, want)
	}
	plant := must(cfg.Destination("plant"))
	for name, want := range map[string]bool{"oven.heat": true, "oven.secret": false, "press.heat": false} {
		if plant.Selects("umh.v1.acme.line1._raw."+name) != want {
			t.Errorf("%s: want %t", name, want)
		}
	}
}

func TestADestinationIsTheSameUntilASettingOrACertificateChanges(t *testing.T) {
	t.Chdir(t.TempDir())
	writePair(t, "c.pem", "k.pem")
	read := func(before, more string) Destination {
		return parse(t, withoutUNS+before+`mqtt: [{name: a, broker: "mqtts://b", certificate: c.pem, key: k.pem, `+more+"}]").Destinations()[0]
	}
	first := read("", "")
	if !first.Same(read("\n\n", "")) || first.Same(read("", "include: x")) {
		t.Error("its line counts, or its filter doesn't")
	}
	if writePair(t, "c.pem", "k.pem"); first.Same(read("", "")) {
		t.Error("a renewed certificate doesn't count")
	}
}

func TestAMistakeInADestinationNamesItsCause(t *testing.T) {
	for entry, want := range map[string]string{
		`{name: a, broker: "b:1883"}`:                                      "write mqtt://HOST:PORT",
		`{name: a, broker: "ws://b"}`:                                      "WebSockets",
		`{name: a, broker: "mqtt://b:99999"}`:                              "write mqtt://HOST:PORT",
		`{name: a, broker: "mqtt://me:hush@b"}`:                            "goes under username",
		`{name: a, broker: "mqtt://b", server_name: c}`:                    "write mqtts://",
		`{name: a, broker: "mqtt://b", qos: 0}`:                            "by design",
		`{name: a, broker: "mqtt://b", include: "umh/v1/#"}`:               "umh.v1.**",
		`{name: UNS, broker: "mqtt://b"}`:                                  "choose another",
		`{name: a, broker: "mqtt://b"}, {name: A, broker: "mqtt://other"}`: "already the name",
	} {
		refused(t, withoutUNS+"mqtt: ["+entry+"]", "u.yaml:6", want)
	}
	const edge = `sparkplug: [{name: a, broker: "mqtt://b", group: g, node: n}`
	refused(t, withoutUNS+edge+`, {name: b, broker: "mqtt://b", group: g, node: n}]`, "u.yaml:6", "edge node")
	refused(t, withoutUNS+`sparkplug: [{name: a, broker: "mqtt://b", group: g/h, node: n}]`, "u.yaml:6", "Sparkplug forbids")
	record := "    records: [{name: r, trigger: i=1, confirm: i=2, fields: {a: i=3}, key: [a]}]\n"
	refused(t, withoutUNS+record+edge+"]", "u.yaml:6", "records need uns or mqtt")
	parse(t, withoutUNS+record+`mqtt: [{name: a, broker: "mqtt://b"}]`)
	refused(t, withoutUNS+strings.Replace(record, "records", "requests", 1)+edge+"]", "u.yaml:6", "requests need uns")
}
