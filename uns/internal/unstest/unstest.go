// Package unstest has what the tests of uns and its destinations share. In it a message is written
// as "topic=payload".
package unstest

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/kafka"
)

// WantError fails the test unless err has those words.
func WantError(tb testing.TB, err error, words string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		tb.Fatalf("got the error %v, want one with %q", err, words)
	}
}

// StartBroker starts a broker that ends with the test.
func StartBroker(tb testing.TB, o broker.Options) *broker.Broker {
	tb.Helper()
	b, err := broker.Start(o)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(b.Close)
	return b
}

// Admin returns a Client for administration.
func Admin(tb testing.TB, o uns.Options) *kadm.Client { return kadm.NewClient(Client(tb, o)) }

// Client returns franz-go's own client, which ends with the test. A login must be a plain one.
func Client(tb testing.TB, o uns.Options) *kgo.Client {
	tb.Helper()
	opts := []kgo.Opt{kgo.SeedBrokers(o.Brokers...)}
	if o.SASL.Mechanism != "" {
		opts = append(opts, kgo.SASL(plain.Auth{User: o.SASL.Username, Pass: o.SASL.Password}.AsMechanism()))
	}
	client, err := kgo.NewClient(opts...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(client.Close)
	return client
}

// Noise is text that hardly compresses.
func Noise(size int) string {
	raw := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)}).Read(raw)
	return base64.RawStdEncoding.EncodeToString(raw)[:size]
}

// Noisy returns n different messages of seven topics, with payloads of about size bytes.
func Noisy(n, size int) []string {
	text := Noise(n * size)
	messages := make([]string, n)
	for i := range messages {
		messages[i] = fmt.Sprintf("t%d=%d %s", i%7, i, text[i*size:][:size])
	}
	return messages
}

// Publish sends messages as another producer would.
func Publish(tb testing.TB, o uns.Options, messages ...string) {
	tb.Helper()
	var all []uns.Message
	for _, message := range messages {
		topic, payload, _ := strings.Cut(message, "=")
		all = append(all, uns.Message{Topic: topic, Payload: []byte(payload)})
	}
	if err := kafka.Publish(tb.Context(), o, all...); err != nil {
		tb.Fatal(err)
	}
}

// ReadAll returns what the Kafka topic holds.
func ReadAll(tb testing.TB, o uns.Options) (messages []string) {
	tb.Helper()
	err := uns.Read(tb.Context(), o, time.Time{}, time.Now().Add(time.Hour), func(m uns.Message) error {
		messages = append(messages, m.Topic+"="+string(m.Payload))
		return nil
	})
	if err != nil {
		tb.Fatal(err)
	}
	return messages
}

// WantMessages fails the test unless it got what it wants, in that order.
func WantMessages(tb testing.TB, got []string, want ...string) {
	tb.Helper()
	if !slices.Equal(got, want) {
		tb.Fatalf("got %d messages, want %d:\n%.40q\n%.40q", len(got), len(want),
			got[:min(len(got), 20)], want[:min(len(want), 20)])
	}
}
