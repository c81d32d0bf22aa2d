package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/status"
)

// Further returns the destinations after the first, which the rest of a status speaks of.
func Further(s status.Status) []status.Destination {
	return s.Destinations[min(1, len(s.Destinations)):]
}

// hasKafka also holds for the status of a release that knew no other destination.
func hasKafka(s status.Status) bool {
	return len(s.Destinations) == 0 || s.Destinations[0].Kind == "uns"
}

func (l *list) destination(s status.Status, d status.Destination) {
	l.addProblem(roomTitle(s.Spool, d.HoursLeft)+" for "+d.Name, d.Warning)
	switch {
	case !d.Connected:
		l.addOutage("Nothing is reaching "+d.Name, cmp.Or(d.Problem, "The bridge is connecting to the broker."))
	case d.OldestAgeSeconds >= behindSeconds:
		l.add(Warning, d.Name+" is "+Span(d.OldestAgeSeconds)+" behind", catchUp(d.CatchUpSeconds))
	}
	if gaps := recent(s, d.Gaps); len(gaps) > 0 {
		l.addLoss(d.Name+" lost values in the last hour", causesOf(gaps)+". The other destinations have their own backlogs.")
	}
	if d.Rejected > 0 {
		l.add(Warning, fmt.Sprintf("The broker of %s rejected %s", d.Name, Count(d.Rejected, "message")),
			"They are set aside on disk, and the log says why. Fix that, then run: uabridge spool retry")
	}
}

func catchUp(secondsLeft *float64) string {
	if secondsLeft == nil {
		return "A backlog is being sent, and isn't shrinking. If that lasts, the uplink or max_rate is too small for this plant."
	}
	return "A backlog is being sent. At this rate it is gone in about " + Span(*secondsLeft) + "."
}

func causesOf(gaps []status.Gap) string {
	var causes []string
	for _, gap := range gaps {
		causes = append(causes, gap.Cause)
	}
	slices.Sort(causes)
	return Count(len(gaps), "gap") + ": " + strings.Join(slices.Compact(causes), ", ")
}

// recentGaps are those of all destinations.
func recentGaps(s status.Status) []status.Gap {
	gaps := recent(s, s.Gaps)
	for _, d := range Further(s) {
		gaps = append(gaps, recent(s, d.Gaps)...)
	}
	return gaps
}

// recent goes by the announcement: the values that a full spool deletes are its oldest.
func recent(s status.Status, gaps []status.Gap) []status.Gap {
	return slices.DeleteFunc(slices.Clone(gaps), func(gap status.Gap) bool { return ago(s, gap.AnnouncedMS) > recentSeconds })
}
