package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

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

// timeFlag is a date, with a time of day and a zone if the user likes.
type timeFlag struct{ time.Time }

func (f *timeFlag) Type() string { return "time" }

func (f *timeFlag) String() string {
	if f.IsZero() {
		return ""
	}
	return f.Format(time.RFC3339)
}

func (f *timeFlag) Set(text string) error {
	text = strings.Replace(strings.TrimSpace(text), " ", "T", 1)
	for _, clock := range []string{"", "T15:04", "T15:04:05", "T15:04Z07:00", "T15:04:05Z07:00"} {
		if parsed, err := time.ParseInLocation(time.DateOnly+clock, text, time.Local); err == nil {
			f.Time = parsed
			return nil
		}
	}
	return errors.New("write a time such as 2026-03-02, '2026-03-02 06:00' or 2026-03-02T06:00:00Z")
}
