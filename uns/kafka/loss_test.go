package kafka_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/internal/unstest"
)

// bridge is a producer that does with each Resend what the deliver loop would.
type bridge struct {
	producer
}

func newBridge(t *testing.T, o uns.Options, state []byte) *bridge {
	b := &bridge{producer: newProducer(t, o, 0)}
	b.Resume(state)
	return b
}

// deliver returns once the messages are confirmed, with what the Destination asked for on the way.
func (b *bridge) deliver(t *testing.T, messages ...string) (resends []uns.Resend) {
	t.Helper()
	wait.Until(t, "a confirmation", func() bool {
		_, err := b.try(t.Context(), messages...)
		if resend, ok := errors.AsType[*uns.Resend](err); ok {
			resends = append(resends, *resend)
			b.Resume(resend.State)
		}
		return err == nil
	})
	return resends
}

func nextMillisecond(t *testing.T) int64 {
	began := time.Now()
	wait.Until(t, "another millisecond", func() bool { return time.Since(began) > 2*time.Millisecond })
	return time.Now().UnixMilli()
}

// A lossCase runs on an empty topic, until the broker has a power cut that takes the offsets from
// lostFrom on. It is given a user who may do all, and one who may only write.
type lossCase func(t *testing.T, all, writer uns.Options) (lostFrom int64, after func(*testing.T))

var lossCases = map[string]lossCase{
	"a running bridge sends it again":                       lostTail(false, false, 0),
	"also when others have written past its offset":         lostTail(false, false, 5),
	"and a restarted one":                                   lostTail(true, false, 5),
	"and one that may not read":                             lostTail(true, true, 0),
	"a restart that loses only others' messages is ignored": lostOthers,
	"a running consumer goes back":                          reusedOffsets(false),
	"and a stopped one":                                     reusedOffsets(true),
}

func lostTail(restart, writeOnly bool, others int) lossCase {
	return func(t *testing.T, all, writer uns.Options) (int64, func(*testing.T)) {
		o := all
		if writeOnly {
			o = writer
		}
		b := newBridge(t, o, nil)
		began := nextMillisecond(t)
		b.deliver(t, "a=kept")
		b.deliver(t, "a=lost1", "b=lost2")
		firstLost := time.Now().UnixMilli()
		b.deliver(t, "a=lost3")
		return 1, func(t *testing.T) {
			for range others {
				unstest.Publish(t, all, "other=1")
			}
			if restart {
				b = newBridge(t, o, b.State())
			}
			state := b.State()
			var resend *uns.Resend
			wait.Until(t, "the loss to be noticed", func() bool {
				_, err := b.try(t.Context(), "a=next")
				if err == nil {
					t.Fatal("it went on as if nothing was lost")
				}
				return errors.As(err, &resend)
			})
			if !resend.Lost || resend.New || resend.SinceMS < began || resend.SinceMS > firstLost {
				t.Fatalf("it asks for %+v, but the first lost message was confirmed from %d to %d", *resend, began, firstLost)
			}
			if err := b.Ping(t.Context()); !errors.Is(err, resend) || !bytes.Equal(b.State(), state) {
				t.Fatalf("it forgot the loss before the caller had acted on it: %v", err)
			}
			b.Resume(resend.State)
			if again := b.deliver(t, "a=lost1", "b=lost2", "a=lost3", "a=next"); again != nil {
				t.Errorf("it asks again: %+v", again)
			}
			got := slices.DeleteFunc(unstest.ReadAll(t, all), func(m string) bool { return m == "other=1" })
			unstest.WantMessages(t, got, "a=kept", "a=lost1", "b=lost2", "a=lost3", "a=next")
		}
	}
}

func lostOthers(t *testing.T, o, _ uns.Options) (int64, func(*testing.T)) {
	aheadOfOurClock(t, o) // so that it takes a fetch to find our record
	b := newBridge(t, o, nil)
	b.deliver(t, "a=1", "a=2")
	unstest.Publish(t, o, "other=lost")
	return 3, func(t *testing.T) {
		if resends := b.deliver(t, "a=3"); resends != nil {
			t.Errorf("it asks for %+v", resends)
		}
		unstest.WantMessages(t, unstest.ReadAll(t, o), "other=ahead", "a=1", "a=2", "a=3")
	}
}

// aheadOfOurClock writes a record that hides later ones from a search by time.
func aheadOfOurClock(t *testing.T, o uns.Options) {
	record := &kgo.Record{Topic: o.Topic, Key: []byte("other"), Value: []byte("ahead"), Timestamp: time.Now().Add(30 * time.Minute)}
	must(t, unstest.Client(t, o).ProduceSync(t.Context(), record).FirstErr())
}

