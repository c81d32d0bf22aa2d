package unstest

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
)

// Run starts a consumer. stop returns once it has ended.
func Run(tb testing.TB, c uns.Consumer) (stop func()) {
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

// Deliveries records what a consumer's functions were called with.
type Deliveries struct {
	mu       sync.Mutex
	messages []string
	expiries []uns.Expiry
	latest   uns.Progress
}

// Consumer returns a consumer from the log's start that reports to d.
func (d *Deliveries) Consumer(o uns.Options) uns.Consumer {
	return uns.Consumer{
		Options: o, Group: "g", FromStart: true, Handle: d.Handle,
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

// Visit records a message.
func (d *Deliveries) Visit(m uns.Message) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.messages = append(d.messages, m.Topic+"="+string(m.Payload))
	return nil
}

// Handle is Visit for a consumer.
func (d *Deliveries) Handle(_ context.Context, m uns.Message) error { return d.Visit(m) }

// All returns the messages so far.
func (d *Deliveries) All() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.messages)
}

// Expired returns what the consumer was told is lost.
func (d *Deliveries) Expired() []uns.Expiry {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.expiries)
}

// Progress returns the latest.
func (d *Deliveries) Progress() uns.Progress {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.latest
}

// WaitFor returns once the message has come.
func (d *Deliveries) WaitFor(tb testing.TB, message string) {
	tb.Helper()
	wait.Until(tb, message, func() bool { return slices.Contains(d.All(), message) })
}

// WaitUntilReady returns once the consumer has its partitions.
func (d *Deliveries) WaitUntilReady(tb testing.TB) {
	tb.Helper()
	wait.Until(tb, "the consumer to be ready", func() bool { return d.Progress().Ready })
}
