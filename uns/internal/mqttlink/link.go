// Package mqttlink is the MQTT 5 client under the packages mqtt and sparkplug.
//
// It uses paho's packets, but not its client, which reorders concurrent publishes and keeps a
// store of its own. Here packets leave in order, in a window that keeps to the broker's Receive
// Maximum, and each connection starts clean: what has no answer, the caller sends again.
package mqttlink

import (
	"context"
	"crypto/tls"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/uns/internal/wire"
)

// Options say where a broker is.
type Options struct {
	Address  string      // host:port
	TLS      *tls.Config // nil for no encryption
	Username string      // "" for no login
	Password string
	ClientID string         // "" for a random one
	MaxRate  int64          // bytes a second for a backlog; 0 for no limit
	Log      zerolog.Logger // the zero value logs nothing
}

// Patience is how long a broker may be silent. Tests shorten it.
var Patience = 15 * time.Second

// Bytes in one round.
const (
	minRound   = 1 << 10
	firstRound = 16 << 10
	maxRound   = 256 << 10
)

// roundTime is what a round should take, since an urgent message waits for the one under way.
const roundTime = 250 * time.Millisecond

// A Link makes the connections to one broker, and remembers what they showed of the way there.
type Link struct {
	Options
	Life   context.Context // ends with Close
	Close  context.CancelFunc
	meter  *wire.Meter
	worked atomic.Bool // a login has succeeded, so a later hang-up says nothing about the settings

	mu        sync.Mutex
	round     int           // the bytes that get through in goodTime
	goodTime  time.Duration // roundTime, or several round trips if that is more
	restUntil time.Time     // MaxRate has been used up to here
}

// New returns a Link that isn't connected yet.
func New(o Options) *Link {
	l := &Link{Options: o, meter: wire.NewMeter(0), round: firstRound, goodTime: roundTime}
	l.Life, l.Close = context.WithCancel(context.Background())
	return l
}

// SentBytes counts what was written so far, after encryption.
func (l *Link) SentBytes() int64 { return l.meter.Sent() }

// RoundBytes is how large a round should be.
func (l *Link) RoundBytes() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.MaxRate > 0 {
		return max(int(min(int64(l.round), l.MaxRate/4)), 1)
	}
	return l.round
}

// Duration is about how long it takes to send so many bytes, or more.
func (l *Link) Duration(bytes int) time.Duration {
	round := l.RoundBytes()
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Duration(float64(l.goodTime) * float64(bytes) / float64(round))
}

// Rest waits until MaxRate allows the backlog's next round. All packets count towards the rate,
// but only those of a caller who rests wait for it.
func (l *Link) Rest(ctx context.Context) error {
	l.mu.Lock()
	until := l.restUntil
	l.mu.Unlock()
	return l.SleepUntil(ctx, until)
}

// SleepUntil returns early, with an error, when ctx ends or the Link is closed.
func (l *Link) SleepUntil(ctx context.Context, until time.Time) error {
	wait := time.Until(until)
	if wait <= 0 {
		return nil
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-l.Life.Done():
		return l.Life.Err()
	}
}

// noteRound learns from a round that was answered, or that failed, after it began.
func (l *Link) noteRound(bytes int, began time.Time, answered bool) {
	took := time.Since(began)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.MaxRate > 0 {
		if l.restUntil.Before(began) {
			l.restUntil = began
		}
		l.restUntil = l.restUntil.Add(time.Duration(float64(bytes) / float64(l.MaxRate) * float64(time.Second)))
	}
	fits := int(min(float64(bytes)*float64(l.goodTime)/float64(max(took, time.Microsecond)), maxRound))
	switch {
	case took > 2*l.goodTime:
		l.round = max(min(l.round, fits), minRound)
	case answered:
		l.round = max(l.round, min(fits, 2*l.round))
	}
}

func (l *Link) noteRoundTrip(took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.goodTime = min(max(roundTime, 4*took), 10*roundTime)
}
