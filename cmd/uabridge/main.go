// Uabridge carries values from OPC UA servers to a Unified Namespace on Kafka, through a spool on
// disk. This package holds flags, output and wiring, one file a command.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/opcua/term"
)

// version is stamped in by the packages' build.
var version = "dev"

// commands holds each command's constructor; a command's file adds its own.
var commands []func(*app) *cobra.Command

// errFinding ends a command with status 1 when its output has already said why.
var errFinding = errors.New("a finding")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := execute(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

// execute runs one command line and returns its exit status.
func execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	app := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := rootCommand(app)
	root.SetArgs(args)
	ran, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if errors.Is(err, errFinding) {
		return 1
	}
	fmt.Fprintln(stderr, term.SafeLines(err.Error()))
	if !app.started {
		fmt.Fprintf(stderr, "See: %s --help\n", ran.CommandPath())
		return 2
	}
	if cli.IsUsage(err) {
		return 2
	}
	return 1
}

func rootCommand(app *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "uabridge",
		Short: "Carry OPC UA values to a Unified Namespace, and lose none in silence",
		Long: `uabridge subscribes to OPC UA servers, writes every value to disk before it acknowledges it,
and forwards it to a Unified Namespace (UNS) on Kafka, Redpanda or MQTT.

Exit status: 0 fine, 1 a finding or failure, 2 wrong usage or configuration.`,
		Example: `  uabridge demo                          see it work, with nothing to set up
  uabridge init opc.tcp://plc1:4840      write a configuration for a server
  uabridge check                         try the servers, the broker and the disk
  uabridge run                           run the service`,
		Version:           version,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: app.start,
	}
	root.SetIn(app.stdin)
	root.SetOut(app.stdout)
	root.SetErr(app.stderr)
	flags := root.PersistentFlags()
	flags.StringVarP(&app.configPath, "config", "c", "",
		"the configuration `FILE` (default ./uabridge.yaml, then /etc/uabridge/uabridge.yaml)")
	flags.StringVar(&app.logLevel, "log-level", "info", "debug, info, warn or error")
	for _, command := range commands {
		root.AddCommand(command(app))
	}
	return root
}
