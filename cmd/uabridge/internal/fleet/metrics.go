package fleet

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/verdict"
)

// Serve answers /metrics until ctx ends, and reads the broker at an interval. While that fails the
// last report stands, so that the broker's outage doesn't look like that of every box.
func (f *Fleet) Serve(ctx context.Context, listener net.Listener, every time.Duration, log zerolog.Logger) error {
	c, registry, routes := &collector{}, prometheus.NewRegistry(), http.NewServeMux()
	registry.MustRegister(c)
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	server := &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	log.Info().Stringer("address", listener.Addr()).Msg("serving the fleet at /metrics")
	for failing := false; ; {
		report, err := f.Read(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil && !failing:
			log.Warn().Msg("can't read the heartbeats: " + err.Error())
		case err == nil && failing:
			log.Info().Msg("reading the heartbeats again")
		}
		failing = err != nil
		c.set(report, !failing)
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return err
		case <-time.After(every):
		}
	}
}

type collector struct {
	mu     sync.Mutex
	report Report
	up     bool
}

func (c *collector) set(report Report, up bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.up = up; up {
		c.report = report
	}
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("uabridge_fleet_"+name, help, labels, nil)
}

var (
	upMetric        = describe("up", "1 if the last reading of the heartbeats worked.")
	sourcesMetric   = describe("sources", "Sources that have a heartbeat.")
	infoMetric      = describe("info", "The source's box.", "location", "host", "version")
	aliveMetric     = describe("alive", "0 after three heartbeats in a row haven't come.", "location")
	connectedMetric = describe("connected", "1 if the source's server was connected.", "location")
	levelMetric     = describe("level", "The verdict on the source's bridge: 0 ok, 1 warning, 2 problem.", "location")
	backlogMetric   = describe("backlog_values", "Values that wait in the source's bridge.", "location")
	catchUpMetric   = describe("catch_up_seconds", "How long the backlog will take, while it is shrinking.", "location")
	seenMetric      = describe("last_heartbeat_timestamp_seconds", "The source's last sign of life.", "location")
	completeMetric  = describe("complete_until_timestamp_seconds", "Until when the source is complete, in the values' time.", "location")
)

var (
	levels = map[string]float64{string(verdict.Warning): 1, string(verdict.Problem): 2}
	bits   = map[bool]float64{true: 1}
)

// Describe sends nothing, since sources come and go.
func (*collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	report, up := c.report, c.up
	c.mu.Unlock()
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	gauge(upMetric, bits[up])
	gauge(sourcesMetric, float64(len(report.Sources)))
	for _, s := range report.Sources {
		gauge(infoMetric, 1, s.Location, s.Host, s.Version)
		gauge(aliveMetric, bits[s.Alive], s.Location)
		gauge(connectedMetric, bits[s.Connected], s.Location)
		gauge(levelMetric, levels[s.Level], s.Location)
		gauge(backlogMetric, float64(s.Backlog), s.Location)
		gauge(seenMetric, float64(s.SeenMS)/1000, s.Location)
		if s.CatchUpS != nil {
			gauge(catchUpMetric, float64(*s.CatchUpS), s.Location)
		}
		if s.CompleteUntilMS != nil {
			gauge(completeMetric, float64(*s.CompleteUntilMS)/1000, s.Location)
		}
	}
}
