package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/uabridge/uabridge/bridge/verdict"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/audit"
	"github.com/uabridge/uabridge/opcua/term"
	"github.com/uabridge/uabridge/uns"
)

type auditResult struct {
	audit.Report
	Warnings []string `json:"warnings,omitempty"`
}

func (r auditResult) print(stdout io.Writer) error {
	out := tabwriter.NewWriter(stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "Sent from %s until %s\n\n", r.From.Format(time.DateTime), r.Until.Format(time.DateTime+" MST"))
	if len(r.Sources) > 0 {
		fmt.Fprintln(out, "SOURCE\tSTATE\tTOPICS\tVALUES\tREPEATED\tIN GAPS\tMISSING\tUNNUMBERED\tCOMPLETE UNTIL")
	}
	for _, s := range r.Sources {
		until := "unknown"
		if s.CompleteUntilMS != nil {
			until = localMS(*s.CompleteUntilMS)
		}
		fmt.Fprintf(out, "%s\t%s\t%d\t%d\t%d\t%d\t%d\t%d\t%s\n",
			term.Safe(s.Name), s.State, s.Topics, s.Values, s.Repeated, s.Announced, s.Missing, s.Unnumbered, until)
	}
	for _, s := range r.Sources {
		if findings := auditFindings(s); len(findings) > 0 {
			fmt.Fprintf(out, "\n%s\n  %s\n", term.Safe(s.Name), term.SafeLines(strings.Join(findings, "\n  ")))
		}
	}
	if len(r.Sources) > 0 {
		fmt.Fprintln(out)
	}
	if r.Foreign > 0 {
		fmt.Fprintf(out, "Left out, since their key is no UNS topic: %s.\n", verdict.Count(r.Foreign, "message"))
	}
	fmt.Fprintln(out, r.conclusion())
	for _, warning := range r.Warnings {
		fmt.Fprintf(out, "Warning: %s.\n", term.Safe(warning))
	}
	return out.Flush()
}

func (r auditResult) conclusion() string {
	has := func(test func(audit.Source) bool) bool { return slices.ContainsFunc(r.Sources, test) }
	switch {
	case !r.OK:
		return "The UNS doesn't hold exactly what the bridges should have sent."
	case !has(func(s audit.Source) bool { return s.State != audit.Unchecked }):
		return "No bridge sent a value in this range, so nothing was checked."
	case has(func(s audit.Source) bool {
		return s.State == audit.Unproven || s.State != audit.Unchecked && s.CompleteUntilMS == nil
	}):
		return "No loss shows without a gap, but not every source is proven complete."
	}
	return "Nothing is missing without a gap, up to each source's COMPLETE UNTIL."
}

func auditFindings(s audit.Source) []string {
	const most = 20
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, term.Safe(fmt.Sprintf(format, args...))) }
	for _, span := range s.MissingSpans[:min(len(s.MissingSpans), most)] {
		add("missing: the time from %s until %s, between two data folders. If the earlier one is left, it may hold some of it",
			localMS(span.FromMS), localMS(span.UntilMS))
	}
	if len(s.MissingSpans) > most {
		add("missing: %d more stretches of time, which --json lists", len(s.MissingSpans)-most)
	}
	unlisted := s.Missing
	for _, h := range s.FirstHoles {
		unlisted -= h.Values
		add("missing: %s of %s between %s and %s",
			verdict.Count(h.Values, "value"), h.Topic, localMS(h.AfterMS), localMS(h.BeforeMS))
	}
	if unlisted > 0 {
		add("missing: %d more", unlisted)
	}
	for _, c := range s.FirstConflicts {
		add("conflict: %s has two contents at %s", c.Topic, localMS(c.TimestampMS))
	}
	if more := s.Conflicts - uint64(len(s.FirstConflicts)); more > 0 {
		add("conflict: %d more", more)
	}
	for _, g := range s.Gaps[:min(len(s.Gaps), most)] {
		add("gap: %s from %s until %s, %s", g.Cause, localMS(g.FromMS), localMS(g.UntilMS), gapExtent(g))
	}
	if len(s.Gaps) > most {
		add("gap: %d more, which --json lists", len(s.Gaps)-most)
	}
	for _, r := range s.Recovered[:min(len(s.Recovered), most)] {
		add("recovered: %s from %s until %s, %s, from the server's history",
			r.Cause, localMS(r.FromMS), localMS(r.UntilMS), gapExtent(uns.Gap{Values: &r.Values, Tags: r.Tags}))
	}
	if len(s.Recovered) > most {
		add("recovered: %d more, which --json lists", len(s.Recovered)-most)
	}
	if len(s.NewSpools) > 0 {
		add("the numbering started over %s: the spool was new, or an older copy", verdict.Count(len(s.NewSpools), "time"))
	}
	switch {
	case s.Stopped:
		add("stopped: its last heartbeat was sent at %s. Nothing is known of the time after COMPLETE UNTIL", localMS(*s.LastHeartbeatMS))
	case s.State == audit.Behind:
		add("behind: it is alive, but disconnected or sending a backlog. On its box, run: uabridge status")
	case s.State != audit.Unchecked && s.CompleteUntilMS == nil:
		add("no heartbeat has a complete span, so only holes in the numbering can show")
	}
	return lines
}

func gapExtent(g uns.Gap) string {
	values, tags := "an unknown number of values", "all tags"
	if g.Values != nil {
		values = verdict.Count(*g.Values, "value")
	}
	if len(g.Tags) > 3 {
		tags = verdict.Count(len(g.Tags), "tag")
	} else if g.Tags != nil {
		tags = strings.Join(g.Tags, ", ")
	}
	return values + " of " + tags
}
