//go:build interop

package opcua

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/uabridge/uabridge/internal/interop"
)

// watcher is a Store that remembers nothing for a next connection.
type watcher func(*Update)

func (watcher) Cursor() []byte                                { return nil }
func (watcher) Each(string, func(string, []byte) error) error { return nil }
func (w watcher) Keep(_ context.Context, update *Update) error {
	w(update)
	return nil
}

// watchUntil streams items until enough, which sees each update, is true.
func watchUntil(t *testing.T, server *interop.Server, items []Item, enough func(*Update, Report) bool) (report Report) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	reached := false
	store := watcher(func(update *Update) {
		if reached = reached || enough(update, report); reached {
			cancel()
		}
	})
	options := Options{Endpoint: server.Endpoint, Security: "none", Timeout: 2 * time.Minute}
	client, stream, err := Resume(ctx, options, store, StreamOptions{
		Hold: options.Timeout, Patience: 30, Stale: func() {}, Report: func(r Report) { report = r },
	})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close(context.Background())
	stream.Want(items)
	if err := stream.Run(ctx); !reached {
		t.Fatalf("%v, with %+v", err, report)
	}
	return report
}

func TestWhatEachStackGrantsAndThatNoneIsGivenADeadband(t *testing.T) {
	eachStack(t, interop.ServerOptions{}, func(t *testing.T, server stack) {
		server.Resume()
		items := []Item{
			{Key: "every", Node: orPanic(ParseNodeID(interop.Node("Counters.c0")))},
			{Key: "coarse", Node: orPanic(ParseNodeID(interop.Node("Counters.c1"))), Deadband: 4.5},
		}
		var coarse []float64
		report := watchUntil(t, server.Server, items, func(update *Update, report Report) bool {
			for _, sample := range update.Samples {
				if sample.Item.Key == "coarse" {
					coarse = append(coarse, sample.Value.Number)
				}
			}
			return len(coarse) >= 3 && report.Settled && report.Republishes != nil
		})
		want := map[interop.Stack]struct {
			queue    int
			lifetime time.Duration
			durable  bool
		}{
			interop.NodeOPCUA: {5000, time.Hour, true},
			interop.Asyncua:   {10_000, 2 * time.Minute, false},
			interop.Open62541: {100, 2 * time.Minute, false},
		}[server.name]
		if report.Queue != want.queue || report.Lifetime != want.lifetime || report.Durable != want.durable || !*report.Republishes {
			t.Errorf("granted %+v; republishes: %t", report, *report.Republishes)
		}
		if coarse[2]-coarse[1] != 1 {
			t.Errorf("the server was given the deadband, and let %v through", coarse)
		}
	})
}

func TestAnAlarmThatIsOlderThanTheSubscriptionArrives(t *testing.T) {
	server := interop.StartServer(t, interop.NodeOPCUA, interop.ServerOptions{Paused: true})
	fields := []string{"EventType", "ConditionId", "Message", "ActiveState/Id", "Severity", "NoSuchField"}
	var got []string
	watchUntil(t, server, []Item{{Key: "alarms", Node: orPanic(ParseNodeID("i=2253")), Fields: fields}}, func(update *Update, _ Report) bool {
		if len(update.Events) > 0 {
			for _, field := range update.Events[0].Fields {
				got = append(got, string(field.JSON))
			}
		}
		return got != nil
	})
	if want := []string{`"i=2915"`, `"ns=2;s=Oven.Overheat"`, `"Overheat"`, "true", "800", "null"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
