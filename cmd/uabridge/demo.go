package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/demo"
)

func init() { commands = append(commands, demoCommand) }

func demoCommand(app *app) *cobra.Command {
	var o demo.Options
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "See a simulated plant, a broker and the real bridge work together",
		Long: `Run a simulated plant, an embedded broker and the real bridge, on loopback and in a temporary folder.

The demo takes the broker away, kills the bridge and pulls the PLC's cable, and the status page has
buttons for the same. At the end it compares what the plant made with what arrived, and exits with 1
if a value is missing that the bridge didn't announce. A second Ctrl-C skips that.`,
		Example: `  uabridge demo
  uabridge demo --for 30s
  uabridge demo --tour=false --listen 127.0.0.1:9000`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := checkDemo(app, o); err != nil {
				return cli.Usage(err)
			}
			if o.Program == "" {
				if o.Program, err = os.Executable(); err != nil {
					return fmt.Errorf("the demo can't find its own program: %w. Name it with --bridge", err)
				}
			}
			o.Out, o.Log, o.Stop = app.stdout, app.log, cmd.Context().Done()
			ctx, cancel := untilGivenUp(cmd.Context())
			defer cancel()
			return demo.Run(ctx, o)
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&o.For, "for", 0, "end after this long, such as 30s or 8h (default at Ctrl-C)")
	flags.StringVar(&o.Listen, "listen", "", "serve the status page at this loopback `IP:PORT` (default 127.0.0.1:8480, or any free port)")
	flags.BoolVar(&o.Tour, "tour", true, "cause each fault once; with --tour=false only the page's buttons do")
	flags.StringVar(&o.Program, "bridge", "", "run this `PROGRAM` as the bridge, such as a script that starts an emulator (default this one)")
	return cmd
}

func checkDemo(app *app, o demo.Options) error {
	if app.configPath != "" {
		return errors.New("the demo writes its own configuration: leave -c out, or use uabridge run")
	}
	if o.For < 0 {
		return fmt.Errorf("--for %v is negative: write it like 30s", o.For)
	}
	if address, err := netip.ParseAddrPort(o.Listen); o.Listen != "" && (err != nil || !address.Addr().IsLoopback()) {
		return fmt.Errorf("--listen %s is not a loopback address and port, such as 127.0.0.1:9000. "+
			"The demo's page has no password: from another machine, reach it through ssh -L", o.Listen)
	}
	return nil
}

// untilGivenUp returns a context that outlasts the first Ctrl-C, which ends first, but not the second
// or a closed terminal. Neither that nor a closed pipe may kill the demo: it has a folder to remove.
func untilGivenUp(first context.Context) (context.Context, context.CancelFunc) {
	signal.Ignore(syscall.SIGPIPE)
	ctx, cancel := signal.NotifyContext(context.WithoutCancel(first), syscall.SIGHUP)
	go func() {
		select {
		case <-first.Done():
			second, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
			defer stop()
			<-second.Done()
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
