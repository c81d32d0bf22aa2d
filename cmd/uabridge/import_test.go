package main

import (
	"os"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/opcua/sim"
)

// runImport imports text and returns stdout and stderr.
func runImport(t *testing.T, status int, text string, args ...string) (string, string) {
	t.Helper()
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Chdir(t.TempDir())
	if err := os.WriteFile("list", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var stdout, stderr strings.Builder
	if got := execute(t.Context(), append([]string{"import", "list"}, args...), strings.NewReader(""), &stdout, &stderr); got != status {
		t.Fatalf("import %q ended with %d, not %d: %s", args, got, status, &stderr)
	}
	return stdout.String(), stderr.String()
}

func TestImportPrintsAConfiguration(t *testing.T) {
	out, notes := runImport(t, 0, `[{"EndpointUrl": "opc.tcp://washer:4840", "Tag": "x", "OpcNodes": [{"Id": "ns=2;s=Lid"}]}]`,
		"--location", "acme", "--broker", "umh:9092")
	const want = "location: acme\nuns:\n  brokers: ['umh:9092']\nsources:\n- name: washer\n  endpoint: opc.tcp://washer:4840\n  tags:\n  - node: ns=2;s=Lid\n    name: Lid\n"
	if !strings.HasSuffix(out, want) || notes != "list:1: not carried over: Tag\ntags imported from OPC Publisher: 1\n" {
		t.Errorf("got\n%s\nand\n%s", out, notes)
	}
}

func TestImportMatchesAServerAndFailsIfATagIsLeftOut(t *testing.T) {
	server, err := sim.Start(sim.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	if _, err := server.Add(sim.Node{ID: "17", Name: "Pump", Value: true}); err != nil {
		t.Fatal(err)
	}
	out, notes := runImport(t, 1, "Name,Logical Address\nPump,%Q0.0\nGone\x1b,%Q0.1\n", "--match", server.Endpoint(), "--security", "none")
	if out != "\uFEFFnode,name\n\"nsu=urn:plant;s=17\",Pump\n" || !strings.HasPrefix(notes, `list:3: left out: Gone\x1b`) {
		t.Errorf("got\n%s\nand\n%s", out, notes)
	}
}

func TestImportSaysWhatIsWrong(t *testing.T) {
	const kepware = "Tag Name,Address\nLid,1\n"
	for _, c := range []struct {
		status           int
		text, args, want string
	}{
		{2, kepware, "", "add --device CHANNEL.DEVICE"},
		{2, kepware, "--device A.B --location acme", "--location doesn't apply"},
		{2, kepware, "--security none", "endpoint of --match"},
		{2, "words", "", "none of the formats"},
		{1, "Tag Name,Address\n", "--device A.B", "no tag"},
	} {
		if out, got := runImport(t, c.status, c.text, strings.Fields(c.args)...); out != "" || !strings.Contains(got, c.want) {
			t.Errorf("%q gave %q and %s", c.args, out, got)
		}
	}
}

func TestImportTakesAnEncodingAndAStyleOfNames(t *testing.T) {
	const list = "Server Tag\nHall.Washer.\xA3o\xBFe 1\n"
	if out, _ := runImport(t, 0, list, "--encoding", "windows-1250", "--names", "readable"); !strings.HasSuffix(out, `Łoże 1",Hall.Washer.Loze_1`+"\n") {
		t.Errorf("got\n%s", out)
	}
	runImport(t, 2, list, "--names", "pretty")
}
