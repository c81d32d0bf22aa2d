//go:build interop

package check

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/uns/broker"
)

// node-opcua is tried with the init command.
func TestTheGuaranteesOfOtherStacks(t *testing.T) {
	for stack, sentence := range map[interop.Stack]string{
		interop.Asyncua:   "line1: no loss if the bridge is away for up to 60 s; tags are sampled every 50 ms or faster", // it grants the publishing interval as the sampling one
		interop.Open62541: "line1: no loss if the bridge is away for up to 10 s; tags are sampled every 100 ms or faster",
	} {
		t.Run(string(stack), func(t *testing.T) {
			t.Parallel()
			server := interop.StartServer(t, stack, interop.ServerOptions{Secure: true})
			b, err := broker.Start(broker.Options{})
			must(t, err)
			defer b.Close()
			cfg, err := config.Parse(filepath.Join(t.TempDir(), "uabridge.yaml"), fmt.Appendf(nil, `location: acme
uns: {brokers: ['%s']}
http: {listen: '%s'}
sources:
  - name: line1
    endpoint: %s
    fingerprint: '%s'
    tags: [{folder: '%s'}]
    events: [i=2253]
    writes: [{from: umh.v1.acme.line1._setpoint.a, node: '%s', max_age: 1m}]
`, b.Addr(), deadEnd(t), server.Endpoint, server.Fingerprint, interop.Node("Counters"), interop.Node("Station.Setpoint")))
			must(t, err)
			r := Run(t.Context(), cfg)
			if t.Logf("%s", show(r)); !r.OK || r.Summary[0] != sentence {
				t.Errorf("want %q", sentence)
			}
		})
	}
}
