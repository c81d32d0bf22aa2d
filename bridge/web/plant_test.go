package web

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
)

// plant is a Bridge and a Demo whose state a test sets, since no real bridge can be put into every
// state at will.
type plant struct {
	mu        sync.Mutex
	status    status.Status
	tags      []status.Tag
	day       status.Day
	demo      DemoState
	presses   []string
	calls     int
	refusal   error // of every press
	lastQuery status.TagQuery
	stall     chan struct{} // if set, Status waits until it is closed
}

func (p *plant) with(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *plant) Status() (s status.Status) {
	var stall chan struct{}
	p.with(func() { p.calls++; s, stall = p.status, p.stall })
	if stall != nil {
		<-stall
	}
	return s
}

func (p *plant) Tags(q status.TagQuery) (page status.TagPage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls++
	p.lastQuery = q
	for _, tag := range p.tags {
		if q.Bad && tag.Quality == "Good" || !strings.Contains(tag.Name, q.Search) && !strings.Contains(tag.Node, q.Search) {
			continue
		}
		if page.Total++; page.Total > q.Offset && len(page.Tags) < q.Limit {
			page.Tags = append(page.Tags, tag)
		}
	}
	return page
}

func (p *plant) Day() (day status.Day) {
	p.with(func() { day = p.day })
	return day
}

func (p *plant) State() (state DemoState) {
	p.with(func() { state = p.demo })
	return state
}

func (p *plant) Press(action string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusal != nil {
		return p.refusal
	}
	if action == "kill" && p.demo.BridgeDown {
		return errors.New("the bridge is down already")
	}
	p.presses = append(p.presses, action)
	switch action {
	case "cable":
		p.demo.CablePulled = !p.demo.CablePulled
	case "uplink":
		p.demo.UplinkCut = !p.demo.UplinkCut
	case "kill":
		p.demo.BridgeDown = true
	}
	return nil
}

// newPlant is healthy, and has something in every part of the status. Every 1,000th tag is bad.
func newPlant(tags int) *plant {
	now := time.Now().UnixMilli()
	const minute, day = 60_000, 86_400_000
	source := func(name string) status.Source {
		return status.Source{
			Name: name, Endpoint: "opc.tcp://" + name + ".example:4840", Connected: true, SinceMS: now - 90*minute,
			Product: "Press controller 4.1", Security: "Basic256Sha256, sign_and_encrypt", Resumed: "session reactivated",
			Guarantee:   &status.Guarantee{Sentence: "no loss if the bridge is away for up to 120 s", HoldSeconds: 120},
			SkewSeconds: -4.2, CertificateExpiryMS: now + 400*day, Tags: tags / 2,
			Values: 5_400_000, Shifted: 12, Connects: 2, ValuesPerSecond: 1000, LastValueMS: now,
			CompleteFromMS: now - 90*minute, CompleteUntilMS: 1_790_000_000_500, ProvenMS: now, IntervalMS: 100,
		}
	}
	p := &plant{status: status.Status{
		Version: "1.2.3", Location: "acme.cologne.press", NowMS: now, UptimeSeconds: 5 * 3600, Collecting: true, Delivering: true,
		Config:  status.Config{Path: "/etc/uabridge/uabridge.yaml"},
		Sources: []status.Source{source("line1"), source("line2")},
		Spool: status.Spool{
			Backlog: 140, OldestAgeSeconds: 0.1, HoursLeft: new(17.5), Bytes: 3 << 20, MaxBytes: 2 << 30, FreeBytes: 21 << 30,
			ValuesPerSecond: 2000, CatchUpSeconds: new(190.0),
		},
		UNS: status.UNS{
			Brokers: []string{"umh.example:9092"}, Topic: "umh.messages", Connected: true, SinceMS: now - 90*minute,
			Delivered: 10_799_860, SentBytes: 310 << 20, ValuesPerSecond: 2000,
		},
		Destinations: []status.Destination{{Name: "uns", Kind: "uns", UNS: status.UNS{Connected: true}, HoursLeft: new(17.5)}},
		Gaps: []status.Gap{
			{Source: "line1", Cause: "subscription_lost", FromMS: now - 250*minute, UntilMS: now - 235*minute, Sent: true},
			{
				Source: "line2", Cause: "server_overflow", FromMS: now - 100*minute, UntilMS: now - 100*minute + 800,
				Values: new(int64(7)), Tags: []string{"ram.force", "ram.speed", "ram.position"}, Sent: true, AnnouncedMS: now - 99*minute,
			},
		},
		GapsByCause: map[string]int64{"subscription_lost": 1, "server_overflow": 1},
		Exchange: status.Exchange{
			Flows: []status.Flow{
				{Kind: "record", Source: "line1", Name: "part_finished", Results: map[string]int64{"confirmed": 1204}},
				{Kind: "write", Source: "line1", Name: "oven.temperature", Results: map[string]int64{"applied": 8, "refused": 1}},
				{Kind: "call", Name: "mes"},
			},
			Recent: []status.Outcome{
				{MS: now - minute, Kind: "write", Source: "line1", Name: "oven.temperature", Result: "refused", Detail: "older than max_age"},
				{MS: now, Kind: "record", Source: "line1", Name: "part_finished", Key: `["P-1204",3]`, Result: "confirmed", OK: true},
			},
		},
	}}
	for i := range tags {
		tag := status.Tag{
			Source: "line1", Name: fmt.Sprintf("motor%05d.speed", i), Node: fmt.Sprintf("ns=3;s=Motor%05d", i),
			Unit: "rpm", Value: fmt.Sprint(1400 + i%100), TimestampMS: now - 7300, Quality: "Good",
		}
		if i%1000 == 3 {
			tag.Quality = "BadSensorFailure"
		}
		p.tags = append(p.tags, tag)
	}
	return p
}

// serve starts a server, on a free port of loopback unless cfg names an address.
func serve(t *testing.T, cfg config.HTTP, o Options) *Server {
	t.Helper()
	if cfg.Listen == "" {
		cfg.Listen = "127.0.0.1:0"
	}
	server, err := Start(cfg, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

type answer struct {
	code   int
	header http.Header
	body   string
}

// send makes a request such as "GET /healthz", with headers as name, value, name, value.
func send(t *testing.T, server *Server, line string, headers ...string) answer {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+server.Addr()+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host, request.Close = request.Header.Get("Host"), true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return answer{response.StatusCode, response.Header, string(body)}
}

func (a answer) want(t *testing.T, code int, part string) {
	t.Helper()
	if a.code != code || !strings.Contains(a.body, part) {
		t.Errorf("got %d %.300q, want %d with %q", a.code, a.body, code, part)
	}
}
