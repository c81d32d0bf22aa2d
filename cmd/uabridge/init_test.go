package main

import (
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/bridge/check"
	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns/broker"
)

// newcomer has an empty folder, a plant and a broker.
type newcomer struct {
	*testing.T
	plant  *sim.Server
	broker *broker.Broker
	path   string // of the configuration
}

func (n *newcomer) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func newNewcomer(t *testing.T, o sim.Options) *newcomer {
	t.Helper()
	n := &newcomer{T: t, path: filepath.Join(t.TempDir(), "uabridge.yaml")}
	var err error
	n.plant, err = sim.Start(o)
	n.must(err)
	t.Cleanup(n.plant.Close)
	n.broker, err = broker.Start(broker.Options{})
	n.must(err)
	t.Cleanup(n.broker.Close)
	n.add(
		sim.Node{ID: "Empty", Folder: true}, sim.Node{ID: "Oven", Folder: true},
		sim.Node{ID: "Oven.Temperature", Name: "Temperature", Parent: "Oven", Value: 21.5},
		sim.Node{ID: "Press", Folder: true}, sim.Node{ID: "Press.Oven", Name: "Oven", Parent: "Press", Folder: true},
		sim.Node{ID: "Press.Oven.Temperature", Name: "Temperature", Parent: "Press.Oven", Value: 80.0},
	)
	return n
}

func (n *newcomer) add(nodes ...sim.Node) {
	for _, node := range nodes {
		_, err := n.plant.Add(node)
		n.must(err)
	}
}

// run wants a status, and returns all that was printed.
func (n *newcomer) run(status int, args ...string) string {
	n.Helper()
	var out strings.Builder
	if got := execute(n.Context(), append(args, "-c", n.path), strings.NewReader(""), &out, &out); got != status {
		n.Fatalf("%q ended with %d, not %d:\n%s", args, got, status, &out)
	}
	return out.String()
}

// script runs init with the flags that every script needs.
func (n *newcomer) script(status int, endpoint string, flags ...string) string {
	n.Helper()
	return n.run(status, append([]string{"init", endpoint, "--location", "acme", "--broker", n.broker.Addr(), "--listen", "0"}, flags...)...)
}

func (n *newcomer) fingerprint() string {
	certificate, _ := n.plant.Certificate()
	return fmt.Sprintf("%X", sha1.Sum(certificate))
}

func (n *newcomer) file(name, text string) string {
	path := filepath.Join(filepath.Dir(n.path), name)
	n.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (n *newcomer) text() string {
	text, err := os.ReadFile(n.path)
	n.must(err)
	return string(text)
}

func (n *newcomer) source() config.Source {
	n.Helper()
	cfg, err := config.Load(n.path)
	n.must(err)
	return cfg.Sources[0]
}

func (n *newcomer) says(got string, want ...string) {
	n.Helper()
	for _, text := range want {
		if !strings.Contains(got, text) {
			n.Errorf("%q is missing from:\n%s", text, got)
		}
	}
}

// checkEdited starts from a file that works, replaces one text in it, and runs check.
func (n *newcomer) checkEdited(status int, old, edited string) string {
	n.Helper()
	n.script(0, n.plant.Addr(), "--security", "none", "--folder", "Oven")
	n.file("uabridge.yaml", strings.Replace(n.text(), old, edited, 1))
	return n.run(status, "check")
}

// closedPort has the test's own socket on it, which doesn't listen.
func (n *newcomer) closedPort() string {
	conn, err := net.Dial("tcp", n.broker.Addr())
	n.must(err)
	n.Cleanup(func() { _ = conn.Close() })
	return conn.LocalAddr().String()
}

func TestInitInAScriptWritesAFileThatPassesTheCheck(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t, sim.Options{Security: sim.Policies(), Users: map[string]string{"bridge": "s3cret"}})
	out := n.script(0, n.plant.Addr(), "--name", "press1", "--folder", "Oven", "--folder", "Press/Oven", "--folder", "ns=2;s=Press",
		"--fingerprint", n.fingerprint(), "--username", "bridge", "--password-file", n.file("secret", "\ufeffs3cret\r\n"))
	n.says(out, "umh.v1.acme.press1", "uabridge check -c "+n.path, "uabridge run -c ")
	n.says(n.text(), "name: Oven\n", "name: Oven-2\n", "names: readable\n")
	n.says(out, `"Press" is left out`)
	if strings.Contains(out+n.text(), "s3cret") {
		t.Error("the password is shown")
	}
	var report check.Report
	n.must(json.Unmarshal([]byte(n.run(0, "check", "--json")), &report))
	if !report.OK || report.Summary[0] != "press1: no loss if the bridge is away for up to 120 s; tags are sampled every 100 ms or faster" {
		t.Errorf("%+v", report)
	}
	if sessions := n.plant.Stats().Sessions; sessions != 0 {
		t.Errorf("%d sessions were left open", sessions)
	}
}

func TestInitNeverOverwritesUnasked(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t, sim.Options{})
	n.file("uabridge.yaml", "mine")
	flags := []string{"--security", "none", "--folder", "all"}
	if n.says(n.script(2, n.plant.Addr(), flags...), "exists", "--force"); n.text() != "mine" {
		t.Fatal("the file was replaced")
	}
	n.script(0, n.plant.Addr(), append(flags, "--force")...)
	if tags := n.source().Tags; len(tags) != 2 {
		t.Errorf("all gave %+v, and should leave the empty folder out", tags)
	}
}

