package day

import (
	"slices"
	"strconv"

	"github.com/uabridge/uabridge/bridge/status"
)

const (
	maxRecent   = 300 // ten minutes of looks
	maxMinutes  = 24 * 60
	saveMinutes = 5
)

type minute struct {
	status.Point
	Number int `json:"number"`
}

// totals are a bridge's counters at one look. A rate goes by the uptime, which doesn't jump.
type totals struct {
	uptime            float64
	stored, delivered int64
}

func totalsOf(s status.Status) totals {
	return totals{s.UptimeSeconds, s.Spool.Stored, s.UNS.Delivered}
}

func (t totals) pointAt(s status.Status, backlog int64) status.Point {
	rate := func(n int64) float32 { return float32(float64(max(n, 0)) / max(s.UptimeSeconds-t.uptime, 1)) }
	return status.Point{
		MS: s.NowMS, Stored: rate(s.Spool.Stored - t.stored), Delivered: rate(s.UNS.Delivered - t.delivered),
		Backlog: backlog, First: t.uptime == 0,
	}
}

type points struct {
	recent             []status.Point
	minutes            []minute
	lastLook, lastFull totals // the second at the last minute's end
	backlog            int64  // the largest since then
	unsaved            int    // of the last minutes
	moved              bool   // values, in those
}

func (p *points) note(s status.Status) {
	p.recent = appendBounded(p.recent, p.lastLook.pointAt(s, s.Spool.Backlog), maxRecent)
	p.lastLook, p.backlog = totalsOf(s), max(p.backlog, s.Spool.Backlog)
	if s.UptimeSeconds-p.lastFull.uptime >= 60 {
		p.endMinute(s)
	}
}

func (p *points) endMinute(s status.Status) {
	if s.UptimeSeconds == p.lastFull.uptime {
		return
	}
	m := minute{Point: p.lastFull.pointAt(s, p.backlog)}
	if n := len(p.minutes); n > 0 {
		m.Number = p.minutes[n-1].Number + 1
	}
	p.minutes = appendBounded(p.minutes, m, maxMinutes)
	p.lastFull, p.backlog = totalsOf(s), 0
	p.unsaved, p.moved = min(p.unsaved+1, maxMinutes), p.moved || m.Stored+m.Delivered > 0
}

func appendBounded[T any](list []T, item T, most int) []T {
	return append(slices.Delete(list, 0, max(len(list)+1-most, 0)), item)
}

func (p *points) due() bool { return p.moved && p.unsaved >= saveMinutes }

func (p *points) flush(save func(key string, value any)) {
	for _, m := range p.minutes[len(p.minutes)-p.unsaved:] {
		save(minutePrefix+strconv.Itoa(m.Number%maxMinutes), m)
	}
	p.unsaved, p.moved = 0, false
}

// between returns points in rising order of time, and so leaves out what a clock that was set back has overtaken.
func (p *points) between(fromMS, untilMS int64) []status.Point {
	found := []status.Point{}
	take := func(point status.Point) {
		if fromMS < point.MS && point.MS <= untilMS {
			found, untilMS = append(found, point), point.MS-1
		}
	}
	for _, point := range slices.Backward(p.recent) {
		take(point)
	}
	for _, m := range slices.Backward(p.minutes) {
		take(m.Point)
	}
	slices.Reverse(found)
	return found
}
