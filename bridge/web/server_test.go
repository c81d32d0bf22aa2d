package web

import (
	"encoding/base64"
	"io/fs"
	"math"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/wait"
)

var everyRoute = []string{
	"GET /", "GET /page/main.js", "GET /api/status", "GET /api/tags", "GET /metrics", "GET /healthz",
	"GET /api/demo", "POST /api/demo/cable",
}

func basic(userAndPassword string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(userAndPassword))
}

func TestHealthTellsCollectingFromDelivering(t *testing.T) {
	p := newPlant(0)
	server := serve(t, config.HTTP{}, Options{Bridge: p})
	send(t, server, "GET /healthz?delivering").want(t, 200, `"collecting":true,"delivering":true`)

	p.with(func() {
		p.status.Delivering, p.status.Spool.OldestAgeSeconds, p.status.UNS.Problem = false, 75, "no route"
	})
	send(t, server, "GET /healthz").want(t, 200, `"delivering":false,"backlog":140,"oldest_age_seconds":75,"problem":"no route"`)
	send(t, server, "GET /healthz?delivering").want(t, 503, `"delivering":false`)
	send(t, server, "GET /healthz?delivering=1").want(t, 503, `"delivering":false`)
	send(t, server, "GET /healthz?delivring").want(t, 400, "/healthz?delivering")

	p.with(func() { p.status.Collecting, p.status.Spool.Problem = false, "the disk is full" })
	send(t, server, "GET /healthz").want(t, 503, "the disk is full")
}

func TestBadQueriesAreRefusedWithTheirCause(t *testing.T) {
	server := serve(t, config.HTTP{}, Options{Bridge: newPlant(1)})
	for query, cause := range map[string]string{
		"limit=1001": "from 1 to 1000", "limit=0": "from 1 to 1000", "limit=many": "from 1 to 1000",
		"offset=-1": "offset must", "offset=9223372036854775807": "offset must", "bad=perhaps": "true or false",
		"search=ns=3;s=Oven": "%3B", "search=" + strings.Repeat("x", 4097): "longer than 4096",
	} {
		send(t, server, "GET /api/tags?"+query).want(t, 400, cause)
	}
	send(t, server, "GET /api/tags?search=nothing").want(t, 200, `{"total":0,"tags":[]}`)
	// The rest of this request is never read, so the connection ends in a reset that would cut a body short.
	send(t, server, "HEAD /api/tags", "Cookie", strings.Repeat("x", 80<<10)).want(t, 431, "")
}

func TestAStatusThatIsNoJSONIsAnError(t *testing.T) {
	p := &plant{status: status.Status{UptimeSeconds: math.NaN()}}
	send(t, serve(t, config.HTTP{}, Options{Bridge: p}), "GET /api/status").want(t, 500, "NaN")
}

func TestThePasswordGuardsEveryRoute(t *testing.T) {
	p := newPlant(1)
	server := serve(t, config.HTTP{Password: "größe: 1"}, Options{Bridge: p, Demo: p})
	for _, route := range everyRoute {
		for _, wrong := range []string{"", basic("admin:"), basic("admin:größe"), basic("größe: 1:"), "Bearer größe: 1"} {
			send(t, server, route, "Authorization", wrong).want(t, 401, "http.password_file")
		}
	}
	if p.calls > 0 || len(p.presses) > 0 {
		t.Errorf("without the password, the bridge was asked %d times and %v pressed", p.calls, p.presses)
	}
	for _, route := range everyRoute {
		send(t, server, route, "Authorization", basic("anyone:größe: 1"), "Host", "bridge.example").want(t, 200, "")
	}
}

func TestWithoutAPasswordOnlyOurOwnNamesAreAnswered(t *testing.T) {
	p := newPlant(1)
	server := serve(t, config.HTTP{}, Options{Bridge: p, Demo: p})
	for _, route := range everyRoute {
		for _, host := range []string{"other.example", "localhost.other.example:8480", "127.0.0.1.other.example"} {
			send(t, server, route, "Host", host).want(t, 403, "http.password_file")
		}
		for _, host := range []string{"localhost", "LocalHost:9000", "127.0.0.1:9000", "[::1]:8480"} {
			send(t, server, route, "Host", host).want(t, 200, "")
		}
	}
}

