package main

import (
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/browse"
	"github.com/uabridge/uabridge/opcua/sim"
)

const hostileBrowseName = "=cmd\x1b[2J\t"

func startBrowsedPlant(t *testing.T, o sim.Options) *sim.Server {
	t.Helper()
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Chdir(t.TempDir())
	server, err := sim.Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	if err := server.AddType(sim.Type{ID: "Point", Fields: []sim.Field{{Name: "X", Type: "Double"}}}); err != nil {
		t.Fatal(err)
	}
	for _, node := range []sim.Node{
		{ID: "Oven", Folder: true},
		{ID: `"Oven";Temp`, Name: "Temp 1", Parent: "Oven", Value: 21.5, Unit: "°C"},
		{ID: "At", Parent: "Oven", Value: sim.Structure{Type: "Point", Body: sim.Encode(1.5)}},
		{ID: "Counts", Value: []int32{1, 2}},
		{ID: "Odd", Name: hostileBrowseName, Value: "\u009b"},
	} {
		if _, err := server.Add(node); err != nil {
			t.Fatal(err)
		}
	}
	return server
}

// runBrowse returns stdout, or stderr for any status but 0.
func runBrowse(t *testing.T, status int, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if got := execute(t.Context(), append([]string{"browse"}, args...), strings.NewReader(""), &stdout, &stderr); got != status {
		t.Fatalf("browse %q ended with %d, not %d: %s", args, got, status, &stderr)
	}
	if status != 0 {
		return stderr.String()
	}
	return stdout.String()
}

