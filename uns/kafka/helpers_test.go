package kafka_test

import (
	"context"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/kafka"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// producer sends messages that are written as "topic=payload".
type producer struct{ *kafka.Destination }

// newProducer returns one that keeps no receipts.
func newProducer(tb testing.TB, o uns.Options, maxRate int64) producer {
	d := kafka.New(o, maxRate)
	tb.Cleanup(d.Close)
	return producer{d}
}

func (p producer) batch(messages ...string) uns.Batch {
	batch := p.NewBatch(false)
	for _, message := range messages {
		topic, payload, _ := strings.Cut(message, "=")
		kafka.AddRaw(batch, topic, payload)
	}
	return batch
}

func (p producer) try(ctx context.Context, messages ...string) ([]uns.Rejection, error) {
	receipt, err := p.batch(messages...).Send(ctx)
	return receipt.Rejected, err
}

func (p producer) send(tb testing.TB, messages ...string) {
	tb.Helper()
	send(tb, p.batch(messages...))
}

func send(tb testing.TB, batch uns.Batch) {
	tb.Helper()
	if receipt, err := batch.Send(tb.Context()); err != nil || len(receipt.Rejected) > 0 {
		tb.Fatalf("Send rejected %v and failed with %v", receipt.Rejected, err)
	}
}
