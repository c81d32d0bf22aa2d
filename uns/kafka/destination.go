package kafka

import (
	"cmp"
	"context"
	"errors"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// Destination sends to one Kafka topic, which it creates if that is missing.
//
// Its errors come at once when the broker refuses or the context ends, and when the broker is
// silent after 15 seconds, or later if the link has proved slow.
type Destination struct {
	// Each has its own connections: on a thin link a request takes seconds, and an answer a round trip.
	backlog, urgent *producer
	*shared
}

// shared is what a Destination's producers have in common.
type shared struct {
	options  cluster.Options
	receipts receipts
	clock    clock
	settings watchedSettings
}

// New returns a Destination that sends at most maxRate bytes a second, counted after compression
// and encryption; 0 is no limit. Urgent batches don't count.
func New(o uns.Options, maxRate int64) *Destination {
	s := &shared{options: withTopic(o)}
	s.receipts.address = addressOf(s.options)
	return &Destination{shared: s, backlog: newProducer(s, maxRate), urgent: newProducer(s, 0)}
}

func withTopic(o uns.Options) cluster.Options {
	o.Topic = cmp.Or(o.Topic, uns.DefaultTopic)
	return cluster.Options(o)
}

// Resume is part of uns.Destination.
func (d *Destination) Resume(state []byte) { d.receipts.load(state) }

// State is part of uns.Destination.
func (d *Destination) State() []byte { return d.receipts.state() }

// NewBatch is part of uns.Destination.
func (d *Destination) NewBatch(urgent bool) uns.Batch {
	if urgent {
		return &batch{producer: d.urgent}
	}
	return &batch{producer: d.backlog}
}

// Ping returns nil if the broker answers, and has the Kafka topic with what it confirmed.
func (d *Destination) Ping(ctx context.Context) error {
	return d.urgent.use(ctx, func(ctx context.Context, s *session) error { return s.ping(ctx) })
}

// Condition is part of uns.Destination.
func (d *Destination) Condition() uns.Condition {
	c := d.settings.condition()
	c.SentBytes = d.backlog.meter.Sent() + d.urgent.meter.Sent()
	return c
}

// Close is part of uns.Destination.
func (d *Destination) Close() {
	d.backlog.close()
	d.urgent.close()
}

// Publish connects, sends the topic, payload and headers of each message as they are, and hangs up.
// It is for what stands in for other parts of a plant, in tests and in the demo.
func Publish(ctx context.Context, o uns.Options, messages ...uns.Message) error {
	d := New(o, 0)
	defer d.Close()
	b := &batch{producer: d.backlog}
	for _, m := range messages {
		b.add([]byte(m.Topic), m.Payload, m.Headers)
	}
	receipt, err := b.Send(ctx)
	for _, rejected := range receipt.Rejected {
		err = errors.Join(err, errors.New(rejected.Reason))
	}
	return err
}
