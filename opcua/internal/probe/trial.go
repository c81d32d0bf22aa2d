package probe

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/opcua/internal/session"
	"github.com/uabridge/uabridge/opcua/internal/space"
	"github.com/uabridge/uabridge/opcua/internal/subscription"
)

// patience is the added seconds of silence that a trial bears: it would rather be slow than wrong.
const patience = 2

// errEnough ends a trial that has seen what it came for.
var errEnough = errors.New("the trial is over")

// trial is a subscription.Store in memory, with the Stream that runs on it. Its hooks are called
// from that Stream's goroutine.
type trial struct {
	hold   time.Duration
	cursor []byte
	state  map[string][]byte
	report subscription.Report

	// onUpdate sees each update first. After an error the update is neither kept nor acknowledged.
	onUpdate func(*subscription.Update) error
	onReport func()
	stop     context.CancelCauseFunc
}

func newTrial(hold time.Duration) *trial {
	return &trial{hold: hold, state: map[string][]byte{}, onReport: func() {}}
}

// run watches items, going on from what earlier runs have kept, until it is ended with errEnough.
func (t *trial) run(ctx context.Context, s *session.Session, sp *space.Space, items []subscription.Item) error {
	ctx, t.stop = context.WithCancelCause(ctx)
	defer t.stop(nil)
	t.report = subscription.Report{}
	stream, err := subscription.New(s, sp, t, subscription.Options{
		Hold: t.hold, Patience: patience, Stale: func() {},
		Report: func(r subscription.Report) {
			t.report = r
			t.onReport()
		},
	})
	if err != nil {
		return err
	}
	stream.Want(items)
	if err = stream.Run(ctx); ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func (t *trial) Cursor() []byte { return t.cursor }

func (t *trial) Each(prefix string, visit func(string, []byte) error) error {
	for _, key := range slices.Sorted(maps.Keys(t.state)) {
		if !strings.HasPrefix(key, prefix) {
			continue
		}
		if err := visit(key, t.state[key]); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) Keep(_ context.Context, update *subscription.Update) error {
	if err := t.onUpdate(update); err != nil {
		return err
	}
	if update.Cursor != nil {
		t.cursor = update.Cursor
	}
	for key, value := range update.State {
		if t.state[key] = value; value == nil {
			delete(t.state, key)
		}
	}
	return nil
}

// sent reports whether a sample is the server's, and not the Stream's note of a refused item.
func sent(sample subscription.Sample) bool { return sample.Value.Handle != 0 }
