// Package verdict answers two questions from a bridge's status: is data arriving, and is it safe?
// The status page and `uabridge status` both show its answers, so they can't disagree.
//
// It reads no clock: every age is measured from the status's own time. Its texts hold text from
// servers as it came, for the caller to escape.
package verdict

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/uabridge/uabridge/bridge/status"
)

// Level says how bad something is.
type Level string

// The levels, from best to worst.
const (
	OK      Level = "ok"
	Warning Level = "warning" // needs someone, but nothing is known to be lost
	Problem Level = "problem" // values are lost, or may be
)

// Report is a status with its verdict: the JSON of /api/status and of `uabridge status --json`.
type Report struct {
	status.Status
	Verdict Verdict `json:"verdict"`
}

// Verdict is OK exactly if it has no findings.
type Verdict struct {
	Level    Level     `json:"level"`
	Headline string    `json:"headline"`
	Arriving Answer    `json:"arriving"`
	Safe     Answer    `json:"safe"`
	Findings []Finding `json:"findings"` // problems, then outages, then past losses, then the rest
}

// Answer is a word or two, and a sentence that gives the reason.
type Answer struct {
	Level  Level  `json:"level"`
	Word   string `json:"word"`
	Reason string `json:"reason"`
}

// Finding is something that needs attention.
type Finding struct {
	Level  Level  `json:"level"`
	Title  string `json:"title"`
	Detail string `json:"detail"` // the cause and what to do
	rank   rank
}

// Of judges a status.
func Of(s status.Status) Report {
	v := Verdict{
		Level: OK, Headline: "Data is arriving, and it is safe",
		Arriving: arriving(s), Safe: safe(s), Findings: findings(s),
	}
	switch {
	case len(v.Findings) > 0:
		v.Level, v.Headline = Warning, v.Findings[0].Title
		if slices.ContainsFunc(v.Findings, func(f Finding) bool { return f.Level == Problem }) {
			v.Level = Problem
		}
	case len(unprovenSources(s)) > 0:
		v.Headline = "Connected, and waiting for proof that nothing is missing"
	case rate(s) == 0:
		v.Headline = "Connected, and waiting for a change"
	}
	return Report{Status: s, Verdict: v}
}

func arriving(s status.Status) Answer {
	down := len(downSources(s))
	switch {
	case !s.Collecting:
		return Answer{Problem, "No", "The spool takes no values."}
	case down == 0 && rate(s) == 0:
		return Answer{OK, "Quiet", "Every source is connected, but no tag is changing."}
	case down == 0:
		return Answer{OK, "Yes", fmt.Sprintf("%s values a second from %s.", Rate(rate(s)), Count(len(s.Sources), "source"))}
	case down == len(s.Sources):
		return Answer{Problem, "No", "No source is connected."}
	}
	return Answer{Warning, "Partly", fmt.Sprintf("%s values a second from %d of %d sources.",
		Rate(rate(s)), len(s.Sources)-down, len(s.Sources))}
}

// safe never lets a past loss hide a present danger.
func safe(s status.Status) Answer {
	now, gaps := safeNow(s), recentGaps(s)
	if len(gaps) == 0 || now.Level == Problem {
		return now
	}
	reason := lossTitle(s, gaps) + ". Each gap is announced."
	if slices.ContainsFunc(gaps, func(gap status.Gap) bool { return !gap.Sent }) {
		reason = lossTitle(s, gaps) + ". The broker hasn't been told of every gap yet."
	}
	if now.Level == Warning {
		reason += " " + now.Reason
	}
	return Answer{Problem, "Not all", reason}
}

func safeNow(s status.Status) Answer {
	if !s.Collecting {
		return Answer{Problem, "No", "New values stay with the servers, which hold them only for a time."}
	}
	down, unproven := downSources(s), unprovenSources(s)
	first := status.Source{}
	if len(down) > 0 {
		first = slices.MinFunc(down, func(a, b status.Source) int { return cmp.Compare(holdLeft(s, a), holdLeft(s, b)) })
	}
	switch {
	case len(down) > 0 && holdLeft(s, first) <= 0:
		return Answer{Problem, "At risk", fmt.Sprintf(
			"What arrived is kept, but %s may not be holding its new values.", first.Name)}
	case s.Spool.Problem != "":
		return Answer{Problem, "At risk", "The spool may not be able to keep what arrives."}
	case s.UNS.Unsafe != "":
		return Answer{Problem, "At risk", "The broker may delete messages before anybody has read them."}
	case s.Spool.Warning != "":
		return Answer{Warning, "For now", waiting(s.Spool)}
	case slices.ContainsFunc(Further(s), func(d status.Destination) bool { return d.Warning != "" }):
		return Answer{Warning, "For now", "The spool is running out of room for one destination's backlog."}
	case len(down) > 0:
		return Answer{Warning, "For now", fmt.Sprintf(
			"If %s is running, it holds its values for about %s more.", first.Name, Span(holdLeft(s, first)))}
	case len(unproven) > 0:
		return Answer{Warning, "Not proven", fmt.Sprintf(
			"What arrived is kept, but nothing shows yet that %s has handed over all its values.", unproven[0].Name)}
	case !s.Delivering:
		return Answer{OK, "Yes", waiting(s.Spool)}
	case slices.ContainsFunc(Further(s), func(d status.Destination) bool { return !d.Connected }):
		return Answer{OK, "Yes", "Each value is on disk first, and waits there for a destination that is down."}
	case s.Spool.OldestAgeSeconds >= behindSeconds:
		return Answer{OK, "Yes", "The backlog is on disk, and on its way to the UNS."}
	}
	return Answer{OK, "Yes", "Each value is on disk first, and the UNS confirms it."}
}

func waiting(spool status.Spool) string {
	text := "The spool holds " + Count(spool.Backlog, "value") + " on disk"
	if spool.HoursLeft != nil {
		text += ", and has room for " + Span(*spool.HoursLeft*3600) + " more"
	}
	return text + "."
}

// holdLeft is how many more seconds a source that is out of reach keeps its values.
func holdLeft(s status.Status, source status.Source) float64 {
	if source.Guarantee == nil {
		return 0
	}
	return source.Guarantee.HoldSeconds - ago(s, source.SinceMS)
}

func ago(s status.Status, ms int64) float64 { return (float64(s.NowMS) - float64(ms)) / 1000 }

func downSources(s status.Status) []status.Source {
	return slices.DeleteFunc(slices.Clone(s.Sources), func(source status.Source) bool { return source.Connected })
}

// unprovenSources are connected, and have given no evidence yet, or none for too long.
func unprovenSources(s status.Status) []status.Source {
	return slices.DeleteFunc(slices.Clone(s.Sources), func(source status.Source) bool {
		return !source.Connected || source.ProvenMS != 0 && !proofOverdue(s, source)
	})
}

// proofOverdue allows a server that publishes slowly three of its cycles.
func proofOverdue(s status.Status, source status.Source) bool {
	limit := float64(proofSeconds)
	if source.Guarantee != nil {
		limit += 3 * source.Guarantee.PublishingSeconds
	}
	return ago(s, max(source.ProvenMS, source.SinceMS)) > limit
}

// rate leaves out the sources that are down.
func rate(s status.Status) (sum float64) {
	for _, source := range s.Sources {
		if source.Connected {
			sum += source.ValuesPerSecond
		}
	}
	return sum
}
