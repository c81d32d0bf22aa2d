package mqtt

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/internal/mqttlink"
)

const (
	// lostTail is how much is sent again to a broker that has lost its memory. It covers what was on
	// its way to subscribers. What had waited there for longer is beyond the promise.
	lostTail = 10 * time.Second
	// retainedWait is how long a broker gets to hand over a retained message: MQTT has no word for "no more".
	retainedWait = 2 * time.Second
)

// A witness finds out whether a broker has lost what it acknowledged, as Mosquitto does when it is
// killed. It subscribes to one of the bridge's own heartbeats, which are retained. If a new
// connection finds that missing, or older than the last one seen, the broker has lost its memory.
// A user who may not read the heartbeat never sees one, and so finds nothing.
type witness struct {
	address string

	mu       sync.Mutex
	seen     evidence
	arrived  chan evidence  // not nil while verify waits
	followed *mqttlink.Conn // the connection that has the subscription
	pending  *uns.Resend
}

// evidence is the Destination's State.
type evidence struct {
	Address     string `json:"address"`
	Topic       string `json:"topic"`        // of the last heartbeat that came back; "" if none has
	TimestampMS int64  `json:"timestamp_ms"` // in its payload
	ConfirmedMS int64  `json:"confirmed_ms"` // of the last PUBACK
}

func (e evidence) encode() []byte {
	state, _ := json.Marshal(e) // strings and numbers can't fail
	return state
}

func (w *witness) resume(state []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen, w.pending = evidence{}, nil
	if json.Unmarshal(state, &w.seen) != nil || w.seen.Address != w.address {
		w.pending = &uns.Resend{New: true, Reason: "the broker is new to this bridge", State: evidence{Address: w.address}.encode()}
	}
}

func (w *witness) state() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen.encode()
}

func (w *witness) resend() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending == nil {
		return nil
	}
	return w.pending
}

func (w *witness) confirmed() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen.ConfirmedMS = time.Now().UnixMilli()
}

func (w *witness) receive(p *packets.Publish) {
	var beat uns.Heartbeat
	if json.Unmarshal(p.Payload, &beat) != nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.arrived != nil:
		w.arrived <- evidence{TimestampMS: beat.TimestampMS}
		w.arrived = nil
	case w.pending == nil && !p.Retain:
		w.seen.Topic, w.seen.TimestampMS = p.Topic, beat.TimestampMS
	}
}

// verify comes before anything is published on a connection.
func (w *witness) verify(ctx context.Context, conn *mqttlink.Conn) error {
	arrived := make(chan evidence, 1)
	w.mu.Lock()
	seen, needless := w.seen, w.seen.Topic == "" || w.pending != nil || !conn.Retains
	if w.arrived = arrived; needless {
		w.arrived = nil
	}
	w.mu.Unlock()
	if needless {
		return nil
	}
	if err := subscribe(ctx, conn, seen.Topic); err != nil {
		return err
	}
	var kept evidence
	select {
	case kept = <-arrived:
	case <-time.After(retainedWait):
		if err := conn.Ping(ctx); err != nil { // silence proves nothing unless the link works
			return err
		}
		if len(arrived) > 0 {
			kept = <-arrived
		}
	case <-ctx.Done():
		return ctx.Err()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.arrived = nil; kept.TimestampMS < seen.TimestampMS {
		w.pending = &uns.Resend{
			Doubted: true, SinceMS: seen.ConfirmedMS - lostTail.Milliseconds(),
			Reason: "the broker has lost retained messages, as after a crash or a restart without persistence",
			State:  evidence{Address: w.address}.encode(),
		}
	}
	return nil
}

// follow subscribes to a heartbeat's topic, once for each connection.
func (w *witness) follow(ctx context.Context, conn *mqttlink.Conn, topic string) error {
	w.mu.Lock()
	done := w.followed == conn
	w.followed = conn
	w.mu.Unlock()
	if done {
		return nil
	}
	return subscribe(ctx, conn, topic)
}

// subscribe takes a refusal for a subscription that brings nothing.
func subscribe(ctx context.Context, conn *mqttlink.Conn, topic string) error {
	err := conn.Subscribe(ctx, topic, 0)
	if errors.As(err, new(*mqttlink.Refusal)) {
		return conn.Err()
	}
	return err
}
