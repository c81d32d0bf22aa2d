package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/bridge/verdict"
	"github.com/uabridge/uabridge/bridge/web"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/opcua/term"
)

func init() { commands = append(commands, statusCommand) }

func statusCommand(app *app) *cobra.Command {
	var asJSON bool
	var address string
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what the running service sees: sources, backlog, hours of spool left, gaps",
		Long: `Asks the running bridge whether data is arriving, and whether it is safe. It finds the bridge at
the configuration's http.listen. The exit status is 1 if something needs attention, or if no
bridge answers.`,
		Example: `  uabridge status
  uabridge status --json | jq .spool.backlog
  uabridge status --address 127.0.0.1:8480     with no configuration, as for the demo`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := app.fetchStatus(cmd.Context(), address)
			if err != nil {
				return err
			}
			report := verdict.Of(s)
			if asJSON {
				err = app.printJSON(report)
			} else {
				err = printStatus(app.stdout, report)
			}
			if err == nil && report.Verdict.Level != verdict.OK {
				return errFinding
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the status as JSON")
	cmd.Flags().StringVar(&address, "address", "",
		"ask the bridge at `HOST:PORT`, with no password or TLS, and read no configuration")
	return cmd
}

func (a *app) fetchStatus(ctx context.Context, address string) (status.Status, error) {
	cfg, err := a.statusConfig(address)
	if err != nil {
		return status.Status{}, err
	}
	s, err := web.NewClient(cfg.HTTP).Status(ctx)
	if errors.Is(err, web.ErrNotRunning) {
		err = fmt.Errorf("%w.\nStart it with `systemctl start uabridge` or `uabridge run`. "+
			"If it does run, name its configuration with -c", err)
	}
	if err == nil && address == "" && s.Location != cfg.Location {
		fmt.Fprintln(a.stderr, term.SafeLines(fmt.Sprintf("Warning: this is the bridge of %s, but %s has the location %s. "+
			"Reload it if you changed that; if it is another bridge, such as the demo, stop it or change http.listen.",
			s.Location, cfg.Path, cfg.Location)))
	}
	return s, err
}

// statusConfig returns the configuration, or with an address one that has nothing else.
func (a *app) statusConfig(address string) (*config.Config, error) {
	if address != "" {
		// The address of the page will do, since that is what people have at hand.
		address = strings.TrimSuffix(strings.TrimPrefix(address, "http://"), "/")
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, cli.Usage(fmt.Errorf("--address %q: write HOST:PORT, such as 127.0.0.1:8480", address))
		}
		return &config.Config{HTTP: config.HTTP{Listen: address}}, nil
	}
	cfg, err := a.config()
	if err != nil {
		return nil, fmt.Errorf("%w\nTo ask a bridge that is running all the same: "+
			"uabridge status --address 127.0.0.1:8480", err)
	}
	if strings.HasSuffix(cfg.HTTP.Listen, ":0") {
		return nil, cli.Usage(fmt.Errorf("%s: http.listen has port 0, so the bridge picks its own. "+
			"Find it in the log, and give it with --address", cfg.Path))
	}
	return cfg, nil
}
