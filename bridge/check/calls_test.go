package check

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/bridge/config"
)

func TestTwinsWhoseKeysNameNoStationAndABodysUnknownFieldAreReported(t *testing.T) {
	const twins = `location: acme
uns: {brokers: [127.0.0.1:1]}
sources:
  - name: hall
    endpoint: opc.tcp://127.0.0.1:1
    machines:
      - &twin
        location: a
        root: {path: A}
        requests: {name: release, trigger: {path: T}, confirm: {path: C}, fields: {part: {path: P}, %s: %s}, key: [part, %[1]s]}
      - {<<: *twin, location: b, root: {path: B}}
calls: {name: mes, from: umh.v1.acme.%[3]s._request.release, url: http://127.0.0.1:1, body: {sn: %[4]s}}
`
	for _, test := range [][5]string{
		{"attempt", "{path: N}", "*", "$part", "acme.a and acme.b send release to the call mes"},
		{"station", "{value: P1}", "*", "$part", "nothing in its key tells them apart"},
		{"attempt", "{path: N}", "a", "$part", ""},
		{"at", "{value: $location}", "*", "$at", ""},
		{"station", "{path: N}", "*", "$station.id", ""},
		{"station", "{path: N}", "*", "$prat", "uses $prat"},
	} {
		cfg, err := config.Parse(filepath.Join(t.TempDir(), "u.yaml"), fmt.Appendf(nil, twins, test[0], test[1], test[2], test[3]))
		if err != nil {
			t.Fatal(err)
		}
		r := Offline(cfg)
		if found := len(findings(r, Warning)) + len(findings(r, Problem)); found != min(len(test[4]), 1) || !strings.Contains(string(show(r)), test[4]) {
			t.Errorf("%q gave %s", test, show(r))
		}
	}
}
