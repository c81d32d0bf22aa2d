package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/bridge/verdict"
	"github.com/uabridge/uabridge/opcua/term"
)

// statusGaps is how many gaps are printed; --json has them all.
const statusGaps = 5

// statusText writes a report for a person. Every cell goes through row, which escapes it.
type statusText struct {
	verdict.Report
	table *tabwriter.Writer
}

func printStatus(w io.Writer, report verdict.Report) error {
	p := statusText{report, tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	p.row(fmt.Sprintf("%s (uabridge %s, up %s): %s", p.Location, p.Version, verdict.Span(p.UptimeSeconds), p.Verdict.Headline))
	p.row("  arriving", p.Verdict.Arriving.Word+". "+p.Verdict.Arriving.Reason)
	p.row("  safe", p.Verdict.Safe.Word+". "+p.Verdict.Safe.Reason)
	p.sources()
	p.spoolAndUNS()
	p.destinations()
	p.gaps()
	p.recovered()
	p.flows()
	p.notes()
	p.findings()
	return p.table.Flush()
}

func (p statusText) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = term.Safe(cell)
	}
	fmt.Fprintln(p.table, strings.Join(cells, "\t"))
}

func (p statusText) state(connected bool, sinceMS int64) string {
	word := "DOWN"
	if connected {
		word = "connected"
	}
	if sinceMS == 0 {
		return word
	}
	return word + " for " + verdict.Span(float64(p.NowMS-sinceMS)/1000)
}

func (p statusText) sources() {
	p.row()
	p.row("SOURCE", "STATE", "TAGS", "BAD", "VALUES/S", "SHIFTED", "CLOCK", "COMPLETE UNTIL", "GUARANTEE")
	for _, s := range p.Sources {
		guarantee, clock, complete := "-", "-", "-"
		if s.CompleteUntilMS != 0 {
			complete = time.UnixMilli(s.CompleteUntilMS).Format(time.DateTime)
		}
		if s.Connected && s.Guarantee != nil {
			guarantee = s.Guarantee.Sentence
		}
		if s.Connected {
			clock = skewText(s.SkewSeconds)
		}
		p.row(s.Name, p.state(s.Connected, s.SinceMS), humanize.Comma(int64(s.Tags)), humanize.Comma(int64(s.BadTags)),
			verdict.Rate(s.ValuesPerSecond), humanize.Comma(s.Shifted), clock, complete, guarantee)
	}
}

func skewText(seconds float64) string {
	switch {
	case math.Abs(seconds) < 1:
		return "in step"
	case seconds < 0:
		return verdict.Span(-seconds) + " behind"
	}
	return verdict.Span(seconds) + " ahead"
}

func (p statusText) spoolAndUNS() {
	spool, uns := p.Spool, p.UNS
	backlog := verdict.Count(spool.Backlog, "value")
	if spool.UrgentBacklog > 0 {
		backlog += " and " + verdict.Count(spool.UrgentBacklog, "urgent message")
	}
	if spool.OldestAgeSeconds >= 1 {
		backlog += "; the oldest has waited " + verdict.Span(spool.OldestAgeSeconds)
	}
	if left := spool.CatchUpSeconds; left != nil && *left >= 1 {
		backlog += "; caught up in about " + verdict.Span(*left)
	}
	room := fmt.Sprintf("%s of %s used", humanize.IBytes(uint64(spool.Bytes)), humanize.IBytes(uint64(spool.MaxBytes)))
	if spool.HoursLeft != nil {
		room += "; room for " + verdict.Span(*spool.HoursLeft*3600) + " without the broker"
	}
	p.row()
	p.row("Backlog", backlog)
	p.row("Spool", room)
	p.row("UNS", fmt.Sprintf("%s; %s on %s", p.state(uns.Connected, uns.SinceMS), uns.Topic, strings.Join(uns.Brokers, ", ")))
	p.row("Delivered", fmt.Sprintf("%s since the start, now %s a second",
		verdict.Count(uns.Delivered, "value"), verdict.Rate(uns.ValuesPerSecond)))
	p.row("Gaps", cmp.Or(tallyText(p.GapsByCause), "none")+" since the start")
}

