// Package forward sends the spool to the UNS.
//
// It tells the spool that something is delivered only after the broker has confirmed it. After any
// doubt it sends the same again, so a message may arrive twice, but never after a newer first copy
// of its topic. Gaps, records and requests go beside the values, and never wait for a backlog.
package forward

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/backoff"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/kafka"
)

// Forwarder sends one spool. Its counts last over several runs.
type Forwarder struct {
	spool *spool.Spool
	link
}

// Run forwards to the UNS of cfg until ctx ends or the spool fails. One may run at a time.
func (f *Forwarder) Run(ctx context.Context, cfg *config.Config) error {
	options := cfg.UNS.Options()
	options.Log = f.log
	values := kafka.New(options, cfg.UNS.MaxRate)
	defer f.use(cfg.UNS, values)()

	group, running := errgroup.WithContext(ctx)
	v := &valueSender{Forwarder: f, producer: values, batch: values.NewBatch(false), braked: needsBrake(cfg)}
	u := &urgentSender{Forwarder: f, producer: values, config: cfg}
	group.Go(func() error { return f.repeat(running, v.forward) })
	group.Go(func() error { return f.repeat(running, u.forward) })
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// brokerError is a failure that another try may mend.
type brokerError struct{ error }

// repeat calls forward for ever, with pauses while the broker fails.
func (f *Forwarder) repeat(ctx context.Context, forward func(context.Context) error) error {
	pauses := backoff.Backoff{Min: 100 * time.Millisecond, Max: 5 * time.Second}
	for ctx.Err() == nil {
		err := forward(ctx)
		failure, retry := errors.AsType[brokerError](err)
		switch {
		case err == nil:
			pauses.Reset()
		case !retry:
			return err
		case ctx.Err() == nil:
			f.noteFailure(failure.error)
			pauses.Wait(ctx)
		}
	}
	return ctx.Err()
}

// send returns once the broker has the batch, apart from what it will never take.
func (f *Forwarder) send(ctx context.Context, producer uns.Destination, batch uns.Batch) ([]spool.Rejection, error) {
	receipt, err := batch.Send(ctx)
	if err != nil {
		return nil, brokerError{err}
	}
	f.noteSuccess(producer)
	var rejected []spool.Rejection
	for _, r := range receipt.Rejected {
		rejected = append(rejected, spool.Rejection(r))
	}
	if rejected != nil {
		f.noteRejected(rejected)
	}
	return rejected, nil
}
