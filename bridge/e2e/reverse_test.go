package e2e

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
)

// callAddress returns a free one below the ports that the system gives out, since it is unbound between
// a bridge's runs.
func callAddress(t *testing.T) string {
	for tries := 0; ; tries++ {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 12_000+rand.IntN(8000)))
		if err == nil || tries == 100 {
			must(t, err)
			defer listener.Close()
			return listener.Addr().String()
		}
	}
}

// callingSource is siteSource for a server that calls.
func callingSource(name, listen, uri string, keys ...string) string {
	return strings.Replace(siteSource(name, "-", keys...), "endpoint: opc.tcp://-", fmt.Sprintf("listen: %s\n    server_uri: %s", listen, uri), 1)
}

func TestServersThatCallOnePortAreTrustedAndResumedLikeAnyOther(t *testing.T) {
	t.Parallel()
	hub, err := broker.Start(broker.Options{Partitions: 1})
	must(t, err)
	t.Cleanup(hub.Close)
	listen := callAddress(t)
	open, secured := startPlant(t, "open", sim.Options{}, 2, nil), startPlant(t, "secured", sim.Options{Security: []string{"Basic256Sha256"}}, 2, nil)
	plants := []*plant{open, secured}
	for _, p := range plants {
		follow(t, p.checker, hub.Options())
		go cable.KeepCalling(t.Context(), p.Addr(), listen, cable.ReverseHello("urn:"+p.name, ""))
	}
	b := program.New(t, siteConfig(hub.Addr(), uns.DefaultTopic,
		callingSource("open", listen, "urn:open")+callingSource("secured", listen, "urn:secured", "security: Basic256Sha256")))
	if tree := succeed(t, b, "browse", "open"); !strings.Contains(tree, "Counters") {
		t.Errorf("browse shows %s", tree)
	}
	awaitRefusal := func(text string) {
		b.Await("a refusal with "+text, func(s status.Status) bool { return strings.Contains(s.Sources[1].Problem, text) })
	}
	awaitBoth := func() {
		b.Await("both collect", func(s status.Status) bool { return s.Sources[0].Values >= 2 && s.Sources[1].Values >= 2 })
	}
	b.Start()
	awaitRefusal("uabridge trust accept secured")
	if sessions := secured.Stats().SessionsCreated; sessions != 0 {
		t.Fatalf("%d sessions without trust", sessions)
	}
	succeed(t, b, "trust", "accept", "secured", "--yes")
	awaitBoth()
	if r := program.Run(t, b.Dir, "browse", "open"); r.Status == 0 || !strings.Contains(r.Stderr, "A running bridge holds it") {
		t.Errorf("browse beside the bridge: %+v", r)
	}
	yaml, err := os.ReadFile(b.Config)
	must(t, err)
	must(t, os.WriteFile(b.Config, bytes.Replace(yaml, []byte("127.0.0.1:0"), []byte(b.Address()), 1), 0o600)) // so that check finds its status
	if r := program.Run(t, b.Dir, "check"); !strings.Contains(strings.Join(strings.Fields(r.Stdout), " "), "the running bridge holds the port") {
		t.Errorf("check beside the bridge: %+v", r)
	}
	must(t, os.WriteFile(b.Config, yaml, 0o600))

	b.Kill()
	discoveries := secured.Stats().Requests["GetEndpoints"]
	for range 5 {
		open.step()
		secured.step()
	}
	b.Start()
	for _, p := range plants {
		must(t, p.checker.Await(wait.Patience))
	}
	if more := secured.Stats().Requests["GetEndpoints"] - discoveries; more != 0 {
		t.Errorf("resuming took %d more calls", more)
	}

	b.Stop()
	must(t, secured.SetCertificate(sim.Certificate{}))
	b.Start()
	awaitRefusal("CHANGED")
	b.Stop()
	if r := program.Run(t, b.Dir, "check"); !strings.Contains(r.Stdout, "by its call to") || !strings.Contains(r.Stdout, "CHANGED") {
		t.Errorf("check alone: %+v", r)
	}
}

func TestACertificateFromTheCAMustBeForTheServerThatCalls(t *testing.T) {
	t.Parallel()
	p := startPlant(t, "line1", sim.Options{Security: []string{"Basic256Sha256"}, Certificate: sim.Certificate{Chain: true}}, 1, nil)
	der, ca := p.Certificate()
	certificate, err := x509.ParseCertificate(der)
	must(t, err)
	for uri, refusal := range map[string]string{certificate.URIs[0].String(): "", "urn:another": "it is for the application"} {
		listen := callAddress(t)
		go cable.KeepCalling(t.Context(), p.Addr(), listen, cable.ReverseHello(uri, ""))
		b := program.New(t, siteConfig(p.Addr(), uns.DefaultTopic, callingSource("line1", listen, uri, "ca_file: ca.der"))) // browse needs no broker
		must(t, os.WriteFile(filepath.Join(b.Dir, "ca.der"), ca, 0o600))
		if r := program.Run(t, b.Dir, "browse", "line1"); (r.Status == 0) != (refusal == "") || !strings.Contains(r.Stderr, refusal) {
			t.Errorf("as %s: %+v", uri, r)
		}
	}
}
