package mqtt

import (
	"context"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/internal/mqttlink"
)

// Everything is the filter for the whole UNS.
const Everything = "umh/v1/#"

// maxLevels is the depth of the deepest location whose heartbeats Heartbeats finds.
const maxLevels = 16

// Heartbeats visits the last heartbeat of every location, which the broker retains, and returns.
func Heartbeats(ctx context.Context, o Options, visit func(uns.Message) error) error {
	filters := make([]string, maxLevels)
	for i := range filters { // MQTT has no wildcard for several levels in the middle
		filters[i] = "umh/v1/" + strings.Repeat("+/", i+1) + uns.ContractHeartbeat + "/" + uns.HeartbeatName
	}
	return Retained(ctx, o, filters, visit)
}

// Retained visits the retained messages under some MQTT filters, and returns when no more have come for two seconds.
func Retained(ctx context.Context, o Options, filters []string, visit func(uns.Message) error) error {
	return subscription{filters: filters, visit: visit, retained: true}.read(ctx, o)
}

// Read visits the messages that are published under some MQTT filters from now on, until ctx ends
// or the connection breaks. An error from visit ends it and is returned.
//
// Messages have their UNS topic, with dots, and the Time of their arrival.
func Read(ctx context.Context, o Options, filters []string, visit func(uns.Message) error) error {
	return subscription{filters: filters, visit: visit}.read(ctx, o)
}

type subscription struct {
	filters  []string
	visit    func(uns.Message) error
	retained bool // only those, or only the others
}

func (s subscription) read(ctx context.Context, o Options) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	o.ClientID = "" // the bridge's own would throw the bridge out
	link := mqttlink.New(o)
	defer link.Close()
	arrivals := make(chan *packets.Publish)
	conn, err := link.Connect(ctx, mqttlink.Session{Receive: func(p *packets.Publish) {
		if p.Retain == s.retained {
			select {
			case arrivals <- p:
			case <-ctx.Done():
			}
		}
	}})
	if err != nil {
		return err
	}
	defer conn.Close(false)
	defer cancel(nil)
	subscribed := make(chan error, 1)
	go func() { subscribed <- s.subscribe(ctx, conn) }()
	quiet := time.NewTimer(retainedWait)
	quiet.Stop()
	for {
		select {
		case p := <-arrivals:
			if err := s.visit(messageOf(p)); err != nil {
				return err
			}
		case err := <-subscribed:
			if subscribed = nil; err != nil {
				return err
			}
		case <-quiet.C:
			return nil
		case <-conn.Done():
			return conn.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
		if s.retained && subscribed == nil {
			quiet.Reset(retainedWait)
		}
	}
}

// subscribe asks for QoS 0, which spares a broker the queue that it caps at 1,000 by default.
func (s subscription) subscribe(ctx context.Context, conn *mqttlink.Conn) error {
	for _, filter := range s.filters {
		if err := conn.Subscribe(ctx, filter, 0); err != nil {
			return err
		}
	}
	return nil
}

func messageOf(p *packets.Publish) uns.Message {
	m := uns.Message{Topic: strings.ReplaceAll(p.Topic, "/", "."), Payload: p.Payload, Time: time.Now()}
	for _, property := range p.Properties.User {
		m.Headers = append(m.Headers, uns.Header{Key: property.Key, Value: []byte(property.Value)})
	}
	return m
}
