package config

import (
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/bridge/config/tagfile"
)

const withTagFile = oneSource + "    tag_files: t.csv\n"

func tagsOf(t *testing.T, text string) []Tag {
	t.Helper()
	write(t, "t.csv", text)
	return parse(t, withTagFile).Sources[0].Tags
}

func TestATagFileReadsTheSameHoweverItIsSavedOrTyped(t *testing.T) {
	t.Chdir(t.TempDir())
	const want = `ns=3;s="Öl"."x"[2]|oil|100ms|0.25` + "\nns=2;i=7|door|1.5s|0"
	for _, text := range []string{
		"node,name,interval,deadband\n\"ns=3;s=\"\"Öl\"\".\"\"x\"\"[2]\",oil,,0.25\nns=2;i=7,door,1.5s,\n",
		"Presse 4;;;\n;;;\nNODE;Name;Interval;Dead Band\n\"ns=3;s=\"\"Öl\"\".\"\"x\"\"[2]\";oil;;0,25\n;;;\n\"ns=2;i=7\";door;1,5 s;\n;;;\n",
		"sep=;\nnode;name;interval;deadband\nns=3;s=\"Öl\".\"x\"[2];oil;;0,25\nns=2;i=7;door;1500ms\n",
		"deadband\tname\tNode ID\tInterval (ms)\n0,25\toil\tns=3;s=\"Öl\".\"x\"[2]\t\n\tdoor\tns=2;i=7\t1500\n",
		" node , name , deadband , interval \n \"ns=3;s=\"\"Öl\"\".\"\"x\"\"[2]\" , oil , \"0,25\" \n\n# ns=2;i=8,gone\n ns=2;i=7 , door ,, 1.5s\n",
		",name,node,deadband,interval,Remarks,#Scan\n0,oil,ns=3;s=\"Öl\".\"x\"[2],.25,,5\" pipe,1\n" +
			",name,node,deadband,interval,Remarks,#Scan\n1,door,ns=2;i=7,,1.5s,\"two\nlines\",2\n",
	} {
		for name, saved := range savings(text) {
			if got := describe(tagsOf(t, saved)); got != want {
				t.Errorf("%s:\n%s\ngave\n%s", name, text, got)
			}
		}
	}
}

func TestATagFileTakesEveryNodeIDAndKey(t *testing.T) {
	t.Chdir(t.TempDir())
	nodes := append([]string{"ns=2;s=Tank #2", "ns=2;s=${HOME}"}, awkwardNodes...)
	for i, tag := range tagsOf(t, "node\n"+strings.Join(nodes, "\n")) {
		if tag.Node != id(nodes[i]) || tag.At != (Position{"t.csv", i + 2}) {
			t.Errorf("%s gave %+v", nodes[i], tag)
		}
	}
	got := tagsOf(t, "folder,contract,browse name,include,exclude,note\ni=85,_h,Objects,a | b*,c,\"1\n2\"\ni=86\n")
	want := Tag{
		At: Position{"t.csv", 2}, Node: id("i=85"), Folder: true, Contract: "_h", Interval: DefaultInterval,
		BrowseName: "Objects", Include: []string{"a", "b*"}, Exclude: []string{"c"},
	}
	if !reflect.DeepEqual(got[0], want) || got[1].At.Line != 4 {
		t.Errorf("got %+v", got)
	}
}

