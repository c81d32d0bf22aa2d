package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/internal/unstest"
	"github.com/uabridge/uabridge/uns/kafka"
)

// byTopic sorts messages by topic, and keeps each topic's order.
func byTopic(messages []string) []string {
	return slices.SortedStableFunc(slices.Values(messages), func(a, b string) int { return strings.Compare(a[:2], b[:2]) })
}

func TestAMessageArrivesWithItsHeadersAndTheTimeOfSending(t *testing.T) {
	t.Parallel()
	o := unstest.StartBroker(t, broker.Options{}).Options()
	batch, value := newProducer(t, o, 0).NewBatch(false), []byte("21.5")
	batch.Add(&uns.Outgoing{
		Topic: uns.Topic{Location: "acme.line1", Contract: "_raw", Name: "oven.temp"}, Source: "line1",
		Node: "i=7", Type: "Float", Unit: "°C", Time: 1325376000001, Original: 1325376000000, // from 2012
		Value: value, Headers: []uns.Header{{Key: "_status", Value: []byte("Uncertain")}},
		Epoch: 10, Count: 3, Late: true, Copy: true,
	})
	clear(value)
	before := time.Now().Truncate(time.Millisecond)
	send(t, batch)
	var got string
	must(t, uns.Read(t.Context(), o, before, time.Now(), func(m uns.Message) error {
		got += fmt.Sprintf("%s %s %s", m.Topic, m.Payload, m.Headers)
		return nil
	}))
	const want = `umh.v1.acme.line1._raw.oven.temp {"timestamp_ms":1325376000001,"value":21.5} [{bridged_by uabridge_line1} ` +
		`{location_path acme.line1} {data_contract _raw} {tag_name oven.temp} {opcua_attr_nodeid i=7} ` +
		`{opcua_attr_datatype Float} {engineering_unit °C} {_status Uncertain} {_position a:3} ` +
		`{_original_timestamp_ms 1325376000000} {_late true} {_copy true}]`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAWarmBatchAllocatesNothing(t *testing.T) {
	batch, plant := newProducer(t, uns.Options{}, 0).NewBatch(false), newPlant()
	fill := func() {
		plant.fill(batch, 2000)
		kafka.Empty(batch)
	}
	fill()
	if allocations := testing.AllocsPerRun(10, fill); allocations > 0 {
		t.Errorf("filling it allocates %v times", allocations)
	}
}

func TestATopicKeepsItsOrderInThePartitionThatOtherClientsChoose(t *testing.T) {
	t.Parallel()
	server := unstest.StartBroker(t, broker.Options{Partitions: 5})
	messages := unstest.Noisy(3000, 1000)
	unstest.Publish(t, server.Options(), messages...)
	unstest.WantMessages(t, byTopic(unstest.ReadAll(t, server.Options())), byTopic(messages)...)

	other, err := kgo.NewClient(kgo.SeedBrokers(server.Addr()), kgo.DefaultProduceTopic(uns.DefaultTopic))
	must(t, err)
	defer other.Close()
	for i := range 7 {
		must(t, other.ProduceSync(t.Context(), kgo.KeyStringRecord(fmt.Sprint("t", i), "")).FirstErr())
	}
	partitions := map[string]int32{}
	must(t, uns.Read(t.Context(), server.Options(), time.Time{}, time.Now(), func(m uns.Message) error {
		if first, ok := partitions[m.Topic]; ok && first != m.Partition {
			return fmt.Errorf("%s is in partitions %d and %d", m.Topic, first, m.Partition)
		}
		partitions[m.Topic] = m.Partition
		return nil
	}))
}

func TestAWriteThatTimedOutIsRepeatedWithoutADuplicate(t *testing.T) {
	t.Parallel()
	server := unstest.StartBroker(t, broker.Options{})
	server.TimeOutAfterWrite(1)
	unstest.Publish(t, server.Options(), "a=1", "a=2")
	unstest.WantMessages(t, unstest.ReadAll(t, server.Options()), "a=1", "a=2")
}

func TestABatchInDoubtIsSentAgainUnchanged(t *testing.T) {
	t.Parallel()
	server := unstest.StartBroker(t, broker.Options{})
	producer, batch := newProducer(t, server.Options(), 0), []string{"a=1", "a=2"}
	server.TimeOutAfterWrite(2)
	_, err := producer.try(t.Context(), batch...)
	unstest.WantError(t, err, "REQUEST_TIMED_OUT")
	producer.send(t, batch...)
	unstest.WantMessages(t, unstest.ReadAll(t, server.Options()), "a=1", "a=2", "a=1", "a=2")
}

// With the old numbers, the broker would take this batch for the one that it has, and drop it.
func TestAnotherBatchAfterOneInDoubtIsNotTakenForIt(t *testing.T) {
	t.Parallel()
	server := unstest.StartBroker(t, broker.Options{})
	producer := newProducer(t, server.Options(), 0)
	server.TimeOutAfterWrite(2)
	_, err := producer.try(t.Context(), "a=1")
	unstest.WantError(t, err, "REQUEST_TIMED_OUT")
	producer.send(t, "b=1")
	producer.send(t, "c=1")
	unstest.WantMessages(t, unstest.ReadAll(t, server.Options()), "a=1", "b=1", "c=1")
}

// checkTooLarge needs an empty topic with a max.message.bytes of 10,000.
func checkTooLarge(t *testing.T, o uns.Options) {
	t.Helper()
	good := unstest.Noisy(2000, 100)
	messages, culprits := slices.Clone(good), []int{0, 700, 701, 2003}
	for _, i := range culprits {
		messages = slices.Insert(messages, i, "t1="+unstest.Noise(20_000))
	}
	rejected, err := newProducer(t, o, 0).try(t.Context(), messages...)
	must(t, err)
	if !slices.EqualFunc(rejected, culprits, func(r uns.Rejection, i int) bool {
		return r.Index == i && strings.Contains(r.Reason, "max.message.bytes")
	}) {
		t.Errorf("rejected %v, want %v", rejected, culprits)
	}
	unstest.WantMessages(t, byTopic(unstest.ReadAll(t, o)), byTopic(good)...)
}

func TestOnlyWhatIsTooLargeIsRejectedAndTheRestArrivesInOrder(t *testing.T) {
	t.Parallel()
	for _, partitions := range []int{1, 3} {
		settings := map[string]string{"max.message.bytes": "10000"}
		checkTooLarge(t, unstest.StartBroker(t, broker.Options{Partitions: partitions, Settings: settings}).Options())
	}
}

func TestAMessagePastOurOwnLimitIsRejectedUnsent(t *testing.T) {
	t.Parallel()
	server := unstest.StartBroker(t, broker.Options{})
	batch := []string{"a=1", "a=" + strings.Repeat("x", 33<<20), "a=3"}
	rejected, err := newProducer(t, server.Options(), 0).try(t.Context(), batch...)
	if err != nil || len(rejected) != 1 || rejected[0].Index != 1 {
		t.Fatalf("rejected %v and failed with %v", rejected, err)
	}
	unstest.WantMessages(t, unstest.ReadAll(t, server.Options()), "a=1", "a=3")
}

func TestAnInvalidMessageIsRejectedWithTheBrokersReason(t *testing.T) {
	t.Parallel()
	server := unstest.StartBroker(t, broker.Options{})
	server.RefuseWrites(kerr.InvalidRecord.Code, 2) // the pair, and then the first alone
	rejected, err := newProducer(t, server.Options(), 0).try(t.Context(), "a=1", "a=2")
	if err != nil || len(rejected) != 1 || rejected[0].Index != 0 || !strings.Contains(rejected[0].Reason, "INVALID") {
		t.Fatalf("rejected %v and failed with %v", rejected, err)
	}
	unstest.WantMessages(t, unstest.ReadAll(t, server.Options()), "a=2")
}

func TestARefusalThatCanBeFixedRejectsNothing(t *testing.T) {
	t.Parallel()
	for refusal, advice := range map[*kerr.Error]string{
		kerr.InvalidTimestamp: "clock", kerr.NotEnoughReplicas: "min.insync.replicas", kerr.KafkaStorageError: "disk",
		kerr.TopicAuthorizationFailed: "Write", kerr.UnknownServerError: "UNKNOWN_SERVER_ERROR",
	} {
		server := unstest.StartBroker(t, broker.Options{})
		producer, batch := newProducer(t, server.Options(), 0), []string{"a=1"}
		server.RefuseWrites(refusal.Code, 1)
		_, err := producer.try(t.Context(), batch...)
		unstest.WantError(t, err, advice)
		producer.send(t, batch...)
		unstest.WantMessages(t, unstest.ReadAll(t, server.Options()), "a=1")
	}
}

func TestSendRidesOutANewLeaderAForgottenProducerAndADeletedTopic(t *testing.T) {
	t.Parallel()
	server := unstest.StartBroker(t, broker.Options{})
	producer := newProducer(t, server.Options(), 0)
	server.RefuseWrites(kerr.NotLeaderForPartition.Code, 1)
	server.RefuseWrites(kerr.UnknownProducerID.Code, 1)
	producer.send(t, "a=1")
	unstest.WantMessages(t, unstest.ReadAll(t, server.Options()), "a=1")
	must(t, server.DeleteTopic())
	producer.send(t, "a=2")
	unstest.WantMessages(t, unstest.ReadAll(t, server.Options()), "a=2")
}

func TestSendingGoesOnAfterAnOutage(t *testing.T) {
	t.Parallel()
	server := unstest.StartBroker(t, broker.Options{})
	producer := newProducer(t, server.Options(), 0)
	producer.send(t, "a=1")
	server.Cut()
	_, err := producer.try(t.Context(), "a=2")
	unstest.WantError(t, err, "check that it runs")
	unstest.WantError(t, producer.Ping(t.Context()), "check that it runs")
	server.Restore()
	must(t, producer.Ping(t.Context()))
	producer.send(t, "a=2")
	unstest.WantMessages(t, unstest.ReadAll(t, server.Options()), "a=1", "a=2")
}

func TestASilentBrokerIsNamed(t *testing.T) {
	kafka.SetPatience(t, time.Second)
	server := unstest.StartBroker(t, broker.Options{})
	producer := newProducer(t, server.Options(), 0)
	producer.send(t, "a=1")
	server.Silence()
	for range 2 { // with a connection, and without
		_, err := producer.try(t.Context(), "a=2")
		unstest.WantError(t, err, "silent")
	}
	server.Restore()
	producer.send(t, "a=2")
	unstest.WantMessages(t, unstest.ReadAll(t, server.Options()), "a=1", "a=2")
}

func TestAStopDoesNotWaitForASilentBroker(t *testing.T) {
	kafka.SetPatience(t, time.Hour)
	for _, closing := range []bool{false, true} {
		server := unstest.StartBroker(t, broker.Options{})
		producer := newProducer(t, server.Options(), 0)
		producer.send(t, "a=1")
		server.Silence()
		ctx, cancel := context.WithCancel(t.Context())
		failed, sent := make(chan error, 1), producer.Condition().SentBytes
		go func() {
			_, err := producer.try(ctx, "a=2")
			failed <- err
		}()
		wait.Until(t, "the request to leave", func() bool { return producer.Condition().SentBytes > sent })
		if closing {
			producer.Close()
			unstest.WantError(t, <-failed, "closed")
		}
		if cancel(); !closing && !errors.Is(<-failed, context.Canceled) {
			t.Error("Send didn't end with its context's error")
		}
	}
}

func TestMaxRateHoldsOnTheWireAndIsNotTakenForSilence(t *testing.T) {
	kafka.SetPatience(t, time.Second)
	const rate = 50_000
	server := unstest.StartBroker(t, broker.Options{})
	producer, message := newProducer(t, server.Options(), rate), "a="+unstest.Noise(130_000) // two seconds in one request
	began, done := time.Now(), make(chan error, 1)
	go func() {
		_, err := producer.try(t.Context(), message)
		done <- err
	}()
	wait.Until(t, "Send to return", func() bool {
		if sent := producer.Condition().SentBytes; float64(sent) > rate*(time.Since(began).Seconds()+0.05) {
			t.Fatalf("%d bytes left within %v", sent, time.Since(began))
		}
		return len(done) > 0
	})
	must(t, <-done)
	if producer.Condition().SentBytes < 97_000 {
		t.Errorf("only %d bytes were counted", producer.Condition().SentBytes)
	}
	unstest.WantMessages(t, unstest.ReadAll(t, server.Options()), message)
}

func TestAThinLinkDeliversInTheEnd(t *testing.T) {
	kafka.SetPatience(t, 500*time.Millisecond)
	for _, messages := range [][]string{unstest.Noisy(400, 100), unstest.Noisy(1, 40_000)} {
		server := unstest.StartBroker(t, broker.Options{})
		producer := newProducer(t, server.Options(), 0)
		server.Throttle(30_000) // a second for either batch
		failures := 0
		wait.Until(t, "a Send to succeed", func() bool {
			_, err := producer.try(t.Context(), messages...)
			failures++
			return err == nil
		})
		if failures == 1 {
			t.Error("the link was too fast to test anything")
		}
		server.Throttle(0)
		got := unstest.ReadAll(t, server.Options())
		for _, message := range messages {
			if !slices.Contains(got, message) {
				t.Fatalf("%.20s is lost", message)
			}
		}
	}
}

func TestASmallBatchOvertakesALargeOneOfAnotherCaller(t *testing.T) {
	t.Parallel()
	server := unstest.StartBroker(t, broker.Options{})
	producer := newProducer(t, server.Options(), 20_000)
	backlog := make([]string, 100_000) // minutes at this rate
	for i := range backlog {
		backlog[i] = fmt.Sprintf("a=%0300d", i*7919)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = producer.try(t.Context(), backlog...) // Close ends it
	}()
	wait.Until(t, "the backlog to start", func() bool { return server.End(0) > 0 })
	producer.send(t, "urgent=1")
	if server.End(0) > int64(len(backlog)) {
		t.Error("it waited for the whole backlog")
	}
	producer.Close()
	<-ended
}
