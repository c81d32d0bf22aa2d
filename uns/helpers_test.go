package uns_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// run starts a consumer. stop returns once it has ended.
func run(tb testing.TB, c uns.Consumer) (stop func()) {
	tb.Helper()
	ctx, cancel := context.WithCancel(tb.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := c.Run(ctx); err != nil {
			tb.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	tb.Cleanup(stop)
	return stop
}

// deliveries records what a consumer's functions were called with.
type deliveries struct {
	mu       sync.Mutex
	messages []string
	expiries []uns.Expiry
	latest   uns.Progress
}

func (d *deliveries) consumer(o uns.Options) uns.Consumer {
	return uns.Consumer{
		Options: o, Group: "g", FromStart: true, Handle: d.handle,
		Expired: func(_ context.Context, e uns.Expiry) error {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.expiries = append(d.expiries, e)
			return nil
		},
		Progress: func(p uns.Progress) {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.latest = p
		},
	}
}

func (d *deliveries) visit(m uns.Message) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.messages = append(d.messages, m.Topic+"="+string(m.Payload))
	return nil
}

func (d *deliveries) handle(_ context.Context, m uns.Message) error { return d.visit(m) }

func (d *deliveries) all() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.messages)
}

func (d *deliveries) expired() []uns.Expiry {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.expiries)
}

func (d *deliveries) progress() uns.Progress {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.latest
}

func (d *deliveries) waitFor(tb testing.TB, message string) {
	tb.Helper()
	wait.Until(tb, message, func() bool { return slices.Contains(d.all(), message) })
}

func (d *deliveries) waitUntilReady(tb testing.TB) {
	tb.Helper()
	wait.Until(tb, "the consumer to be ready", func() bool { return d.progress().Ready })
}
