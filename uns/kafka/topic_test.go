package kafka_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/internal/unstest"
	"github.com/uabridge/uabridge/uns/kafka"
)

func heartbeat(location string) *uns.Outgoing {
	topic := uns.Topic{Location: location, Contract: uns.ContractHeartbeat, Name: uns.HeartbeatName}
	return &uns.Outgoing{Topic: topic, Kind: uns.KindHeartbeat, Payload: []byte("{}")}
}

// checkHeartbeats needs topics that don't exist.
func checkHeartbeats(t *testing.T, o uns.Options) {
	batch := newProducer(t, o, 0).batch("a=1")
	batch.Add(heartbeat("acme.line1"))
	send(t, batch)
	const beat = "umh.v1.acme.line1._heartbeat.bridge={}"
	unstest.WantMessages(t, unstest.ReadAll(t, o), "a=1", beat)
	o.Topic += kafka.HeartbeatSuffix
	unstest.WantMessages(t, unstest.ReadAll(t, o), beat)
	if policy := topicSettings(t, o)["cleanup.policy"]; policy != "compact" {
		t.Errorf("their topic's policy is %q", policy)
	}
}

func TestAHeartbeatAlsoGoesToItsOwnCompactedTopic(t *testing.T) {
	t.Parallel()
	checkHeartbeats(t, unstest.StartBroker(t, broker.Options{}).Options())
}

func TestAHeartbeatNeedsNoTopicOfItsOwn(t *testing.T) {
	t.Parallel()
	writer := user("writer", "Write", "DescribeConfigs")
	server := unstest.StartBroker(t, broker.Options{Partitions: 1, Users: []broker.User{writer}})
	o := server.Options()
	o.SASL = writer.SASL
	batch := newProducer(t, o, 0).NewBatch(true)
	batch.Add(heartbeat("acme.line1"))
	send(t, batch)
	report, err := kafka.Inspect(t.Context(), o)
	if err != nil || server.End(0) != 1 || report.Heartbeats || !strings.Contains(fmt.Sprint(report.Warnings), "=LogAppendTime`") {
		t.Errorf("the log ends at %d, and Inspect gave %+v and %v", server.End(0), report, err)
	}
}

// checkUnsafe needs a compacted topic, and a function that runs a command.
func checkUnsafe(t *testing.T, o uns.Options, run func(command []string)) {
	kafka.SetReviewInterval(t, 0)
	producer := newProducer(t, o, 0)
	producer.send(t, "a=1")
	report, err := kafka.Inspect(t.Context(), o)
	parts := strings.Split(report.Unsafe, "`")
	if err != nil || len(parts) != 3 || producer.Condition().Unsafe != report.Unsafe {
		t.Fatalf("Inspect gave %+v and %v, and the producer %+v", report, err, producer.Condition())
	}
	run(strings.Fields(parts[1]))
	wait.Until(t, "the topic to be safe", func() bool {
		return producer.Ping(t.Context()) == nil && producer.Condition().Unsafe == ""
	})
}

func TestACompactedTopicIsUnsafeWhateverItsLagUntilItIsFixed(t *testing.T) {
	settings := map[string]string{"cleanup.policy": "compact,delete", "min.compaction.lag.ms": "604800000"}
	o := unstest.StartBroker(t, broker.Options{Partitions: 1, Settings: settings}).Options()
	checkUnsafe(t, o, func(command []string) {
		key, value, _ := strings.Cut(command[len(command)-1], "=")
		_, err := unstest.Admin(t, o).AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: key, Value: &value}}, o.Topic)
		must(t, err)
	})
}

func TestTwoReplicasThatConfirmAloneAreNamedAndRedpandaGetsItsOwnCommand(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.ClusterID("redpanda.7f3a"))
	must(t, err)
	t.Cleanup(cluster.Close)
	o := uns.Options{Brokers: cluster.ListenAddrs()}
	settings := map[string]*string{"min.insync.replicas": new("1"), "cleanup.policy": new("compact")}
	_, err = unstest.Admin(t, o).CreateTopic(t.Context(), 4, 2, settings, uns.DefaultTopic)
	must(t, err)
	b := newBridge(t, o, nil)
	b.deliver(t, unstest.Noisy(7, 1)...)
	if c := b.Condition(); len(c.Warnings) != 1 || !strings.Contains(c.Warnings[0], "set min.insync.replicas to 2") ||
		!strings.Contains(c.Unsafe, "`rpk topic alter-config umh.messages --set cleanup.policy=delete") {
		t.Errorf("the condition is %+v", c)
	}
	cluster.ShufflePartitionLeaders()
	if resends := b.deliver(t, unstest.Noisy(7, 2)...); resends != nil || len(unstest.ReadAll(t, o)) != 14 {
		t.Errorf("after new leaders it asks for %+v, and there is %q", resends, unstest.ReadAll(t, o))
	}
}

