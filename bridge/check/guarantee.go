package check

import (
	"context"

	"github.com/dustin/go-humanize"

	"github.com/uabridge/uabridge/bridge/internal/guarantee"
	"github.com/uabridge/uabridge/opcua"
)

// serverClock is a variable that every server has, for a source with no tag that could be used.
const serverClock = "i=2258"

// judgeGuarantee takes what the server granted, and then tries whether it keeps its word.
func (s *source) judgeGuarantee(ctx context.Context, watched opcua.Watched) {
	report := watched.Report
	if report.Items == 0 && len(s.cfg.Tags)+len(s.cfg.Events) > 0 {
		return
	}
	s.describeGrants(report)
	for _, warning := range guarantee.Warnings(report, s.cfg) {
		s.add(Warning, "%s", warning)
	}
	if polled, _ := report.Polled(); report.Subscriptions == 0 || polled > 0 && polled == report.Items {
		s.Guarantee = new(guarantee.Of(report))
		return
	}
	if s.cfg.Listen != "" {
		s.add(Note, "a crash isn't tried on a server that calls, since that takes two connections at once. "+
			"The time until it calls again counts as time away")
		s.Guarantee = new(guarantee.Of(report))
		s.Guarantee.Sentence += " (not confirmed by trying)"
		return
	}
	recovery, err := opcua.TryCrash(ctx, s.options, s.specimen(watched))
	switch {
	case err != nil:
		s.add(Warning, "a crash couldn't be tried to its end, so the guarantee is only what the server says: %v", err)
		s.Guarantee = new(guarantee.Of(report))
		s.Guarantee.Sentence += " (not confirmed by trying)"
		return
	case recovery.Resumed == "subscribed":
		s.add(Warning, "after a simulated crash, it neither reactivated the session nor transferred the subscription: "+
			"look for newer firmware, and keep the bridge's link and power steady")
		s.Guarantee = new(guarantee.Of(report))
		s.Guarantee.Sentence = "can't resume after a lost connection; an interruption will be a gap"
		s.Guarantee.HoldSeconds, s.Guarantee.Republishes = 0, false
		return
	}
	how := "the session was reactivated"
	if recovery.Resumed == "transferred" {
		how = "the subscription was transferred to a new session"
	}
	if recovery.Republished {
		s.add(OK, "after a simulated crash, %s, and the unacknowledged notification came again", how)
	} else {
		s.add(Warning, "after a simulated crash, %s, but the unacknowledged notification was lost: "+
			"if the server has a setting for its retransmission queue, raise it", how)
	}
	report.Republishes = &recovery.Republished
	s.Guarantee = new(guarantee.Of(report))
}

func (s *source) describeGrants(r opcua.Report) {
	if r.NoSubscriptions {
		s.add(Note, "the server has no subscriptions, so its tags are polled, and it has no events to give")
	}
	if r.Subscriptions == 0 {
		return
	}
	kind := "subscription"
	if r.Durable {
		kind = "durable subscription"
	}
	if r.Queue == 0 {
		s.add(OK, "granted: a %s that waits %s", kind, short(r.Lifetime))
		return
	}
	s.add(OK, "granted: a %s that waits %s, queues of %s that last %s, publishing every %s",
		kind, short(r.Lifetime), humanize.Comma(int64(r.Queue)), short(r.QueueTime), short(r.Publishing))
	if r.Sampling == 0 || r.Unsampled {
		s.add(Note, "the server queues every change, so a queue fills sooner if its tag comes to change faster: `uabridge status` has the present figure")
	}
	// A tenth less is the server's rounding.
	switch enough := s.cfg.Hold / 10 * 9; {
	case r.Queue == 1:
		s.add(Warning, "a queue of one holds nothing for later: if the server has a setting for its queue size, raise it")
	case r.QueueTime < enough && r.QueueTime < r.Lifetime:
		s.add(Warning, "the queues last less than `hold`, %s: raise the server's largest queue size, or sample at a longer `interval`",
			short(s.cfg.Hold))
	case r.Lifetime < enough:
		s.add(Warning, "the server waits less than `hold`, %s: raise its largest session timeout and subscription lifetime",
			short(s.cfg.Hold))
	}
}

// specimen picks an item that is known to give a value.
func (s *source) specimen(watched opcua.Watched) opcua.Item {
	for _, item := range s.items {
		if _, heard := watched.Status[item.Key]; heard && item.Poll != opcua.PollAlways {
			return item
		}
	}
	node, _ := opcua.ParseNodeID(serverClock)
	return opcua.Item{Key: "clock", Node: node, Interval: s.cfg.Interval}
}
