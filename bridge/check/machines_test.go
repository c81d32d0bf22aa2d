package check

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/uabridge/uabridge/opcua/sim"
)

func TestEachMachinesMistakesAreNamedWithTheirLinesAndTheFix(t *testing.T) {
	s := newSite(t, sim.Options{},
		sim.Node{ID: "Oven.Drive", Name: "Drive", Parent: "Oven", Folder: true},
		sim.Node{ID: "Oven.Drive.State", Name: "State", Parent: "Oven.Drive", Value: uint16(1)},
		sim.Node{ID: "Oven.Job", Name: "Job", Parent: "Oven", Value: "A"})
	must(t, os.WriteFile(filepath.Join(s.dir, "t.csv"), []byte("path,Factor\nTemperature,0.1\nPresure,1\n"), 0o600))
	r := s.check(`    machines:
      - {location: a.gone, root: ns=2;s=Ovem, tag_files: t.csv}
      - {location: a.lost, root: {path: Ovem}, tag_files: t.csv}
      - location: a.oven
        root: {path: Oven}
        tag_files: t.csv
        tags:
          - path: Drive.State
          - path: Oven/Drive/State
          - {path: Job, scale: {from: [0, 1], to: [0, 2]}}
          - {path: Drive/State, name: wide, bits: {top: 16}}
          - {path: Drive/State, name: mode, enum: text}
          - {path: Drive/State, name: state, bits: {on: 0}}
          - {path: Pressure, name: state.on}
          - {path: Pressure, name: bar, scale: {from: 0..1, to: 0..2}}
        writes:
          - {from: umh.v1.a._set.x, path: Presure, max_age: 1m}
          - {from: umh.v1.a._set.y, node: ns=2;s=Oven.Pressure, max_age: 1m}
`)
	expect(t, r, Warning, "t.csv:1", `"Factor"`, "`scale from`")
	expect(t, r, OK, "3 machines, 14 paths")
	expect(t, r, OK, "1 of 3 machines found")
	expect(t, r, OK, "6 tags subscribed and Good")
	expect(t, r, Warning, "uabridge.yaml:25", "takes raw values")
	want := [][]string{
		{"uabridge.yaml:9", "the machine a.gone is missing", "did you mean nsu=", "s=Oven"},
		{"uabridge.yaml:10", "the machine a.lost is missing", "did you mean Oven?"},
		{"t.csv:3", "a.oven: the path Presure", "did you mean Pressure?"},
		{"uabridge.yaml:15", "did you mean Drive/State?"},
		{"uabridge.yaml:16", "did you mean Drive/State?"},
		{"uabridge.yaml:17", "has the type String", "`scale` is for numbers"},
		{"uabridge.yaml:18", "from 0 to 15"},
		{"uabridge.yaml:19", "no texts", "enum: {0: Off"},
		{"uabridge.yaml:21", "would share the name state.on"},
		{"uabridge.yaml:24", "a.oven: the write", "did you mean Oven/Pressure?"},
	}
	for _, texts := range want {
		expect(t, r, Problem, texts...)
	}
	if len(findings(r, Problem)) != len(want) {
		t.Errorf("a missing machine is one problem, but got %s", show(r))
	}
}
