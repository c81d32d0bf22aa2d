package bridge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/deliver"
	"github.com/uabridge/uabridge/opcua/term"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/kafka"
	"github.com/uabridge/uabridge/uns/mqtt"
)

// Sent is what Send did for one destination.
type Sent struct {
	Destination string `json:"destination"`
	Delivered   int64  `json:"delivered"` // values
	Left        int64  `json:"left"`      // values, records and gaps that are still in the folder
	Problem     string `json:"problem"`
}

// SendReport is what Send did.
type SendReport struct {
	OK           bool   `json:"ok"`
	Destinations []Sent `json:"destinations"`
	// Refreshed says that the bridge which runs on this configuration will send its current values again.
	Refreshed bool `json:"refreshed"`
}

// Print writes a line for each destination.
func (r SendReport) Print(w io.Writer) (err error) {
	text := ""
	for _, s := range r.Destinations {
		if text += fmt.Sprintf("%s: %d values delivered, %d messages left.", s.Destination, s.Delivered, s.Left); s.Problem != "" {
			text += " " + s.Problem
		}
		text += "\n"
	}
	if r.Refreshed {
		text += "The running bridge sends its current values again, behind these.\n"
	}
	_, err = io.WriteString(w, term.SafeLines(text))
	return err
}

// Send delivers the backlog of a dead box's data folder, marked late, to the destinations of cfg.
// It touches no server and posts no call. An empty dataDir is that of cfg.
func Send(ctx context.Context, cfg *config.Config, dataDir string, log zerolog.Logger) (report SendReport, err error) {
	dead := *cfg
	dead.Spool.MaxSize = 1 << 50 // a smaller limit than the dead box had would delete values
	if dataDir != "" {
		dead.DataDir = dataDir
	}
	if _, err := os.Stat(dead.SpoolDir()); err != nil {
		return report, fmt.Errorf("there is no spool to be sent: %w. Give --data-dir the folder that holds `spool`", err)
	}
	sp, err := openSpool(&dead, Options{Log: log})
	if errors.Is(err, spool.ErrLocked) {
		return report, fmt.Errorf("a running bridge has %s, and sends it itself. Name the dead box's folder with --data-dir", dead.DataDir)
	} else if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, sp.Close()) }()
	if err := checkSameBridge(&dead, sp); err != nil {
		return report, err
	}
	report.OK = true
	for _, reader := range sp.Readers() {
		sent := sendReader(ctx, &dead, sp, reader, log)
		report.Destinations, report.OK = append(report.Destinations, sent), report.OK && sent.Problem == ""
	}
	if conn, err := net.Dial("unix", controlPath(cfg)); err == nil {
		report.Refreshed = askBridge(ctx, conn, "copy", io.Discard) == nil
	}
	return report, nil
}

// checkSameBridge keeps one plant's values and gaps from going to another's brokers and locations.
func checkSameBridge(cfg *config.Config, sp *spool.Spool) error {
	locations, other := map[string]bool{}, ""
	for _, source := range cfg.Sources {
		for _, location := range cfg.Locations(source) {
			locations[location] = true
		}
	}
	sp.EachLatest(func(t spool.Topic, _ spool.Latest) bool {
		if other = t.Location; locations[other] {
			other = ""
		}
		return other != ""
	})
	if other != "" {
		return fmt.Errorf("%s holds the values of %s, which %s doesn't have: name the dead box's configuration with -c", cfg.DataDir, other, cfg.Path)
	}
	return nil
}

func sendReader(ctx context.Context, cfg *config.Config, sp *spool.Spool, name string, log zerolog.Logger) Sent {
	sent, reader, destinations := Sent{Destination: name}, sp.Reader(name), cfg.Destinations()
	whyLeft := "The configuration has no such destination: add it, and run this again."
	if at := slices.IndexFunc(destinations, func(to config.Destination) bool { return to.Reader() == name }); at >= 0 {
		to := destinations[at]
		sent.Destination = to.Name
		whyLeft = "Sparkplug takes history only from the live edge node. Save it with: uabridge spool export --destination " + to.Name
		if to.Kind != config.KindSparkplug {
			whyLeft = "The broker rejected them. See why with: uabridge spool export"
			log := log.With().Str("destination", to.Name).Logger()
			log.Info().Int64("values", reader.Stats().Backlog).Msg("sending the backlog")
			d := deliver.New(sp, reader, log)
			if err := d.Drain(ctx, deliver.Options{Config: cfg, To: to, Destination: secondConnection(to, log)}); err != nil {
				sent.Problem = "Run this again, and it goes on from there. It stopped because: " + err.Error()
			}
			link, _ := d.Status()
			sent.Delivered = link.Delivered
		}
	}
	stats := reader.Stats()
	if sent.Left = stats.Backlog + stats.UrgentBacklog + stats.Rejected; sent.Left > 0 && sent.Problem == "" {
		sent.Problem = whyLeft
	}
	return sent
}

// secondConnection reaches a Kafka or MQTT destination beside the bridge that may be running.
func secondConnection(to config.Destination, log zerolog.Logger) uns.Destination {
	if to.Kind == config.KindUNS {
		options := to.UNS.Options()
		options.Log = log
		return kafka.New(options, to.UNS.MaxRate)
	}
	to.Broker.ClientID, to.Broker.Log = "", log // the configured id would throw the spare out
	return mqtt.New(to.Broker)
}
