package uns_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/internal/unstest"
)

func TestReadKeepsToItsRangeWhateverOneProducersClockSays(t *testing.T) {
	t.Parallel()
	kafka := unstest.StartBroker(t, broker.Options{Partitions: 1})
	unstest.WantMessages(t, unstest.ReadAll(t, kafka.Options()))
	client, err := kgo.NewClient(kgo.SeedBrokers(kafka.Addr()), kgo.DefaultProduceTopic(uns.DefaultTopic))
	must(t, err)
	defer client.Close()
	at := func(minute byte) time.Time { return time.Unix(1798216800+60*int64(minute-'0'), 0) }
	for _, minute := range []byte("123948") {
		record := &kgo.Record{Key: []byte("a"), Value: []byte{minute}, Timestamp: at(minute)}
		must(t, client.ProduceSync(t.Context(), record).FirstErr())
	}
	var got unstest.Deliveries
	must(t, uns.Read(t.Context(), kafka.Options(), at('2'), at('4'), got.Visit))
	unstest.WantMessages(t, got.All(), "a=2", "a=3", "a=4")

	enough := errors.New("enough")
	err = uns.Read(t.Context(), kafka.Options(), at('2'), at('4'), func(uns.Message) error { return enough })
	if !errors.Is(err, enough) {
		t.Errorf("visit's error came back as %v", err)
	}
}

func TestReadFollowsThroughAnOutageAndIntoNewPartitions(t *testing.T) {
	t.Parallel()
	kafka := unstest.StartBroker(t, broker.Options{})
	unstest.Publish(t, kafka.Options(), "a=1")
	ctx, cancel := context.WithCancel(t.Context())
	var got unstest.Deliveries
	ended := make(chan error, 1)
	go func() { ended <- uns.Read(ctx, kafka.Options(), time.Time{}, time.Time{}, got.Visit) }()
	got.WaitFor(t, "a=1")
	kafka.Cut()
	kafka.Restore()
	_, err := unstest.Admin(t, kafka.Options()).CreatePartitions(ctx, 2, uns.DefaultTopic)
	must(t, err)
	unstest.Publish(t, kafka.Options(), unstest.Noisy(7, 1)...)
	wait.Until(t, "every partition's messages", func() bool { return len(got.All()) == 8 })
	if cancel(); !errors.Is(<-ended, context.Canceled) {
		t.Error("Read didn't end with its context's error")
	}
}

func TestReadFailsRatherThanEndEarly(t *testing.T) {
	t.Parallel()
	for words, fault := range map[string]func(*broker.Broker){
		"check that it runs":    (*broker.Broker).Cut,
		"before they were read": func(kafka *broker.Broker) { must(t, kafka.Expire(0, 4)) },
	} {
		kafka := unstest.StartBroker(t, broker.Options{})
		unstest.WantError(t, uns.Read(t.Context(), kafka.Options(), time.Time{}, time.Now(), nil), "doesn't exist")
		for range 5 {
			unstest.Publish(t, kafka.Options(), "a="+unstest.Noise(100_000))
		}
		unstest.WantError(t, uns.Read(t.Context(), kafka.Options(), time.Time{}, time.Now(), func(uns.Message) error {
			fault(kafka)
			return nil
		}), words)
	}
}
