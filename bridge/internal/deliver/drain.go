package deliver

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// drainTries is how many rounds in a row may fail before Drain gives up: a person is waiting.
const drainTries = 4

// Drain delivers the backlog of a bridge that is gone, and returns. Its successor may be sending
// already, so every value is marked late and no current one is copied. The heartbeat at the end is
// late too: it gives the span, and is no sign of life. o needs no Status.
func (d *Deliverer) Drain(ctx context.Context, o Options) error {
	o.Destination = lateDestination{o.Destination}
	d.settings.Store(&settings{Config: o.Config}) // without locations, so that no value counts as current
	r := &run{Deliverer: d, Options: o}
	defer d.link.use(o.Destination)()
	if err := r.noteFilter(ctx); err != nil {
		return err
	}
	o.Destination.Resume(d.reader.State())
	values, urgent := newValueLane(r), newUrgentLane(r)
	urgent.current = d.settings.Load()
	values.current, values.limit = urgent.current, roundValues // no machine waits, so it needs no brake
	for failures := 0; ; {
		before := d.reader.Stats()
		done, err := drainRound(ctx, values, urgent, before)
		if resend, ok := errors.AsType[*uns.Resend](err); ok {
			err = r.resend(ctx, resend)
		}
		_, retry := errors.AsType[brokerError](err)
		if failures++; err == nil || d.reader.Stats().Backlog < before.Backlog {
			failures = 0
		}
		if done || err != nil && (!retry || failures == drainTries || ctx.Err() != nil) {
			return err
		}
		if retry {
			d.link.pause(ctx, valuesLane, 100*time.Millisecond<<failures)
		}
	}
}

func drainRound(ctx context.Context, values *valueSender, urgent *urgentSender, waiting spool.Stats) (done bool, err error) {
	switch {
	case waiting.UrgentBacklog > 0:
		_, err = urgent.sendUrgent(ctx)
		return false, err
	case waiting.Backlog > 0:
		return false, values.send(ctx)
	}
	// The broker may have lost what it had confirmed, and says so only when it is asked.
	if err := urgent.Destination.Ping(ctx); err != nil {
		return false, fromBroker(err)
	}
	err = urgent.sendLastHeartbeats(ctx)
	return err == nil, err
}

// sendLastHeartbeats dates each at the end of its span, so that sending it again changes nothing.
func (u *urgentSender) sendLastHeartbeats(ctx context.Context) error {
	added := false
	for _, at := range placesOf(u.current.Config, "") {
		span := u.reader.Complete(at.source)
		if _, served := u.spool.Latest(at.location, uns.ContractStatus, "connected"); !served || span == (spool.Span{}) {
			continue
		}
		payload, _ := json.Marshal(uns.Heartbeat{ // numbers and strings can't fail
			TimestampMS: span.Until, EveryMS: u.current.Heartbeat.Milliseconds(), SpoolID: u.spool.ID(),
			Level: "problem", Problem: "The bridge is gone, and its backlog was delivered with `spool send`",
			CompleteFromMS: &span.From, CompleteUntilMS: &span.Until,
		})
		u.batch.Add(&uns.Outgoing{
			Topic: uns.Topic{Location: at.location, Contract: uns.ContractHeartbeat, Name: uns.HeartbeatName},
			Kind:  uns.KindHeartbeat, Source: at.source, Payload: payload,
		})
		added = true
	}
	if !added {
		return nil
	}
	c, err := u.run.send(ctx, urgentLane, u.batch, false)
	if err == nil && len(c.Rejected) > 0 {
		return errors.New("the broker rejected the last heartbeat: " + c.Rejected[0].Reason)
	}
	return err
}

// lateDestination marks all that a consumer could take for the present.
type lateDestination struct{ uns.Destination }

func (d lateDestination) NewBatch(urgent bool) uns.Batch {
	return lateBatch{d.Destination.NewBatch(urgent)}
}

type lateBatch struct{ uns.Batch }

func (b lateBatch) Add(m *uns.Outgoing) {
	if m.Kind != uns.KindGap && m.Kind != uns.KindExchange {
		m.Late, m.Copy = true, false
		m.Headers = slices.DeleteFunc(m.Headers, func(h uns.Header) bool { return h.Key == uns.HeaderLate })
	}
	b.Batch.Add(m)
}
