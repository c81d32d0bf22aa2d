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
		which := tags.Title(s.Example) + " is"
		if s.Items > 1 {
			which = fmt.Sprintf("%d tags, such as %s, are", s.Items, tags.Title(s.Example))
		}
		warnings = append(warnings, fmt.Sprintf("%s sampled every %s, not at `interval: %s`, so quicker changes aren't seen: "+
			"on the server, allow faster sampling and publishing or longer queues; or write that interval", which, span(s.Granted), s.Asked))
	}
	if r.Overflowing {
		warnings = append(warnings, "the server's queues keep running over, with a gap about once a minute: "+
			"raise its queue size, or take fewer tags or a longer `interval`, and check the link and the disk for stalls")
	}
	return warnings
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
