package forward

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// idlePing is how long nothing may pass before the broker is asked whether it is still there.
const idlePing = 15 * time.Second

// urgentSender sends gaps, records, requests and outcomes.
type urgentSender struct {
	*Forwarder
	producer uns.Destination
	config   *config.Config
}

// forward sends what is urgent, and only then lets the spool forget it.
func (u *urgentSender) forward(ctx context.Context) error {
	if u.unproven(idlePing) {
		if err := u.producer.Ping(ctx); err != nil {
			return brokerError{err}
		}
		u.noteReached(u.producer)
	}
	wait, cancel := context.WithTimeout(ctx, idlePing)
	defer cancel()
	urgent, err := u.spool.NextUrgent(wait)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil
	} else if err != nil {
		return err
	}
	batch, origins := u.batch(urgent)
	rejected, err := u.send(ctx, u.producer, batch)
	if err != nil {
		return err
	}
	for i := range rejected {
		rejected[i].Index = origins[rejected[i].Index]
	}
	u.noteGaps(urgent.Gaps)
	return u.spool.ConfirmUrgent(urgent, slices.CompactFunc(rejected, func(a, b spool.Rejection) bool { return a.Index == b.Index }))
}

// batch also returns, for each of its messages, which gap or message of urgent that is.
func (u *urgentSender) batch(urgent spool.Urgent) (batch uns.Batch, origins []int) {
	batch = u.producer.NewBatch(true)
	for i, m := range Gaps(u.config, urgent.Gaps...) {
		topic, headers := Headers(m)
		batch.Add(outgoing(topic, m.Payload, headers))
		origins = append(origins, i)
	}
	for i, m := range urgent.Messages {
		topic, headers := Headers(m)
		batch.Add(outgoing(topic, m.Payload, headers))
		origins = append(origins, len(urgent.Gaps)+i)
	}
	return batch, origins
}

// Headers returns a message's topic and headers.
func Headers(m spool.Message) (topic []byte, headers []uns.Header) {
	var e entry.Envelope
	e.Address(spool.Topic{Source: m.Source, Name: m.Topic})
	e.Add(uns.HeaderIdempotencyKey, []byte(m.Key))
	return e.Topic, e.Headers
}

// Gaps yields the messages that announce gaps, each with its gap's index. A gap that the spool
// can't put down to one source goes to them all.
func Gaps(cfg *config.Config, gaps ...spool.Gap) iter.Seq2[int, spool.Message] {
	return func(yield func(int, spool.Message) bool) {
		for i, gap := range gaps {
			payload := uns.Gap{TimestampMS: gap.Time, FromMS: gap.From, UntilMS: gap.Until, Cause: gap.Cause, Tags: gap.Tags}
			if gap.Values >= 0 {
				payload.Values = &gap.Values
			}
			text, _ := json.Marshal(payload) // numbers and strings can't fail
			for _, source := range sourcesOf(cfg, gap) {
				topic := uns.Prefix + cfg.Location + "." + source + "." + uns.ContractGap + "." + gap.Cause
				if !yield(i, spool.Message{Source: source, Topic: topic, Payload: text}) {
					return
				}
			}
		}
	}
}

func sourcesOf(cfg *config.Config, gap spool.Gap) (names []string) {
	if gap.Source != "" {
		return []string{gap.Source}
	}
	for _, source := range cfg.Sources {
		names = append(names, source.Name)
	}
	for _, call := range cfg.Calls {
		names = append(names, call.Name)
	}
	return names
}
