//go:build interop

package interop

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"
)

// TahuHostID is what an edge node names as its primary host.
const TahuHostID = "tahu"

// Tahu is Eclipse Tahu's host application, as a primary host.
type Tahu struct {
	t       testing.TB
	broker  string
	visit   func(Metric)
	process *process
}

// A Metric is one that Tahu has accepted, or with Verb alone a death.
type Metric struct {
	Verb, Device, Name string
	Type               int             // Sparkplug's number
	Value              json.RawMessage // a DateTime in milliseconds
	MS                 int64
	Historical         bool
	Properties         map[string]any
}

// StartTahu returns once the host is online. visit gets the metrics of all its runs, in order.
func StartTahu(t testing.TB, broker string, visit func(Metric)) *Tahu {
	t.Helper()
	h := &Tahu{t: t, broker: broker, visit: visit}
	h.Start()
	return h
}

// Start starts the host again, after Kill. It remembers nothing.
func (h *Tahu) Start() {
	h.t.Helper()
	h.process = start(h.t, "Tahu", javaMain(h.t, "tahu", h.t.TempDir(), "Host", "tcp://"+h.broker, TahuHostID), func(line string) bool {
		var m Metric
		if !strings.HasPrefix(line, "{") || json.Unmarshal([]byte(line), &m) != nil {
			return false
		}
		h.visit(m)
		return true
	})
	h.process.await("connected")
}

// Kill ends the host as kill -9 does.
func (h *Tahu) Kill() { h.process.end(syscall.SIGKILL) }

// Write sends a DCMD that sets a Double. device is GROUP/NODE/DEVICE.
func (h *Tahu) Write(device, metric string) {
	_, err := h.process.stdin.Write([]byte(device + " " + metric + "\n"))
	check(h.t, err)
}
