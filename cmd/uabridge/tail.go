package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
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
		where  unsFlags
		since  ageFlag
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "tail [PATTERN]",
		Short: "Print the UNS live, each value once",
		Long: `Print the UNS live, each value once, until Ctrl-C.

In PATTERN, * stands for any characters within one part of a topic, and ** for any number of parts.
A pattern that doesn't start with umh.v1 is matched against the end of the topic.`,
		Example: `  uabridge tail
  uabridge tail oven.temperature --since 10m
  uabridge tail '_gap.*' --since 7d --json
  uabridge tail 'umh.v1.acme.*.press.**' --brokers umh.example:9092`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			pattern, err := tailPattern(args)
			if err != nil {
				return cli.Usage(err)
			}
			options, err := where.options(app)
			if err != nil {
				return err
			}
			show := app.printMessage
			if asJSON {
				show = app.printMessageJSON
			}
			var repeats audit.Repeats
			from := time.Now().Add(-time.Duration(since))
			err = uns.Read(cmd.Context(), options, from, time.Time{}, func(m uns.Message) error {
				if !pattern.Match(m.Topic) || repeats.Seen(m) {
					return nil
				}
				return show(m)
			})
			if errors.Is(err, cmd.Context().Err()) {
				return nil
			}
			return err
		},
	}
	where.add(cmd)
	cmd.Flags().Var(&since, "since", "begin with what was sent this long ago, such as 10m or 2d")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line, with the headers")
	return cmd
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

// unsFlags say which UNS tail and audit read.
type unsFlags struct {
	brokers []string
	topic   string
}

func (f *unsFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&f.brokers, "brokers", nil,
		"read from `HOST:PORT`; with -c, that file's TLS and login are used, and otherwise no file is read")
	cmd.Flags().StringVar(&f.topic, "topic", "", "the Kafka `TOPIC` (default the configuration's, or umh.messages)")
}

func (f *unsFlags) options(app *app) (uns.Options, error) {
	var options uns.Options
	if len(f.brokers) == 0 || app.configPath != "" {
		cfg, err := app.config()
		if err != nil {
			return options, err
		}
		options = cfg.UNS.Options()
	}
	if len(f.brokers) > 0 {
		options.Brokers = f.brokers
	}
	options.Topic, options.Log = cmp.Or(f.topic, options.Topic), app.log
	return options, nil
}

// ageFlag is a duration that can also be written in days.
type ageFlag time.Duration

func (f *ageFlag) Type() string { return "duration" }

func (f *ageFlag) String() string {
	if *f == 0 {
		return "0"
	}
	return time.Duration(*f).String()
}

func (f *ageFlag) Set(text string) error {
	if number, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseFloat(number, 64); err == nil {
			text = fmt.Sprintf("%fh", days*24)
		}
	}
	age, err := time.ParseDuration(text)
	if err != nil || age < 0 {
		return errors.New("write a length of time, such as 90s, 10m, 6h or 2d")
	}
	*f = ageFlag(age)
	return nil
}
