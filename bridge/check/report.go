package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
)

// Report is what was found. Any text in it may come from a server, and must be shown as text.
type Report struct {
	OK      bool     `json:"ok"` // no finding is a Problem
	Parts   []*Part  `json:"parts"`
	Summary []string `json:"summary"` // each source's guarantee, how long the spool lasts, and what it writes
}

// Part is one thing that was tried.
type Part struct {
	Kind      string            `json:"kind"` // configuration, source, uns, mqtt, sparkplug, call or spool
	Name      string            `json:"name"`
	Findings  []Finding         `json:"findings"`
	Guarantee *status.Guarantee `json:"guarantee,omitempty"` // a source's, if it could be found
}

// Finding is one fact. A warning or a problem also says what to do.
type Finding struct {
	Level Level  `json:"level"`
	At    string `json:"at,omitempty"` // FILE:LINE
	Text  string `json:"text"`
}

// Level says how much a finding matters.
type Level string

// The levels of a Finding.
const (
	OK      Level = "ok"
	Note    Level = "note"    // about the check itself
	Warning Level = "warning" // it would run, but not as well as it could
	Problem Level = "problem" // something that is configured would not work
)

func newReport(parts ...*Part) Report {
	failed := slices.ContainsFunc(parts, func(p *Part) bool {
		return slices.ContainsFunc(p.Findings, func(f Finding) bool { return f.Level == Problem })
	})
	return Report{OK: !failed, Parts: parts, Summary: []string{}}
}

func (p *Part) add(level Level, format string, args ...any) {
	p.Findings = append(p.Findings, Finding{Level: level, Text: fmt.Sprintf(format, args...)})
}

func (p *Part) addAt(level Level, at config.Position, format string, args ...any) {
	p.Findings = append(p.Findings, Finding{level, at.String(), fmt.Sprintf(format, args...)})
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// roughly gives seconds in the largest unit of which there are at least two.
func roughly(seconds float64) string {
	for _, unit := range []struct {
		name    string
		seconds float64
	}{{"year", 365 * 86400}, {"day", 86400}, {"hour", 3600}, {"minute", 60}} {
		if seconds >= 2*unit.seconds {
			return count(int(seconds/unit.seconds), unit.name)
		}
	}
	return count(int(seconds), "second")
}

// short gives a duration without its noise.
func short(d time.Duration) string {
	switch {
	case d < time.Second:
		return humanize.FtoaWithDigits(float64(d)/float64(time.Millisecond), 2) + " ms"
	case d < 10*time.Minute:
		return humanize.FtoaWithDigits(d.Seconds(), 1) + " s"
	}
	return roughly(d.Seconds())
}
