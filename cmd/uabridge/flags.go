package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/uns"
)

// unsFlags say which UNS tail, audit and fleet read.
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
		if options = cfg.UNS.Options(); len(options.Brokers)+len(f.brokers) == 0 {
			return options, fmt.Errorf("this reads Kafka's log, and %s has no uns: name a Kafka broker with --brokers", cfg.Path)
		}
	}
	if len(f.brokers) > 0 {
		options.Brokers = f.brokers
	}
	options.Topic, options.Log = cmp.Or(f.topic, options.Topic), app.log
	return options, nil
}
