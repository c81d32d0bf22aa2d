package handshake

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/exchange/journal"
	"github.com/uabridge/uabridge/bridge/internal/exchange/plc"
	"github.com/uabridge/uabridge/uns"
)

// pollInterval is the longest that a handshake waits when no notification comes.
const pollInterval = time.Second

// Runner serves all handshakes of one source, with one Read for all their signals.
type Runner struct {
	link       *plc.Link
	handshakes []*Handshake
	watched    []config.Address // of one handshake after the other
	wake       chan struct{}
	waiting    sync.WaitGroup // for the broker
}

// NewRunner takes up a source's handshakes where the last start left them.
func NewRunner(source config.Source, link *plc.Link, j *journal.Journal) *Runner {
	r := &Runner{link: link, wake: make(chan struct{}, 1)}
	add := func(kind, contract string, all []config.Handshake) {
		for _, c := range all {
			h := newHandshake(r, source, c, j.MachineFlow(kind, source.Name, c.Machine, c.Name), contract)
			r.handshakes, r.watched = append(r.handshakes, h), append(r.watched, h.watched...)
		}
	}
	add("record", uns.ContractRecord, source.Records)
	add("request", uns.ContractRequest, source.Requests)
	return r
}

// Handshakes returns the records, then the requests.
func (r *Runner) Handshakes() []*Handshake { return r.handshakes }

// Wake makes the runner read the signals soon. It never blocks.
func (r *Runner) Wake() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Run serves the machine until ctx ends.
func (r *Runner) Run(ctx context.Context) {
	if len(r.handshakes) == 0 {
		return
	}
	defer r.waiting.Wait()
	timer := time.NewTicker(pollInterval)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
			r.poll(ctx, false)
		case <-timer.C:
			r.poll(ctx, true)
		}
	}
}

// poll reads the signals and lets each handshake take one step, side by side so that they share a sync.
func (r *Runner) poll(ctx context.Context, tick bool) {
	values, err := r.link.Read(ctx, r.watched)
	if err != nil {
		for _, h := range r.handshakes {
			h.report(ctx, err)
		}
		return
	}
	var steps sync.WaitGroup
	var moved atomic.Bool
	for _, h := range r.handshakes {
		own := values[:len(h.watched)]
		values = values[len(own):]
		steps.Go(func() {
			acted, err := h.step(ctx, own, tick)
			h.report(ctx, err)
			if acted && err == nil {
				moved.Store(true)
			}
		})
	}
	steps.Wait()
	if moved.Load() {
		r.Wake()
	}
}

// report shows a step's error, unless it is caused by stopping, or is the source's to report.
func (h *Handshake) report(ctx context.Context, err error) {
	if ctx.Err() == nil && !errors.Is(err, plc.ErrDown) {
		h.flow.SetProblem(err)
	}
}