func writeBrowseFile(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestBrowsePrintsATreeWithTypesValuesAndIDs(t *testing.T) {
	server := startBrowsedPlant(t, sim.Options{})
	got := regexp.MustCompile(`(\S)  +`).ReplaceAllString(runBrowse(t, 0, server.Endpoint(), "--security", "none"), "$1 | ")
	want := `NAME | TYPE | VALUE | NODE ID
Objects | i=85
  =cmd\x1b[2J\t | String | "\u009b" | nsu=urn:plant;s=Odd
  Counts | Int32[] | [1,2] | nsu=urn:plant;s=Counts
  Oven | nsu=urn:plant;s=Oven
    At | Point | nsu=urn:plant;s=At
      .X | Double | 1.5
    Temp 1 | Double | 21.5 °C | nsu=urn:plant;s="Oven";Temp
`
	if got != want {
		t.Errorf("got\n%s", got)
	}
	if sessions := server.Stats().Sessions; sessions != 0 {
		t.Errorf("%d sessions were left open", sessions)
	}
}

func TestBrowseNarrowsByDepthSearchAndNode(t *testing.T) {
	server := startBrowsedPlant(t, sim.Options{})
	run := func(args ...string) string {
		return runBrowse(t, 0, append([]string{server.Addr(), "--security", "none"}, args...)...)
	}
	if got := run("--depth", "1"); !strings.Contains(got, "Oven") || strings.Contains(got, "Temp") {
		t.Errorf("one level is\n%s", got)
	}
	if got := run("--search", "TEMP"); strings.Count(got, "\n") != 4 || !strings.Contains(got, "s=Oven\n") {
		t.Errorf("the search found\n%s", got)
	}
	var nodes []browse.Node
	if err := json.Unmarshal([]byte(run(`NS2|String|"Oven";Temp`, "--json")), &nodes); err != nil {
		t.Fatal(err)
	}
	if len(nodes) != 1 || nodes[0].Unit != "°C" || string(nodes[0].Values[0].Value) != "21.5" || nodes[0].Values[0].Quality != "Good" {
		t.Errorf("one variable is %+v", nodes)
	}
}

func TestBrowsedCSVLoadsAsATagFile(t *testing.T) {
	server := startBrowsedPlant(t, sim.Options{})
	const file = "location: acme\ndata_dir: data\nuns: {brokers: ['127.0.0.1:9092']}\nsources:\n- {name: line1, endpoint: '%s', security: none, %s}\n"
	writeBrowseFile(t, "uabridge.yaml", fmt.Sprintf(file, server.Endpoint(), "tags: [{node: i=2258}]"))
	writeBrowseFile(t, "tags.csv", runBrowse(t, 0, "line1", "--csv"))
	writeBrowseFile(t, "uabridge.yaml", fmt.Sprintf(file, server.Endpoint(), "tag_files: [tags.csv]"))
	cfg, err := config.Load("")
	if err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	for _, tag := range cfg.Sources[0].Tags {
		fmt.Fprintln(&got, tag.Node, tag.Name)
	}
	const want = `nsu=urn:plant;s=Odd _cmd__2J_--x3Dx1Bx5Bx9
nsu=urn:plant;s=Counts Counts
nsu=urn:plant;s=At Oven.At
nsu=urn:plant;s="Oven";Temp Oven.Temp_1--x20
`
	if got.String() != want {
		t.Errorf("got\n%s", &got)
	}
	if got := runBrowse(t, 2, "line2"); !strings.Contains(got, "[line1]") {
		t.Errorf("an unknown source gave %s", got)
	}
}

func TestBrowseWritesPathsFromWhereItStarts(t *testing.T) {
	server := startBrowsedPlant(t, sim.Options{})
	const want = "\uFEFFpath,name,unit,scale from,scale to,bits,enum,structure,array,comment\nAt,At,,,,,,,,Point\nTemp 1,Temp_1,,,,,,,,Double °C\n"
	for _, start := range []string{"Oven", "/Oven/", "ns=2;s=Oven"} {
		if got := runBrowse(t, 0, server.Endpoint(), start, "--security", "none", "--csv", "--paths"); got != want {
			t.Errorf("%s gave\n%s", start, got)
		}
	}
}

func TestBrowseTrustsAnEndpointOnlyByItsFingerprint(t *testing.T) {
	server := startBrowsedPlant(t, sim.Options{Security: []string{"Basic256Sha256"}, Users: map[string]string{"ann": "secret"}})
	writeBrowseFile(t, "password", "secret\r\n")
	args := []string{server.Endpoint(), "--username", "ann", "--password-file", "password"}
	_, fingerprint, _ := strings.Cut(strings.TrimSpace(runBrowse(t, 1, args...)), "--fingerprint ")
	certificate, _ := server.Certificate()
	if strings.ReplaceAll(fingerprint, ":", "") != fmt.Sprintf("%X", sha1.Sum(certificate)) || len(server.Stats().Passwords) != 0 {
		t.Fatalf("the advice was %q, and the server saw %q", fingerprint, server.Stats().Passwords)
	}
	for range 2 {
		if got := runBrowse(t, 0, append(args, "--fingerprint", fingerprint)...); !strings.Contains(got, "21.5") {
			t.Errorf("got\n%s", got)
		}
	}
	files, _ := filepath.Glob(filepath.Join(os.Getenv("XDG_CONFIG_HOME"), "uabridge", "certificates", "*.der"))
	if identities := len(server.Stats().ClientCertificates); identities != 1 || len(files) != 0 {
		t.Errorf("it showed %d identities and left %q", identities, files)
	}
}

func TestBrowseSaysWhatIsWrong(t *testing.T) {
	server := startBrowsedPlant(t, sim.Options{})
	for _, c := range []struct {
		status int
		args   []string
		want   string
	}{
		{2, []string{server.Endpoint(), "ns=4; 17"}, "did you mean `ns=4;i=17`"},
		{2, []string{server.Endpoint(), "--depth=-1"}, "negative"},
		{2, []string{server.Endpoint(), "--csv", "--json"}, "csv"},
		{2, []string{server.Endpoint(), "--password-file", "x"}, "needs --username"},
		{2, []string{"line1"}, "--security is for an endpoint"},
		{1, []string{server.Endpoint(), "ns=2;s=Gone"}, "has no node ns=2;s=Gone"},
		{1, []string{server.Endpoint(), "Oven/Temp1"}, "did you mean Oven/Temp 1?"},
		{2, []string{server.Endpoint(), "--paths"}, "needs --csv"},
		{1, []string{server.Endpoint(), "--search", "zebra"}, `"zebra"`},
	} {
		if got := runBrowse(t, c.status, append(c.args, "--security", "none")...); !strings.Contains(got, c.want) {
			t.Errorf("%q gave %s", c.args, got)
		}
	}
}

func TestBrowseProgressIsShownOnlyOnceItTakesLong(t *testing.T) {
	var out strings.Builder
	progress := browseProgress{out: &out, terminal: true} // it began long ago
	progress.found(1000)
	progress.last = progress.last.AddDate(1, 0, 0)
	progress.found(2000)
	progress.clear()
	if got := out.String(); got != "1000 nodes so far\r\x1b[K" {
		t.Errorf("got %q", got)
	}
}
