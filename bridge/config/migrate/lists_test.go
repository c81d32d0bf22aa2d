package migrate

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/naming"
)

func file(t *testing.T, text string) string { return saved(t, t.TempDir(), "f", text) }

func refuses(t *testing.T, text string, o Options, want string) {
	t.Helper()
	if _, err := File(file(t, text), o); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestAKepwareProjectGivesEachDevicesTagsUnscaled(t *testing.T) {
	const project = "testdata/kepware-project.json"
	expect(t, project, Options{Names: naming.Readable}, `
ns=2;s=Hall.Washer.Lid|Hall.Washer.Lid|500ms|0
ns=2;s=Hall.Washer.Bath.Left.Füll stand|Hall.Washer.Bath.Left.Fuell_stand|2s|0
ns=2;s=Hall.Dryer.Lid|Hall.Dryer.Lid|100ms|0`,
		"0 the device Yard.Gate has no tags", "0 left out: the advanced tags", rewritten)
	expect(t, project, Options{Device: "hall.dryer"}, "ns=2;s=Hall.Dryer.Lid|Lid|100ms|0")
	if _, err := File(project, Options{Device: "Hall.Oven"}); err == nil || !strings.Contains(err.Error(), "such as Hall.Washer") {
		t.Errorf("a missing device gave %v", err)
	}
	refuses(t, `{"common.ALLTYPES_NAME": "a",`+"\n"+`"password": hunter2}`, Options{}, "f:2: this isn't JSON")
	expect(t, file(t, `// edited
{"channels": [{"common.ALLTYPES_NAME": "A", "devices": [{"common.ALLTYPES_NAME": "B", "tags": [{}, {"common.ALLTYPES_NAME": "C"},]}]}]}`),
		Options{}, "ns=2;s=A.B.C|C|100ms|0", "0 left out: A.B.: the tag")
	refuses(t, `{"common.ALLTYPES_NAME": "a"}`, Options{}, "no channels")
	refuses(t, `{"common.ALLTYPES_NAME": `+strings.Repeat("[", 1<<12), Options{}, "this is nested")
}

func TestAnIoTGatewaysItemsNeedNoDevice(t *testing.T) {
	expect(t, file(t, `;
; IOTItem
;
Server Tag,Scan Rate,Data Type,Deadband,Send Every Scan,Enabled,Use Scan Rate,
"Hall.Washer.Lid",250,Boolean,0.000000,0,1,1
"Hall.Washer.Bath.Level",1000,Float,2.500000,0,1,1
"Hall.Washer.Old",1000,Float,0.000000,0,0,1
Total,2250
`), Options{}, `
ns=2;s=Hall.Washer.Lid|Hall.Washer.Lid|250ms|0
ns=2;s=Hall.Washer.Bath.Level|Hall.Washer.Bath.Level|1s|0`, "6 not carried over: deadbands in percent (1)", "7 left out: Hall.Washer.Old is disabled",
		"8 left out: Total is no tag")
}

func TestTIAPortalsXMLReadsAsItsTable(t *testing.T) {
	const s7 = "0 the node ids are an S7-1500's"
	expect(t, file(t, `<?xml version='1.0' encoding='utf-16'?>
<Tagtable name='Washer'><Constant type='Int' value='3'>Rinses</Constant>
<Tag type='Bool' hmiAccessible='True' addr='%Q1.0'>Pump_On</Tag><Tag type='Int' addr='%IW8'>2.F&#252;llstand</Tag>
<Tag type='Bool' hmiAccessible='False' addr='%M0.0'>Hidden</Tag></Tagtable>`), Options{}, tiaTags, "4 left out: Hidden", s7, rewritten)
	tag := func(name, more string) string {
		return "<SW.Tags.PlcTag><AttributeList>" + more + "<Name>" + name + "</Name></AttributeList></SW.Tags.PlcTag>\n"
	}
	expect(t, file(t, "<Document><SW.Tags.PlcTagTable><AttributeList><Name>Washer</Name></AttributeList><ObjectList>"+
		tag("Pump_On", "")+tag("2.Füllstand", "")+tag("Hidden", "<ExternalAccessible>false</ExternalAccessible>")+
		"</ObjectList></SW.Tags.PlcTagTable></Document>"), Options{}, tiaTags, "3 left out: Hidden", s7, rewritten)
	expect(t, file(t, "<Document><SW.Blocks.GlobalDB><AttributeList><Name>Bath</Name></AttributeList></SW.Blocks.GlobalDB></Document>"),
		Options{}, `ns=3;s="Bath"|Bath|100ms|0|folder`, s7)
	refuses(t, "<Tagtable>\n<Tag>Pump</Tag>\n", Options{}, "f:3: this isn't valid XML")
	refuses(t, "<Tagtable>"+strings.Repeat("<a>", 1<<12), Options{}, "this is nested")
}

func TestAnEncodingIsNamedOrItsGuessIsShown(t *testing.T) {
	for name, tag := range map[string]string{"gbk": "压力", "windows-1251": "Уровень", "shift_jis": "水位"} {
		encoding, _ := htmlindex.Get(name)
		text, _ := encoding.NewEncoder().String("Tag Name,Address\nLid,1\n" + tag + ",2\n")
		r, err := File(file(t, text), Options{Device: "A.B", Encoding: name})
		if err != nil || r.list.rows[1].Node != "ns=2;s=A.B."+tag || len(r.Notes) != 1 {
			t.Errorf("%s gave %v: %+v", name, err, r)
		}
		r, err = File(file(t, text), Options{Device: "A.B"})
		if notes := r.Notes; err != nil || !slices.ContainsFunc(notes, func(n Note) bool {
			return n.Line == 3 && strings.Contains(n.Message, r.list.rows[1].Node) && strings.Contains(n.Message, "--encoding")
		}) {
			t.Errorf("%s without the option gave %v: %+v", name, err, notes)
		}
	}
	refuses(t, "Tag Name,Address\n\xff,1\n", Options{Encoding: "gbk"}, "f:2: this line isn't in the encoding gbk")
	refuses(t, "Tag Name,Address\n", Options{Encoding: "klingon"}, "no known encoding")
	expect(t, file(t, "[[inputs.opcua]]\nauth_method='UserName'\nusername='u'\npassword='hunter2\xE4'\nnodes=[{name='a',id='i=7'}]"), Options{},
		"[localhost opc.tcp://localhost:4840   u typed false]\ni=7|a|10s|0", "0 the file isn't UTF-8", "0 to do: the password")
}

func TestOurOwnListKeepsItsPathsAndScales(t *testing.T) {
	expect(t, file(t, "path;name;unit;scale from;scale to;Factor\n/Bath/Level;level;cm;0..27648;-2,5 .. 1,250;2\nLid;lid;;0..1;many\n"), Options{},
		"Bath/Level|level|100ms|0|cm|[0 27648] [-2.5 1.25]", "1 values aren't scaled by", "3 left out: the scale")
}

func TestATagFileInAGuessedEncodingGetsANoteToo(t *testing.T) {
	dir := t.TempDir()
	saved(t, dir, "tags.csv", "node,comment\ni=7,\xD1\xB9\xC1\nns=2;s=\xD1\xB9\xC1\xA6\nns=2;s=\xC1\n")
	cfg, err := config.Load(saved(t, dir, "u.yaml", "{location: a, uns: {brokers: b}, sources: {name: c, endpoint: d, tag_files: tags.csv}}"))
	if err != nil {
		t.Fatal(err)
	}
	if notes := cfg.Sources[0].Notes; len(notes) != 1 || notes[0].At.Line != 3 || !strings.Contains(notes[0].Text, "ns=2;s=Ñ¹Á¦") {
		t.Errorf("the notes are %+v", notes)
	}
}
