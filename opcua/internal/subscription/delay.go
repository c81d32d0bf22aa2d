package subscription

import (
	"context"
	"slices"
	"time"
)

// prompt reports whether an item needs a subscription apart from the delayed values. A machine waits
// for its trigger to be seen, and nothing says how soon events fill their queue.
func (s *Stream) prompt(item *Item) bool { return s.options.Delay > 0 && !item.hasValues() }

// misplaced reports whether a row keeps values from being delayed, and could move.
func (s *Stream) misplaced(r *row) bool {
	return s.prompt(&r.Item) && !r.sub.Prompt && !s.cannotSeparate
}

// nextBatch takes the plan's next items that belong in one subscription.
func (s *Stream) nextBatch() []*Item {
	batch := s.plan.create[:min(s.perCall, len(s.plan.create))]
	if other := slices.IndexFunc(batch, func(item *Item) bool { return s.prompt(item) != s.prompt(batch[0]) }); other >= 0 {
		batch = batch[:other]
	}
	s.plan.create = s.plan.create[len(batch):]
	return batch
}

// delay is how long a subscription's values may gather: for half of what the shortest queue holds, and
// so briefly that the session still gets requests often enough.
func (s *Stream) delay(sub *subscription) time.Duration {
	delay := min(s.options.Delay, s.session.Info().Timeout/4)
	if fills := s.fills(); fills > 0 {
		delay = min(delay, fills/2)
	}
	for _, r := range s.current {
		switch {
		case delay == 0:
			return 0
		case r.sub != sub || !r.live():
		case !r.hasValues():
			return 0
		case r.Sampling == 0: // its rate is a guess, and at half of that fit would slow its sampling
			delay = min(delay, r.lasts()/4)
		default:
			delay = min(delay, r.lasts()/2)
		}
	}
	return delay
}

func (s *Stream) fills() time.Duration { return revised(float64(s.ledger.Fills())) }

// shortenDelays follows a server that queues every change, when its tags turn out to change faster.
func (s *Stream) shortenDelays(ctx context.Context) error {
	for _, sub := range s.state.Subscriptions {
		if fills := s.fills(); s.report.Settled && sub.Delayed && fills > 0 && sub.asked.publishing > fills*6/10 {
			if err := s.fit(ctx, sub); err != nil {
				return err
			}
			s.publishReport()
		}
	}
	return nil
}
