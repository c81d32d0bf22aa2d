package deliver

import (
	"slices"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
)

const (
	// brakedValues takes the place of roundValues: a request can wait behind a round at each step.
	brakedValues = 2048
	longestRest  = 25 * time.Millisecond
)

// A brake slows a draining backlog, which at full speed would take all of a small box's processors
// and outrun the consumers that look for requests and replies in the same partition. It rests only
// when the backlog has reached a new low, so it never lets one build up.
type brake struct {
	lowest int64 // the backlog since the broker last failed or it was empty; 0 if unknown
}

// needsBrake reports whether machines wait for what passes through this bridge.
func needsBrake(cfg *config.Config) bool {
	return len(cfg.Calls) > 0 || slices.ContainsFunc(cfg.Sources, func(s config.Source) bool { return len(s.Requests) > 0 })
}

// rest returns how long to wait after a round that took so long and left that backlog.
func (b *brake) rest(took time.Duration, backlog int64) time.Duration {
	if b.lowest > 0 && backlog >= b.lowest {
		return 0
	}
	if b.lowest = backlog; backlog < 8*brakedValues { // no more than one large notification
		return 0
	}
	return min(3*took, longestRest)
}
