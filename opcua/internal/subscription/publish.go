package subscription

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/ledger"
	"github.com/uabridge/uabridge/opcua/internal/reader"
	"github.com/uabridge/uabridge/opcua/internal/session"
)

// errGone says that the session doesn't have a subscription.
var errGone = errors.New("the server no longer has the subscription")

// receiveWaiting takes a reply and those that wait behind it, so that they share one sync.
func (s *Stream) receiveWaiting(ctx context.Context, reply session.Reply) error {
	for {
		posted := s.posted[0]
		s.posted = slices.Delete(s.posted, 0, 1)
		if err := s.receive(ctx, reply, posted); err != nil {
			return err
		}
		select {
		case reply = <-s.replies:
		default:
			return nil
		}
	}
}

func (s *Stream) receive(ctx context.Context, reply session.Reply, posted int64) error {
	arrived := steadyMS()
	defer runtime.KeepAlive(reply.File)
	if reply.Err != nil {
		return s.publishFailed(ctx, reply.Err)
	}
	publish, err := reader.ParsePublish(reply.Body)
	if err != nil {
		// Its number is unknown, so the next notification shows a hole, which is filled or announced.
		s.options.Log.Debug().Err(err).Msg("unreadable Publish response")
		return s.pause(ctx)
	}
	at := slices.IndexFunc(s.state.Subscriptions, func(sub *subscription) bool { return sub.ID == publish.Subscription })
	if at < 0 { // created just before a crash, and never stored; or just given up
		return s.deleteSubscription(ctx, publish.Subscription)
	}
	sub, message := s.state.Subscriptions[at], publish.Message
	ahead := sub.taken.ahead(message.Sequence)
	followed := s.options.Followed && s.report.Resumed == Reactivated
	if sub.resumed && !sub.heard && !followed { // what such a server no longer has, a later state of this data folder has acknowledged
		sub.outdated = sub.Retransmits && ahead > window+1 && !slices.Contains(publish.Available, sub.taken.next())
	}
	s.noteHeard(sub, publish)
	if ahead > 1 {
		if err := s.fillHole(ctx, sub, publish); err != nil {
			return err
		}
	}
	s.hold(reply)          // only now, since filling a hole may store an update
	if message.KeepAlive { // it carries the next number, and isn't acknowledged
		s.publishMS(ctx, message, nil)
	} else if err := s.take(ctx, sub, message); err != nil {
		return err
	}
	if ahead < 0 || ahead == 0 && !message.KeepAlive {
		return s.noteRepeat(ctx, sub)
	}
	sub.repeats = 0
	sub.ledger.Published(ledger.Response{PublishMS: message.PublishMS, Posted: posted, Arrived: arrived, More: publish.More})
	if !publish.More {
		sub.drained++
	}
	if sub.outdated && !publish.More {
		s.abandon(sub, "it has gone on without this data folder, which may be from a backup")
		return s.deleteSubscription(ctx, sub.ID)
	}
	return nil
}

// noteRepeat takes a response whose number is behind the cursor, which proves nothing. A few may be
// copies of what was republished. More mean that the server counts anew, and that values are passed over.
func (s *Stream) noteRepeat(ctx context.Context, sub *subscription) error {
	if sub.repeats++; sub.repeats <= 2*window {
		return nil
	}
	s.abandon(sub, "the server numbers its notifications anew")
	return s.deleteSubscription(ctx, sub.ID)
}

// noteHeard records a sign of life. The first one lists what was stored but not yet acknowledged
// when the last connection ended.
func (s *Stream) noteHeard(sub *subscription, publish reader.Publish) {
	if !sub.heard {
		for _, number := range publish.Available {
			if sub.taken != 0 && sub.taken.ahead(number) <= 0 {
				s.acknowledgeLater(sub, number)
			}
		}
	}
	if len(publish.Available) > 0 && !sub.Retransmits {
		sub.Retransmits = true
		s.saveState()
	}
	changed := !sub.heard
	sub.heard, sub.quiet = true, 0
	if !publish.Message.KeepAlive && s.report.Republishes == nil {
		keeps := slices.Contains(publish.Available, publish.Message.Sequence)
		s.report.Republishes, changed = &keeps, true
	}
	if changed {
		s.publishReport()
	}
}

func (s *Stream) acknowledgeLater(sub *subscription, number uint32) {
	s.pending = append(s.pending, &ua.SubscriptionAcknowledgement{SubscriptionID: sub.ID, SequenceNumber: number})
}

// publishFailed handles a Publish request that came back with no notification.
func (s *Stream) publishFailed(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, ua.StatusBadTooManyPublishRequests) && s.window > 1:
		s.window--
		return nil
	case errors.Is(err, ua.StatusBadTimeout), errors.Is(err, ua.StatusBadTooManyPublishRequests),
		errors.Is(err, ua.StatusBadNoSubscription):
		// The last may answer a request older than our subscriptions. If they are gone, watch finds out.
		return s.pause(ctx)
	}
	return fmt.Errorf("publish: %w", err)
}

// fillHole asks once for each notification before this one that we haven't seen.
func (s *Stream) fillHole(ctx context.Context, sub *subscription, publish reader.Publish) error {
	revealed := publish.Message.Sequence
	for _, number := range sub.taken.missing(revealed, publish.Available) {
		message, found, err := s.republish(ctx, sub, number)
		if err != nil && !errors.Is(err, errGone) {
			return err
		}
		if !found {
			continue
		}
		s.skipTo(sub, number)
		if err := s.takeRepublished(ctx, sub, message); err != nil {
			return err
		}
	}
	s.skipTo(sub, revealed)
	return nil
}

// skipTo gives up the notifications before a number that are still missing.
func (s *Stream) skipTo(sub *subscription, number uint32) {
	if sub.taken.ahead(number) > 1 {
		s.options.Log.Warn().Msg("the server no longer has a notification that didn't reach us: announcing a gap")
		sub.ledger.Hole()
		sub.taken, sub.stored = before(number), 0
		s.saveCursor()
	}
}

// takeRepublished also bounds the update while many notifications come again.
func (s *Stream) takeRepublished(ctx context.Context, sub *subscription, message reader.Message) error {
	if err := s.take(ctx, sub, message); err != nil {
		return err
	}
	sub.ledger.Republished(message.PublishMS, steadyMS())
	if s.decoded < window && s.files == nil {
		return nil
	}
	return s.keep(ctx)
}

// republish asks for one notification again. "Not available" comes as a fault, as a bad service
// result, or from asyncua as an empty message.
func (s *Stream) republish(ctx context.Context, sub *subscription, number uint32) (reader.Message, bool, error) {
	reply := s.session.Fetch(ctx, &ua.RepublishRequest{SubscriptionID: sub.ID, RetransmitSequenceNumber: number})
	s.hold(reply)
	body, err := reply.Body, reply.Err
	if status, refused := s.refusal(err); refused {
		if status == ua.StatusBadSubscriptionIDInvalid || status == ua.StatusBadNoSubscription {
			return reader.Message{}, false, errGone
		}
		return reader.Message{}, false, nil
	} else if err != nil {
		return reader.Message{}, false, fmt.Errorf("republish: %w", err)
	}
	message, err := reader.ParseRepublish(body)
	return message, err == nil && !message.KeepAlive && message.Sequence == number, nil
}
