package main

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge"
	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns/broker"
)

// runTrustingBridge runs a bridge for one secured source, and returns a way to wait for that source.
func runTrustingBridge(t *testing.T, server *sim.Server) (await func(string, func(status.Source) bool) status.Source) {
	hub, err := broker.Start(broker.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(hub.Close)
	writeBrowseFile(t, "uabridge.yaml", fmt.Sprintf(`location: acme
uns: {brokers: ['%s']}
sources: [{name: line1, endpoint: '%s', username: operator, password: s3cret, tags: ['ns=2;s=Counts']}]
`, hub.Addr(), server.Endpoint()))
	cfg, err := config.Load("uabridge.yaml")
	if err != nil {
		t.Fatal(err)
	}
	b, err := bridge.New(cfg, bridge.Options{Log: zerolog.New(t.Output()).Level(zerolog.InfoLevel)})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- b.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	return func(what string, holds func(status.Source) bool) (source status.Source) {
		t.Helper()
		wait.Until(t, what, func() bool {
			for _, source = range b.Status().Sources {
				return holds(source)
			}
			return false
		})
		return source
	}
}

func TestTrustAcceptTakesEffectInARunningBridge(t *testing.T) {
	expiry := time.Now().AddDate(0, 0, 29).UTC()
	server := startBrowsedPlant(t, sim.Options{
		Security: []string{"None", "Basic256Sha256"}, Users: map[string]string{"operator": "s3cret"},
		Certificate: sim.Certificate{NotAfter: expiry},
	})
	await := runTrustingBridge(t, server)
	await("the command that accepts", func(s status.Source) bool { return strings.Contains(s.Problem, "uabridge trust accept line1") })
	if stats := server.Stats(); len(stats.Passwords)+stats.SessionsCreated > 0 {
		t.Fatalf("an unknown server got %d passwords and %d sessions", len(stats.Passwords), stats.SessionsCreated)
	}
	expectRun(t, "trust accept line1 --fingerprint "+thumbprintOf(server), 0)
	source := await("a value", func(s status.Source) bool { return s.Connected && s.Values > 0 })
	if want := "the server's certificate expires on " + expiry.Format(time.DateOnly); !strings.Contains(strings.Join(source.Warnings, "\n"), want) {
		t.Errorf("%q is not in %q", want, source.Warnings)
	}

	server.Stop()
	if err := server.SetCertificate(sim.Certificate{}); err != nil {
		t.Fatal(err)
	}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	await("a loud refusal", func(s status.Source) bool { return strings.Contains(s.Problem, "CHANGED") })
	if sessions := server.Stats().SessionsCreated; sessions != 1 {
		t.Fatalf("%d sessions: one was made without trust", sessions)
	}
	expectRun(t, "trust accept line1 --fingerprint "+thumbprintOf(server), 0)
	source = await("a new session", func(s status.Source) bool { return s.Connected })
	if source.Security != "Basic256Sha256, sign_and_encrypt" || len(source.Warnings) > 0 {
		t.Errorf("connected with %s, and warned of %q", source.Security, source.Warnings)
	}
}