func TestAnAmbiguousTagFileGivesItsLineAndTheCause(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct{ text, line, want string }{
		{"", "1", "no header"},
		{"i=1,a\n", "1", "no header"},
		{"title\nnode,name\n", "2", "no tag follows"},
		{"ns=2;i=1,a\nnode,name\ni=2,b\n", "1", "the header is on line 2"},
		{"node,dedband\ni=1,1\n", "1", "did you mean deadband?"},
		{"node,Scan Rate\ni=1,1\n", "1", "unknown column"},
		{"node,name,Name\ni=1,a,b\n", "1", "two columns name"},
		{"node;name\nns=1;s=A;0;3;x\n", "2", "unclear where the node id"},
		{"node,deadband\ni=1,0,5\n", "2", "column 3, which has no heading"},
		{"node,deadband\ni=1,\"1,500\"\n", "2", "write 1500 or 1.5000"},
		{"node;deadband\ni=1;1.500\n", "2", "write 1500 or 1.5000"},
		{"node,interval\ni=1,100\n", "2", "no unit"},
		{"node,comment\ni=1,\"open\ni=2,b\n\"i=3\",c\n", "2", "quote isn't closed"},
		{"node,name\n\"ns=3;s=\"Oven\"\",a\n", "2", "quote isn't closed"},
		{"node,name\n,a\n", "2", "needs node"},
		{"node,name\ni=1,a\n\ni=2,a\n", "4", "the tag at t.csv:2"},
		{"node\n" + strings.Repeat("x", 2<<20), "2", "longer than 1 MiB"},
		{"node\n" + strings.Repeat("i=1\n", maxTagFileLines), "1048577", "at most 1048576 lines"},
		{"PK\x03\x04\x00", "1", "uabridge import"},
	} {
		write(t, "t.csv", c.text)
		refused(t, withTagFile, "t.csv:"+c.line, c.want)
	}
}

func TestWrittenTagsReadBackTheSameAndStayTextInASpreadsheet(t *testing.T) {
	t.Chdir(t.TempDir())
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"=", "+", "-", "@", "'", `"`, ";", ",", " ", "\t", "\n", "\u00A0", "#", "|", "1", "a", "TRUE", "ü", "${A}"}
	text := func() string {
		var s strings.Builder
		for range 1 + random.IntN(6) {
			s.WriteString(pieces[random.IntN(len(pieces))])
		}
		return s.String()
	}
	rows := make([]tagfile.Row, 3000)
	for i := range rows {
		name := fmt.Sprintf([]string{"-a%d", "00%d", "1E%d", "MAR%d", "a%d"}[i%5], i)
		rows[i] = tagfile.Row{Node: "ns=2;s=x" + text(), Name: name, BrowseName: text(), Comment: text()}
	}
	var file strings.Builder
	if err := tagfile.Write(&file, rows); err != nil {
		t.Fatal(err)
	}
	tags := tagsOf(t, file.String())
	if len(tags) != len(rows) {
		t.Fatalf("%d rows gave %d tags", len(rows), len(tags))
	}
	for i, tag := range tags {
		if row := rows[i]; tag.Node.String() != row.Node || tag.Name != row.Name || tag.BrowseName != row.BrowseName {
			t.Fatalf("%q came back as %q, %q, %q", row, tag.Node, tag.Name, tag.BrowseName)
		}
	}
	for _, separator := range ",;\t" {
		sheet := csv.NewReader(strings.NewReader(file.String()))
		sheet.Comma, sheet.LazyQuotes, sheet.FieldsPerRecord = separator, true, -1
		for _, cells := range must(sheet.ReadAll()) {
			for i, cell := range cells {
				if strings.IndexAny(cell, "=+-@") == 0 || separator == ',' && i == 1 && strings.IndexAny(cell, "01M") == 0 {
					t.Fatalf("split at %q, a spreadsheet wouldn't keep %q as text", separator, cell)
				}
			}
		}
	}
}

func BenchmarkTagFile(b *testing.B) {
	for _, rows := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			b.Chdir(b.TempDir())
			var text strings.Builder
			text.WriteString("node,name,interval,deadband\n")
			for i := range rows {
				fmt.Fprintf(&text, `"ns=3;s=""DB%d"".""x""",oven.t%[1]d,250ms,0.5`+"\n", i)
			}
			write(b, "t.csv", text.String())
			for b.Loop() {
				parse(b, withTagFile)
			}
		})
	}
}
