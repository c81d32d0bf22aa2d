package uns_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/internal/unstest"
)

// stuckOn records every message, and never finishes one topic's.
func stuckOn(d *unstest.Deliveries, topic string) func(context.Context, uns.Message) error {
	return func(ctx context.Context, m uns.Message) error {
		if err := d.Visit(m); m.Topic != topic {
			return err
		}
		<-ctx.Done()
		return ctx.Err()
	}
}

func waitForCommit(t *testing.T, kafka *broker.Broker, offset int64) {
	t.Helper()
	wait.Until(t, fmt.Sprint("the commit of ", offset), func() bool { return kafka.Committed("g", 0) == offset })
}

func TestACrashBringsAPendingMessageAgainThoughALaterOneWasHandled(t *testing.T) {
	t.Parallel()
	kafka := unstest.StartBroker(t, broker.Options{})
	unstest.Publish(t, kafka.Options(), "100=ask", "101=ask", "102=ask")
	var before, after unstest.Deliveries
	c := before.Consumer(kafka.Options())
	c.Instance, c.Handle = "box", stuckOn(&before, "101")
	stop := unstest.Run(t, c)
	before.WaitFor(t, "102=ask")
	wait.Until(t, "101 alone to be pending", func() bool { return before.Progress().Pending == 1 })
	waitForCommit(t, kafka, 1)
	if lag := before.Progress().Lag; lag != 2 {
		t.Errorf("the lag is %d", lag)
	}
	kafka.Cut() // so that it can neither commit nor leave
	stop()
	kafka.Restore()

	c = after.Consumer(kafka.Options())
	c.Instance = "box"
	unstest.Run(t, c)
	waitForCommit(t, kafka, 3)
	unstest.WantMessages(t, slices.Sorted(slices.Values(after.All())), "101=ask", "102=ask")
}

func TestAFailingMessageHoldsUpItsOwnKeyAlone(t *testing.T) {
	t.Parallel()
	kafka := unstest.StartBroker(t, broker.Options{})
	unstest.Publish(t, kafka.Options(), "a1=1", "a2=2", "b1=3", "a3=4")
	var got unstest.Deliveries
	var fixed atomic.Bool
	c := got.Consumer(kafka.Options())
	c.Key = func(m uns.Message) string { return m.Topic[:1] }
	c.Handle = func(_ context.Context, m uns.Message) error {
		if m.Topic == "a1" && !fixed.Load() {
			return errors.New("the MES is down")
		}
		return got.Visit(m)
	}
	stop := unstest.Run(t, c)
	got.WaitFor(t, "b1=3")
	wait.Until(t, "the problem", func() bool { return strings.Contains(got.Progress().Problem, "the MES is down") })
	stop()
	waitForCommit(t, kafka, 0)
	unstest.Run(t, c)
	wait.Until(t, "b1 again", func() bool { return len(got.All()) == 2 })
	fixed.Store(true)
	waitForCommit(t, kafka, 4)
	unstest.WantMessages(t, got.All(), "b1=3", "b1=3", "a1=1", "a2=2", "a3=4")
	wait.Until(t, "the problem's end", func() bool { return got.Progress().Problem == "" })
}

func TestPendingWorkIsBounded(t *testing.T) {
	t.Parallel()
	kafka := unstest.StartBroker(t, broker.Options{})
	var messages []string
	for i := range 200 {
		messages = append(messages, fmt.Sprint(i, "=x"))
	}
	unstest.Publish(t, kafka.Options(), messages...)
	var got unstest.Deliveries
	var running, reports atomic.Int32
	release := make(chan struct{})
	c := got.Consumer(kafka.Options())
	c.MaxPending, c.Progress = 5, func(uns.Progress) { reports.Add(1) }
	c.Handle = func(_ context.Context, m uns.Message) error {
		if running.Add(1) > 5 {
			t.Error("more than five handlers run")
		}
		defer running.Add(-1)
		<-release
		return got.Visit(m)
	}
	unstest.Run(t, c)
	wait.Until(t, "five handlers", func() bool { return running.Load() >= 5 })
	seen := reports.Load()
	wait.Until(t, "the consumer to go on a while", func() bool { return reports.Load() > seen+2 })
	close(release)
	waitForCommit(t, kafka, 200)
	unstest.WantMessages(t, slices.Sorted(slices.Values(got.All())), slices.Sorted(slices.Values(messages))...)
}