func TestInitKeepsAServersTextAsText(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t, sim.Options{})
	hostile := []string{"${HOME}", "$${a}", "a\nsecurity: none #", "\x1b[2J", `"DB'1" #2 `, "温度\u2028", "x: {y}"}
	for _, text := range hostile {
		n.add(sim.Node{ID: "nsu=urn:plant;s=" + text, Name: text, Value: 1.0})
	}
	out := n.script(2, n.plant.Addr(), "--security", "none") + n.script(0, n.plant.Addr(), "--security", "none", "--folder", "all")
	if strings.Contains(out+n.text(), "\x1b") {
		t.Errorf("an escape got through: %q", out+n.text())
	}
	for _, text := range hostile {
		id, err := opcua.ParseNodeID("nsu=urn:plant;s=" + text)
		if n.must(err); !slices.ContainsFunc(n.source().Tags, func(tag config.Tag) bool { return tag.Node == id }) {
			t.Errorf("%q didn't come back from:\n%s", text, n.text())
		}
	}
}

func TestCheckOfflineTriesNothing(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t, sim.Options{})
	n.script(0, n.plant.Addr(), "--security", "none", "--folder", "Oven")
	before := n.plant.Stats().Connections
	if n.says(n.run(0, "check", "--offline"), "valid, with 1 source"); n.plant.Stats().Connections != before {
		t.Error("the server was dialled")
	}
}

func TestCheckPrintsOnlyTheFirstOfManyProblemsAndNoEscapes(t *testing.T) {
	part := &check.Part{Kind: "source", Findings: slices.Repeat([]check.Finding{{Level: check.Problem, Text: "\x1b[2J"}}, 25)}
	var out strings.Builder
	printCheckReport(&out, check.Report{Parts: []*check.Part{part}})
	if got := out.String(); strings.Count(got, `\x1b`) != 20 || !strings.Contains(got, "and 5 more") || !strings.Contains(got, "25 problems") {
		t.Errorf("got\n%s", got)
	}
}

func TestEachLikelyMistakeSaysWhatToDoNext(t *testing.T) {
	t.Parallel()
	secured := []string{"Basic256Sha256"}
	users := sim.Options{Users: map[string]string{"bridge": "right"}}
	for name, c := range map[string]struct {
		server  sim.Options
		mistake func(*newcomer) string
		says    []string
	}{
		"a wrong port": {sim.Options{}, func(n *newcomer) string {
			return n.script(1, n.closedPort())
		}, []string{"nothing listens", "Check the port, usually 4840"}},
		"the port of another service": {sim.Options{}, func(n *newcomer) string {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			n.must(err)
			defer listener.Close()
			go func() {
				if conn, err := listener.Accept(); err == nil {
					defer conn.Close()
					fmt.Fprint(conn, "220 Service ready\r\n")
					_, _ = io.Copy(io.Discard, conn)
				}
			}()
			return n.script(1, listener.Addr().String())
		}, []string{"is not an OPC UA server", "Check the port"}},
		"an address from the browser": {sim.Options{}, func(n *newcomer) string {
			return n.script(2, "http://"+n.plant.Addr())
		}, []string{"write opc.tcp://HOST:PORT"}},
		"a server without security": {sim.Options{}, func(n *newcomer) string {
			return n.script(1, n.plant.Addr())
		}, []string{"offers no security", "--security none"}},
		"no user": {users, func(n *newcomer) string {
			return n.script(2, n.plant.Addr(), "--security", "none")
		}, []string{"no anonymous user", "--username and --password-file"}},
		"a wrong password": {users, func(n *newcomer) string {
			return n.script(1, n.plant.Addr(), "--security", "none", "--username", "bridge", "--password-file", n.file("p", "wrong"))
		}, []string{`refused the user "bridge"`, "Check the username and password"}},
		"the server's certificate isn't trusted": {sim.Options{Security: secured}, func(n *newcomer) string {
			return n.script(1, n.plant.Addr())
		}, []string{"Compare its fingerprint", "run this command with: --fingerprint "}},
		"our certificate isn't trusted": {sim.Options{Security: secured, Faults: sim.Faults{UnknownClients: sim.ClientsDropped}},
			func(n *newcomer) string {
				return n.script(1, n.plant.Addr(), "--fingerprint", n.fingerprint())
			}, []string{"Trust it in the server's settings", "uabridge.der", "run this command again"}},
		"a mistyped folder": {sim.Options{}, func(n *newcomer) string {
			return n.script(1, n.plant.Addr(), "--security", "none", "--folder", "Ofen")
		}, []string{`did you mean "Oven"?`}},
		"a location with spaces": {sim.Options{}, func(n *newcomer) string {
			return n.script(2, n.plant.Addr(), "--location", "Acme Cologne")
		}, []string{"location: ", "use only a-z"}},
		"a mistyped node": {sim.Options{}, func(n *newcomer) string {
			return n.checkEdited(1, "folder: nsu=urn:plant;s=Oven", "node: ns=2;s=Oven.Temprature")
		}, []string{"uabridge.yaml:36: ", "did you mean nsu=urn:plant;s=Oven.Temperature"}},
		"a mistyped key": {sim.Options{}, func(n *newcomer) string {
			return n.checkEdited(2, "interval:", "intervall:")
		}, []string{"uabridge.yaml:28: ", "did you mean interval?"}},
		"no broker": {sim.Options{}, func(n *newcomer) string {
			return n.checkEdited(1, n.broker.Addr(), n.closedPort())
		}, []string{"can't be reached: check that it runs, and the address and port in uns.brokers"}},
		"no configuration yet": {sim.Options{}, func(n *newcomer) string {
			return n.run(2, "check")
		}, []string{"uabridge init ENDPOINT"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNewcomer(t, c.server)
			n.says(c.mistake(n), c.says...)
		})
	}
}
