package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/opcua"
)

const (
	rewritten = "0 names rewritten to suit a topic: 1."
	numbered  = "0 names made from node ids"
)

func saved(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// expect imports a file and loads the result. It compares the sources and tags with want, and each
// note with its start in notes.
func expect(t *testing.T, path string, o Options, want string, notes ...string) {
	t.Helper()
	o.Location, o.Brokers = "acme", []string{"umh:9092"}
	r, err := File(path, o)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := r.Write(&out); err != nil {
		t.Fatal(err)
	}
	if all := fmt.Sprint(&out, r.Notes); strings.Contains(all, "hunter2") {
		t.Errorf("the secret is in\n%s", all)
	}
	if got := loaded(t, r, out.String()); got != strings.TrimSpace(want) {
		t.Errorf("got\n%s\nfrom\n%s", got, &out)
	}
	if len(r.Notes) != len(notes) {
		t.Fatalf("the notes are %+v", r.Notes)
	}
	for i, note := range r.Notes {
		got := fmt.Sprintf("%d %s", note.Line, note.Message)
		if !strings.HasPrefix(got, notes[i]) || note.LeftOut != strings.Contains(got, "left out") {
			t.Errorf("got the note %+v, not %s", note, notes[i])
		}
	}
}

func loaded(t *testing.T, r *Result, text string) string {
	t.Helper()
	dir := t.TempDir()
	for _, s := range r.sources {
		saved(t, dir, s.Name+".password", "typed")
	}
	if !r.IsConfiguration() {
		saved(t, dir, "tags.csv", text)
		text = "{location: a, uns: {brokers: b}, sources: {name: c, endpoint: d, tag_files: tags.csv}}"
	}
	cfg, err := config.Load(saved(t, dir, "u.yaml", text))
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, s := range cfg.Sources {
		if r.IsConfiguration() {
			lines = append(lines, fmt.Sprint([]any{s.Name, s.Endpoint, s.Security, s.Mode, s.Username, s.Password, s.ServerTime}))
		}
		for _, tag := range s.Tags {
			line := fmt.Sprintf("%s|%s|%s|%v", cmp.Or(string(tag.Path), tag.Node.String()), tag.Name, tag.Interval, tag.Deadband)
			if tag.Folder {
				line += strings.Join(append([]string{"|folder"}, tag.Include...), " ")
			}
			if tag.Unit != "" {
				line += "|" + tag.Unit
			}
			if tag.Rules != nil && tag.Rules.Scale != nil {
				line += fmt.Sprint("|", tag.Rules.Scale.From, tag.Rules.Scale.To)
			}
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}

func TestTelegraf(t *testing.T) {
	t.Setenv("DRYER_PASSWORD", "set")
	const nodes = "0 not carried over: inputs.opcua_listener.group.nodes.monitoring_params."
	expect(t, "testdata/telegraf.conf", Options{}, `
[plc-10-0-7-2 opc.tcp://10.0.7.2:4840   reader typed false]
nsu=urn:washer;s=Bath;Level|bath_level--x20|5s|0
[dryer opc.tcp://dryer.hall-b.example:4840 Basic256Sha256 sign reader set true]
ns=4;i=70|drum.speed|2s|1.5
ns=5;i=71|drum.load|0s|0`,
		"0 left out: broken: `ns=2;i=x` is not a node id", "0 a variable's default isn't copied", "0 left out: inputs.opcua_listener.events",
		"0 not carried over: inputs.opcua.connect_timeout", "0 not carried over: inputs.opcua.nodes.tags", nodes+"queue_size (2 times)",
		nodes+"data_change_filter.deadband_type", nodes+"data_change_filter.deadband_value", "0 not carried over: outputs",
		`0 names rewritten to suit a topic: 1. For example, "bath level" is now bath_level--x20.`,
		"0 to do: the password isn't copied. Write it into plc-10-0-7-2.password")
}

func TestBenthos(t *testing.T) {
	expect(t, "testdata/benthos.yaml", Options{}, `
[washer opc.tcp://washer.example:4840 none  reader typed false]
ns=4;s=Bath|Bath|1s|0|folder
[washer_2 opc.tcp://washer.example:4841     false]
i=85||100ms|0|folder`,
		"4 to do: the password isn't copied", "11 left out", "12 the login in the endpoint isn't copied",
		"15 not carried over: input.broker.inputs.opcua.userPrivateKey", "17 not carried over: input.broker.inputs",
		"18 not carried over: pipeline", "0 names made by scripts", "0 an entry may be a folder")
}

func TestOPCPublisher(t *testing.T) {
	expect(t, "testdata/publisher.json", Options{}, `
[washer opc.tcp://washer.example:4840 none  reader typed false]
ns=4;i=70|level|250ms|0.125
nsu=http://washer.example/;s=Bath ${1}|level-2|100ms|0
nsu=urn:washer;s=Lid|Lid|1m2.5s|0
[dryer opc.tcp://dryer.example:4840     false]
ns=2;i=9|i9|100ms|0`,
		"3 to do: the password isn't copied", "11 level is also another node's name", "11 not carried over: OpcNodes.HeartbeatInterval",
		"12 left out: i=2253 has EventFilter", "22 level is listed again", numbered)
}

func TestKepware(t *testing.T) {
	path := saved(t, t.TempDir(), "k.csv", `;
; Tags
Tag Name,Address,Data Type,Scan Rate,Description
"Bath.Level 2","40001",Word,"2,500","left, upper"
"","40002",Word,100,
"Lid","00001",Boolean,often,
Pump,00002,Boolean,100,on, or off
`)
	if _, err := File(path, Options{}); !errors.Is(err, ErrNeedDevice) {
		t.Errorf("no device gave %v", err)
	}
	if _, err := File(path, Options{Device: "Washer"}); err == nil || !strings.Contains(err.Error(), "CHANNEL.DEVICE") {
		t.Errorf("no channel gave %v", err)
	}
	expect(t, path, Options{Device: "Hall.Washer"}, `
ns=2;s=Hall.Washer.Bath.Level 2|Bath.Level_2--x20|2.5s|0
ns=2;s=Hall.Washer.Lid|Lid|100ms|0`,
		"5 left out: the row needs", "6 Lid: the interval isn't carried over", "7 left out: the row has more cells", rewritten)
}

const tiaTable = "Name;Data Type;Logical Address;Comment;Hmi Accessible\nPump_On;Bool;%Q1.0;=1+1;True\n2.Füllstand;Int;%IW8;;WAHR\nHidden;Bool;%M0.0;;FALSCH\n"

const tiaTags = `
ns=3;s="Pump_On"|Pump_On|100ms|0
ns=3;s="2.Füllstand"|2.F_llstand--xFC|100ms|0`

func TestTIAPortal(t *testing.T) {
	expect(t, saved(t, t.TempDir(), "t.csv", tiaTable), Options{}, tiaTags, "4 left out: Hidden isn't accessible", "0 the node ids are an S7-1500's", rewritten)
}

func TestTIAPortalIsMatchedByBrowseName(t *testing.T) {
	var nodes []opcua.Node
	for i, name := range []string{"Pump_On", "Pump_On", "Hidden", "Hidden"} {
		id, _ := opcua.ParseNodeID(fmt.Sprint("ns=4;i=", i))
		nodes = append(nodes, opcua.Node{ID: id, BrowseName: name, Variable: i > 0})
	}
	expect(t, saved(t, t.TempDir(), "t.csv", tiaTable), Options{Variables: func() ([]opcua.Node, error) { return nodes, nil }},
		"ns=4;i=1|Pump_On|100ms|0", "3 left out: 2.Füllstand: none of", "4 left out: Hidden: 2 of the server's variables")
}

func TestAWorkbookReadsAsItsCSV(t *testing.T) {
	book := excelize.NewFile()
	_, err := book.NewSheet("PLC Tags")
	err = errors.Join(err, book.SetCellValue("Sheet1", "A1", "Constants"))
	for i, line := range strings.Split(tiaTable, "\n") {
		cells := strings.Split(strings.Replace(line, "=1+1", "two\nlines", 1), ";")
		err = errors.Join(err, book.SetSheetRow("PLC Tags", fmt.Sprint("A", i+3), &cells))
	}
	path := filepath.Join(t.TempDir(), "t.xlsx")
	if err := errors.Join(err, book.SetCellBool("PLC Tags", "E6", false), book.SaveAs(path)); err != nil {
		t.Fatal(err)
	}
	expect(t, path, Options{}, tiaTags, "6 sheet PLC Tags: left out: Hidden", "0 sheet Sheet1: not carried over", "0 sheet PLC Tags: the node ids", rewritten)
}

func TestOurOwnListIsTidied(t *testing.T) {
	expect(t, saved(t, t.TempDir(), "t.csv", "Wäsche\nName;Node;Folder;Deadband\na b;ns=2;i=1;;0,5\n;;i=85\nc;x\nd;i=1;i=2\n"), Options{},
		"ns=2;i=1|a_b--x20|100ms|0.5\ni=85||100ms|0|folder", "5 left out: c:", "6 left out", rewritten)
}

func TestAnInvisibleCharacterInANodeIDIsPointedOut(t *testing.T) {
	expect(t, saved(t, t.TempDir(), "k.csv", "Tag Name,Address\nLid\u00A01,1\n"), Options{Device: "A.B"},
		"ns=2;s=A.B.Lid\u00A01|Lid_1--xA0|100ms|0", "2 Lid\u00A01: the node id holds the invisible character U+00A0", rewritten)
}

func TestTwinMachinesKeepApartAndAMissingUserIsPointedOut(t *testing.T) {
	expect(t, saved(t, t.TempDir(), "p.json", `{"EndpointUrl": "opc.tcp://a", "OpcNodes": ["ns=3;s=\"M1\".\"On\"", "ns=3;s=M2.On"]}`), Options{},
		"[a opc.tcp://a     false]\n"+`ns=3;s="M1"."On"|M1.On|100ms|0`+"\nns=3;s=M2.On|M2.On|100ms|0")
	expect(t, saved(t, t.TempDir(), "t.conf", "[[inputs.opcua]]\nauth_method = 'UserName'\nnodes = [{name='a', id='i=7'}]"), Options{},
		"[localhost opc.tcp://localhost:4840     false]\ni=7|a|10s|0", "0 to do: inputs.opcua logs in as a user, but names none")
}

func TestAnUnreadableFileGivesItsLineAndNoSecret(t *testing.T) {
	const telegraf, publisher = "[[inputs.opcua]]\n", "[{\"EndpointUrl\":\n"
	for text, want := range map[string]string{
		telegraf + "password = hunter2":                  "f:2: this isn't valid TOML",
		telegraf + "a = " + strings.Repeat("[", 1<<16):   "f:2: this is nested",
		telegraf + strings.Repeat("a.", 1<<16) + "a = 1": "f:2: this is nested",
		publisher + "hunter2}]":                          "f:2: this isn't valid JSON",
		publisher + strings.Repeat(`["]]",`, 1<<12):      "f:2: this is nested",
		"input:\n  opcua:\n    password: *hunter2":       "f:3: no anchor",
		"PK\x03\x04hunter2":                              "f: this isn't a readable .xlsx",
		"\xD0\xCF\x11\xE0\x00":                           "must be an .xlsx without a password",
		"hunter2":                                        "f: this is none of the formats",
	} {
		if _, err := File(saved(t, t.TempDir(), "f", text), Options{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q gave %v", text, err)
		}
	}
}
