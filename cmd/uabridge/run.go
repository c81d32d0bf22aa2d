package main

import (
	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/service"
)

func init() { commands = append(commands, runCommand) }

func runCommand(app *app) *cobra.Command {
	var tethered bool
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the service",
		Long: `Run collects values into the spool and forwards them to the UNS, until SIGTERM or Ctrl-C.
It starts and keeps running while servers or the broker are down. SIGHUP applies a changed
configuration.`,
		Example: "  uabridge run\n  uabridge run -c /etc/uabridge/uabridge.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			if tethered {
				ctx = service.Tether(ctx, app.stdin)
			}
			return service.Run(ctx, app.configPath, version, app.log, app.logOut)
		},
	}
	cmd.Flags().BoolVar(&tethered, "tethered", false, "stop when standard input ends, and not at Ctrl-C")
	cmd.Flag("tethered").Hidden = true
	return cmd
}
