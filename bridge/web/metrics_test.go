package web

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/uabridge/uabridge/bridge/config"

	"github.com/uabridge/uabridge/bridge/status"
)

func scrape(t *testing.T, p *plant) answer {
	t.Helper()
	return send(t, serve(t, config.HTTP{}, Options{Bridge: p}), "GET /metrics")
}

func metricNames(text string) []string {
	names := regexp.MustCompile(`\buabridge_[a-z_]+`).FindAllString(text, -1)
	slices.Sort(names)
	return slices.Compact(names)
}

func namesInFile(t *testing.T, path string) []string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	names := metricNames(string(text))
	if len(names) == 0 {
		t.Fatalf("%s names no metric", path)
	}
	return names
}

func TestMetricsFollowTheStatus(t *testing.T) {
	p := newPlant(10)
	p.status.Delivering, p.status.Sources[1].Connected = false, false
	got := scrape(t, p)
	for _, line := range []string{
		`uabridge_info{location="acme.cologne.press",version="1.2.3"} 1`, "uabridge_collecting 1", "uabridge_delivering 0",
		`uabridge_source_connected{source="line1"} 1`, `uabridge_source_connected{source="line2"} 0`,
		`uabridge_source_shifted_values_total{source="line1"} 12`, `uabridge_source_clock_skew_seconds{source="line1"} -4.2`,
		`uabridge_source_complete_until_timestamp_seconds{source="line1"} 1.7900000005e+09`, "uabridge_spool_catch_up_seconds 190",
		"uabridge_spool_backlog_values 140", "uabridge_spool_time_left_seconds 63000",
		`uabridge_gaps_total{cause="server_overflow"} 1`, `uabridge_gaps_total{cause="spool_full"} 0`,
		`uabridge_flow_outcomes_total{kind="write",name="oven.temperature",result="refused",source="line1"} 1`,
	} {
		got.want(t, 200, "\n"+line+"\n")
	}
	if strings.Contains(got.body, "motor") {
		t.Error("a metric names a tag")
	}
	if problems, err := promlint.New(strings.NewReader(got.body)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("against Prometheus's conventions: %v, %v", problems, err)
	}
}

func TestWhatIsUnknownHasNoMetric(t *testing.T) {
	p := newPlant(0)
	p.status.Gaps, p.status.Spool.HoursLeft, p.status.Sources = nil, nil, p.status.Sources[:1]
	p.status.Sources[0].Guarantee, p.status.Sources[0].CertificateExpiryMS, p.status.Sources[0].Connected = nil, 0, false
	p.status.Sources[0].CompleteUntilMS, p.status.Spool.CatchUpSeconds, p.status.Destinations[0].HoursLeft = 0, nil, nil
	got := scrape(t, p)
	got.want(t, 200, "uabridge_source_connected")
	if unknown := regexp.MustCompile(`last_gap|skew|time_left|hold_seconds|certificate_expiry|complete_until|catch_up`).FindString(got.body); unknown != "" {
		t.Errorf("there is a metric for %s", unknown)
	}
}

func TestAlertsAndManualNameTheMetricsThatExist(t *testing.T) {
	p := newPlant(0)
	p.status.Exchange.SetAside = []status.SetAside{{Kind: "call", Name: "mes", Result: "refused", Count: 1}}
	served := metricNames(scrape(t, p).body)
	for _, name := range namesInFile(t, "../../configs/alerts.yml") {
		if !slices.Contains(served, name) {
			t.Errorf("an alert reads %s, which isn't served", name)
		}
	}
	if documented := namesInFile(t, "../../docs/monitoring.md"); !slices.Equal(documented, served) {
		t.Errorf("the manual has\n%v\nand the bridge serves\n%v", documented, served)
	}
}
