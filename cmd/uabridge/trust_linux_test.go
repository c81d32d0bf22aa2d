package main

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/opcua/sim"
)

func TestTrustShowsTheCertificateOnATerminalAndAsksFirst(t *testing.T) {
	server := startTrustedPlant(t, sim.Faults{})
	keyboard, terminal := openTerminal(t)
	for _, c := range []struct {
		typed  string
		status int
	}{{"\n", 1}, {"no\n", 1}, {"\x04", 1}, {" Yes\n", 0}} {
		if _, err := keyboard.WriteString(c.typed); err != nil {
			t.Fatal(err)
		}
		var screen strings.Builder
		status := execute(t.Context(), []string{"trust", "accept", "line1"}, terminal, &screen, &screen)
		shown, _, asked := strings.Cut(screen.String(), "[y/N]")
		if status != c.status || !asked || !strings.Contains(shown, thumbprintOf(server)) {
			t.Fatalf("%q ended with %d:\n%s", c.typed, status, &screen)
		}
		expectRun(t, "browse line1", c.status)
	}
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	if (cli.Prompt{In: terminal, Out: io.Discard}).Confirm(interrupted, "Trust it?") {
		t.Error("Ctrl-C counts as yes")
	}
}
