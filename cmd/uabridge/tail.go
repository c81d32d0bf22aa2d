package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/audit"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/opcua/term"
	"github.com/uabridge/uabridge/uns"
)

func init() { commands = append(commands, tailCommand) }

func tailCommand(app *app) *cobra.Command {
	var (
		where        unsFlags
		since        cli.Age
		destination  string
		asJSON, last bool
	)
	cmd := &cobra.Command{
		Use:   "tail [PATTERN]",
		Short: "Print the UNS live, each value once",
		Long: `Print the UNS live, each value once, until Ctrl-C. With --last, read the whole log, or all since --since,
and print each topic's current value.

In PATTERN, * stands for any characters within one part of a topic, and ** for any number of parts.
A pattern that doesn't start with umh.v1 is matched against the end of the topic.
Heartbeats are shown only if it contains _heartbeat.`,
		Example: `  uabridge tail
  uabridge tail oven.temperature --since 10m
  uabridge tail 'oven.*' --last
  uabridge tail '_gap.*' --since 7d --json
  uabridge tail 'umh.v1.acme.*.press.**' --brokers umh.example:9092
  uabridge tail --brokers mqtt://broker.example:1883`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			pattern, err := tailPattern(args)
			if err != nil {
				return cli.Usage(err)
			}
			read, err := where.tailSource(app, destination, time.Duration(since), last)
			if err != nil {
				return err
			}
			show := app.printMessage
			if asJSON {
				show = app.printMessageJSON
			}
			// Heartbeats would drown a quiet plant's values.
			heartbeats := len(args) > 0 && strings.Contains(args[0], uns.ContractHeartbeat)
			wanted := func(topic string) bool { return pattern.Match(topic) && (heartbeats || !isHeartbeat(topic)) }
			if !last {
				return follow(cmd.Context(), read, wanted, show)
			}
			return app.showCurrent(cmd.Context(), read, wanted, show)
		},
	}
	where.add(cmd)
	cmd.Flags().StringVar(&destination, "destination", "", "read the MQTT destination of this `NAME` (default uns, or without it the first)")
	cmd.Flags().Var(&since, "since", "begin with what was sent this long ago, such as 10m or 2d")
	cmd.Flags().BoolVar(&last, "last", false, "print each topic's current value, then exit")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line, with the headers")
	return cmd
}

func follow(ctx context.Context, read readUNS, wanted func(string) bool, show func(uns.Message) error) error {
	var repeats audit.Repeats
	err := read(ctx, func(m uns.Message) error {
		if !wanted(m.Topic) || repeats.Seen(m) {
			return nil
		}
		return show(m)
	})
	if errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

func (a *app) showCurrent(ctx context.Context, read readUNS, wanted func(string) bool, show func(uns.Message) error) error {
	var current audit.Current
	err := read(ctx, a.withProgress(func(m uns.Message) error {
		if !wanted(m.Topic) {
			return nil
		}
		return current.Add(m)
	}))
	if err != nil {
		return err
	}
	messages := current.Messages()
	if len(messages) == 0 {
		fmt.Fprintln(a.stderr, "No topic matches. The UNS may be empty, or the pattern too narrow.")
	}
	for _, m := range messages {
		if err := show(m); err != nil {
			return err
		}
	}
	return nil
}

func isHeartbeat(topic string) bool {
	_, contract, _, _ := uns.SplitTopic(topic)
	return contract == uns.ContractHeartbeat
}

func tailPattern(args []string) (uns.Pattern, error) {
	if len(args) == 0 {
		return uns.ParsePattern("**")
	}
	pattern, err := uns.ParsePattern(args[0])
	if err != nil || strings.HasPrefix(args[0], uns.Prefix) {
		return pattern, err
	}
	return uns.ParsePattern("**." + args[0])
}

// printMessage prints a value's own time, its topic, and the value or else the whole payload.
func (a *app) printMessage(m uns.Message) error {
	shown := m.Payload
	var fields map[string]json.RawMessage
	ms := audit.Timestamp(m.Payload)
	if ms != 0 && json.Unmarshal(m.Payload, &fields) == nil && len(fields) == 2 && fields["value"] != nil {
		shown = fields["value"]
	}
	_, err := fmt.Fprintf(a.stdout, "%s  %s  %s\n",
		localMS(cmp.Or(ms, m.Time.UnixMilli())), term.Safe(m.Topic), term.Safe(string(shown)))
	return err
}

func (a *app) printMessageJSON(m uns.Message) error {
	line := struct {
		Topic     string            `json:"topic"`
		Payload   any               `json:"payload"` // a string if it isn't JSON
		Headers   map[string]string `json:"headers"`
		Partition int32             `json:"partition"`
		Offset    int64             `json:"offset"`
		SentMS    int64             `json:"sent_ms"`
	}{m.Topic, string(m.Payload), map[string]string{}, m.Partition, m.Offset, m.Time.UnixMilli()}
	if json.Valid(m.Payload) {
		line.Payload = json.RawMessage(m.Payload)
	}
	for _, h := range m.Headers {
		line.Headers[h.Key] = string(h.Value)
	}
	out := json.NewEncoder(a.stdout)
	out.SetEscapeHTML(false)
	return out.Encode(line)
}

func localMS(ms int64) string { return time.UnixMilli(ms).Format("2006-01-02 15:04:05.000") }
