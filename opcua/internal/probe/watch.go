package probe

import (
	"context"
	"time"

	"github.com/uabridge/uabridge/opcua/internal/reader"
	"github.com/uabridge/uabridge/opcua/internal/session"
	"github.com/uabridge/uabridge/opcua/internal/space"
	"github.com/uabridge/uabridge/opcua/internal/subscription"
)

// firstValueWait is how long after the last news an item's first value may still come.
const firstValueWait = 5 * time.Second

// Watched is what a server did for a set of items.
type Watched struct {
	Report subscription.Report
	// Status has the last status of each item that gave a value, by its key.
	Status map[string]reader.Status
	// These have the keys of the items that gave a value which can't be decoded, or which nothing describes.
	Undecodable, Opaque map[string]bool
	// Values and events, and the bytes of text in them, came within Span, after the first values.
	Values, TextBytes int
	Span              time.Duration
}

// watcher counts values. A first value says nothing of the rate, so each starts the count anew.
type watcher struct {
	*trial
	Watched
	span         time.Duration
	events       map[string]bool // the keys of items that have no first value
	timer        *time.Timer     // ends the trial; nil until the items are settled
	from, latest time.Time       // when the count began, and when it last rose
}

// Watch subscribes to items as a bridge would, and counts their values for span. The
// subscriptions last until the session is closed.
func Watch(
	ctx context.Context, s *session.Session, sp *space.Space, items []subscription.Item, hold, span time.Duration,
) (Watched, error) {
	w := &watcher{trial: newTrial(hold), span: span, events: map[string]bool{}}
	w.Status = make(map[string]reader.Status, len(items))
	w.Undecodable, w.Opaque = map[string]bool{}, map[string]bool{}
	for _, item := range items {
		if item.Fields != nil {
			w.events[item.Key] = true
		}
	}
	w.onUpdate = w.take
	w.onReport = func() {
		if w.timer == nil {
			w.restart()
		}
	}
	err := w.run(ctx, s, sp, items)
	if w.timer != nil {
		w.timer.Stop()
	}
	// What changed since the last notification is still in the server's queues.
	w.Report, w.Span = w.report, max(w.latest.Sub(w.from), time.Since(w.from)-w.report.Publishing, time.Millisecond)
	return w.Watched, err
}

func (w *watcher) take(update *subscription.Update) error {
	known := len(w.Status)
	for _, sample := range update.Samples {
		if !sent(sample) || sample.Item.Signal {
			continue
		}
		w.Status[sample.Item.Key] = sample.Value.Status
		w.Values++
		switch sample.Value.Kind {
		case reader.Text, reader.Object:
			w.TextBytes += len(sample.Value.JSON)
		case reader.Undecodable:
			w.Undecodable[sample.Item.Key] = true
		default:
		}
		if sample.Value.Opaque {
			w.Opaque[sample.Item.Key] = true
		}
	}
	for _, event := range update.Events {
		w.Values++
		for _, field := range event.Fields {
			w.TextBytes += len(field.JSON)
		}
	}
	if len(update.Samples)+len(update.Events) > 0 {
		w.latest = time.Now()
	}
	if len(w.Status) > known {
		w.restart()
	}
	return nil
}

func (w *watcher) restart() {
	if !w.report.Settled {
		return
	}
	w.Values, w.TextBytes, w.from = 0, 0, time.Now()
	wait := max(w.span, min(2*w.report.Publishing, firstValueWait))
	if len(w.Status) < w.expected() {
		wait += firstValueWait
	}
	if w.timer == nil {
		w.timer = time.AfterFunc(wait, func() { w.stop(errEnough) })
	}
	w.timer.Reset(wait)
}

// expected is the number of items that should give a first value.
func (w *watcher) expected() int {
	count := w.report.Items - len(w.events)
	for _, refusal := range w.report.Refused {
		if w.events[refusal.Key] {
			count++
		}
	}
	return count
}
