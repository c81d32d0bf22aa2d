package main

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/opcua/term"
)

// app is what every command shares.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	log            zerolog.Logger
	logOut         io.Writer
	configPath     string
	logLevel       string
	started        bool // the command line was understood
}

// start runs before each command, once its arguments have been parsed.
func (a *app) start(cmd *cobra.Command, _ []string) error {
	// Cobra checks these only after this hook, too late to count as wrong usage.
	if err := cmd.ValidateRequiredFlags(); err != nil {
		return err
	}
	if err := cmd.ValidateFlagGroups(); err != nil {
		return err
	}
	level, err := zerolog.ParseLevel(a.logLevel)
	if err != nil {
		return fmt.Errorf("--log-level %q is unknown: use debug, info, warn or error", a.logLevel)
	}
	out := a.stderr
	if cli.IsTerminal(out) {
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly, FormatPrepare: safeMessage}
	}
	a.logOut = zerolog.SyncWriter(out)
	a.log = zerolog.New(a.logOut).Level(level).With().Timestamp().Logger()
	a.started = true
	return nil
}

// safeMessage escapes a log message: the console writer quotes only the other fields.
func safeMessage(event map[string]any) error {
	if message, ok := event[zerolog.MessageFieldName].(string); ok {
		event[zerolog.MessageFieldName] = term.SafeLines(message)
	}
	return nil
}

// config loads the file that -c names.
func (a *app) config() (*config.Config, error) {
	cfg, err := config.Load(a.configPath)
	if err != nil {
		return nil, cli.Usage(err)
	}
	return cfg, nil
}

func (a *app) printJSON(v any) error {
	out := json.NewEncoder(a.stdout)
	out.SetEscapeHTML(false)
	out.SetIndent("", "  ")
	return out.Encode(v)
}

// printReport prints a report as text or JSON, and ends the command with status 1 unless it is ok.
func (a *app) printReport(report interface{ Print(io.Writer) error }, ok, asJSON bool) (err error) {
	if asJSON {
		err = a.printJSON(report)
	} else {
		err = report.Print(a.stdout)
	}
	if err == nil && !ok {
		return errFinding
	}
	return err
}

func (a *app) prompt() cli.Prompt { return cli.Prompt{In: a.stdin, Out: a.stderr} }
