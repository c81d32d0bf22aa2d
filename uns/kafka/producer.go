package kafka

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/internal/cluster"
	"github.com/uabridge/uabridge/uns/internal/wire"
)

var errClosed = errors.New("the producer is closed")

// producer makes one request at a time, so nothing can overtake a batch that the broker refuses.
type producer struct {
	*shared
	meter       *wire.Meter
	life        context.Context
	end         context.CancelFunc
	requestSize atomic.Int64 // uplink.limit, for those who don't hold the turn

	// Whoever holds the turn owns the fields below it.
	turn      chan struct{}
	session   *session // nil until connected, and when the cluster has to be asked anew
	sequences sequences
	uplink    uplink
	encoder   *encoder
}

func newProducer(s *shared, maxRate int64) *producer {
	p := &producer{
		shared: s, meter: wire.NewMeter(maxRate),
		turn: make(chan struct{}, 1), uplink: newUplink(maxRate), encoder: newEncoder(),
	}
	p.life, p.end = context.WithCancel(context.Background())
	p.requestSize.Store(int64(p.uplink.limit()))
	return p
}

// use runs work in the caller's turn. It starts over a few times when the broker's answer says that
// this would help, as after a change of leader, and once when an old connection turns out to be dead.
func (p *producer) use(ctx context.Context, work func(context.Context, *session) error) error {
	const attempts = 4
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.life, func() { cancel(errClosed) })()
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() { p.requestSize.Store(int64(p.uplink.limit())) }()
	for attempt := 1; ; attempt++ {
		connected := p.session != nil && len(p.session.leaders) > 0
		err := p.try(ctx, work)
		if _, resend := errors.AsType[*uns.Resend](err); err == nil || resend {
			return err
		}
		p.recover(err)
		again := isStale(err) || connected && cluster.IsHangUp(err) && attempt == 1
		if !again || attempt == attempts || cluster.Sleep(ctx, time.Duration(attempt-1)*200*time.Millisecond) != nil {
			return cluster.Cause(ctx, p.options.Explain(err))
		}
	}
}

func (p *producer) try(ctx context.Context, work func(context.Context, *session) error) (err error) {
	if p.life.Err() != nil {
		return errClosed
	}
	if resend := p.receipts.pending(); resend != nil {
		return resend
	}
	if p.session == nil {
		if p.session, err = openSession(ctx, p); err != nil {
			return err
		}
	}
	return work(ctx, p.session)
}

// recover ends the connections, so that no old request can overtake a new one. It keeps what is known
// of the cluster if only the network failed and no other broker can have taken over: on a thin link,
// asking again takes seconds.
func (p *producer) recover(err error) {
	if p.session == nil {
		return
	}
	p.session.hangUp()
	alone := len(p.session.link.Addresses) == 1 && len(p.options.Brokers) == 1
	unreachable := cluster.IsDialError(err) || errors.Is(err, wire.ErrSilent)
	if !cluster.IsHangUp(err) && (!alone || !unreachable) {
		p.session.link.Close()
		p.session = nil
	}
}

// isStale reports whether what the session knows of the cluster is out of date, or came too early.
func isStale(err error) bool {
	switch refusal, _ := errors.AsType[*kerr.Error](err); refusal {
	case kerr.NotLeaderForPartition, kerr.LeaderNotAvailable, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID,
		kerr.InconsistentTopicID, kerr.OffsetNotAvailable, kerr.UnknownProducerID, kerr.OutOfOrderSequenceNumber,
		kerr.InvalidProducerEpoch, kerr.CoordinatorLoadInProgress, kerr.CoordinatorNotAvailable:
		return true
	}
	return false
}

func (p *producer) close() {
	p.end()
	p.turn <- struct{}{}
	p.recover(errClosed)
	<-p.turn
}
