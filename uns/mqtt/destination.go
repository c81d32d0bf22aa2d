// Package mqtt speaks to a Unified Namespace on an MQTT 5 broker. A message has the payload that
// it has on Kafka, its UNS topic with / for each dot, and its headers as user properties.
//
// A [Destination] publishes at QoS 1, in order, and confirms only what has a successful PUBACK. It
// keeps no message and no session. [Read] and [Retained] look at what a broker has.
package mqtt

import (
	"context"
	"sync/atomic"

	"github.com/uabridge/uabridge/internal/turn"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/internal/mqttlink"
)

// Options say where a broker is: its Address as host:port, TLS or nil, Username, Password and
// ClientID. MaxRate limits a backlog's bytes a second, and Log may be zero.
type Options = mqttlink.Options

// Destination sends to one broker, over one connection.
type Destination struct {
	link        *mqttlink.Link
	witness     witness
	connecting  turn.Turn
	conn        atomic.Pointer[mqttlink.Conn]
	notRetained atomic.Bool
}

// New returns a Destination that connects when it has to.
func New(o Options) *Destination {
	return &Destination{link: mqttlink.New(o), witness: witness{address: o.Address}, connecting: turn.New()}
}

// Resume is part of uns.Destination.
func (d *Destination) Resume(state []byte) { d.witness.resume(state) }

// State is part of uns.Destination.
func (d *Destination) State() []byte { return d.witness.state() }

// NewBatch is part of uns.Destination.
func (d *Destination) NewBatch(urgent bool) uns.Batch { return &batch{to: d, urgent: urgent} }

// Ping is part of uns.Destination.
func (d *Destination) Ping(ctx context.Context) error {
	conn, err := d.connect(ctx)
	if err != nil {
		return err
	}
	return conn.Ping(ctx)
}

// Condition is part of uns.Destination.
func (d *Destination) Condition() uns.Condition {
	c := uns.Condition{SentBytes: d.link.SentBytes()}
	if d.notRetained.Load() {
		c.Warnings = []string{warningNoRetain}
	}
	return c
}

const warningNoRetain = "the broker retains no messages, so a subscriber that starts late finds no current values: allow retained messages"

// Close is part of uns.Destination.
func (d *Destination) Close() {
	if conn := d.conn.Load(); conn != nil {
		conn.Close(false)
	}
	d.link.Close()
}

// connect returns a connection to a broker that isn't known to have lost anything.
func (d *Destination) connect(ctx context.Context) (*mqttlink.Conn, error) {
	if err := d.connecting.Take(ctx); err != nil {
		return nil, err
	}
	defer d.connecting.Leave()
	conn := d.conn.Load()
	if conn == nil || conn.Err() != nil {
		var err error
		if conn, err = d.link.Connect(ctx, mqttlink.Session{Receive: d.witness.receive}); err != nil {
			return nil, err
		}
		if err := d.witness.verify(ctx, conn); err != nil {
			conn.Close(false)
			return nil, err
		}
		d.conn.Store(conn)
		d.notRetained.Store(!conn.Retains)
	}
	return conn, d.witness.resend()
}

// usualSize is about what a value's packet takes.
const usualSize = 300

type batch struct {
	to        *Destination
	urgent    bool
	renderer  uns.Renderer
	packets   mqttlink.Packets
	heartbeat string // the topic of the first one in it
}

func (b *batch) Room() int {
	return max((b.to.link.RoundBytes()-b.packets.Size()+usualSize-1)/usualSize, 0)
}

func (b *batch) Add(m *uns.Outgoing) {
	topic, payload, headers := b.renderer.Render(m)
	for i, c := range topic {
		if c == '.' {
			topic[i] = '/'
		}
	}
	flags := mqttlink.Confirmed
	switch m.Kind {
	case uns.KindValue, uns.KindQuality, uns.KindStatus, uns.KindHeartbeat:
		if !m.Late {
			flags |= mqttlink.Retained
		}
	}
	if m.Kind == uns.KindHeartbeat && b.heartbeat == "" {
		b.heartbeat = string(topic)
	}
	b.packets.Add(topic, payload, headers, flags)
}

func (b *batch) Send(ctx context.Context) (receipt uns.Receipt, err error) {
	d := b.to
	defer func() {
		b.packets.Reset()
		b.heartbeat = ""
	}()
	if !b.urgent {
		if err := d.link.Rest(ctx); err != nil {
			return receipt, err
		}
	}
	conn, err := d.connect(ctx)
	if err == nil && b.heartbeat != "" {
		err = d.witness.follow(ctx, conn, b.heartbeat)
	}
	if err != nil {
		return receipt, err
	}
	outcome, err := conn.Publish(ctx, &b.packets)
	receipt.Done = outcome.Done
	for _, r := range outcome.Refused {
		if !r.Final() {
			receipt.Done, err = r.Index, d.link.Explain(r)
			break
		}
		receipt.Rejected = append(receipt.Rejected, uns.Rejection{Index: r.Index, Reason: d.link.Explain(r).Error()})
	}
	if receipt.Done > 0 {
		d.witness.confirmed()
	}
	return receipt, err
}
