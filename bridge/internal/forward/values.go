package forward

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// roundValues is about the most values that wait for one confirmation.
const roundValues = 8192

// valueSender sends the backlog, oldest first.
type valueSender struct {
	*Forwarder
	producer uns.Destination
	renderer Renderer
	batch    uns.Batch
	braked   bool
	brake    brake
}

// forward sends the oldest batches, and only then lets the spool forget them.
func (v *valueSender) forward(ctx context.Context) error {
	began, limit := time.Now(), roundValues
	if v.braked {
		limit = brakedValues
	}
	span, err := v.spool.Next(ctx, limit, v.add)
	if err != nil {
		return err
	}
	rejected, err := v.send(ctx, v.producer, v.batch)
	if err != nil {
		v.brake = brake{}
		return err
	}
	v.delivered.Add(span.Len() - len(rejected))
	if err = v.spool.Confirm(span, rejected); err == nil && v.braked {
		time.Sleep(v.brake.rest(time.Since(began), v.spool.Stats().Backlog))
	}
	return err
}

func (v *valueSender) add(stored spool.Stored) {
	v.batch.Add(outgoing(v.renderer.Render(v.spool, &stored)))
}

// outgoing takes a message apart again. Its first four headers are those that its topic gives.
func outgoing(topic, payload []byte, headers []uns.Header) *uns.Outgoing {
	m := &uns.Outgoing{Source: strings.TrimPrefix(string(headers[0].Value), "uabridge_"), Payload: payload, Headers: headers[4:]}
	m.Topic.Location, m.Topic.Contract, m.Topic.Name, _ = uns.SplitTopic(string(topic))
	return m
}

// Renderer makes messages of stored values, with no allocation once its buffers have grown.
type Renderer struct {
	envelope entry.Envelope
	payload  []byte
	numbers  []byte
}

// Render returns a value's message, which lasts until the next call.
func (r *Renderer) Render(sp *spool.Spool, v *spool.Stored) (topic, payload []byte, headers []uns.Header) {
	e := &r.envelope
	e.Address(sp.Topic(v.Topic))
	payload, e.Headers = entry.Split(v.Data, e.Headers)
	if len(payload) == 0 || payload[0] != '{' { // an event is stored whole
		r.payload = uns.AppendValue(r.payload[:0], v.Time, payload)
		payload = r.payload
	}
	r.numbers = uns.AppendPosition(r.numbers[:0], v.Epoch, v.Count)
	e.Add(uns.HeaderPosition, r.numbers)
	if v.Original != v.Time {
		start := len(r.numbers)
		r.numbers = strconv.AppendInt(r.numbers, v.Original, 10)
		e.Add("_original_timestamp_ms", r.numbers[start:])
	}
	return e.Topic, payload, e.Headers
}
