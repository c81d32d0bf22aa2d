package web

import (
	"maps"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/uabridge/uabridge/bridge/status"
)

// gapCauses have a count before their first gap: Prometheus sees no rise in a series that begins at 1.
var gapCauses = []string{
	"subscription_lost", "message_lost", "server_overflow", "not_polled", "undecodable",
	"spool_full", "spool_damaged", "rejected", "expired", "broker_lost",
}

func metricsHandler(bridge Bridge) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{bridge},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// A compressor would take more memory than the few kilobytes that it saves are worth.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
}

// collector makes every metric from one status, so that the bridge counts nothing twice.
type collector struct{ bridge Bridge }

// Describe sends nothing, since sources and flows come and go with a reload.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s, m := c.bridge.Status(), metrics{out: out}
	m.with("version", s.Version).with("location", s.Location).gauge("info", 1, "The version and the location.")
	m.gauge("collecting", bit(s.Collecting), "1 while the spool takes values.")
	m.gauge("delivering", bit(s.Delivering), "1 while the broker confirms what it is sent.")
	m.gauge("config_refused", bit(s.Config.Problem != ""), "1 if the last reload was refused.")
	for _, source := range s.Sources {
		m.with("source", source.Name).source(source)
	}
	m.spool(s.Spool)
	m.gauge("uns_connected", bit(s.UNS.Connected), "1 while the broker is in reach.")
	m.gauge("uns_unsafe", bit(s.UNS.Unsafe != ""), "1 if the broker is set up to lose confirmed messages.")
	m.counter("uns_delivered_values_total", s.UNS.Delivered, "Values that the broker confirmed.")
	m.counter("uns_sent_bytes_total", s.UNS.SentBytes, "Bytes sent to the broker.")
	m.gaps(s)
	for _, d := range s.Destinations {
		m.with("destination", d.Name).with("kind", d.Kind).destination(d)
	}
	m.exchange(s.Exchange)
}

func (m metrics) source(s status.Source) {
	m.gauge("source_connected", bit(s.Connected), "1 while the source is connected.")
	m.gauge("source_tags", float64(s.Tags), "Tags that are subscribed.")
	m.gauge("source_bad_tags", float64(s.BadTags), "Tags that aren't subscribed, or whose quality isn't Good.")
	m.counter("source_values_total", s.Values, "Values stored.")
	m.counter("source_repeats_total", s.Repeats, "Values that were stored before.")
	m.counter("source_shifted_values_total", s.Shifted, "Values moved to a later millisecond.")
	m.counter("source_jumped_back_values_total", s.JumpedBack, "Values older than the one before.")
	m.counter("source_connects_total", s.Connects, "Connections made.")
	m.gauge("source_history_tags", float64(s.Backfill.Tags), "Tags whose gaps are filled from the server's history.")
	m.gauge("source_backfilling", bit(s.Backfill.State != status.BackfillIdle), "1 while a gap is being filled, or waits for that.")
	m.counter("source_backfilled_values_total", s.Backfill.Values, "Values stored from the server's history.")
	m.counter("source_backfill_given_up_total", s.Backfill.GivenUp, "Times that a tag's history was given up on.")
	m.moment("source_last_value_timestamp_seconds", s.LastValueMS, "When the last value arrived.")
	m.moment("source_complete_from_timestamp_seconds", s.CompleteFromMS, "From when the UNS is complete, in the values' time.")
	m.moment("source_complete_until_timestamp_seconds", s.CompleteUntilMS, "Until when the UNS is complete, in the values' time.")
	m.moment("source_certificate_expiry_timestamp_seconds", s.CertificateExpiryMS, "When the server's certificate ends.")
	if s.Connected {
		m.gauge("source_clock_skew_seconds", s.SkewSeconds, "How far the server's clock is ahead of the bridge's.")
	}
	if s.Guarantee != nil {
		m.gauge("source_sampling_interval_seconds", float64(s.IntervalMS)/1000, "The slowest sampling that the server granted.")
		m.gauge("source_hold_seconds", s.Guarantee.HoldSeconds, "How long the bridge may be away without loss.")
	}
}

func (m metrics) spool(s status.Spool) {
	m.gauge("spool_backlog_values", float64(s.Backlog), "Values that wait for the broker.")
	m.gauge("spool_urgent_backlog_messages", float64(s.UrgentBacklog), "Records, requests, outcomes and gaps that wait.")
	m.gauge("spool_oldest_age_seconds", s.OldestAgeSeconds, "How long the oldest undelivered value has waited.")
	m.gauge("spool_bytes", float64(s.Bytes), "The spool's size.")
	m.gauge("spool_max_bytes", float64(s.MaxBytes), "The size past which the oldest values are deleted.")
	m.gauge("spool_disk_free_bytes", float64(s.FreeBytes), "Free space on the spool's disk.")
	m.gauge("spool_filling_up", bit(s.Warning != "" || s.Problem != ""), "1 if the spool is out of room, or soon will be.")
	m.gauge("spool_rejected_messages", float64(s.Rejected), "Messages set aside because the broker won't take them.")
	m.gauge("spool_unreadable_notifications", float64(s.Unreadable), "Notifications set aside undecoded.")
	m.gauge("spool_sync_seconds", s.SyncSeconds, "How long a sync to disk takes.")
	m.counter("spool_stored_values_total", s.Stored, "Values stored.")
	m.counter("spool_evicted_values_total", s.Evicted, "Values that were deleted before they were delivered.")
	m.counter("spool_syncs_total", s.Syncs, "Syncs to disk.")
	if s.CatchUpSeconds != nil {
		m.gauge("spool_catch_up_seconds", *s.CatchUpSeconds, "How long until the backlog is gone.")
	}
	if s.HoursLeft != nil {
		m.gauge("spool_time_left_seconds", *s.HoursLeft*3600, "How long the present rate could go on with no broker.")
	}
}

