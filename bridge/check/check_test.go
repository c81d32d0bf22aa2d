package check

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/kafka"
)

func TestTheGuaranteeIsWhatTheServerDoes(t *testing.T) {
	const full = "no loss if the bridge is away for up to 120 s"
	for name, c := range map[string]struct {
		server   sim.Options
		sentence string
		level    Level
		finding  string
	}{
		"generous":     {sim.Options{}, full, OK, "reactivated, and the unacknowledged notification came again"},
		"one session":  {sim.Options{MaxSessions: 1, MaxItems: 2}, full, OK, "reactivated"},
		"short queues": {sim.Options{MaxQueueSize: 100}, "away for up to 10 s", Warning, "the queues last less"},
		"impatient":    {sim.Options{MaxSessionTimeout: 20 * time.Second}, "away for up to 20 s", Warning, "waits less"},
		"durable":      {sim.Options{Durable: true, MaxSessionTimeout: 20 * time.Second}, full, OK, "durable"},
		"queue of one": {sim.Options{MaxQueueSize: 1}, "keeps only each tag's newest value", Warning, "queue of one"},
		"no retransmission": {
			sim.Options{Faults: sim.Faults{NoRetransmission: true}}, "can't send a notification again", Warning, "was lost",
		},
		"lists notifications that it won't republish": {
			sim.Options{Faults: sim.Faults{Republish: sim.RepublishEmpty}}, "can't send a notification again", Warning, "was lost",
		},
		"transfers to no anonymous user": {sim.Options{Faults: sim.Faults{RefuseReactivation: true}}, "can't resume", Warning, "neither"},
		"resumes nothing": {
			sim.Options{Faults: sim.Faults{RefuseReactivation: true, Transfer: sim.TransferUnsupported}},
			"can't resume", Warning, "neither",
		},
		"one session that it won't reactivate": {
			sim.Options{MaxSessions: 1, Faults: sim.Faults{RefuseReactivation: true}}, "not confirmed", Warning, "no session free",
		},
		"slow clock": {sim.Options{Faults: sim.Faults{ClockSkew: -3*time.Hour - time.Minute}}, full, Warning, "3 hours behind"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.server)
			r := s.check(wholeOven)
			if !r.OK || !strings.Contains(r.Summary[0], c.sentence) {
				t.Errorf("want %q, got %s", c.sentence, show(r))
			}
			expect(t, r, c.level, c.finding)
			if stats := s.plant.Stats(); stats.Sessions+len(stats.Subscriptions)+stats.Requests["Write"] != 0 {
				t.Errorf("the check left something behind, or wrote: %+v", stats)
			}
		})
	}
}

func TestATransferCountsWhereReactivationIsRefused(t *testing.T) {
	s := newSite(t, sim.Options{Users: map[string]string{"bridge": "p"}, Faults: sim.Faults{RefuseReactivation: true}})
	r := s.check(wholeOven + "    username: bridge\n    password: p\n")
	expect(t, r, OK, "transferred to a new session, and the unacknowledged notification came again")
	if stats := s.plant.Stats(); !strings.Contains(r.Summary[0], "no loss") || stats.Sessions+len(stats.Subscriptions) != 0 {
		t.Errorf("%+v, %s", stats, show(r))
	}
}

func TestAServerThatHangsUpOnATransferResumesNothing(t *testing.T) {
	s := newSite(t, sim.Options{Faults: sim.Faults{RefuseReactivation: true, Transfer: sim.TransferHangsUp}})
	if r := s.check(wholeOven); !strings.Contains(r.Summary[0], "can't resume") || len(s.plant.Stats().Subscriptions) != 0 {
		t.Errorf("%+v, %s", s.plant.Stats(), show(r))
	}
}

func TestAnInterruptLeavesNoSession(t *testing.T) {
	for _, at := range []struct {
		service string
		nth     int32
	}{{"CreateMonitoredItems", 1}, {"CreateMonitoredItems", 2}, {"ActivateSession", 3}, {"ActivateSession", 4}, {"Republish", 1}} {
		t.Run(fmt.Sprint(at), func(t *testing.T) {
			s := newSite(t, sim.Options{})
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			var seen atomic.Int32
			s.plant.OnRequest(func(service string) {
				if service == at.service && seen.Add(1) == at.nth {
					interrupt()
				}
			})
			(&checker{cfg: s.config(wholeOven), span: time.Millisecond}).run(ctx)
			if ctx.Err() == nil {
				t.Fatal("the check never came that far")
			}
			wait.Until(t, "the sessions to end", func() bool { return s.plant.Stats().Sessions == 0 })
		})
	}
}

