package main

import (
	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/bridge"
	"github.com/uabridge/uabridge/bridge/config"
)

func init() { commands = append(commands, callsCommand) }

func callsCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "calls",
		Short: "Let a call post a key again",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	forget := &cobra.Command{
		Use:   "forget NAME KEY",
		Short: "Let a call post a key again",
		Long: `The call drops the key and its stored reply, so the next message with that key is posted.
An MES that goes by Idempotency-Key has to forget it too. This works while the bridge runs,
and while it is stopped.`,
		Example: `  uabridge calls forget mes '["4711",3]'
  uabridge calls forget mes 4711,3`,
		Args: cobra.ExactArgs(2),
	}
	cmd.AddCommand(counting(app, forget, "forgotten", "Keys forgotten", func(cmd *cobra.Command, cfg *config.Config, args []string) (int, error) {
		return bridge.Forget(cmd.Context(), cfg, app.log, args[0], args[1])
	}))
	return cmd
}