func TestTheOffsetMovesPastMessagesThatAreNotSelected(t *testing.T) {
	t.Parallel()
	kafka := unstest.StartBroker(t, broker.Options{})
	unstest.Publish(t, kafka.Options(), "b=1", "a=2", "b=3", "b=4")
	var got unstest.Deliveries
	c := got.Consumer(kafka.Options())
	c.Match = func(topic string) bool { return topic == "a" }
	unstest.Run(t, c)
	waitForCommit(t, kafka, 4)
	unstest.WantMessages(t, got.All(), "a=2")
}

func TestANewGroupBeginsNowAndKeepsThatPlace(t *testing.T) {
	t.Parallel()
	kafka := unstest.StartBroker(t, broker.Options{})
	unstest.Publish(t, kafka.Options(), "a=old")
	sent := time.Now()
	wait.Until(t, "another millisecond", func() bool { return time.Since(sent) > 2*time.Millisecond })
	var got unstest.Deliveries
	c := got.Consumer(kafka.Options())
	c.FromStart = false
	stop := unstest.Run(t, c)
	got.WaitUntilReady(t)
	if offset := kafka.Committed("g", 0); offset != 1 {
		t.Errorf("it is ready with the offset %d", offset)
	}
	stop()
	unstest.Publish(t, kafka.Options(), "a=meanwhile")
	unstest.Run(t, c)
	waitForCommit(t, kafka, 2)
	unstest.WantMessages(t, got.All(), "a=meanwhile")
}

func TestANewGroupMissesNothingThatCameWhileItWaitedForTheBrokerOrTheTopic(t *testing.T) {
	t.Parallel()
	for _, exists := range []bool{true, false} {
		kafka := unstest.StartBroker(t, broker.Options{})
		if exists {
			unstest.Publish(t, kafka.Options(), "a=old")
			sent := time.Now()
			wait.Until(t, "another millisecond", func() bool { return time.Since(sent) > 2*time.Millisecond })
			kafka.Cut()
		}
		var got unstest.Deliveries
		c := got.Consumer(kafka.Options())
		c.FromStart = false
		unstest.Run(t, c)
		wait.Until(t, "the problem", func() bool { return got.Progress().Problem != "" })
		kafka.Restore()
		unstest.Publish(t, kafka.Options(), "a=new")
		got.WaitFor(t, "a=new")
		unstest.WantMessages(t, got.All(), "a=new")
	}
}

func TestAGroupWithoutAnOffsetBeginsWhereAnEarlierOneHadReached(t *testing.T) {
	t.Parallel()
	kafka := unstest.StartBroker(t, broker.Options{})
	unstest.Publish(t, kafka.Options(), "a=handled")
	sent := time.Now()
	wait.Until(t, "another millisecond", func() bool { return time.Since(sent) > 2*time.Millisecond })
	unstest.Publish(t, kafka.Options(), "b=pending", "c=handled")
	var first, second unstest.Deliveries
	c := first.Consumer(kafka.Options())
	c.Handle = stuckOn(&first, "b")
	unstest.Run(t, c)
	wait.Until(t, "the pending message's time", func() bool { return first.Progress().Reached.After(sent) })

	c = second.Consumer(kafka.Options())
	c.Group, c.FromStart, c.Since = "another", false, first.Progress().Reached
	unstest.Run(t, c)
	wait.Until(t, "its commit", func() bool { return kafka.Committed("another", 0) == 3 })
	if got := second.All(); len(got) != 2 || !slices.Contains(got, "b=pending") || len(second.Expired()) > 0 {
		t.Errorf("it got %v, and was told %v", got, second.Expired())
	}
}

