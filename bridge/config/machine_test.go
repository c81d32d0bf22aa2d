package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/bridge/config/tagfile"
	"github.com/uabridge/uabridge/bridge/internal/shape"
)

const pressList = `path,name,unit,scale from,scale to,bits,enum,structure,array,description
Hydraulics/Pressure,oil,bar,0..27648,-0.5..250,,,,,
StatusWord,state,,,,ready=0|fault=3,,,,
Mode,,,,,,text,,,Operating mode
Step,,,,,,0=Off|-1=Hand,,,
Drive,,,,,,,object,,
Zones,,,,,,,,elements,
`

const twins = oneSource + `    machines:
      - {location: line1.press, root: ns=2;s=Press1, tag_files: t.csv}
      - location: line2.press
        root: {path: /Line 2/Press/}
        tags:
          - {path: Hydraulics/Pressure, name: oil, unit: bar, scale: {from: [0, 27648], to: [-0.5, 250]}}
          - {path: StatusWord, name: state, bits: {ready: 0, fault: 3}}
          - {path: Mode, enum: text, description: Operating mode}
          - {path: Step, enum: {0: Off, -1: Hand}}
          - {path: Drive, structure: object}
          - {path: Zones, array: elements}
`

// unplaced leaves out where tags are written and whose they are.
func unplaced(tags []Tag) []Tag {
	tags = slices.Clone(tags)
	for i := range tags {
		tags[i].At, tags[i].Machine = Position{}, nil
	}
	return tags
}

func TestATagFileAndYAMLDescribeTheSameMachine(t *testing.T) {
	t.Chdir(t.TempDir())
	german := strings.NewReplacer(",", ";", "-0.5..", "−0,5 … ", "scale from", "Scale_From", "text", "TEXT", "|", " | ").Replace(pressList)
	for _, list := range []string{pressList, german, pressList + ",,,,,,,,,Hydraulics\n# Old,old\n"} {
		write(t, "t.csv", list)
		cfg := parse(t, twins)
		s := cfg.Sources[0]
		if first, second := unplaced(s.Tags[:6]), unplaced(s.Tags[6:]); !reflect.DeepEqual(first, second) {
			t.Errorf("the file gave\n%+v\nand YAML\n%+v", first, second)
		}
		oil := s.Tags[6]
		if *oil.Rules.Scale != (shape.Scale{From: [2]float64{0, 27648}, To: [2]float64{-0.5, 250}}) || oil.Unit != "bar" {
			t.Errorf("got %+v", oil)
		}
		got := fmt.Sprint(cfg.Locations(s), s.Tags[0].Machine.Address(oil.Node, oil.Path), oil.Machine.Address(oil.Node, oil.Path), s.Notes,
			s.Tags[1].Rules.Bits, s.Tags[3].Rules.Texts)
		const want = "[acme.line1.press acme.line2.press] Hydraulics/Pressure below ns=2;s=Press1 Line 2/Press/Hydraulics/Pressure [] " +
			"[{ready 0} {fault 3}] map[-1:Hand 0:Off]"
		if got != want {
			t.Errorf("got %s", got)
		}
	}
}

func TestASourceHasALocationOfItsOwnOnlyIfItCarriesSomethingItself(t *testing.T) {
	const machine = "    machines: {location: %s, tags: i=1}\n"
	for text, want := range map[string]string{
		working:                               "[line1]",
		working + fmt.Sprintf(machine, "a.b"): "[line1 a.b]",
		oneSource + fmt.Sprintf(machine, "line1"): "[line1]",
	} {
		if got := fmt.Sprint(parse(t, text).Sources[0].Places()); got != want {
			t.Errorf("%s gave %s", text, got)
		}
	}
}

func TestOneTemplateGivesEachMachineItsOwnHandshakesAndWrites(t *testing.T) {
	const template = oneSource + `    machines:
      - &press
        location: a
        root: s=A
        tags: {path: Set, scale: {from: [0, 10], to: [0, 1]}}
        records: {name: done, trigger: {path: T}, confirm: {path: C}, fields: {part: {path: P/Id}, shift: s=Shift}, key: part}
        writes:
          - {from: umh.v1.acme._set.x, path: Set, max_age: 1m}
          - {from: umh.v1.acme._set.y, path: Raw, max_age: 1m}
      - {<<: *press, location: b, `
	s := parse(t, template+"root: s=B}").Sources[0]
	got := fmt.Sprint(s.Places(), s.Records[0].Trigger, s.Records[1].Fields, s.Writes[2].Node, *s.Writes[2].Scale, s.Writes[3].Scale)
	if want := "[a b] T below s=A [{part P/Id below s=B } {shift s=Shift }] Set below s=B {[0 10] [0 1]} <nil>"; got != want {
		t.Errorf("got %s", got)
	}
	if _, err := Parse("u.yaml", []byte(template+"root: s=A}")); !strings.Contains(fmt.Sprint(err), "C below s=A is already written") {
		t.Errorf("two machines on one root gave %v", err)
	}
	refused(t, template+"root: s=B, tags: [{path: Set, name: raw}, {path: Set, scale: {from: 0..1, to: 0..2}}]}", "u.yaml:13", "different scales")
}

