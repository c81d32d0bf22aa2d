package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/audit"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/opcua/term"
	"github.com/uabridge/uabridge/uns"
)

func init() { commands = append(commands, auditCommand) }

func auditCommand(app *app) *cobra.Command {
	var (
		where       unsFlags
		since       = ageFlag(24 * time.Hour)
		from, until timeFlag
		asJSON      bool
	)
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Read the UNS and say what is complete, repeated or missing",
		Long: `Read what was sent to the UNS in a range of time, and say for each source whether all that its
bridge stored is there, or announced as a gap. Repeats are counted, and do no harm.

Exit status 1 means that values are missing without a gap, or that one topic and timestamp has
two contents.`,
		Example: `  uabridge audit
  uabridge audit --since 7d --json
  uabridge audit --from '2026-03-02 06:00' --until '2026-03-02 14:00'
  uabridge audit --brokers umh.example:9092`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if until.IsZero() {
				until.Time = time.Now()
			}
			if from.IsZero() {
				from.Time = until.Add(-time.Duration(since))
			}
			if !from.Before(until.Time) {
				return cli.Usage(errors.New("the range is empty: it must begin before it ends"))
			}
			options, err := where.options(app)
			if err != nil {
				return err
			}
			return app.audit(cmd.Context(), options, from.Time, until.Time, asJSON)
		},
	}
	where.add(cmd)
	cmd.Flags().Var(&since, "since", "begin this long before the end, such as 10m or 7d")
	cmd.Flags().Var(&from, "from", "begin at this time, which is local unless it names a zone")
	cmd.Flags().Var(&until, "until", "end at this time (default now)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	cmd.MarkFlagsMutuallyExclusive("since", "from")
	return cmd
}

func (a *app) audit(ctx context.Context, options uns.Options, from, until time.Time, asJSON bool) error {
	check := audit.New(from, until)
	read, told := 0, time.Now()
	// To the log's end, whatever its clocks say: a gap or a retried value may come long after the range.
	err := uns.Read(ctx, options, from.Add(-audit.Lead), until.AddDate(1000, 0, 0), func(m uns.Message) error {
		if read++; read%10_000 == 0 && time.Since(told) > 5*time.Second {
			told = time.Now()
			a.log.Info().Int("messages", read).Time("reached", m.Time).Msg("reading the UNS")
		}
		return check.Add(m)
	})
	if err != nil {
		return err
	}
	// The topic's settings may explain a loss, or hide one: what compaction took from a topic's start
	// leaves no hole. A user who may only read gets an error here, and no hint.
	inspected, _ := uns.Inspect(ctx, options)
	result := auditResult{check.Finish(), inspected.Warnings}
	if asJSON {
		err = a.printJSON(result)
	} else {
		err = result.print(a.stdout)
	}
	if err == nil && !result.OK {
		return errFinding
	}
	return err
}

type auditResult struct {
	audit.Report
	Warnings []string `json:"warnings,omitempty"`
}

func (r auditResult) print(stdout io.Writer) error {
	out := tabwriter.NewWriter(stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "Sent from %s until %s\n\n", r.From.Format(time.DateTime), r.Until.Format(time.DateTime+" MST"))
	if len(r.Sources) > 0 {
		fmt.Fprintln(out, "SOURCE\tSTATE\tTOPICS\tVALUES\tREPEATED\tIN GAPS\tMISSING\tUNNUMBERED")
	}
	checked := false
	for _, s := range r.Sources {
		checked = checked || s.State != audit.Unchecked
		fmt.Fprintf(out, "%s\t%s\t%d\t%d\t%d\t%d\t%d\t%d\n",
			term.Safe(s.Name), s.State, s.Topics, s.Values, s.Repeated, s.Announced, s.Missing, s.Unnumbered)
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
		fmt.Fprintf(out, "Left out, since their key is no UNS topic: %s.\n", counted(r.Foreign, "message"))
	}
	switch {
	case !r.OK:
		fmt.Fprintln(out, "The UNS doesn't hold exactly what the bridges stored.")
	case checked:
		fmt.Fprintln(out, "Nothing is missing without a gap.")
	default:
		fmt.Fprintln(out, "No bridge sent a value in this range, so nothing was checked.")
	}
	for _, warning := range r.Warnings {
		fmt.Fprintf(out, "Warning: %s.\n", term.Safe(warning))
	}
	return out.Flush()
}

func auditFindings(s audit.Source) []string {
	const mostGaps = 20
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, term.Safe(fmt.Sprintf(format, args...))) }
	unlisted := s.Missing
	for _, h := range s.FirstHoles {
		unlisted -= h.Values
		add("missing: %s of %s between %s and %s",
			counted(h.Values, "value"), h.Topic, localMS(h.AfterMS), localMS(h.BeforeMS))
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
	for _, g := range s.Gaps[:min(len(s.Gaps), mostGaps)] {
		add("gap: %s from %s until %s, %s", g.Cause, localMS(g.FromMS), localMS(g.UntilMS), gapExtent(g))
	}
	if len(s.Gaps) > mostGaps {
		add("gap: %d more, which --json lists", len(s.Gaps)-mostGaps)
	}
	if len(s.NewSpools) > 0 {
		add("the numbering started over %s: the spool was new, or an older copy", counted(len(s.NewSpools), "time"))
	}
	return lines
}

func gapExtent(g uns.Gap) string {
	values, tags := "an unknown number of values", "all tags"
	if g.Values != nil {
		values = counted(*g.Values, "value")
	}
	if len(g.Tags) > 3 {
		tags = counted(len(g.Tags), "tag")
	} else if g.Tags != nil {
		tags = strings.Join(g.Tags, ", ")
	}
	return values + " of " + tags
}

func counted[N int | int64 | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// timeFlag is a date, with a time of day and a zone if the user likes.
type timeFlag struct{ time.Time }

func (f *timeFlag) Type() string { return "time" }

func (f *timeFlag) String() string {
	if f.IsZero() {
		return ""
	}
	return f.Format(time.RFC3339)
}

func (f *timeFlag) Set(text string) error {
	text = strings.Replace(strings.TrimSpace(text), " ", "T", 1)
	for _, clock := range []string{"", "T15:04", "T15:04:05", "T15:04Z07:00", "T15:04:05Z07:00"} {
		if parsed, err := time.ParseInLocation(time.DateOnly+clock, text, time.Local); err == nil {
			f.Time = parsed
			return nil
		}
	}
	return errors.New("write a time such as 2026-03-02, '2026-03-02 06:00' or 2026-03-02T06:00:00Z")
}