func TestAGroupThatTheBrokerHasForgottenIsToldOfWhatExpiredSince(t *testing.T) {
	t.Parallel()
	kafka := unstest.StartBroker(t, broker.Options{})
	unstest.Publish(t, kafka.Options(), "a=gone")
	unstest.Publish(t, kafka.Options(), "a=left")
	must(t, kafka.Expire(0, 1))
	var got unstest.Deliveries
	c := got.Consumer(kafka.Options())
	c.FromStart, c.Since = false, time.Now().AddDate(0, 0, -8).Truncate(time.Millisecond)
	unstest.Run(t, c)
	got.WaitFor(t, "a=left")
	if lost := got.Expired(); len(lost) != 1 || !lost[0].From.Equal(c.Since) || lost[0].Resume != 1 {
		t.Errorf("it was told %+v", lost)
	}
}

func TestAConsumerRidesOutAnOutage(t *testing.T) {
	t.Parallel()
	kafka := unstest.StartBroker(t, broker.Options{Partitions: 1})
	var got unstest.Deliveries
	unstest.Run(t, got.Consumer(kafka.Options()))
	got.WaitUntilReady(t)
	kafka.Cut()
	wait.Until(t, "the problem", func() bool { return strings.Contains(got.Progress().Problem, "check that it runs") })
	kafka.Restore()
	unstest.Publish(t, kafka.Options(), "a=1")
	waitForCommit(t, kafka, 1)
	wait.Until(t, "the problem's end", func() bool { return got.Progress().Problem == "" })
}

func TestExpiryIsToldBeforeTheOffsetMoves(t *testing.T) {
	t.Parallel()
	kafka := unstest.StartBroker(t, broker.Options{})
	began := time.Now().Truncate(time.Millisecond)
	unstest.Publish(t, kafka.Options(), "a=0")
	var got unstest.Deliveries
	c := got.Consumer(kafka.Options())
	stop := unstest.Run(t, c)
	waitForCommit(t, kafka, 1)
	stop()
	unstest.Publish(t, kafka.Options(), "a=1", "a=2")
	unstest.Publish(t, kafka.Options(), "a=3")
	must(t, kafka.Expire(0, 3))

	note, attempts := c.Expired, 0
	c.Expired = func(ctx context.Context, e uns.Expiry) error {
		if offset := kafka.Committed("g", 0); offset != 1 {
			t.Errorf("the offset has moved to %d", offset)
		}
		if attempts++; attempts < 3 {
			return errors.New("the disk is full")
		}
		return note(ctx, e)
	}
	unstest.Run(t, c)
	waitForCommit(t, kafka, 4)
	unstest.WantMessages(t, got.All(), "a=0", "a=3")
	lost := got.Expired()
	if len(lost) != 1 || lost[0].Offset != 1 || lost[0].Resume != 3 || lost[0].Rewound ||
		lost[0].From.Before(began) || lost[0].Until.Before(lost[0].From) {
		t.Errorf("it was told %+v", lost)
	}
	wait.Until(t, "the log's start", func() bool { return got.Progress().Starts[0] == 3 })
}

func TestExpiryUnderARunningConsumerIsTold(t *testing.T) {
	t.Parallel()
	kafka := unstest.StartBroker(t, broker.Options{Partitions: 1})
	var got unstest.Deliveries
	release := make(chan struct{})
	c := got.Consumer(kafka.Options())
	c.MaxPending = 1
	c.Handle = func(_ context.Context, m uns.Message) error {
		<-release
		return got.Visit(m)
	}
	unstest.Run(t, c)
	got.WaitUntilReady(t)
	for range 5 {
		unstest.Publish(t, kafka.Options(), "a="+unstest.Noise(100_000)) // more than one fetch brings
	}
	unstest.Publish(t, kafka.Options(), "a=last")
	must(t, kafka.Expire(0, 5))
	close(release)
	got.WaitFor(t, "a=last")
	if lost := got.Expired(); len(lost) != 1 || lost[0].Resume != 5 || lost[0].Offset >= int64(len(got.All())) {
		t.Errorf("it handled %d, and was told %+v", len(got.All()), lost)
	}
}