func TestButtonsAnswerOnlyToThePageOfTheDemo(t *testing.T) {
	p := newPlant(1)
	demo := serve(t, config.HTTP{}, Options{Bridge: p, Demo: p})
	send(t, demo, "POST /api/demo/kill", "Sec-Fetch-Site", "cross-site").want(t, 403, "")
	send(t, demo, "POST /api/demo/kill", "Sec-Fetch-Site", "same-site").want(t, 403, "")
	send(t, demo, "POST /api/demo/kill", "Origin", "http://other.example").want(t, 403, "")
	send(t, demo, "GET /api/demo/kill").want(t, 405, "")
	send(t, demo, "POST /api/demo/other").want(t, 404, "cable, uplink and kill")
	send(t, demo, "POST /api/demo/kill", "Sec-Fetch-Site", "same-origin").want(t, 200, `"bridge_down":true`)
	send(t, demo, "POST /api/demo/kill").want(t, 409, "down already")

	service := serve(t, config.HTTP{}, Options{Bridge: p})
	send(t, service, "POST /api/demo/cable").want(t, 404, "")
	send(t, service, "GET /api/demo").want(t, 200, "null")
	if len(p.presses) != 1 {
		t.Errorf("pressed %v, want one kill", p.presses)
	}
}

func TestEveryAnswerKeepsOtherSitesOut(t *testing.T) {
	server := serve(t, config.HTTP{}, Options{Bridge: newPlant(1)})
	for _, route := range everyRoute {
		h := send(t, server, route, "Origin", "http://other.example").header
		policy := h.Get("Content-Security-Policy")
		if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") ||
			strings.Contains(policy, "unsafe") || h.Get("Access-Control-Allow-Origin") != "" ||
			h.Get("Cross-Origin-Resource-Policy") != "same-origin" || h.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s has the headers %v", route, h)
		}
	}
}

func TestThePageNeedsNothingButItsOwnFiles(t *testing.T) {
	server := serve(t, config.HTTP{}, Options{Bridge: newPlant(1)})
	files, err := fs.Glob(page, "page/*")
	if err != nil || len(files) == 0 {
		t.Fatalf("the page has the files %v: %v", files, err)
	}
	address := regexp.MustCompile(`https?://[^"\s]+`)
	for _, file := range files {
		got := send(t, server, "GET /"+strings.TrimSuffix(file, "page/index.html"))
		got.want(t, 200, "")
		if strings.HasSuffix(file, ".js") && !strings.Contains(got.header.Get("Content-Type"), "javascript") {
			t.Errorf("%s is served as %s", file, got.header.Get("Content-Type"))
		}
		for _, outside := range address.FindAllString(got.body, -1) {
			if outside != "http://www.w3.org/2000/svg" { // a name, which nothing loads
				t.Errorf("%s names %s", file, outside)
			}
		}
	}
	send(t, server, "GET /page/..%2Fpage.go").want(t, 400, "")
}

func TestTheBridgeIsAskedOnlyForARequestAndOnce(t *testing.T) {
	p := newPlant(1)
	server := serve(t, config.HTTP{}, Options{Bridge: p})
	for i, route := range []string{"GET /", "GET /api/status", "GET /metrics", "GET /healthz", "GET /api/tags"} {
		send(t, server, route).want(t, 200, "")
		if p.calls != i {
			t.Errorf("after %s the bridge has been asked %d times, want %d", route, p.calls, i)
		}
	}
}

func TestRequestsPastTheLimitAreRefusedAtOnce(t *testing.T) {
	p := newPlant(1)
	p.stall = make(chan struct{})
	server := serve(t, config.HTTP{}, Options{Bridge: p})
	var waiting sync.WaitGroup
	for range maxRequests {
		waiting.Go(func() { send(t, server, "GET /healthz").want(t, 200, "") })
	}
	wait.Until(t, "every request to reach the bridge", func() (all bool) {
		p.with(func() { all = p.calls == maxRequests })
		return all
	})
	send(t, server, "GET /api/tags").want(t, http.StatusTooManyRequests, "Try again")
	close(p.stall)
	waiting.Wait()
	send(t, server, "GET /api/tags").want(t, 200, "")
}

func TestStartSaysWhyItCannotServe(t *testing.T) {
	taken := serve(t, config.HTTP{}, Options{Bridge: &plant{}}).Addr()
	for listen, advice := range map[string]string{taken: "set another one as http.listen", ":0": "set http.password_file"} {
		if _, err := Start(config.HTTP{Listen: listen}, Options{}); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("on %s: got %v, want %q", listen, err, advice)
		}
	}
}
