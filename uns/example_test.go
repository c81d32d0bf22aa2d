package uns_test

import (
	"context"
	"fmt"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/kafka"
)

// Each finished part is booked once, though the first was sent twice.
func ExampleConsumer() {
	server, err := broker.Start(broker.Options{})
	if err != nil {
		panic(err)
	}
	defer server.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	for _, part := range []string{"4711", "4711", "4712"} {
		if err := kafka.Publish(ctx, server.Options(), uns.Message{
			Topic: "umh.v1.acme.line1._record.part_finished", Payload: []byte(`{"part":` + part + `}`),
			Headers: []uns.Header{{Key: uns.HeaderIdempotencyKey, Value: []byte("[" + part + "]")}},
		}); err != nil {
			panic(err)
		}
	}

	records, err := uns.ParsePattern("umh.v1.acme.line1._record.part_finished")
	if err != nil {
		panic(err)
	}
	// A real program stores the key in the same transaction as the effect. One topic's messages are
	// handled one at a time, so this map needs no lock.
	booked := map[string]bool{}
	consumer := uns.Consumer{
		Options:   server.Options(),
		Group:     "bookkeeping",
		FromStart: true,
		Match:     records.Match,
		Handle: func(_ context.Context, m uns.Message) error {
			if key := string(m.Header(uns.HeaderIdempotencyKey)); !booked[key] {
				booked[key] = true
				fmt.Printf("booked %s\n", m.Payload)
			}
			if len(booked) == 2 {
				stop()
			}
			return nil
		},
	}
	if err := consumer.Run(ctx); err != nil {
		panic(err)
	}
	// Output:
	// booked {"part":4711}
	// booked {"part":4712}
}
