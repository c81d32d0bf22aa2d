package backfill

import (
	"context"
	"fmt"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/backoff"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua"
)

// patience is how a server that refuses or stalls is treated.
type patience struct {
	answer time.Duration // for one page
	pauses backoff.Backoff
	tries  int
}

// Run fills gaps through one connection, until ctx ends.
func (w *Work) Run(ctx context.Context, client *opcua.Client, shape Shape) {
	defer w.disconnect()
	for w.await(1); ; { // any mark will do for what an earlier connection has left
		select {
		case <-w.wake:
		case <-ctx.Done():
			return
		}
		if w.failures > 0 {
			if w.setState(status.BackfillRetrying); !w.patience.pauses.Wait(ctx) {
				return
			}
		}
		p := w.newPass(client, shape)
		w.judge(ctx, p, p.run(ctx))
	}
}

// disconnect forgets the mark. The next connection has none until it has resumed or looked its tags up:
// after a restart of the server, a node id may stand for another signal.
func (w *Work) disconnect() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.markMS, w.status.State = 0, status.BackfillIdle
	w.clearWake()
}

func (w *Work) clearWake() {
	select {
	case <-w.wake:
	default:
	}
}

// judge counts a pass that the server has failed. A fault of the spool ends the bridge, and isn't counted.
func (w *Work) judge(ctx context.Context, p *pass, err error) {
	if err != nil && ctx.Err() == nil {
		w.log.Warn().Err(err).Msg("values from the history weren't stored")
	}
	if p.recovering || err == nil && (p.failure == nil || p.last) {
		w.failures = 0
		w.patience.pauses.Reset()
	}
	w.setState(status.BackfillIdle)
	switch {
	case p.failure == nil:
	case p.last && err == nil:
		w.giveUp(p)
	default:
		w.failures, w.lastFailure, w.lastFailedAt = w.failures+1, p.failure, p.failedAt
		w.await(1)
		if w.failures == 1 && ctx.Err() == nil {
			w.log.Info().Msgf("the history of %s can't be read, and is asked for again: %v", tags.Title(p.failedAt), p.failure)
		}
	}
}

func (w *Work) giveUp(p *pass) {
	which := tags.Title(p.failedAt)
	if p.dropped > 1 {
		which = fmt.Sprintf("%d tags, such as %s,", p.dropped, which)
	}
	problem := fmt.Sprintf("the history of %s couldn't be read in %d tries, so a gap stays unfilled: %v. "+
		"Let the user read history on the server, or write `backfill: 0s`", which, w.patience.tries, p.failure)
	w.log.Warn().Msg(problem)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status.Problem, w.gaveUp = problem, time.Now()
	w.status.GivenUp += int64(p.dropped)
}
