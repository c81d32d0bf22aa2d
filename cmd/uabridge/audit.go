package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/audit"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/kafka"
)

func init() { commands = append(commands, auditCommand) }

func auditCommand(app *app) *cobra.Command {
	var (
		where       unsFlags
		since       = cli.Age(24 * time.Hour)
		from, until cli.Time
		asJSON      bool
	)
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Read the UNS and say what is complete, repeated or missing",
		Long: `Read what was sent to the UNS in a range of time, and say for each source whether all that its
bridge stored is there, or announced as a gap, and up to when its heartbeats call it complete.
Repeats are counted, and do no harm.

Exit status 1 means that messages or a stretch of time are missing without a gap, or that one topic
and timestamp has two contents.`,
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
	began := time.Now()
	// To the log's end: a gap or a retried value may come long after the range.
	err := uns.Read(ctx, options, from.Add(-audit.Lead), logEnd, a.withProgress(check.Add))
	if err != nil {
		return err
	}
	// The topic's settings may explain a loss, or hide one: what compaction took from a topic's start
	// leaves no hole. A user who may only read gets an error here, and no hint.
	inspected, _ := kafka.Inspect(ctx, options)
	if inspected.Unsafe != "" {
		inspected.Warnings = append(inspected.Warnings, inspected.Unsafe)
	}
	result := auditResult{check.Finish(audit.Evidence{ReadAt: began, Lossy: inspected.Unsafe != ""}), inspected.Warnings}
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

// logEnd makes uns.Read stop at the end of the log, whatever the producers' clocks say.
var logEnd = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// withProgress logs how far a long read has got.
func (a *app) withProgress(visit func(uns.Message) error) func(uns.Message) error {
	read, told := 0, time.Now()
	return func(m uns.Message) error {
		read++
		if read%10_000 == 0 && time.Since(told) > 5*time.Second {
			told = time.Now()
			a.log.Info().Int("messages", read).Time("reached", m.Time).Msg("reading the UNS")
		}
		return visit(m)
	}
}
