//go:build interop

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/internal/station"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua"
)

// exchangePLC lets the station play the machine on an independent server, through a session of its own.
type exchangePLC struct {
	ctx    context.Context
	client *opcua.Client
	folder string // that has the station's nodes
}

func (p exchangePLC) node(name string) (opcua.NodeID, error) {
	return opcua.ParseNodeID(interop.Node(p.folder + strings.TrimPrefix(name, "Station")))
}

func (p exchangePLC) Get(name string) (value any, err error) {
	node, err := p.node(name)
	if err != nil {
		return nil, err
	}
	values, err := p.client.Read(p.ctx, []opcua.NodeID{node})
	if err != nil {
		return nil, err
	}
	switch v := values[0][0]; {
	case v.Type == "Int32":
		return int32(v.Number), nil
	case v.Type == "UInt16":
		return uint16(v.Number), nil
	case v.Kind == opcua.Null:
		return nil, nil
	default:
		err = json.Unmarshal(v.JSON, &value)
		return value, err
	}
}

func (p exchangePLC) Set(name string, value any) error {
	node, err := p.node(name)
	text, encodeErr := json.Marshal(value)
	if err := errors.Join(err, encodeErr); err != nil {
		return err
	}
	outcomes, err := p.client.Write(p.ctx, []opcua.Write{{Node: node, JSON: text}})
	return errors.Join(append(outcomes, err)...)
}

func TestTheRoundTripThroughIndependentServersAndKafkaSurvivesARebalance(t *testing.T) {
	kafka := interop.StartKafka(t)
	t.Run("servers", func(t *testing.T) {
		for _, stack := range []interop.Stack{interop.NodeOPCUA, interop.Asyncua} {
			t.Run(string(stack), func(t *testing.T) {
				t.Parallel()
				exchangeThrough(t, kafka, stack)
			})
		}
	})
}

// exchangeThrough has one bridge at the machine, and two that share the calls to the MES.
func exchangeThrough(t *testing.T, kafka *interop.Kafka, stack interop.Stack) {
	const setpoint = "umh.v1." + location + ".line1._setpoint.oven"
	server, topic := interop.StartServer(t, stack, interop.ServerOptions{Paused: true}), string(stack)
	kafka.CreateTopic(topic, 3)
	client, err := opcua.Connect(t.Context(), opcua.Options{Endpoint: server.Endpoint, Security: "none"})
	must(t, err)
	defer client.Close(t.Context())
	plc := exchangePLC{t.Context(), client, "Station"}
	line := newExchangeLine(t, station.On(plc))

	writes := fmt.Sprintf("    writes: [{from: %s, node: %q, max_age: 5m}]\n", setpoint, interop.Node("Station.Setpoint"))
	edge := program.New(t, siteConfig(kafka.Addr(), topic, exchangeSource(server.Addr)+writes))
	calls := strings.TrimSuffix(siteConfig(kafka.Addr(), topic), "sources:\n") + line.mes.CallsYAML(location, "line1")
	first, second := program.New(t, calls), program.New(t, calls)
	first.Start()
	edge.Start()
	line.begin(5)()
	line.interrupt(func() {
		edge.Kill()
		edge.Start()
	})
	line.interrupt(func() { // the group gains a member and loses one while a request is pending
		second.Start()
		first.Kill()
	})
	second.Await("it has taken over", func(s status.Status) bool { return s.Exchange.Flows[0].Results["answered"] >= 5 })
	first.Start()
	line.begin(10)()
	line.check()

	kafka.Write(topic, setpoint, fmt.Sprintf(`{"timestamp_ms":%d,"value":180.5}`, time.Now().UnixMilli()))
	wait.Until(t, "the setpoint", func() bool {
		value, err := plc.Get("Station.Setpoint")
		return err == nil && value == 180.5
	})
	exchangeCheckKeys(t, kafka.Read(topic), len(line.parts))
}

// exchangeCheckKeys has kcat confirm that each request has a reply under the same key.
func exchangeCheckKeys(t *testing.T, records []interop.Record, parts int) {
	asked, answered := map[string]bool{}, map[string]bool{}
	for _, r := range records {
		switch key := r.Headers["idempotency_key"]; strings.TrimPrefix(r.Key, "umh.v1."+location+".line1.") {
		case "_request.part_release":
			asked[key] = true
		case "_reply.part_release":
			answered[key] = true
		}
	}
	if len(asked) != parts || !maps.Equal(asked, answered) {
		t.Errorf("%d parts have the requests %v and the replies %v", parts, asked, answered)
	}
}
