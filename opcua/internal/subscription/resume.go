package subscription

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"
)

// noTransferFor is how long a server that can't transfer isn't asked again. Firmware changes.
const noTransferFor = 30 * 24 * time.Hour

// ErrSilent ends a Stream whose server has stopped answering on an open connection.
var ErrSilent = errors.New("the server has gone silent")

// errNotOurs ends a Stream whose session turns out to be another client's.
var errNotOurs = errors.New("the server sent values that we never asked for, so the stored session is another client's now")

// resume finds each stored subscription in the reactivated session, or transfers it to this one, or
// gives it up. After a server's restart its id may be another client's, so it isn't even asked for.
func (s *Stream) resume(ctx context.Context) error {
	s.report.Resumed = Anew
	for _, sub := range slices.Clone(s.state.Subscriptions) {
		if s.space.Server().StartMS != s.state.StartMS {
			s.abandon(sub, "the server has restarted")
		} else if err := s.resumeOne(ctx, sub); errors.Is(err, errGone) {
			s.abandon(sub, "we were away for longer than the server waits, or it can't resume")
		} else if err != nil {
			return err
		}
		if err := s.keep(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stream) resumeOne(ctx context.Context, sub *subscription) error {
	if s.session.Reactivated() {
		s.report.Resumed = Reactivated
		if err := s.catchUp(ctx, sub); !errors.Is(err, errGone) {
			return err
		}
	}
	s.report.Resumed = Transferred
	if err := s.transfer(ctx, sub); err != nil {
		return err
	}
	return s.catchUp(ctx, sub)
}

// leaveSession gives up the session and its subscriptions without touching them. It is for a server
// whose StartTime didn't show its restart.
func (s *Stream) leaveSession(ctx context.Context) error {
	for _, sub := range slices.Clone(s.state.Subscriptions) {
		s.abandon(sub, "it is another client's now")
	}
	s.update.set(SessionKey, nil)
	return errors.Join(errNotOurs, s.keep(ctx))
}

// catchUp asks for what the server sent after the cursor, before new notifications push it out of
// the retransmission queue. Running out is no loss: only a later number can show one.
func (s *Stream) catchUp(ctx context.Context, sub *subscription) error {
	for {
		message, found, err := s.republish(ctx, sub, sub.taken.next())
		if !found {
			return err
		}
		if err := s.takeRepublished(ctx, sub, message); err != nil {
			return err
		}
	}
}

// transfer moves a subscription into this session, or returns errGone.
func (s *Stream) transfer(ctx context.Context, sub *subscription) error {
	if s.state.NoTransferMS != 0 && s.nowMS()-s.state.NoTransferMS < noTransferFor.Milliseconds() {
		return errGone
	}
	response, err := call[*ua.TransferSubscriptionsResponse](ctx, s,
		&ua.TransferSubscriptionsRequest{SubscriptionIDs: []uint32{sub.ID}})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	status, refused := s.refusal(err)
	if err == nil && len(response.Results) == 1 {
		if status = response.Results[0].StatusCode; status == ua.StatusOK {
			s.state.TransferDrops = 0
			s.saveState()
			return nil
		}
	}
	dropped := err != nil && !refused
	if dropped { // some servers hang up on a service that they don't know; once, it may have been the cable
		s.state.TransferDrops++
	}
	if s.state.TransferDrops > 1 || unsupported(status) {
		s.state.NoTransferMS, s.state.TransferDrops = s.nowMS(), 0
	}
	s.saveState()
	if dropped {
		return errors.Join(fmt.Errorf("transfer the subscription: %w", err), s.keep(ctx))
	}
	return errGone
}

// abandon gives a subscription up. Its gap lasts until its items have been created anew.
func (s *Stream) abandon(sub *subscription, reason string) {
	at := slices.Index(s.state.Subscriptions, sub)
	if at < 0 {
		return
	}
	s.state.Subscriptions = slices.Delete(s.state.Subscriptions, at, at+1)
	watched := false
	for _, r := range s.rows {
		if r.sub == sub {
			watched = watched || !r.Signal
			r.detach()
		}
	}
	if watched {
		s.options.Log.Warn().Str("reason", reason).Msg("a subscription is lost: subscribing anew, and announcing a gap")
		s.ledger.Lose(sub.ledger)
	} else {
		s.ledger.Remove(sub.ledger)
	}
	s.report.Resumed = Anew
	s.saveState()
	s.plan = plan{} // a download may have moved the nodes, so the caller looks first
	s.options.Stale()
}

// watch counts a tick of silence for each subscription, and looks into one that has missed
// three keep-alives. Any Publish response proves life: a busy server sends no keep-alives.
func (s *Stream) watch(ctx context.Context) error {
	for _, sub := range slices.Clone(s.state.Subscriptions) {
		sub.quiet++
		limit := int(3*max(sub.KeepAlive, tick)/tick) + 1 + s.options.Patience
		if sub.quiet < limit {
			continue
		}
		probe, cancel := context.WithTimeout(ctx, time.Duration(2+s.options.Patience)*tick)
		_, missed, err := s.republish(probe, sub, sub.taken.next())
		cancel()
		switch {
		case len(s.replies) > 0 && (err == nil || errors.Is(err, errGone)):
			return nil // it was only slow, and what it said comes first
		case errors.Is(err, errGone):
			s.abandon(sub, "the server no longer knows it")
		case errors.Is(err, context.DeadlineExceeded):
			return ErrSilent
		case err != nil:
			return err
		case sub.quiet < 2*limit && !missed:
		case sub.heard || missed:
			return fmt.Errorf("%w: it answers requests, but sends no notifications", ErrSilent)
		default: // asyncua answers Good to a transfer, and then never publishes
			s.abandon(sub, "the server sends nothing for it")
			return s.deleteSubscription(ctx, sub.ID)
		}
	}
	return s.watchReads(ctx)
}

// pause keeps a server that refuses every Publish at once from being flooded.
func (s *Stream) pause(ctx context.Context) error {
	select {
	case <-time.After(50 * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
