package fleet

import (
	"cmp"
	"context"
	"time"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/kafka"
	"github.com/uabridge/uabridge/uns/mqtt"
)

// overlap is how far a reading goes back before the last one's end: partitions' clocks differ a little.
const overlap = time.Minute

// A Broker is where heartbeats are read.
type Broker struct {
	read func(ctx context.Context, since time.Time, visit func(uns.Message) error) error
	// untimed says that it doesn't tell when a message was sent. The box's clock then dates the
	// first heartbeat that we see, and ours each one that differs from the one before.
	untimed bool
}

// Kafka reads the heartbeats' topic that belongs to the topic of o.
func Kafka(o uns.Options) Broker {
	o.Topic = cmp.Or(o.Topic, uns.DefaultTopic) + kafka.HeartbeatSuffix
	return Broker{read: func(ctx context.Context, since time.Time, visit func(uns.Message) error) error {
		return uns.Read(ctx, o, since, time.Now().AddDate(1000, 0, 0), visit)
	}}
}

// MQTT reads the retained heartbeats.
func MQTT(o mqtt.Options) Broker {
	return Broker{untimed: true, read: func(ctx context.Context, _ time.Time, visit func(uns.Message) error) error {
		return mqtt.Heartbeats(ctx, o, visit)
	}}
}

// Read takes in what has come since the last call, and reports on all sources so far.
func (f *Fleet) Read(ctx context.Context) (Report, error) {
	began, newest, since := time.Now(), f.newest, time.Time{}
	if f.sources == nil {
		f.sources = map[string]Source{}
	}
	if !newest.IsZero() {
		since = newest.Add(-overlap)
	}
	err := f.Broker.read(ctx, since, func(m uns.Message) error {
		if m.Time.After(newest) && m.Time.Before(began) { // a time in the future would hide all that follows
			newest = m.Time
		}
		return f.add(m)
	})
	if err != nil {
		return Report{}, err
	}
	f.newest = newest
	return f.report(began, time.Now()), nil
}