// checkRewound needs an empty topic, and a function that deletes it.
func checkRewound(t *testing.T, o uns.Options, deleteTopic func()) {
	t.Helper()
	var got unstest.Deliveries
	c := got.Consumer(o)
	c.FromStart = false
	unstest.Run(t, c)
	got.WaitUntilReady(t)
	unstest.Publish(t, o, "a=1", "a=2")
	got.WaitFor(t, "a=2")
	deleteTopic()
	unstest.Publish(t, o, "a=3", "a=4", "a=5") // the new log reaches past the old offset
	got.WaitFor(t, "a=5")
	unstest.WantMessages(t, got.All(), "a=1", "a=2", "a=3", "a=4", "a=5")
	if lost := got.Expired(); len(lost) != 1 || !lost[0].Rewound || lost[0].Resume != 0 {
		t.Errorf("it was told %+v", lost)
	}
}

func TestARecreatedTopicIsToldAndReadFromItsStart(t *testing.T) {
	t.Parallel()
	kafka := unstest.StartBroker(t, broker.Options{Partitions: 1})
	checkRewound(t, kafka.Options(), func() { must(t, kafka.DeleteTopic()) })
}

func TestAnOffsetBeyondTheEndIsToldAndTheLogReadFromItsStart(t *testing.T) {
	t.Parallel()
	kafka := unstest.StartBroker(t, broker.Options{})
	unstest.Publish(t, kafka.Options(), "a=1")
	var beyond kadm.Offsets
	beyond.AddOffset(uns.DefaultTopic, 0, 50, -1)
	must(t, unstest.Admin(t, kafka.Options()).CommitAllOffsets(t.Context(), "g", beyond))
	var got unstest.Deliveries
	unstest.Run(t, got.Consumer(kafka.Options()))
	got.WaitFor(t, "a=1")
	if lost := got.Expired(); len(lost) != 1 || !lost[0].Rewound || lost[0].Offset != 50 {
		t.Errorf("it was told %+v", lost)
	}
}

// checkRebalance needs an empty topic with two partitions.
func checkRebalance(t *testing.T, o uns.Options) {
	t.Helper()
	messages := unstest.Noisy(70, 1)
	unstest.Publish(t, o, messages...)
	var first, second unstest.Deliveries
	c := first.Consumer(o)
	c.Handle = stuckOn(&first, "t3")
	stopFirst := unstest.Run(t, c)
	wait.Until(t, "all but t3 to be handled", func() bool { return first.Progress().Pending == 10 && len(first.All()) == 61 })
	unstest.Run(t, second.Consumer(o))
	second.WaitUntilReady(t)
	stopFirst()
	stuck := slices.DeleteFunc(messages, func(m string) bool { return !strings.HasPrefix(m, "t3") })
	second.WaitFor(t, stuck[9])
	got := slices.DeleteFunc(second.All(), func(m string) bool { return !strings.HasPrefix(m, "t3") })
	unstest.WantMessages(t, got[len(got)-10:], stuck...)
}

func TestARebalanceHandsOnWhatIsPending(t *testing.T) {
	t.Parallel()
	checkRebalance(t, unstest.StartBroker(t, broker.Options{Partitions: 2}).Options())
}

func TestAnIncompleteConsumerSaysSo(t *testing.T) {
	unstest.WantError(t, uns.Consumer{}.Run(t.Context()), "Group")
}

func TestAConsumerDialsAnOnlyBrokerWhereItWasFound(t *testing.T) {
	t.Parallel()
	deaf := unstest.StartBroker(t, broker.Options{})
	deaf.Silence()
	o := unstest.StartBroker(t, broker.Options{Advertise: deaf.Addr()}).Options()
	unstest.Publish(t, o, "a=1")
	var got unstest.Deliveries
	unstest.Run(t, got.Consumer(o))
	got.WaitFor(t, "a=1")
}

func TestAConsumerNamesThePermissionThatItLacks(t *testing.T) {
	t.Parallel()
	writer := broker.User{SASL: uns.SASL{Mechanism: "plain", Username: "writer", Password: "secret"}, Allowed: []string{"Write"}}
	o := unstest.StartBroker(t, broker.Options{Partitions: 1, Users: []broker.User{writer}}).Options()
	o.SASL = writer.SASL
	var got unstest.Deliveries
	unstest.Run(t, got.Consumer(o))
	wait.Until(t, "the missing permission", func() bool { return strings.Contains(got.Progress().Problem, "Read granted") })
}