func reusedOffsets(stopped bool) lossCase {
	return func(t *testing.T, o, _ uns.Options) (int64, func(*testing.T)) {
		unstest.Publish(t, o, "a=before the group began")
		nextMillisecond(t)
		line, err := cable.New(o.Brokers[0])
		must(t, err)
		t.Cleanup(line.Close)
		var got unstest.Deliveries
		c := got.Consumer(o)
		c.Brokers, c.Group, c.FromStart = []string{line.Addr()}, o.Topic, false
		stop := unstest.Run(t, c)
		got.WaitUntilReady(t)
		unstest.Publish(t, o, "a=kept")
		unstest.Publish(t, o, "a=lost1", "a=lost2")
		admin := unstest.Admin(t, o)
		wait.Until(t, "the commit", func() bool {
			commits, _ := admin.FetchOffsets(t.Context(), c.Group)
			return commits[o.Topic][0].At == 4
		})
		if stopped {
			stop()
		}
		line.Cut()
		return 2, func(t *testing.T) {
			unstest.Publish(t, o, "a=new1", "a=new2", "a=new3")
			if line.Restore(); stopped {
				unstest.Run(t, c)
			}
			got.WaitFor(t, "a=new3")
			unstest.WantMessages(t, got.All(), "a=kept", "a=lost1", "a=lost2", "a=kept", "a=new1", "a=new2", "a=new3")
			if told := got.Expired(); len(told) != 1 || !told[0].Rewound || told[0].Resume != 1 {
				t.Errorf("it was told %+v", told)
			}
		}
	}
}

func user(name string, allowed ...string) broker.User {
	return broker.User{SASL: uns.SASL{Mechanism: "plain", Username: name, Password: "secret"}, Allowed: allowed}
}

func TestABrokerLosesItsTail(t *testing.T) {
	t.Parallel()
	for name, test := range lossCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			users := []broker.User{user("admin"), user("writer", "Write")}
			server := unstest.StartBroker(t, broker.Options{Partitions: 1, Dir: t.TempDir(), Users: users})
			all, writer := server.Options(), server.Options()
			all.SASL, writer.SASL = users[0].SASL, users[1].SASL
			lostFrom, after := test(t, all, writer)
			must(t, server.ForgetTail(0, lostFrom))
			server.Restore()
			after(t)
		})
	}
}

func TestALinkThatDropsCausesNoReplay(t *testing.T) {
	t.Parallel()
	server := unstest.StartBroker(t, broker.Options{Partitions: 3})
	b := newBridge(t, server.Options(), nil)
	if first := b.deliver(t, unstest.Noisy(7, 1)...); len(first) != 1 || !first[0].New || first[0].Lost {
		t.Fatalf("at first it asks for %+v", first)
	}
	server.Cut()
	server.Restore()
	resends := b.deliver(t, "a=1")
	must(t, server.Expire(0, server.End(0))) // nor does the retention
	resends = append(resends, newBridge(t, server.Options(), b.State()).deliver(t, "a=2")...)
	if resends != nil {
		t.Errorf("it asks for %+v", resends)
	}
}

// checkRecreated needs a function that deletes the topic.
func checkRecreated(t *testing.T, o uns.Options, deleteTopic func()) {
	b := newBridge(t, o, nil)
	b.deliver(t, "a=1")
	deleteTopic()
	unstest.Publish(t, o, "a=1", "other=2")
	if resends := b.deliver(t, "a=2"); len(resends) != 1 || !resends[0].Lost || !resends[0].New || resends[0].SinceMS != 0 {
		t.Errorf("it asks for %+v", resends)
	}
}

func TestARecreatedTopicHasLostEverything(t *testing.T) {
	t.Parallel()
	server := unstest.StartBroker(t, broker.Options{})
	checkRecreated(t, server.Options(), func() { must(t, server.DeleteTopic()) })
}

func TestAnotherTopicIsNewAndAnotherAddressIsNot(t *testing.T) {
	t.Parallel()
	o := unstest.StartBroker(t, broker.Options{}).Options()
	b := newBridge(t, o, nil)
	b.deliver(t, "a=1")
	o.Brokers = append(o.Brokers, o.Brokers...)
	if resends := newBridge(t, o, b.State()).deliver(t, "a=2"); resends != nil {
		t.Errorf("at another address it asks for %+v", resends)
	}
	o.Topic = "another"
	if resends := newBridge(t, o, b.State()).deliver(t, "a=3"); len(resends) != 1 || !resends[0].New || resends[0].Lost {
		t.Errorf("on another topic it asks for %+v", resends)
	}
}

func TestWhatWasConfirmedBeforeAFailureIsReported(t *testing.T) {
	t.Parallel()
	server := unstest.StartBroker(t, broker.Options{Partitions: 3})
	messages := unstest.Noisy(3000, 1000)
	batch := newProducer(t, server.Options(), 200_000).batch(messages...)
	go func() {
		wait.Until(t, "some progress", func() bool { return min(server.End(0), server.End(1), server.End(2)) > 200 })
		server.Cut()
	}()
	receipt, err := batch.Send(t.Context())
	if err == nil || receipt.Done == 0 {
		t.Fatalf("%d are done, and it failed with %v", receipt.Done, err)
	}
	server.Restore()
	got := unstest.ReadAll(t, server.Options())
	for _, message := range messages[:receipt.Done] {
		if !slices.Contains(got, message) {
			t.Fatalf("%.20s counts as done, and isn't there", message)
		}
	}
}
