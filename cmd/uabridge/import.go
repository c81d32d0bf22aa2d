package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/bridge/config/migrate"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/opcua/term"
)

func init() { commands = append(commands, importCommand) }

func importCommand(app *app) *cobra.Command {
	var options migrate.Options
	var match, names string
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Turn another tool's tag list or configuration into ours",
		Long: `Prints a tag file for a list from Kepware (CSV, xlsx or a project's JSON) or TIA Portal (CSV, xlsx
or XML), and a configuration for one from Telegraf, benthos-umh or OPC Publisher.
It tells the format from the content.

What it couldn't carry over is listed on stderr, and the exit status is 1 if tags are among that.
Passwords are never copied.`,
		Example: `  uabridge import PLC1.csv --device Press.PLC1 > tags.csv
  uabridge import project.json --names readable > tags.csv
  uabridge import PLCTags.xlsx > tags.csv
  uabridge import PLCTags.xlsx --match line1 > tags.csv
  uabridge import telegraf.conf --location acme.cologne --broker umh:9092 > uabridge.yaml`,
		Args: cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&options.Device, "device", "", "for Kepware: the `CHANNEL.DEVICE` whose tags these are, or the one to take from a project")
	cmd.Flags().StringVar(&options.Encoding, "encoding", "", "the file's `ENCODING`, such as gbk or windows-1251 (default: UTF-8, or else Windows-1252)")
	cmd.Flags().StringVar(&names, "names", "escaped", "the `STYLE` for a name that a topic can't hold: escaped (Oil_Temp--x20) or readable (Oil_Temp)")
	cmd.Flags().StringVar(&match, "match", "", "for TIA Portal: find the tags by name on this `SOURCE` or endpoint (default: an S7-1500's node ids)")
	cmd.Flags().StringVar(&options.Location, "location", "", "for a configuration: its `LOCATION`, such as acme.cologne.press")
	cmd.Flags().StringSliceVar(&options.Brokers, "broker", nil, "for a configuration: a broker's `HOST:PORT`")
	flags := addConnectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if name := flags.given(); name != "" && match == "" {
			return cli.Usage(fmt.Errorf("--%s is for the endpoint of --match", name))
		}
		if names != "escaped" && names != "readable" {
			return cli.Usage(fmt.Errorf("--names is escaped or readable, not %q", names))
		}
		options.Names = names == "readable"
		var serverErr error
		if match != "" {
			options.Variables = func() (nodes []opcua.Node, _ error) {
				nodes, serverErr = app.allNodes(cmd.Context(), match, flags)
				return nodes, serverErr
			}
		}
		result, err := app.importFile(args[0], options)
		if serverErr != nil {
			return serverErr
		}
		if err == nil {
			err = checkImportFlags(cmd, result)
		}
		if err != nil {
			return cli.Usage(err)
		}
		return app.printImported(args[0], result)
	}
	return cmd
}

// importFile asks for Kepware's device where there is somebody to ask.
func (a *app) importFile(path string, options migrate.Options) (*migrate.Result, error) {
	result, err := migrate.File(path, options)
	if errors.Is(err, migrate.ErrNeedDevice) && cli.IsTerminal(a.stdin) {
		fmt.Fprint(a.stderr, "Kepware's channel and device, such as Press.PLC1: ")
		answer, _ := bufio.NewReader(a.stdin).ReadString('\n') // no answer gives the error again
		options.Device = strings.TrimSpace(answer)
		result, err = migrate.File(path, options)
	}
	if errors.Is(err, migrate.ErrNeedDevice) {
		return nil, fmt.Errorf("%w: add --device CHANNEL.DEVICE", err)
	}
	return result, err
}

func (a *app) allNodes(ctx context.Context, target string, flags *connectFlags) ([]opcua.Node, error) {
	client, err := a.connect(ctx, target, flags)
	if err != nil {
		return nil, err
	}
	defer func() { _ = client.Close(ctx) }() // the session times out by itself otherwise
	return client.Walk(ctx, opcua.ObjectsFolder(), opcua.WalkOptions{})
}

// checkImportFlags refuses a flag that had no effect.
func checkImportFlags(cmd *cobra.Command, result *migrate.Result) error {
	for _, flag := range []struct {
		name    string
		applies bool
	}{
		{"device", result.Format == "Kepware"}, {"match", result.Format == "TIA Portal"},
		{"location", result.IsConfiguration()}, {"broker", result.IsConfiguration()},
	} {
		if cmd.Flags().Changed(flag.name) && !flag.applies {
			return fmt.Errorf("--%s doesn't apply to a file from %s: leave it out", flag.name, result.Format)
		}
	}
	return nil
}

func (a *app) printImported(path string, result *migrate.Result) error {
	for _, note := range result.Notes {
		where := path
		if note.Line > 0 {
			where = fmt.Sprintf("%s:%d", path, note.Line)
		}
		fmt.Fprintln(a.stderr, term.Safe(where+": "+note.Message))
	}
	if result.Tags == 0 {
		return fmt.Errorf("%s has no tag that can be carried over", path)
	}
	var text strings.Builder
	if err := result.Write(&text); err != nil {
		return err
	}
	out := text.String()
	if cli.IsTerminal(a.stdout) {
		out = term.SafeLines(strings.TrimPrefix(out, "\uFEFF"))
	}
	if _, err := fmt.Fprint(a.stdout, out); err != nil {
		return err
	}
	fmt.Fprintf(a.stderr, "tags imported from %s: %d\n", result.Format, result.Tags)
	if slices.ContainsFunc(result.Notes, func(note migrate.Note) bool { return note.LeftOut }) {
		return errFinding
	}
	return nil
}
