package kafka

import (
	"sync/atomic"
	"time"

	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// clock gives records their time. A topic that takes the producer's time deletes by it, so a box
// whose clock is a week behind would have all that it sends deleted at once.
type clock struct {
	reading atomic.Pointer[reading] // nil until a broker has told its time
}

type reading struct {
	brokerMS int64
	at       time.Time // only its monotonic part counts
}

func (c *clock) set(brokerMS int64) { c.reading.Store(&reading{brokerMS, time.Now()}) }

func (c *clock) known() bool { return c.reading.Load() != nil }

func (c *clock) stamp() int64 {
	const (
		tolerance   = 10_000 // a reading is late by the way back, so our own clock is better while it is near
		noTimestamp = -1     // Kafka then goes by its file's time
	)
	own := cluster.Now()
	if r := c.reading.Load(); r != nil {
		if broker := r.brokerMS + time.Since(r.at).Milliseconds(); max(broker-own.UnixMilli(), own.UnixMilli()-broker) > tolerance {
			return broker
		}
	} else if own.Year() < 2025 {
		return noTimestamp
	}
	return own.UnixMilli()
}
