package ingest

import (
	"slices"
	"time"

	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

// earlierSpans is how many spans before the present one are remembered, to mark what falls into them.
const earlierSpans = 4

// span is how far the source is complete.
type span struct {
	claimed   spool.Span // in the values' own time; the last span until a new one has a length
	serverMS  int64      // the ledger's mark that it comes from
	claims    uint32     // counts the moves of that mark, from 1
	lagsMoved bool
	measured  time.Duration // the uptime when the lags were last
}

func (in *Ingest) calledComplete(ms int64) bool {
	within := func(s spool.Span) bool { return s.From <= ms && ms <= s.Until }
	return within(in.span.claimed) || slices.ContainsFunc(in.record.Earlier, within)
}

// advance follows the ledger's mark, behind it by the lag of the changing tag that lags most. A step
// of the server's clock or of the leading tags' starts a new span.
func (in *Ingest) advance(c *commit, verdict opcua.Verdict) {
	s, r := &in.span, &in.record
	if verdict.CompleteMS == 0 || verdict.CompleteMS == s.serverMS {
		return
	}
	if in.keepLocations(c, in.settings.Locations); len(r.Locations) == 0 && len(in.settings.Locations) > 0 {
		return
	}
	if s.serverMS != 0 {
		s.claims++
		c.counts.proven = true
		if s.lagsMoved || c.uptime-s.measured > time.Minute {
			s.lagsMoved, s.measured = false, c.uptime
			if found := in.measureLags(c.uptime); found != nil && (r.Lags == nil || *found != *r.Lags) {
				r.Lags, c.recordChanged = found, true
			}
		}
	}
	s.serverMS = verdict.CompleteMS
	lag := in.record.usualLags()
	nowMS := latestOwn(verdict.NowMS, lag.Least)
	// A step back that came with a restart of ours may show only here.
	stepped := verdict.Stepped || r.FromMS-nowMS > lagError || s.claimed.From == r.FromMS && s.claimed.Until-nowMS > lagError
	if r.FromMS == 0 || stepped || distance(lag.Least, r.FromLag) > lagError {
		r.FromMS, r.FromLag, c.recordChanged = nowMS, lag.Least, true
		r.Gained, in.locationsStored = nil, false // their times are by another clock
	}
	until := verdict.CompleteMS - lag.Most
	switch {
	case s.claimed.From == r.FromMS:
		s.claimed.Until = max(s.claimed.Until, until)
	case until >= r.FromMS:
		in.endSpan(c)
		s.claimed = spool.Span{From: r.FromMS, Until: until}
	}
}

func (in *Ingest) endSpan(c *commit) {
	if r := &in.record; in.span.claimed != (spool.Span{}) {
		r.Earlier = append(r.Earlier[max(len(r.Earlier)+1-earlierSpans, 0):], in.span.claimed)
		c.recordChanged = true
	}
}
