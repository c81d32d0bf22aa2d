// Package deliver sends what one reader of the spool has to one uns.Destination. It knows no protocol.
//
// It tells the spool that something is delivered only after the broker has confirmed it. After any
// doubt it sends the same again, so a message may arrive twice, but never after a newer first copy
// of its topic. There are two lanes: the values, and beside them gaps, records and heartbeats, which
// never wait for a backlog.
package deliver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/backoff"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

const (
	// Keep is how far back a reader can go when its broker has lost what it confirmed.
	Keep = 5 * time.Minute
	// finishTime is how long a stop waits for the backlog, and then for the last heartbeat.
	finishTime = time.Second
)

// Deliverer serves one reader. Its counts last over several runs.
type Deliverer struct {
	spool     *spool.Spool
	reader    *spool.Reader
	link      *link
	settings  atomic.Pointer[settings]
	finishing atomic.Bool
	lastBeat  int64 // the timestamp of the last heartbeat; the urgent lane's
}

// New returns a Deliverer that does nothing until it is run.
func New(sp *spool.Spool, reader *spool.Reader, log zerolog.Logger) *Deliverer {
	return &Deliverer{spool: sp, reader: reader, link: newLink(log)}
}

// Options are what one run works with.
type Options struct {
	Config      *config.Config       // nil keeps what Configure took
	To          config.Destination   // for its filter
	Destination uns.Destination      // Run closes it
	Status      func() status.Status // of the bridge, for heartbeats
}

// settings are what a reload can change while the connection stands.
type settings struct {
	*config.Config
	locations map[string]bool
	replaced  context.Context // ends when there are newer ones
	replace   context.CancelFunc
}

// Configure takes a new configuration, also during a run, which then sends heartbeats at once.
func (d *Deliverer) Configure(cfg *config.Config) {
	s := &settings{Config: cfg, locations: map[string]bool{}}
	s.replaced, s.replace = context.WithCancel(context.Background())
	for _, at := range placesOf(cfg, "") {
		s.locations[at.location] = true
	}
	if old := d.settings.Swap(s); old != nil {
		old.replace()
	}
}

// run is what the two lanes share.
type run struct {
	*Deliverer
	Options
	stateMu sync.Mutex // keeps an older state of the destination from replacing a newer one
}

// Run delivers until ctx ends or the spool fails. One may run at a time.
func (d *Deliverer) Run(ctx context.Context, o Options) error {
	if o.Config != nil {
		d.Configure(o.Config)
	}
	r := &run{Deliverer: d, Options: o}
	defer d.link.use(o.Destination)()
	if err := r.noteFilter(ctx); err != nil {
		return err
	}
	o.Destination.Resume(d.reader.State())
	defer func() { // a state can change with nothing confirmed, as when an edge node counts a connection
		if state := o.Destination.State(); !bytes.Equal(state, d.reader.State()) {
			d.reader.Heard(state)
		}
	}()
	values, urgent := newValueLane(r), newUrgentLane(r)

	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		d.awaitDrain()
		stop()
	})()
	for working.Err() == nil {
		lanes, running := errgroup.WithContext(working)
		lanes.Go(func() error { return r.repeat(running, valuesLane, values.send) })
		lanes.Go(func() error { return r.repeat(running, urgentLane, urgent.send) })
		err := lanes.Wait()
		if resend, ok := errors.AsType[*uns.Resend](err); ok {
			err = r.resend(working, resend)
			urgent.beatDue = time.Time{}
		}
		if err != nil && working.Err() == nil {
			return err
		}
	}
	if d.finishing.Load() && d.link.connected() {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTime)
		defer cancel()
		urgent.beatDue = time.Time{}
		_ = urgent.send(last) // what doesn't arrive is still in the spool
	}
	return nil
}

// Finish makes the end of Run's context a clean stop: if the broker is there, it
// gets a moment for the backlog, and then a last heartbeat.
func (d *Deliverer) Finish() { d.finishing.Store(true) }

func (d *Deliverer) awaitDrain() {
	for deadline := time.Now().Add(finishTime); d.finishing.Load() && time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if stats := d.reader.Stats(); stats.Backlog+stats.UrgentBacklog == 0 || !d.link.connected() {
			return
		}
	}
}

// brokerError is a failure that another try may fix.
type brokerError struct{ error }

// repeat calls send for ever, with pauses while the broker fails.
func (r *run) repeat(ctx context.Context, lane lane, send func(context.Context) error) error {
	pauses := backoff.Backoff{Min: 100 * time.Millisecond, Max: 5 * time.Second}
	for ctx.Err() == nil {
		err := send(ctx)
		failure, retry := errors.AsType[brokerError](err)
		switch {
		case err == nil:
			pauses.Reset()
		case !retry:
			return err
		case ctx.Err() == nil:
			if progressed := r.link.noteFailure(lane, failure.error); progressed {
				pauses.Reset() // a link that keeps dropping must be used while it is up
			}
			r.link.pause(ctx, lane, pauses.Next())
		}
	}
	return ctx.Err()
}

// fromBroker marks what calls for another try.
func fromBroker(err error) error {
	if _, resend := errors.AsType[*uns.Resend](err); err == nil || resend {
		return err
	}
	return brokerError{err}
}

// send sends a batch, and returns what the spool may be told, also with an error. With storeState
// the destination's state is stored for it. Heartbeats go without, or an idle bridge would write.
func (r *run) send(ctx context.Context, lane lane, batch uns.Batch, storeState bool) (spool.Confirmation, error) {
	receipt, err := batch.Send(ctx)
	c := spool.Confirmation{Count: receipt.Done}
	for _, rejection := range receipt.Rejected {
		c.Rejected = append(c.Rejected, spool.Rejection(rejection))
	}
	if c.Count > 0 {
		r.link.noteConfirmed(lane, c.Rejected)
		r.stateMu.Lock()
		defer r.stateMu.Unlock()
		var state []byte
		if storeState {
			state = r.Destination.State()
		}
		r.reader.Heard(state)
	}
	return c, fromBroker(err)
}

// resend does what the destination asks for. Both lanes have stopped.
func (r *run) resend(ctx context.Context, asked *uns.Resend) error {
	switch {
	case asked.Doubted:
		r.link.log.Info().Msg(asked.Reason + ": sending the last values again")
	case asked.Lost:
		r.link.log.Warn().Msg(asked.Reason + ": sending again what the spool still has")
	default:
		r.link.log.Debug().Msg(asked.Reason)
	}
	err := r.reader.Resend(ctx, spool.Resend{Lost: asked.Lost, Doubted: asked.Doubted, Since: asked.SinceMS, New: asked.New, State: asked.State})
	if err != nil {
		return fmt.Errorf("go back in the spool: %w", err)
	}
	r.Destination.Resume(asked.State)
	return nil
}
