package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/bridge"
	"github.com/uabridge/uabridge/bridge/config"
)

func init() { commands = append(commands, spoolCommand) }

func spoolCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "spool",
		Short: "Export or send a backlog, and retry or clear what was set aside",
		Long:  "All but send work while the bridge runs, and while it is stopped.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(spoolExportCommand(app), spoolRetryCommand(app), spoolClearCommand(app), spoolSendCommand(app))
	return cmd
}

func spoolExportCommand(app *app) *cobra.Command {
	var destination string
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print all that the broker hasn't confirmed, as JSON lines",
		Long: `Each line is a message with its topic, payload and headers, and a state: waiting, rejected
by the broker, refused by an MES, conflict, or unreadable with its bytes. The spool keeps it all.`,
		Example: "  uabridge spool export | gzip > /media/usb/backlog.jsonl.gz",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := app.config()
			if err != nil {
				return err
			}
			return bridge.Export(cmd.Context(), cfg, app.log, destination, app.stdout)
		},
	}
	cmd.Flags().StringVar(&destination, "destination", "", "print what the destination of this `NAME` lacks (default uns, or without it the first)")
	return cmd
}

func spoolRetryCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "retry",
		Short:   "Queue again what the broker rejected or an MES refused",
		Example: "  uabridge spool retry      after raising the topic's max.message.bytes, or creating the order in the MES",
		Args:    cobra.NoArgs,
	}
	return counting(app, cmd, "queued", "Rejected messages queued again", func(cmd *cobra.Command, cfg *config.Config, _ []string) (int, error) {
		return bridge.Retry(cmd.Context(), cfg, app.log)
	})
}

func spoolClearCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clear",
		Short: "Delete what was set aside, once it is dealt with",
		Long: `This deletes for good all that the broker rejected, that a call didn't get into its MES,
and that couldn't be read. The backlog and the keys of calls stay.`,
		Example: "  uabridge spool export > aside.jsonl && uabridge spool clear",
		Args:    cobra.NoArgs,
	}
	return counting(app, cmd, "cleared", "Set-aside messages deleted", func(cmd *cobra.Command, cfg *config.Config, _ []string) (int, error) {
		return bridge.Clear(cmd.Context(), cfg, app.log)
	})
}

func spoolSendCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send",
		Short: "Deliver a dead box's backlog, touching no server",
		Long: `Sends what a data folder holds to the configuration's destinations, marked late, and ends with the
heartbeat that says how far the dead box is complete. It is safe beside the spare, and can be run
again. The exit status is 1 if anything is left in the folder.`,
		Example: "  sudo -u uabridge uabridge spool send --data-dir /var/tmp/dead-box",
		Args:    cobra.NoArgs,
	}
	dir := cmd.Flags().String("data-dir", "", "the dead box's data `FOLDER` (default the configuration's)")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := app.config()
		if err != nil {
			return err
		}
		report, err := bridge.Send(cmd.Context(), cfg, *dir, app.log)
		if err != nil {
			return err
		}
		return app.printReport(report, report.OK, *asJSON)
	}
	return cmd
}

// counting makes cmd print what run has counted, after a label or as JSON under a name.
func counting(app *app, cmd *cobra.Command, name, label string, run func(*cobra.Command, *config.Config, []string) (int, error)) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := app.config()
		if err != nil {
			return err
		}
		count, err := run(cmd, cfg, args)
		if err != nil {
			return err
		}
		if *asJSON {
			return app.printJSON(map[string]int{name: count})
		}
		_, err = fmt.Fprintf(app.stdout, "%s: %d\n", label, count)
		return err
	}
	return cmd
}
