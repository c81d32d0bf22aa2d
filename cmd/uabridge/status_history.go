package main

import (
	"time"

	"github.com/dustin/go-humanize"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/bridge/verdict"
)

var backfillStates = map[string]string{
	status.BackfillReading:  "; it is being read",
	status.BackfillWaiting:  "; more waits until the backlog is sent",
	status.BackfillRetrying: "; the server has refused or stalled, and is asked again",
}

// recovered says what each source has had from its server's history.
func (p statusText) recovered() {
	for _, s := range p.Sources {
		b := s.Backfill
		if b.Values == 0 && b.State == status.BackfillIdle && len(b.Recovered) == 0 {
			continue
		}
		p.row()
		p.row(s.Name + ": " + verdict.Count(b.Values, "value") + " from the server's history since the start" + backfillStates[b.State])
		if len(b.Recovered) > 0 {
			p.row("RECOVERED", "LOCATION", "FROM", "FOR", "VALUES", "TAGS")
		}
		for _, r := range b.Recovered[max(0, len(b.Recovered)-statusGaps):] {
			p.row(r.Cause, r.Location, time.UnixMilli(r.FromMS).Format(time.DateTime), gapLength(r.FromMS, r.UntilMS),
				humanize.Comma(r.Values), humanize.Comma(int64(r.Tags)))
		}
	}
}