func TestEachFaultyTagGetsItsLine(t *testing.T) {
	s := newSite(t, sim.Options{}, sim.Node{ID: "Broken", Value: 1.0}, sim.Node{ID: "nsu=urn:plant;i=7", Name: "Seven", Value: 7})
	must(t, s.plant.SetAt("Broken", 1.0, time.Time{}, sim.BadSensorFailure))
	r := s.check(`    tags:
      - node: ns=2;s=Oven.Temperatur
      - node: ns=2;s=Ofen.Pressure
      - node: ns=1;s=Oven.Pressure
      - node: ns=2;i=8
      - node: ns=2;s=Oven
      - node: ns=2;s=Broken
      - {node: ns=2;i=7, name: Pressure}
      - folder: ns=2;s=Oven
`)
	expect(t, r, Problem, "yaml:9: ", "did you mean nsu=urn:plant;s=Oven.Temperature")
	expect(t, r, Problem, "yaml:10: ", "did you mean nsu=urn:plant;s=Oven.Pressure")
	expect(t, r, Problem, "yaml:11: ", "did you mean nsu=urn:plant;s=Oven.Pressure")
	expect(t, r, Problem, "yaml:12: ", "look for it with `uabridge browse line1`")
	expect(t, r, Problem, "yaml:13: ", "write `folder`")
	expect(t, r, Warning, "yaml:14: ", "BadSensorFailure")
	expect(t, r, Problem, "yaml:16: ", "share the name Pressure", "yaml:15")
	expect(t, r, OK, "2 tags subscribed")
	if r.OK || len(findings(r, Problem)) != 6 {
		t.Errorf("%s", show(r))
	}
}

func TestTagsThatDontFitAreNamed(t *testing.T) {
	r := newSite(t, sim.Options{MaxItems: 1}).check(wholeOven)
	expect(t, r, Problem, "yaml:8: ", "no room for Temperature")
}

func TestHandshakesAndWritesAreCheckedWithoutWriting(t *testing.T) {
	s := newSite(t, sim.Options{MaxNodesPerRead: 5},
		sim.Node{ID: "Ask", Value: false}, sim.Node{ID: "AskAck", Value: false}, sim.Node{ID: "Ready", Value: int32(0)},
		sim.Node{ID: "Part", Value: "", ReadOnly: true}, sim.Node{ID: "Echo", Value: "", ReadOnly: true})
	const request = `    requests:
      - name: release
        trigger: ns=2;s=Ask
        confirm: ns=2;s=AskAck
        fields: {part: ns=2;s=Part}
        key: [part]
`
	r := s.check(request)
	if expect(t, r, OK, "3 nodes of handshakes"); !r.OK || r.Parts[1].Guarantee == nil {
		t.Errorf("%s", show(r))
	}
	r = s.check(request + `        reply: {fields: {part: ns=2;s=Echo}, ready: ns=2;s=Ready}
    writes:
      - {from: umh.v1.acme.line1._setpoint.a, node: ns=2;s=Oven.Presure, max_age: 1m}
      - {from: umh.v1.acme.line1._setpoint.b, node: ns=2;s=Oven, max_age: 1m}
`)
	expect(t, r, Problem, "yaml:9: ", "the ready of release", "Int32: name a Boolean")
	expect(t, r, Problem, "yaml:9: ", "the reply field part", "read-only")
	expect(t, r, Problem, "yaml:16: ", "did you mean nsu=urn:plant;s=Oven.Pressure")
	expect(t, r, Problem, "yaml:17: ", "not a variable")
	if len(findings(r, Problem)) != 4 || s.plant.Stats().Requests["Write"] != 0 {
		t.Errorf("%s", show(r))
	}
}

func TestACallIsOnlyDialled(t *testing.T) {
	s := newSite(t, sim.Options{})
	handler := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") })
	plain, secured := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer plain.Close()
	defer secured.Close()
	r := s.check(wholeOven + fmt.Sprintf(`calls:
  - {name: a, from: umh.v1.acme.line1._request.a, url: '%s/release?token=secret'}
  - {name: b, from: umh.v1.acme.line1._request.b, url: '%s/release?token=secret'}
`, plain.URL, secured.URL))
	expect(t, r, OK, plain.Listener.Addr().String(), "nothing was posted")
	expect(t, r, Problem, "yaml:11: ", "unknown authority")
	if strings.Contains(string(show(r)), "secret") {
		t.Errorf("the URL is shown: %s", show(r))
	}
}

