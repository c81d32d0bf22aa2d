package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/mqtt"
)

// A readUNS visits messages: what a broker holds, or else what comes until ctx ends.
type readUNS func(ctx context.Context, visit func(uns.Message) error) error

// tailSource returns the way to read the destination of that name, or the first. With last it reads what that holds.
func (f *unsFlags) tailSource(app *app, name string, since time.Duration, last bool) (readUNS, error) {
	broker, isMQTT, err := f.mqttOptions(app, name)
	switch filters := []string{mqtt.Everything}; {
	case err != nil:
		return nil, err
	case !isMQTT:
	case since > 0 || f.topic != "":
		return nil, cli.Usage(errors.New("--since and --topic are for Kafka: an MQTT broker keeps only current values, which --last prints"))
	case last:
		return func(ctx context.Context, visit func(uns.Message) error) error {
			return mqtt.Retained(ctx, broker, filters, visit)
		}, nil
	default:
		return func(ctx context.Context, visit func(uns.Message) error) error {
			return mqtt.Read(ctx, broker, filters, visit)
		}, nil
	}
	options, err := f.options(app)
	from, until := time.Now().Add(-since), time.Time{}
	if last {
		if until = logEnd; since == 0 {
			from = time.Time{}
		}
	}
	return func(ctx context.Context, visit func(uns.Message) error) error {
		return uns.Read(ctx, options, from, until, visit)
	}, err
}

// mqttOptions reports whether the flags and the configuration mean an MQTT broker.
func (f *unsFlags) mqttOptions(app *app, name string) (o mqtt.Options, isMQTT bool, err error) {
	if len(f.brokers) > 0 {
		if name != "" {
			return o, false, cli.Usage(errors.New("give either --brokers or --destination"))
		}
		if !strings.Contains(f.brokers[0], "://") {
			return o, false, nil
		}
		if o, err = config.ParseBroker(f.brokers[0]); err != nil {
			return o, false, cli.Usage(fmt.Errorf("--brokers: for Kafka write HOST:PORT, and for MQTT %w", err))
		}
		if app.configPath == "" {
			return o, true, nil
		}
	}
	cfg, err := app.config()
	if err != nil {
		return o, false, err
	}
	if o.Address != "" { // a login goes only to the broker that it is for
		for _, to := range cfg.Brokers {
			if to.Broker.Address == o.Address {
				return to.Broker, true, nil
			}
		}
		return o, true, nil
	}
	to, err := cfg.Destination(name)
	if err == nil && to.Kind == config.KindSparkplug {
		err = fmt.Errorf("%s is Sparkplug, whose messages only a host that has seen their births can read: watch it there, or with: uabridge status", to.Name)
	}
	if err != nil {
		return o, false, cli.Usage(err)
	}
	return to.Broker, to.Kind == config.KindMQTT, nil
}
