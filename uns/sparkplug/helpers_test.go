package sparkplug

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/mqtt"
	"github.com/uabridge/uabridge/uns/mqtt/mqtttest"
)

// A rig is an edge node on the test broker, with a plant, and a host that reads what the broker got.
type rig struct {
	*Destination
	t       *testing.T
	broker  *mqtttest.Broker
	resends []*uns.Resend

	mu     sync.Mutex
	latest map[uns.Topic]*uns.Outgoing
	behind time.Duration

	read    int
	seq     uint64
	aliases map[uint64]string
}

func newRig(t *testing.T, primary string, o mqtttest.Options) *rig {
	t.Parallel()
	r := &rig{t: t, broker: mqtttest.Start(t, o), latest: map[uns.Topic]*uns.Outgoing{}}
	r.restart(primary, nil)
	r.store(uns.KindStatus, "connected", 1, "true")
	return r
}

func (r *rig) restart(primary string, state []byte) {
	r.Destination = New(Options{Broker: mqtt.Options{Address: r.broker.Addr()}, Group: "g", Node: "n", PrimaryHost: primary, Location: "acme", Plant: r})
	r.t.Cleanup(r.Close)
	r.Resume(state)
}

func (r *rig) Current(visit func(*uns.Outgoing)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.latest {
		visit(m)
	}
}

func (r *rig) Behind() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.behind
}

// store does what the spool does, and returns the message that is then due.
func (r *rig) store(kind uns.Kind, name string, ms int64, json string, changes ...func(*uns.Outgoing)) *uns.Outgoing {
	r.mu.Lock()
	defer r.mu.Unlock()
	contract := map[uns.Kind]string{uns.KindValue: uns.ContractRaw, uns.KindQuality: uns.ContractQuality, uns.KindStatus: uns.ContractStatus}[kind]
	m := &uns.Outgoing{Topic: uns.Topic{Location: "acme.line1", Contract: contract, Name: name}, Kind: kind, Time: ms, Value: []byte(json), Count: 1}
	if before := r.latest[m.Topic]; before != nil {
		m.Count = before.Count + 1
	}
	for _, change := range changes {
		change(m)
	}
	r.latest[m.Topic] = m
	return m
}

func (r *rig) value(name string, ms int64, json string, changes ...func(*uns.Outgoing)) *uns.Outgoing {
	return r.store(uns.KindValue, name, ms, json, changes...)
}

func (r *rig) try(messages ...*uns.Outgoing) (uns.Receipt, error) {
	b := r.NewBatch(false)
	for _, m := range messages {
		b.Add(m)
	}
	receipt, err := b.Send(r.t.Context())
	if resend, ok := errors.AsType[*uns.Resend](err); ok {
		r.resends = append(r.resends, resend)
		r.Resume(resend.State)
	}
	return receipt, err
}

// send tries until the messages are confirmed.
func (r *rig) send(messages ...*uns.Outgoing) {
	r.t.Helper()
	wait.Until(r.t, "a Send succeeds", func() bool { _, err := r.try(messages...); return err == nil })
}

// wentBack fails unless the node has asked for at least that much again.
func (r *rig) wentBack(least time.Duration) {
	r.t.Helper()
	r.send()
	if !slices.ContainsFunc(r.resends, func(asked *uns.Resend) bool { return time.Since(time.UnixMilli(asked.SinceMS)) >= least }) {
		r.t.Fatalf("it didn't go back by %s: %v", least, r.resends)
	}
	r.resends = nil
}

func (r *rig) state(online bool, ms int) {
	r.broker.Publish(mqtttest.Message{Topic: stateTopic("host"), Retain: true, Payload: fmt.Appendf(nil, `{"online":%t,"timestamp":%d}`, online, ms)})
}

func (r *rig) command(topic string, p point) {
	r.broker.Publish(mqtttest.Message{Topic: "spBv1.0/g/" + topic, Payload: new(encoder).append(nil, &p)})
}

