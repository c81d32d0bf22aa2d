package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/bridge/check"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/opcua/term"
)

// maxFindings is how many findings of one level and part are printed.
const maxFindings = 20

func init() { commands = append(commands, checkCommand) }

func checkCommand(app *app) *cobra.Command {
	var offline, asJSON bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Try the servers, the broker and the disk, and say what each can guarantee",
		Long: `Validates the configuration, and tries each server with its tags, the broker and the disk. It
finds each server's guarantee by simulating a crash on a session of its own.

It is safe beside a running bridge. It writes no value and posts no call. It writes only to the
folder of certificates, where it makes ours if there is none, and accepts no server's.

The exit status is 1 if there is a problem; warnings alone give 0.`,
		Example: `  uabridge check
  uabridge check --offline -c plant.yaml    only the file, as in a CI job`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := app.config()
			if err != nil {
				return err
			}
			var report check.Report
			if offline {
				report = check.Offline(cfg)
			} else {
				if cli.IsTerminal(app.stderr) {
					fmt.Fprintln(app.stderr, "Trying the servers, the broker and the disk, which takes some seconds…")
				}
				report = check.Run(cmd.Context(), cfg)
			}
			if cmd.Context().Err() != nil {
				return fmt.Errorf("the check was interrupted: %w", cmd.Context().Err())
			}
			return app.printCheck(report, asJSON)
		},
	}
	cmd.Flags().BoolVar(&offline, "offline", false, "validate the configuration, and try nothing")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

func (a *app) printCheck(report check.Report, asJSON bool) (err error) {
	if asJSON {
		err = a.printJSON(report)
	} else {
		printCheckReport(a.stdout, report)
	}
	if err == nil && !report.OK {
		return errFinding
	}
	return err
}

func printCheckReport(w io.Writer, report check.Report) {
	problems := 0
	for _, part := range report.Parts {
		problems += printCheckPart(w, part)
	}
	if len(report.Summary) > 0 {
		fmt.Fprintln(w)
	}
	for _, sentence := range report.Summary {
		fmt.Fprintln(w, term.Safe(sentence))
	}
	if problems == 1 {
		fmt.Fprintln(w, "\n1 problem. Fix it, and check again.")
	} else if problems > 1 {
		fmt.Fprintf(w, "\n%d problems. Fix them, and check again.\n", problems)
	}
}

func printCheckPart(w io.Writer, part *check.Part) (problems int) {
	labels := map[check.Level]string{check.OK: "ok", check.Note: "note", check.Warning: "warning", check.Problem: "PROBLEM"}
	counts := map[check.Level]int{}
	fmt.Fprintln(w, part.Kind, term.Safe(part.Name))
	for _, finding := range part.Findings {
		text := finding.Text
		if finding.At != "" {
			text = finding.At + ": " + text
		}
		counts[finding.Level]++
		if counts[finding.Level] <= maxFindings {
			fmt.Fprintf(w, "  %-8s %s\n", labels[finding.Level], term.Safe(text))
		}
	}
	for _, level := range []check.Level{check.Warning, check.Problem} {
		if more := counts[level] - maxFindings; more > 0 {
			fmt.Fprintf(w, "  %-8s and %d more; --json lists all\n", labels[level], more)
		}
	}
	return counts[check.Problem]
}
