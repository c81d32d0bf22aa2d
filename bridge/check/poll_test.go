package check

import (
	"strings"
	"testing"

	"github.com/uabridge/uabridge/opcua/sim"
)

func TestAServerWithoutSubscriptionsIsSaidToBePolled(t *testing.T) {
	s := newSite(t, sim.Options{Faults: sim.Faults{Refuse: map[string]sim.Status{"CreateSubscription": 0x800B0000}}})
	r := s.check("    interval: 2s\n    tags: [ns=2;s=Oven.Pressure, {node: ns=2;s=Oven.Temperature, poll: no}]\n")
	expect(t, r, Note, "no subscriptions, so its tags are polled")
	expect(t, r, OK, "1 tag polled and Good")
	expect(t, r, Problem, "Temperature needs a subscription")
	if !strings.Contains(r.Summary[0], "tags are polled every 2 s, so quicker changes aren't seen; an interruption will be a gap") {
		t.Errorf("the summary is %q", r.Summary)
	}
}
