// Package guarantee says in plain words what a server's grants protect against.
package guarantee

import (
	"fmt"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua"
)

// Of describes a report. A server that hasn't sent anything yet is taken to republish.
func Of(r opcua.Report) status.Guarantee {
	if r.Subscriptions == 0 && r.Polls == nil {
		return status.Guarantee{Sentence: "no tag is read at present"}
	}
	return withPolls(ofSubscriptions(r), r)
}

// withPolls adds a report's polled tags to a guarantee for its subscriptions. Nothing holds their values.
func withPolls(g status.Guarantee, r opcua.Report) status.Guarantee {
	polled, slowest := r.Polled()
	every := "every " + spanUp(slowest)
	if len(r.Polls) > 1 {
		every += " or faster"
	}
	switch polled {
	case 0:
		return g
	case r.Items:
		g = status.Guarantee{Sentence: "tags are polled " + every + ", so quicker changes aren't seen; an interruption will be a gap"}
	default:
		g.Sentence += fmt.Sprintf("; but for the %d of %d that are polled, %s, an interruption will be a gap", polled, r.Items, every)
	}
	g.HoldSeconds, g.PublishingSeconds = 0, max(g.PublishingSeconds, slowest.Seconds())
	return g
}

// ofSubscriptions leaves out the polled tags.
func ofSubscriptions(r opcua.Report) status.Guarantee {
	g := status.Guarantee{
		HoldSeconds: r.Hold().Seconds(), Republishes: r.Republishes == nil || *r.Republishes,
		Durable: r.Durable, Queue: r.Queue, PublishingSeconds: r.Publishing.Seconds(),
	}
	switch {
	case r.Queue == 1:
		g.Sentence = "keeps only each tag's newest value; an interruption will be a gap"
	case g.Republishes:
		g.Sentence = "no loss if the bridge is away for up to " + span(r.Hold())
	default:
		g.Sentence = "holds values for up to " + span(r.Hold()) +
			", but can't send a notification again; what is in flight at an interruption will be a gap"
	}
	if r.Queue > 0 {
		g.Sentence += "; " + sampling(r)
	}
	return g
}

// History returns what the sentence ends with, if some of all tags have a history.
func History(some, all int, cfg config.Source) string {
	if some == 0 {
		return ""
	}
	which := ""
	if some < all {
		which = fmt.Sprintf(" for %d of %d tags", some, all)
	}
	return fmt.Sprintf("; up to %s of a gap is read from the server's history%s", span(cfg.Backfill), which)
}

func sampling(r opcua.Report) string {
	if r.Sampling == 0 || r.Unsampled {
		return "the server queues every change, so this is for the rates seen so far"
	}
	return "tags are sampled every " + span(r.Sampling) + " or faster"
}

// Warnings names the tags that are sampled less often than the user wrote, and says what ends an
// overflow that goes on.
func Warnings(r opcua.Report, cfg config.Source) (warnings []string) {
	for _, s := range r.Slowed {
		if s.Asked == config.DefaultInterval && !cfg.IntervalWritten {
			continue
		}
		warnings = append(warnings, fmt.Sprintf("%s sampled every %s, not at `interval: %s`, so quicker changes aren't seen: "+
			"on the server, allow faster sampling and publishing or longer queues; or write that interval", which(s.Example, s.Items), span(s.Granted), s.Asked))
	}
	for _, s := range r.Polls {
		if s.Granted > s.Asked && (s.Asked != config.DefaultInterval || cfg.IntervalWritten) {
			warnings = append(warnings, fmt.Sprintf("%s polled every %s, not every %s, since reading and storing take that long: "+
				"poll fewer tags, or write that `interval`", which(s.Example, s.Items), spanUp(s.Granted), span(s.Asked)))
		}
	}
	if r.MissingReads {
		warnings = append(warnings, "reads keep being missed, with a gap about once a minute: "+
			"poll fewer tags or at a longer `interval`, and check the link and the disk for stalls")
	}
	if r.Overflowing {
		warnings = append(warnings, "the server's queues keep running over, with a gap about once a minute: "+
			"raise its queue size, or take fewer tags or a longer `interval`, and check the link and the disk for stalls")
	}
	return warnings
}

func which(example string, count int) string {
	if count == 1 {
		return tags.Title(example) + " is"
	}
	return fmt.Sprintf("%d tags, such as %s, are", count, tags.Title(example))
}

// spanUp doesn't round down, since a shorter interval would promise more.
func spanUp(d time.Duration) string {
	if d >= 10*time.Minute {
		return d.String()
	} else if d >= 10*time.Second {
		d += time.Second - 1
	}
	return span(d)
}

// span rounds down, so that it promises no more than was granted.
func span(d time.Duration) string {
	switch {
	case d < time.Second, d < 10*time.Second && d%time.Second != 0:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 10*time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 5*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	}
	return fmt.Sprintf("%d h", d/time.Hour)
}