func TestReadingTheTopicIsNeededOnlyByWhatConsumes(t *testing.T) {
	s := newSite(t, sim.Options{})
	login := uns.SASL{Mechanism: "plain", Username: "bridge", Password: "p"}
	b, err := broker.Start(broker.Options{Partitions: 1, Users: []broker.User{{SASL: login, Allowed: []string{"Write", "Describe"}}}})
	must(t, err)
	defer b.Close()
	s.broker = b
	for rest, level := range map[string]Level{
		wholeOven: Note,
		"    writes: [{from: umh.v1.acme.line1._setpoint.a, node: ns=2;s=Oven.Pressure, max_age: 1m}]": Problem,
	} {
		cfg, part := s.config(rest), &Part{}
		cfg.UNS.SASL = login
		tryBroker(t.Context(), part, cfg)
		expect(t, newReport(part), level, "may not read")
	}
}

func TestNothingIsChanged(t *testing.T) {
	s := newSite(t, sim.Options{})
	r := s.check(wholeOven)
	expect(t, r, OK, "the topic doesn't exist yet")
	if files, err := os.ReadDir(s.dir); err != nil || len(files) != 0 {
		t.Errorf("files were left: %v, %v", files, err)
	}
	if report, err := kafka.Inspect(t.Context(), s.broker.Options()); err != nil || report.TopicExists {
		t.Errorf("the topic was created: %+v, %v", report, err)
	}
}

func TestMakingOurCertificateIsSaid(t *testing.T) {
	s := newSite(t, sim.Options{Security: []string{"Basic256Sha256"}})
	cfg := s.config(wholeOven)
	cfg.Sources[0].Security = ""
	shown, err := opcua.ServerCertificate(t.Context(), cfg.Sources[0].Options())
	must(t, err)
	cfg.Sources[0].Fingerprint = shown.SHA1
	r := (&checker{cfg: cfg, span: time.Millisecond}).run(t.Context())
	expect(t, r, Note, "no client certificate, so one was made")
	expect(t, r, OK, "reactivated")
	var files []string
	must(t, filepath.WalkDir(s.dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, entry.Name())
		}
		return err
	}))
	if fmt.Sprint(files) != "[own.pem]" {
		t.Errorf("files: %v", files)
	}
}

func TestSourcesAreTriedSideBySide(t *testing.T) {
	s := newSite(t, sim.Options{})
	var arrived atomic.Int32
	both := make(chan struct{})
	s.plant.OnRequest(func(service string) {
		if service != "CreateSession" {
			return
		}
		if arrived.Add(1) == 2 {
			close(both)
		}
		select {
		case <-both:
		case <-time.After(20 * time.Second):
			t.Error("one source waited for the other")
		}
	})
	r := s.check(wholeOven + "  - name: line2\n    endpoint: " + s.plant.Endpoint() + "\n    security: none\n" + wholeOven)
	if !r.OK || !strings.HasPrefix(r.Summary[1], "line2: no loss") {
		t.Errorf("%s", show(r))
	}
}

func TestFirstValuesDontCountTowardsTheRate(t *testing.T) {
	s := newSite(t, sim.Options{})
	if r := s.check(wholeOven); !strings.HasPrefix(r.Summary[1], "no value changed; the spool holds about") {
		t.Errorf("%s", show(r))
	}
}

func TestChangesCountTowardsTheRate(t *testing.T) {
	s := newSite(t, sim.Options{})
	var n atomic.Int32
	s.plant.OnRequest(func(service string) {
		if service == "Publish" {
			_ = s.plant.Set("Oven.Pressure", float64(n.Add(1)))
		}
	})
	if r := Run(t.Context(), s.config(wholeOven)); !strings.Contains(r.Summary[1], "at this rate") {
		t.Errorf("%s", show(r))
	}
}

func TestRetentionFollowsFromTheRate(t *testing.T) {
	for want, watched := range map[string]opcua.Watched{
		"about 12 days at this rate (100 values a second)": {Values: 200, Span: 2 * time.Second},
		"about 5 hours at this rate (100 values a second)": {Values: 200, TextBytes: 200_000, Span: 2 * time.Second},
		"about 124 days if every tag changes":              {Status: map[string]opcua.Status{"a": 0}, Span: time.Second},
	} {
		items := []opcua.Item{{Key: "a", Interval: 100 * time.Millisecond}}
		if got := measure(items, watched).retention(2 << 30); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWearFollowsFromTheRateAndTheDelayThatTheQueuesAllow(t *testing.T) {
	for _, c := range []struct {
		delay, queue time.Duration
		want         string
	}{
		{0, time.Minute, "4.5 GB a day at this rate; `delay: 1s` on a source saves flash"},
		{time.Second, time.Minute, "1.3 GB a day at this rate"},
		{10 * time.Second, 2 * time.Second, "1.3 GB a day at this rate"},
	} {
		l := measure(nil, opcua.Watched{Values: 200, Span: 2 * time.Second})
		l.syncs = l.notifications(opcua.Report{Publishing: 100 * time.Millisecond, QueueTime: c.queue}, config.Source{Delay: c.delay})
		if got := l.wear(); !strings.HasSuffix(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