func TestAMistakeInAMachineOrAShapeGivesItsLineAndTheFix(t *testing.T) {
	t.Chdir(t.TempDir())
	const (
		tag      = oneSource + "    tags:\n      - {path: A, "
		machines = "    machines:\n      - {location: a.b, tags: i=1}\n      - "
	)
	for _, c := range []struct{ text, line, want string }{
		{oneSource + machines + "{location: A.b, tags: i=2}", "8", "already the location of the machine at u.yaml:7"},
		{working + machines + "{location: line1, tags: i=2}", "9", "already the location of the source at u.yaml:4"},
		{oneSource + machines + "{tags: i=2}", "8", "a machine needs location"},
		{oneSource + machines + "{location: _x, tags: i=2}", "8", "starts with _"},
		{oneSource + machines + "{location: c, root: i=5}", "8", "tags: [{path: .}]"},
		{oneSource + machines + "{location: c, root: Line/Press, tags: i=2}", "8", "write {path: Line/Press}"},
		{oneSource + machines + "{location: c, root: , tags: i=2}", "8", "root: this is empty"},
		{tag + "node: i=1}", "7", "not both"},
		{oneSource + "    tags: {path: ns=2;s=A}", "6", "is a node id"},
		{tag + "name: a}\n      - {path: B, name: a}", "8", "share its name"},
		{tag + "scale: 0.1}", "7", "{from: [0, 10], to: [0, 1]}"},
		{tag + "factor: 0.1}", "7", "did you mean scale?"},
		{tag + "scale: {from: [0, 1]}}", "7", "a scale needs to"},
		{tag + "scale: {from: [1, 1], to: [0, 1]}}", "7", "both ends of `from` are the same"},
		{tag + "scale: {from: [0, 1], to: [0,5, 1]}}", "7", "scale to: give two numbers"},
		{tag + "scale: {from: [0, 1], to: [0, 5 bar]}}", "7", "not a plain number"},
		{tag + "scale: {from: 0..1, to: 0..2}, enum: text}", "7", "`enum` makes text"},
		{tag + "scale: {from: 0..1, to: 0..2}, structure: object}", "7", "remove one"},
		{tag + "bits: {a: 64}}", "7", "bits: a: \"64\" is not a bit's number"},
		{tag + "bits: {0: ready}}", "7", "The name comes first"},
		{tag + "bits: [a, b]}", "7", "{ready: 0, fault: 3}"},
		{tag + "bits: a=0|a=1}", "7", "twice"},
		{tag + "bits: {a b: 0}}", "7", "contains ' '"},
		{tag + "bits: {a: 0}, deadband: 2}", "7", "hide changes"},
		{tag + "enum: txt}", "7", "did you mean text?"},
		{tag + "enum: {Off: 0}}", "7", "The number comes first"},
		{tag + "array: element}", "7", "did you mean elements?"},
	} {
		refused(t, c.text, "u.yaml:"+c.line, c.want)
	}
	for text, want := range map[string]string{
		"path,scale from\nA,0..1\n":                    "needs both",
		"path;scale from;scale to\nA;0..27.648;0..1\n": "write 27648 or 27.6480",
		"path,scale from,scale to\nA,0-100,0..1\n":     "as 0..250",
	} {
		write(t, "t.csv", text)
		refused(t, withTagFile, "t.csv:2", want)
	}
}

func TestAnotherToolsColumnsStayUnappliedAndAreNoted(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "t.csv", "node,Path,Scale,Offset,Raw Low,#Factor,Eng Units,Bit,Num\ni=1,Default tag table,0.1,5,0,2,bar,3,1\n")
	s := parse(t, withTagFile).Sources[0]
	if tag := s.Tags[0]; tag.Rules != nil || tag.Path != "" || tag.Unit != "" {
		t.Errorf("got %+v", tag)
	}
	notes := fmt.Sprint(s.Notes)
	for _, want := range []string{`t.csv:1 values aren't scaled by "Scale", "Offset", "Raw Low". `, "`scale from`", "call it `unit`", "call it `bits`"} {
		if !strings.Contains(notes, want) || len(s.Notes) != 3 {
			t.Errorf("want %s in %s", want, notes)
		}
	}
	write(t, "t.csv", "Name,Path,Data Type,Logical Address\nSaw_On,Default tag table,Bool,%I0.0\n")
	refused(t, withTagFile, "t.csv:1", "uabridge import")
}

func TestWrittenPathsReadBackTheSame(t *testing.T) {
	t.Chdir(t.TempDir())
	paths := [][]string{{"a/b", `c\`, "d"}, {"."}, {"..", `\.`}, {"#1", "#2"}, {"=SUM(A1)", " x "}, {"i=5"}, {"Öl; Druck", "[0]"}, nil}
	var rows []tagfile.Row
	for _, names := range paths {
		rows = append(rows, tagfile.Row{Path: string(PathOf(names)), ScaleFrom: "-1..1", ScaleTo: "0..2", Unit: "1/min"})
	}
	var file strings.Builder
	if err := tagfile.Write(&file, rows); err != nil {
		t.Fatal(err)
	}
	var got [][]string
	for _, tag := range tagsOf(t, file.String()) {
		if got = append(got, tag.Path.Names()); tag.Rules.Scale.From[0] != -1 || tag.Unit != "1/min" {
			t.Errorf("got %+v", tag)
		}
	}
	if !reflect.DeepEqual(got, paths) {
		t.Errorf("got %q from\n%s", got, file.String())
	}
}
