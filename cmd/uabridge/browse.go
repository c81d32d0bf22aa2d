package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/config/tagfile"
	"github.com/uabridge/uabridge/bridge/naming"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/browse"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/opcua"
)

func init() { commands = append(commands, browseCommand) }

// browser is one run of the browse command.
type browser struct {
	*app
	options            browse.Options
	csv, paths, asJSON bool
	style              naming.Style // of the names in a tag file
}

func browseCommand(app *app) *cobra.Command {
	b := &browser{app: app}
	cmd := &cobra.Command{
		Use:   "browse SOURCE|ENDPOINT [NODE|PATH]",
		Short: "Show a server's nodes with their types, values and node ids",
		Long: `Shows what lies below a node id, a browse path from the Objects folder, or that folder itself, on a
source of the configuration or on any endpoint. It opens a session of its own, and changes
nothing on the server.`,
		Example: `  uabridge browse opc.tcp://plc1:4840 --depth 2
  uabridge browse line1 'ns=3;s="Oven"' --search temp
  uabridge browse line1 'nsu=urn:plant;s=Motors' --csv > motors.csv
  uabridge browse line1 Hall/Press1 --csv --paths > press.csv      one list for all presses`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: app.completeSource,
	}
	cmd.Flags().IntVar(&b.options.Depth, "depth", 0, "go down at most `N` levels (default: all)")
	cmd.Flags().StringVar(&b.options.Search, "search", "", "show only nodes with this `TEXT` in their path or node id, in any case")
	cmd.Flags().BoolVar(&b.options.Properties, "properties", false, "also show properties, such as EURange")
	cmd.Flags().BoolVar(&b.csv, "csv", false, "print the variables as a tag file")
	cmd.Flags().BoolVar(&b.paths, "paths", false, "with --csv, write paths from the starting node in place of node ids")
	cmd.Flags().BoolVar(&b.asJSON, "json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("csv", "json")
	flags := addConnectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		root := config.Address{Node: opcua.ObjectsFolder()}
		if len(args) == 2 {
			if root, err = browse.ParseStart(args[1]); err != nil {
				return cli.Usage(fmt.Errorf("%w\nIn a shell, a node id needs single quotes around it", err))
			}
		}
		if b.options.Depth < 0 {
			return cli.Usage(errors.New("--depth can't be negative"))
		}
		if b.paths && !b.csv {
			return cli.Usage(errors.New("--paths needs --csv"))
		}
		b.style = b.styleOf(args[0])
		client, err := app.connect(cmd.Context(), args[0], flags)
		if err != nil {
			return err
		}
		defer func() { _ = client.Close(cmd.Context()) }() // the session times out by itself otherwise
		return b.run(cmd.Context(), client, root)
	}
	return cmd
}

// styleOf names tags as their source would. For an endpoint, a list of paths is a new machine's, as
// init would write it.
func (b *browser) styleOf(target string) naming.Style {
	if cfg, err := b.config(); err == nil {
		for _, source := range cfg.Sources {
			if source.Name == target {
				return naming.Style(source.ReadableNames)
			}
		}
	}
	return naming.Style(b.paths)
}

func (b *browser) run(ctx context.Context, client *opcua.Client, root config.Address) error {
	progress := browseProgress{out: b.stderr, terminal: cli.IsTerminal(b.stderr), last: time.Now()}
	defer progress.clear()
	b.options.AsFolder, b.options.WithParents, b.options.Progress = b.csv, !b.csv && !b.asJSON, progress.found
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
	case b.paths:
		rows, err := browse.Paths(ctx, client, nodes, b.style)
		if err != nil {
			return err
		}
		return tagfile.Write(b.stdout, rows, browse.ToFillIn...)
	case b.csv:
		return tagfile.Write(b.stdout, browse.Tags(nodes, b.style))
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
