//go:build interop

package bridge_test

import (
	"testing"

	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/opcua/sim"
)

func TestTheAttributeThatNodeOPCUASendsForAnEventItemIsNoEvent(t *testing.T) {
	r := newRig(t, sim.Options{})
	var err error
	r.cable, err = cable.New(interop.StartServer(t, interop.NodeOPCUA, interop.ServerOptions{Counters: 1}).Addr)
	must(t, err)
	t.Cleanup(r.cable.Close)
	r.source = "events: [{node: 'i=2253', name: all}]"
	r.start()
	r.await("an event", func() bool { return len(r.on("_event.all")) > 0 })
	r.cable.Cut()
	r.cable.Restore()
	before := len(r.on("_event.all"))
	r.await("more events", func() bool { return len(r.on("_event.all")) >= before+3 })
	for _, m := range r.on("_event") {
		contains(t, string(m.Payload), `"EventId"`)
	}
}
