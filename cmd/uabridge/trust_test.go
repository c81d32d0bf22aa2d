package main

import (
	"bytes"
	"crypto/sha1"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/trust"
	"github.com/uabridge/uabridge/opcua/sim"
)

// startTrustedPlant configures a secured server as line1, and as line2 without security.
func startTrustedPlant(t *testing.T, faults sim.Faults) *sim.Server {
	server := startBrowsedPlant(t, sim.Options{Security: []string{"None", "Basic256Sha256"}, Faults: faults})
	writeBrowseFile(t, "uabridge.yaml", fmt.Sprintf(`location: acme
data_dir: data
uns: {brokers: ['127.0.0.1:9092']}
sources:
- {name: line1, endpoint: '%s', tags: [{node: i=2258}]}
- {name: line2, endpoint: '%[1]s', tags: [{node: i=2258}], security: none}
- {name: pinned, endpoint: '%[1]s', tags: [{node: i=2258}], fingerprint: '%[2]s'}
`, server.Endpoint(), thumbprintOf(server)))
	return server
}

func thumbprintOf(server *sim.Server) string {
	certificate, _ := server.Certificate()
	return strings.ReplaceAll(fmt.Sprintf("% X", sha1.Sum(certificate)), " ", ":")
}

func TestTrustAcceptsWithoutATerminalOnlyWhatIsVouchedFor(t *testing.T) {
	server := startTrustedPlant(t, sim.Faults{})
	thumbprint := thumbprintOf(server)
	expectRun(t, "trust", 0, "line1 not accepted yet", "line2 no security")
	if _, err := os.Stat("data"); err == nil {
		t.Error("listing made a folder")
	}
	expectRun(t, "browse line1", 1, "uabridge trust accept line1")
	expectRun(t, "trust list", 0, "line1 REFUSED", thumbprint)
	expectRun(t, "trust accept line1", 2, "no terminal", "--fingerprint "+thumbprint) // though stdin says y
	expectRun(t, "trust accept line1 --fingerprint "+strings.Repeat("00", 20), 1, "another fingerprint")
	expectRun(t, "trust accept line1 --fingerprint 3F:A2", 2, "all 40 hex digits")
	expectRun(t, "browse line1", 1, "not trusted yet")

	expectRun(t, "trust accept line1 --fingerprint "+strings.ToLower(thumbprint), 0, "accepted")
	expectRun(t, "browse line1", 0, "21.5")
	var list struct{ Sources []trust.Source }
	if err := json.Unmarshal([]byte(expectRun(t, "trust --json", 0)), &list); err != nil {
		t.Fatal(err)
	}
	if s := list.Sources[0]; s.Accepted.SHA1 != thumbprint || s.Pending != nil {
		t.Errorf("got %+v", s)
	}

	expectRun(t, "trust remove line1", 0, "removed")
	expectRun(t, "trust remove line1", 1, "no certificate is kept")
	expectRun(t, "browse line1", 1, "not trusted yet")
	expectRun(t, "trust accept pinned", 2, "uabridge.yaml:7", "fingerprint alone")
	expectRun(t, "trust accept line2 --yes", 0, thumbprint)
	expectRun(t, "trust", 0, "line2 accepted")
	expectRun(t, "trust accept line3", 2, `no source "line3"`)
}

func TestTrustAcceptsAChangedCertificateOrAFileWhileTheServerIsAway(t *testing.T) {
	server := startTrustedPlant(t, sim.Faults{})
	first, _ := server.Certificate()
	firstThumbprint := thumbprintOf(server)
	expectRun(t, "trust accept line1 --yes", 0, firstThumbprint)
	if err := server.SetCertificate(sim.Certificate{}); err != nil {
		t.Fatal(err)
	}
	expectRun(t, "browse line1", 1, "CHANGED")
	server.Stop()
	expectRun(t, "trust accept line1", 2, "DIFFERS", "showed last")
	expectRun(t, "trust accept line1 --yes", 0, thumbprintOf(server))
	expectRun(t, "trust accept line1 --yes", 1, "nothing listens")

	writeBrowseFile(t, "plc.der", string(first))
	expectRun(t, "trust accept line1 --file uabridge.yaml", 2, "holds no certificate")
	expectRun(t, "trust accept line1 --file plc.der --fingerprint "+thumbprintOf(server), 1, "another fingerprint")
	expectRun(t, "trust accept line1 --file plc.der", 0)
	expectRun(t, "trust", 0, "line1 accepted", firstThumbprint)
}