func (m metrics) destination(d status.Destination) {
	m.gauge("destination_delivering", bit(d.Connected), "1 while the destination confirms what it is sent.")
	m.gauge("destination_backlog_values", float64(d.Backlog), "Values that wait for it.")
	m.gauge("destination_urgent_backlog_messages", float64(d.UrgentBacklog), "Records, requests, outcomes and gaps that wait for it.")
	m.gauge("destination_oldest_age_seconds", d.OldestAgeSeconds, "How long its oldest undelivered value has waited.")
	m.gauge("destination_rejected_messages", float64(d.Rejected), "Messages set aside because it won't take them.")
	m.counter("destination_delivered_values_total", d.Delivered, "Values that it confirmed.")
	m.counter("destination_sent_bytes_total", d.SentBytes, "Bytes sent to it.")
	m.counter("destination_evicted_values_total", d.Evicted, "Values that were deleted before it had them.")
	m.gapCounts("destination_gaps_total", d.GapsByCause, "Losses announced to it.")
	if d.HoursLeft != nil {
		m.gauge("destination_time_left_seconds", *d.HoursLeft*3600, "How long the present rate could go on without it.")
	}
}

func (m metrics) gapCounts(name string, byCause map[string]int64, help string) {
	counts := map[string]int64{}
	for _, cause := range gapCauses {
		counts[cause] = 0
	}
	maps.Copy(counts, byCause)
	for cause, n := range counts {
		m.with("cause", cause).counter(name, n, help)
	}
}

func (m metrics) gaps(s status.Status) {
	m.gapCounts("gaps_total", s.GapsByCause, "Losses announced.")
	var last int64
	for _, gap := range s.Gaps {
		last = max(last, gap.AnnouncedMS)
	}
	m.moment("last_gap_timestamp_seconds", last, "When the last loss was announced.")
}

func (m metrics) exchange(x status.Exchange) {
	m.gauge("exchange_failing", bit(x.Problem != ""), "1 while replies, writes and calls are held up.")
	m.gauge("exchange_pending_messages", float64(x.Pending), "Messages that a record, request, write or call isn't done with.")
	m.gauge("exchange_keys", float64(x.Keys), "Keys that calls remember.")
	for _, a := range x.SetAside {
		f := m.with("kind", a.Kind).with("source", a.Source).with("name", a.Name).with("result", a.Result)
		f.gauge("flow_set_aside_messages", float64(a.Count), "Messages that a flow has set aside, until they are retried or cleared.")
	}
	for _, flow := range x.Flows {
		f := m.with("kind", flow.Kind).with("source", flow.Source).with("name", flow.Name)
		f.gauge("flow_failing", bit(flow.Problem != ""), "1 while a record, request, write or call has a problem.")
		f.gauge("flow_pending_seconds", flow.PendingSeconds, "Age of a flow's oldest pending message.")
		f.counter("flow_declined_total", flow.Declined, "Answers that were a no.")
		for result, n := range flow.Results {
			f.with("result", result).counter("flow_outcomes_total", n, "Outcomes of a record, request, write or call.")
		}
	}
}

// metrics sends samples that share their labels.
type metrics struct {
	out           chan<- prometheus.Metric
	labels, texts []string
}

func (m metrics) with(label, text string) metrics {
	return metrics{m.out, append(slices.Clip(m.labels), label), append(slices.Clip(m.texts), text)}
}

func (m metrics) gauge(name string, value float64, help string) {
	m.send(name, prometheus.GaugeValue, value, help)
}

func (m metrics) counter(name string, value int64, help string) {
	m.send(name, prometheus.CounterValue, float64(value), help)
}

// moment leaves out "never", which an alert would take for 1970.
func (m metrics) moment(name string, ms int64, help string) {
	if ms != 0 {
		m.gauge(name, float64(ms)/1000, help)
	}
}

func (m metrics) send(name string, kind prometheus.ValueType, value float64, help string) {
	desc := prometheus.NewDesc("uabridge_"+name, help, m.labels, nil)
	metric, err := prometheus.NewConstMetric(desc, kind, value, m.texts...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	m.out <- metric
}

func bit(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