// expect waits for the next messages. Each is given as its verb and some of its metrics, in order.
func (r *rig) expect(want ...string) (got string) {
	r.t.Helper()
	for _, w := range want {
		wait.Until(r.t, "the host gets "+w, func() bool { got = r.next(); return got != "" })
		rest := got + " "
		for part := range strings.FieldsSeq(w) {
			var ok bool
			if _, rest, ok = strings.Cut(rest, part+" "); !ok {
				r.t.Fatalf("got %s, want %s", got, w)
			}
		}
	}
	return got
}

// next returns the node's next message as text, or "". It fails the test if its number is out of turn.
func (r *rig) next() string {
	for all := r.broker.Accepted(); r.read < len(all); {
		m := all[r.read]
		r.read++
		levels := strings.Split(m.Topic, "/")
		if levels[0] != "spBv1.0" || levels[1] != "g" || strings.HasSuffix(levels[2], "CMD") {
			continue
		}
		words, fields := []string{strings.Join(append(levels[2:3], levels[4:]...), "/")}, fieldsOf(m.Payload)
		if levels[2] == "NBIRTH" {
			r.seq, r.aliases = 0, map[uint64]string{}
		}
		if levels[2] != "NDEATH" {
			if fields[payloadSeq][0] != r.seq%256 || m.QoS != 0 || m.Retain {
				r.t.Fatalf("%s has the number %d, not %d, or QoS %d", m.Topic, fields[payloadSeq][0], r.seq, m.QoS)
			}
			r.seq++
		}
		for _, metric := range fields[payloadMetric] {
			words = append(words, r.describe(fieldsOf(metric.([]byte))))
		}
		return strings.Join(words, " ")
	}
	return ""
}

// describe writes NAME=VALUE@TIME, then ~ if it is historical, and its properties.
func (r *rig) describe(f map[protowire.Number][]any) string {
	alias, _ := append(f[metricAlias], nil)[0].(uint64)
	name := r.aliases[alias]
	if f[metricName] != nil {
		if name != "" && alias != 0 {
			r.t.Fatalf("the alias of %s is used again", name)
		}
		name = strings.ReplaceAll(string(f[metricName][0].([]byte)), " ", "_")
		r.aliases[alias] = name
	}
	value := "null"
	for field := protowire.Number(metricInt); field <= metricString; field++ {
		switch v := append(f[field], nil)[0].(type) {
		case []byte:
			value = strings.ReplaceAll(string(v), " ", "_")
		case float32, float64, uint64:
			value = fmt.Sprint(v)
		}
	}
	word := name + "=" + value
	if ms := f[metricTimestamp][0].(uint64); ms < 1e6 {
		word += fmt.Sprint("@", ms)
	}
	if f[metricHistorical] != nil {
		word += "~"
	}
	for _, set := range f[metricProperties] {
		properties := fieldsOf(set.([]byte))
		for i, key := range properties[setKey] {
			switch v := fieldsOf(properties[setValue][i].([]byte)); string(key.([]byte)) {
			case "Quality":
				word += fmt.Sprint(",Q", v[propertyInt][0])
			case "engUnit":
				word += fmt.Sprintf(",%s", v[propertyString][0])
			}
		}
	}
	return word
}

func fieldsOf(message []byte) map[protowire.Number][]any {
	fields := map[protowire.Number][]any{}
	for len(message) > 0 {
		field, kind, tag := protowire.ConsumeTag(message)
		var value any
		switch body := message[tag:]; kind {
		case protowire.VarintType:
			value, _ = protowire.ConsumeVarint(body)
		case protowire.BytesType:
			value, _ = protowire.ConsumeBytes(body)
		case protowire.Fixed32Type:
			bits, _ := protowire.ConsumeFixed32(body)
			value = math.Float32frombits(bits)
		case protowire.Fixed64Type:
			bits, _ := protowire.ConsumeFixed64(body)
			value = math.Float64frombits(bits)
		}
		fields[field], message = append(fields[field], value), message[tag+protowire.ConsumeFieldValue(field, kind, message[tag:]):]
	}
	return fields
}