func (p statusText) destinations() {
	if len(p.Destinations) < 2 {
		return
	}
	p.row()
	p.row("DESTINATION", "STATE", "BACKLOG", "VALUES/S", "GAPS", "BROKER")
	for _, d := range p.Destinations {
		p.row(d.Name, p.state(d.Connected, d.SinceMS), humanize.Comma(d.Backlog), verdict.Rate(d.ValuesPerSecond),
			cmp.Or(tallyText(d.GapsByCause), "none"), d.Topic+" on "+strings.Join(d.Brokers, ", "))
	}
}

func (p statusText) gaps() {
	if len(p.Gaps) == 0 {
		return
	}
	p.row()
	p.row("LAST GAPS", "SOURCE", "FROM", "FOR", "VALUES", "TAGS", "ANNOUNCED")
	for _, gap := range p.Gaps[max(0, len(p.Gaps)-statusGaps):] {
		p.row(gapCells(gap)...)
	}
}

// gapLength rounds up, so that a gap never looks shorter than it is.
func gapLength(fromMS, untilMS int64) string {
	return verdict.Span(math.Ceil(float64(untilMS-fromMS) / 1000))
}

func gapCells(gap status.Gap) []string {
	from, span, values, tags, sent := "unknown", "unknown", "unknown", "all", "not yet"
	if gap.FromMS != 0 {
		from, span = time.UnixMilli(gap.FromMS).Format(time.DateTime), gapLength(gap.FromMS, gap.UntilMS)
	}
	if gap.Values != nil {
		values = humanize.Comma(*gap.Values)
	}
	if gap.Tags != nil {
		tags = humanize.Comma(int64(len(gap.Tags)))
	}
	if gap.Sent {
		sent = "yes"
	}
	return []string{gap.Cause, cmp.Or(gap.Source, "all"), from, span, values, tags, sent}
}

func flowText(flow status.Flow) string {
	text := cmp.Or(tallyText(flow.Results), "none yet")
	if flow.Declined > 0 {
		text += "; " + verdict.Count(flow.Declined, "answer") + " said no"
	}
	if flow.Pending > 0 {
		text += fmt.Sprintf("; %d pending for %s", flow.Pending, verdict.Span(flow.PendingSeconds))
	}
	return text
}

func (p statusText) flows() {
	if len(p.Exchange.Flows) == 0 {
		return
	}
	p.row()
	p.row("FLOW", "KIND", "OUTCOMES")
	for _, flow := range p.Exchange.Flows {
		p.row(verdict.FlowName(flow.Source, flow.Name), flow.Kind, flowText(flow))
	}
	if x := p.Exchange; x.Pending > 0 || x.Keys > 0 {
		p.row(fmt.Sprintf("%s pending; calls remember %s", verdict.Count(x.Pending, "message"), verdict.Count(x.Keys, "key")))
	}
}

func tallyText(counts map[string]int64) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if counts[name] > 0 {
			parts = append(parts, humanize.Comma(counts[name])+" "+name)
		}
	}
	return strings.Join(parts, ", ")
}

func (p statusText) notes() {
	var notes []string
	for _, source := range p.Sources {
		for _, warning := range source.Warnings {
			notes = append(notes, source.Name+": "+warning)
		}
	}
	for _, warning := range p.UNS.Warnings {
		notes = append(notes, "UNS: "+warning)
	}
	for _, d := range verdict.Further(p.Status) {
		for _, warning := range d.Warnings {
			notes = append(notes, d.Name+": "+warning)
		}
	}
	if len(notes) > 0 {
		p.row()
		p.row("Notes")
		p.indented(strings.Join(notes, "\n"))
	}
}

// findings come last, where the eye is when the command ends.
func (p statusText) findings() {
	for _, finding := range p.Verdict.Findings {
		p.row()
		p.row(strings.ToUpper(string(finding.Level)) + ": " + finding.Title)
		p.indented(finding.Detail)
	}
}

// indented keeps a server's line breaks from starting what looks like a line of ours.
func (p statusText) indented(text string) {
	for line := range strings.SplitSeq(text, "\n") {
		p.row("  " + line)
	}
}
