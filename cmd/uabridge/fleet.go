package main

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/fleet"
)

func init() { commands = append(commands, fleetCommand) }

func fleetCommand(app *app) *cobra.Command {
	var where unsFlags
	cmd := &cobra.Command{
		Use:   "fleet [LOCATION…]",
		Short: "Show the last heartbeat of every source of every bridge",
		Long: `Reads only heartbeats, from Kafka or MQTT, and lists the worst sources first. With locations it
lists those and what is below them.

The exit status is 1 if a source is silent for three heartbeats or has a problem, or if there is none.`,
		Example: `  uabridge fleet --brokers umh.example:9092
  uabridge fleet --brokers mqtt://broker.example:1883 acme.cologne
  uabridge fleet --brokers umh.example:9092 --listen :8481`,
	}
	where.add(cmd)
	destination := cmd.Flags().String("destination", "", "read the configuration's destination of this `NAME` (default the first)")
	listen := cmd.Flags().String("listen", "", "keep running, and serve Prometheus metrics at `HOST:PORT`")
	asJSON := cmd.Flags().Bool("json", false, "print the report as JSON")
	cmd.MarkFlagsMutuallyExclusive("listen", "json")
	cmd.RunE = func(cmd *cobra.Command, locations []string) (err error) {
		f := fleet.Fleet{Below: locations}
		if f.Broker, err = where.fleetBroker(app, *destination); err != nil {
			return err
		}
		if *listen != "" {
			listener, err := net.Listen("tcp", *listen)
			if err != nil {
				return cli.Usage(fmt.Errorf("--listen takes a free HOST:PORT, such as :8481: %w", err))
			}
			return f.Serve(cmd.Context(), listener, 10*time.Second, app.log)
		}
		report, err := f.Read(cmd.Context())
		if err != nil {
			return err
		}
		return app.printReport(report, report.OK, *asJSON)
	}
	return cmd
}

func (f *unsFlags) fleetBroker(app *app, destination string) (fleet.Broker, error) {
	broker, isMQTT, err := f.mqttOptions(app, destination)
	if isMQTT && f.topic != "" {
		err = cli.Usage(errors.New("--topic is for Kafka"))
	}
	if isMQTT || err != nil {
		return fleet.MQTT(broker), err
	}
	options, err := f.options(app)
	return fleet.Kafka(options), err
}