// checkUnchecked needs a user who may only write.
func checkUnchecked(t *testing.T, writer uns.Options) {
	producer := newProducer(t, writer, 0)
	producer.send(t, "a=1")
	if warnings := producer.Condition().Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "DescribeConfigs") {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestSettingsThatCannotBeSeenAreAWarning(t *testing.T) {
	t.Parallel()
	writer := user("writer", "Write")
	o := unstest.StartBroker(t, broker.Options{Partitions: 1, Users: []broker.User{writer}}).Options()
	o.SASL = writer.SASL
	checkUnchecked(t, o)
}

func TestABrokerThatRefusesZstdGetsACodecThatItTakes(t *testing.T) {
	t.Parallel()
	message := "a=" + strings.Repeat("x", 50_000)
	for _, refused := range [][]kgo.CompressionCodecType{{kgo.CodecZstd}, {kgo.CodecZstd, kgo.CodecGzip}} {
		o := unstest.StartBroker(t, broker.Options{Refuses: refused}).Options()
		producer := newProducer(t, o, 0)
		producer.send(t, message, "a=2")
		unstest.WantMessages(t, unstest.ReadAll(t, o), message, "a=2")
		if sent := producer.Condition().SentBytes; (sent < 10_000) != (len(refused) == 1) {
			t.Errorf("without %v it sent %d bytes", refused, sent)
		}
	}
}

// checkCompaction needs an empty compacted topic, and a function that has it compacted.
func checkCompaction(t *testing.T, o uns.Options, compact func()) {
	const topic = "umh.v1.acme.line1._record.part"
	records := func(name string, epoch uint32, from, until uint64) {
		var all []uns.Message
		for n := from; n <= until; n++ {
			position := uns.Header{Key: uns.HeaderPosition, Value: uns.AppendPosition(nil, epoch, n)}
			all = append(all, uns.Message{Topic: topic + name, Payload: fmt.Append(nil, n), Headers: []uns.Header{position}})
		}
		must(t, kafka.Publish(t.Context(), o, all...))
	}
	var got unstest.Deliveries
	c := got.Consumer(o)
	c.Group = o.Topic
	stop := unstest.Run(t, c)
	got.WaitUntilReady(t)
	records("", 7, 1, 2)
	records("_restarted", 7, 1, 1)
	got.WaitFor(t, topic+"=2")
	got.WaitFor(t, topic+"_restarted=1")
	stop()
	records("", 7, 3, 50)
	records("_restarted", 8, 2, 5)
	records("_unseen", 8, 1, 3)
	wait.Until(t, "compaction", func() bool {
		unstest.Publish(t, o, "other=1")
		compact()
		return !slices.Contains(unstest.ReadAll(t, o), topic+"_unseen=2")
	})
	unstest.Run(t, c)
	got.WaitFor(t, topic+"_unseen=3")
	var told []string
	for _, e := range got.Expired() {
		told = append(told, fmt.Sprint(e.Topic, " ", e.Count))
	}
	unstest.WantMessages(t, told, topic+" 47", topic+"_restarted 3", topic+"_unseen -1")
}

func TestAConsumerCountsTheRecordsThatCompactionTook(t *testing.T) {
	t.Parallel()
	server := unstest.StartBroker(t, broker.Options{Partitions: 1, Settings: map[string]string{"cleanup.policy": "compact"}})
	checkCompaction(t, server.Options(), server.Compact)
}

// checkFirstTopicID needs an empty topic. The commit is one from when the broker reported no id.
func checkFirstTopicID(t *testing.T, o uns.Options) {
	unstest.Publish(t, o, "a=old", "a=new")
	var commit kadm.Offsets
	commit.Add(kadm.Offset{Topic: o.Topic, At: 1, LeaderEpoch: -1, Metadata: `{"ms":1,"topic_id":"AAAAAAAAAAAAAAAAAAAAAA==","partitions":1}`})
	wait.Until(t, "the commit", func() bool { return unstest.Admin(t, o).CommitAllOffsets(t.Context(), o.Topic, commit) == nil })
	var got unstest.Deliveries
	c := got.Consumer(o)
	c.Group = o.Topic
	unstest.Run(t, c)
	got.WaitFor(t, "a=new")
	if unstest.WantMessages(t, got.All(), "a=new"); got.Expired() != nil {
		t.Errorf("it was told %+v", got.Expired())
	}
}

func TestATopicsFirstIDDoesNotMakeItANewTopic(t *testing.T) {
	t.Parallel()
	checkFirstTopicID(t, unstest.StartBroker(t, broker.Options{Partitions: 1}).Options())
}

// checkUnsetClock needs an empty topic.
func checkUnsetClock(t *testing.T, o uns.Options) {
	unstest.Publish(t, o, "a=old")
	kafka.SetClock(t, -time.Since(time.Unix(60, 0)))
	var got unstest.Deliveries
	c := got.Consumer(o)
	c.Group, c.FromStart = o.Topic, false
	unstest.Run(t, c)
	got.WaitUntilReady(t)
	if reached := got.Progress().Reached; time.Since(reached) > time.Hour {
		t.Errorf("it has reached %v", reached)
	}
	unstest.Publish(t, o, "a=new")
	got.WaitFor(t, "a=new")
	unstest.WantMessages(t, got.All(), "a=new")
}

func TestANewGroupBeginsAtThePresentUnderAnUnsetClock(t *testing.T) {
	checkUnsetClock(t, unstest.StartBroker(t, broker.Options{Partitions: 1}).Options())
}
