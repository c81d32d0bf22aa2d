package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/support"
	"github.com/uabridge/uabridge/opcua/term"
)

func init() { commands = append(commands, supportCommand) }

func supportCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "support [FILE]",
		Short: "Write a zip of status, check, log and configuration, without secrets",
		Long: `Works while the bridge runs or is stopped, and with a configuration that has mistakes. The zip
has no passwords, tokens or keys, but it does have addresses, user names and tag names.`,
		Example: "  sudo uabridge support\n  sudo uabridge support --offline /media/usb/edge-17.zip",
		Args:    cobra.MaximumNArgs(1),
	}
	offline := cmd.Flags().Bool("offline", false, "don't try the servers and the broker")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := append(args, time.Now().Format("uabridge-support-20060102-150405.zip"))[0]
		lacking, err := support.Write(cmd.Context(), path, support.Options{ConfigPath: app.configPath, Version: version, Offline: *offline})
		if err != nil {
			return err
		}
		for _, line := range lacking {
			fmt.Fprintln(app.stderr, term.SafeLines(line))
		}
		_, err = fmt.Fprintf(app.stdout, "Wrote %s. It has no secrets, but it names your servers, users and tags.\n", term.Safe(path))
		return err
	}
	return cmd
}