func TestTrustExportsTheCertificateThatTheServerSeesAndNoKey(t *testing.T) {
	server := startTrustedPlant(t, sim.Faults{UnknownClients: sim.ClientsRefused})
	expectRun(t, "trust accept line1 --yes", 0)
	expectRun(t, "browse line1", 1, "uabridge trust export")
	expectRun(t, "trust export own.der", 0, "Wrote own.der")
	expectRun(t, "trust export own.pem", 0)
	expectRun(t, "trust export uabridge.yaml", 1, "holds something else")
	der, _ := os.ReadFile("own.der")
	text, _ := os.ReadFile("own.pem")
	if block, rest := pem.Decode(text); !bytes.Equal(block.Bytes, der) || len(rest) > 0 || expectRun(t, "trust export", 0) != string(text) {
		t.Errorf("the PEM is %s", text)
	}
	server.TrustClient(der)
	expectRun(t, "browse line1", 0, "21.5")
	expectRun(t, "trust", 0, "(this bridge) own uabridge@")
}

func TestShellsCompleteSourceNames(t *testing.T) {
	server := startTrustedPlant(t, sim.Faults{})
	if err := os.Rename("uabridge.yaml", "other.yaml"); err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"browse", "trust accept", "trust remove"} {
		expectRun(t, "__complete -c other.yaml "+command+" li", 0, "line1\t"+server.Endpoint()+"\nline2\t")
	}
	expectRun(t, "__complete browse --security B", 0, "Basic256Sha256")
	if got := expectRun(t, "__complete browse li", 0); strings.Contains(got, "line") {
		t.Errorf("without a configuration: %s", got)
	}
}

func TestAnAddedCertificateIsTrustedBesideThePresentOneUntilAPlainAccept(t *testing.T) {
	server := startTrustedPlant(t, sim.Faults{})
	renew := func(file string) {
		noError(t, server.SetCertificate(sim.Certificate{}))
		certificate, _ := server.Certificate()
		writeBrowseFile(t, file, string(certificate))
	}
	renew("first.der")
	first := thumbprintOf(server)
	expectRun(t, "trust accept line1 --add --file first.der", 0)
	other := exportOtherCertificate(t)
	expectRun(t, "trust accept line1 --add --file other.der", 0, other)
	expectRun(t, "browse line1", 0, "21.5") // the present one still counts

	renew("second.der")
	expectRun(t, "browse line1", 1, "CHANGED")
	expectRun(t, "trust accept line1 --add", 2, "accept line1 --add --fingerprint")
	expectRun(t, "trust accept line1 --add --file second.der", 0)
	if list := expectRun(t, "trust", 0, "line1 accepted", "line1 added", first, other, thumbprintOf(server)); strings.Contains(list, "REFUSED") {
		t.Errorf("it is still listed as refused:\n%s", list)
	}
	expectRun(t, "browse line1", 0, "21.5")

	expectRun(t, "trust accept line1 --file first.der", 0)
	expectRun(t, "browse line1", 1, "CHANGED")
	expectRun(t, "trust accept line1 --add --yes", 0)
	expectRun(t, "trust remove line1", 0)
	expectRun(t, "browse line1", 1, "not trusted yet")
}

// exportOtherCertificate writes another server's certificate to other.der, and returns its thumbprint.
func exportOtherCertificate(t *testing.T) string {
	server, err := sim.Start(sim.Options{Security: []string{"Basic256Sha256"}})
	noError(t, err)
	defer server.Close()
	noError(t, server.SetCertificate(sim.Certificate{}))
	certificate, _ := server.Certificate()
	writeBrowseFile(t, "other.der", string(certificate))
	return thumbprintOf(server)
}
