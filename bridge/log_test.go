package bridge_test

import (
	"strings"
	"testing"

	"github.com/uabridge/uabridge/opcua/sim"
)

func TestTheLogSaysWhatAReloadChangedAndWhereAGapIs(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.run("a")
	r.reload()
	contains(t, r.logged(), "the configuration is applied: nothing changed")
	r.top = "heartbeat: 7s"
	r.reload()
	contains(t, r.logged(), "the configuration is applied: heartbeat changed")
	r.plant.Restart()
	r.await("a gap in the log", func() bool { return strings.Contains(r.logged(), "announced a gap") })
	contains(t, r.logged(), `"location":"acme.line1","cause":"subscription_lost"`)
}
