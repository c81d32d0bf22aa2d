package check

import (
	"testing"

	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns/broker"
)

func (s *site) checkBroker(rest string) Report {
	s.Helper()
	part := &Part{}
	tryBroker(s.Context(), part, s.config(rest))
	return newReport(part)
}

func TestACompactedTopicIsAProblemWithItsCommand(t *testing.T) {
	s := newSite(t, sim.Options{})
	b, err := broker.Start(broker.Options{Partitions: 1, Settings: map[string]string{"cleanup.policy": "compact,delete"}})
	must(t, err)
	defer b.Close()
	s.broker = b
	expect(t, s.checkBroker(wholeOven), Problem, "is compacted", b.Addr()+" --alter --topic umh.messages --add-config cleanup.policy=delete")
}

func TestWhatWouldSurpriseUMHIsNamedOnce(t *testing.T) {
	s := newSite(t, sim.Options{})
	r := s.checkBroker(`    machines:
      - {location: press-1, root: ns=2;s=Oven, tags: [{path: Pressure, contract: _pump_v1}]}
      - {location: press_1, root: ns=2;s=Oven, tags: [{path: Temperature, contract: _pump_v1}]}
      - {location: press_2, root: ns=2;s=Oven, tags: [{path: Other, contract: _valve}]}
`)
	expect(t, r, Warning, "acme.press-1 and acme.press_1")
	expect(t, r, Warning, "uabridge.yaml:9", "versioned contract _pump_v1", "or use _pump")
	if len(findings(r, Warning)) != 2 {
		t.Errorf("%s", show(r))
	}
}
