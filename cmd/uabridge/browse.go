package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/bridge/config/tagfile"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/browse"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/opcua"
)

func init() { commands = append(commands, browseCommand) }

// browser is one run of the browse command.
type browser struct {
	*app
	options     browse.Options
	csv, asJSON bool
}

func browseCommand(app *app) *cobra.Command {
	b := &browser{app: app}
	cmd := &cobra.Command{
		Use:   "browse SOURCE|ENDPOINT [NODE]",
		Short: "Show a server's nodes with their types, values and node ids",
		Long: `Shows what lies below NODE, or below the Objects folder, on a source of the configuration or
on any endpoint. It opens a session of its own, and changes nothing on the server.`,
		Example: `  uabridge browse opc.tcp://plc1:4840 --depth 2
  uabridge browse line1 'ns=3;s="Oven"' --search temp
  uabridge browse line1 'nsu=urn:plant;s=Motors' --csv > motors.csv`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: app.completeSource,
	}
	cmd.Flags().IntVar(&b.options.Depth, "depth", 0, "go down at most `N` levels (default: all)")
	cmd.Flags().StringVar(&b.options.Search, "search", "", "show only nodes with this `TEXT` in their path or node id, in any case")
	cmd.Flags().BoolVar(&b.options.Properties, "properties", false, "also show properties, such as EURange")
	cmd.Flags().BoolVar(&b.csv, "csv", false, "print the variables as a tag file")
	cmd.Flags().BoolVar(&b.asJSON, "json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("csv", "json")
	flags := addConnectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		root := opcua.ObjectsFolder()
		if len(args) == 2 {
			if root, err = opcua.ParseNodeID(args[1]); err != nil {
				return cli.Usage(fmt.Errorf("%w\nIn a shell, a node id needs single quotes around it", err))
			}
		}
		if b.options.Depth < 0 {
			return cli.Usage(errors.New("--depth can't be negative"))
		}
		client, err := app.connect(cmd.Context(), args[0], flags)
		if err != nil {
			return err
		}
		defer func() { _ = client.Close(cmd.Context()) }() // the session times out by itself otherwise
		return b.run(cmd.Context(), client, root)
	}
	return cmd
}

func (b *browser) run(ctx context.Context, client *opcua.Client, root opcua.NodeID) error {
	progress := browseProgress{out: b.stderr, terminal: cli.IsTerminal(b.stderr), last: time.Now()}
	defer progress.clear()
	b.options.WithParents, b.options.Progress = !b.csv && !b.asJSON, progress.found
	nodes, err := browse.Find(ctx, client, root, b.options)
	if err != nil {
		return err
	}
	var values browse.Values
	if !b.csv {
		progress.show(fmt.Sprintf("reading the values of %d nodes", len(nodes)))
		if values, err = browse.Read(ctx, client, nodes); err != nil {
			return err
		}
	}
	progress.clear()
	switch {
	case b.csv:
		return tagfile.Write(b.stdout, browse.Tags(nodes))
	case b.asJSON:
		return b.printJSON(browse.JSON(nodes, values))
	default:
		return printBrowsedTree(b.stdout, nodes, values)
	}
}

// browseProgress says nothing while a browse is quick. On a terminal it keeps to one line.
type browseProgress struct {
	out      io.Writer
	terminal bool
	last     time.Time
	shown    bool
}

func (p *browseProgress) found(n int) { p.show(fmt.Sprintf("%d nodes so far", n)) }

func (p *browseProgress) show(text string) {
	if time.Since(p.last) < time.Second {
		return
	}
	p.clear()
	p.last, p.shown = time.Now(), p.terminal
	if !p.terminal {
		text += "\n"
	}
	fmt.Fprint(p.out, text)
}

func (p *browseProgress) clear() {
	if p.shown {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
	p.shown = false
}
