package mqtt

import (
	"context"
	"strconv"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/uabridge/uabridge/uns/internal/mqttlink"
)

// Facts are what a broker says of itself.
type Facts struct {
	Window    int           // how many messages may wait for their PUBACK
	MaxPacket int           // in bytes
	RoundTrip time.Duration // Window messages go in each
	Warnings  []string
	// Dropped is Mosquitto's count, since its start, of messages that it acknowledged and then dropped
	// because a subscriber's queue was full. It is -1 if the broker doesn't tell.
	Dropped int64
}

const droppedTopic = "$SYS/broker/publish/messages/dropped"

// Inspect logs in to a broker under a client id of its own, and publishes nothing.
func Inspect(ctx context.Context, o Options) (Facts, error) {
	o.ClientID = ""
	link := mqttlink.New(o)
	defer link.Close()
	dropped := make(chan int64, 1)
	conn, err := link.Connect(ctx, mqttlink.Session{Receive: func(p *packets.Publish) {
		if n, err := strconv.ParseInt(string(p.Payload), 10, 64); err == nil && len(dropped) == 0 {
			dropped <- n
		}
	}})
	if err != nil {
		return Facts{}, err
	}
	defer conn.Close(false)
	facts := Facts{Window: conn.Window, MaxPacket: conn.MaxPacket, Dropped: -1}
	if !conn.Retains {
		facts.Warnings = []string{warningNoRetain}
	}
	began := time.Now()
	if err := conn.Ping(ctx); err != nil {
		return facts, err
	}
	facts.RoundTrip = time.Since(began)
	// Some brokers hang up on a forbidden subscription. That says nothing about publishing.
	if conn.Subscribe(ctx, droppedTopic, 0) == nil && conn.Ping(ctx) == nil && len(dropped) > 0 {
		facts.Dropped = <-dropped // Mosquitto sends what it retains before it reads the next packet
	}
	return facts, ctx.Err()
}
