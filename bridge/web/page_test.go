//go:build interop

package web

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	cdppage "github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
)

const healthy = "Data is arriving, and it is safe"

func openPlant(t *testing.T, p *plant) *tab {
	t.Helper()
	return open(t, "http://"+serve(t, config.HTTP{}, Options{Bridge: p}).Addr()+"/")
}

func TestPageShowsEveryPartAndFollowsAnOutage(t *testing.T) {
	p := newPlant(10)
	b := openPlant(t, p)
	b.see("#verdict.ok", healthy, "2,000 values a second from 2 sources")
	b.see("#flow", "2 of 2 connected", "Collecting", "17 h", "caught up in 3 min", "3 MiB of 2 GiB", "Delivering", "10,799,860")
	b.see("#sources", "up to 120 s", "Complete until", "Sept 2026", "4 s behind", "12 values shifted", "Valid until")
	b.see("#gaps", "subscription_lost", "for 15 min", "7 values", "ram.force, ram.speed, ram.position")
	b.see("#exchange", "1,204 confirmed", "older than max_age", `["P-1204",3]`)
	b.see("#tags tbody tr", "motor00000.speed", "1400 rpm", "Good", "3 s") // 7.3 s, by a clock that is 4.2 s behind
	b.count(".timeline .gap", 2)
	b.count("#demo[hidden]", 1)
	b.eval(`getSelection().selectAllChildren(document.querySelector("#sources small"))`)

	p.with(func() {
		p.status.Delivering, p.status.UNS.Connected, p.status.UNS.Problem = false, false, "No route. Check the uplink."
		p.status.Spool.Backlog, p.status.Spool.OldestAgeSeconds = 480_000, 240
		p.status.Sources = slices.Clone(p.status.Sources)
		p.status.Sources[0].Connected, p.status.Sources[0].SinceMS = false, p.status.NowMS-30_000
	})
	b.see("#verdict.warning", "line1 isn't connected", "Partly", "about 90 s more", "No route. Check the uplink.")
	b.see("#flow", "1 of 2 connected", "down for 30 s", "480,000", "4 min", "stopped")
	b.see("#backlog", "480,000 waiting", "600K")
	b.await(`document.querySelector("#backlog .line").getAttribute("d")`, " 999.8L", "1000.0 200.0") // the past, and now
	if got := b.eval(`getSelection()`); got != "opc.tcp://line1.example:4840" {
		t.Errorf("after the updates, the selection is %q", got)
	}
	b.do(chromedp.ScrollIntoView(chromedp.CSS("#tags")))
	b.see("#tags tbody tr", "Source down")
}

func TestPageShowsEachDestination(t *testing.T) {
	p := newPlant(10)
	p.status.Destinations = append(p.status.Destinations, status.Destination{
		Name: "scada", Kind: "sparkplug", Backlog: 4711, Gaps: []status.Gap{{Cause: "spool_full", UntilMS: p.status.NowMS - 9000}},
		UNS: status.UNS{Brokers: []string{"mqtt://ignition.example:1883"}, SinceMS: p.status.NowMS - 40_000, Problem: "The host is offline."},
	})
	b := openPlant(t, p)
	b.see("#verdict.warning", "Nothing is reaching scada", "The host is offline.")
	b.see("#flow", "1 of 2 delivering", "down for 40 s", "4,711 values waiting", "mqtt://ignition.example:1883")
	b.see("#gaps", "only for scada")
}

func TestPageWithdrawsItsVerdictWithoutContact(t *testing.T) {
	p := newPlant(10)
	server := serve(t, config.HTTP{}, Options{Bridge: p})
	b := open(t, "http://"+server.Addr()+"/")
	withdrawn := func() {
		t.Helper()
		b.see("#verdict.problem", "No contact with the bridge", "Unknown", "The figures below are from")
		b.see("#top", "No contact for")
		b.await(`document.title`, "No contact")
		b.count("#verdict .ok, #flow .pill.ok, .moving", 0)
		b.await(`getComputedStyle(document.querySelector("#live")).filter`, "grayscale")
	}
	b.see("#verdict.ok", healthy)

	stall := make(chan struct{}) // as with a pulled cable, nothing fails: no answer comes
	p.with(func() { p.stall = stall })
	withdrawn()
	close(stall)
	b.see("#verdict.ok", healthy)
	b.await(`document.querySelector("#backlog .line").getAttribute("d")`, "h0M") // a hole in the line

	server.Close()
	withdrawn()
	b.eval(`window.old = true`)
	p.with(func() { p.status.Version = "1.3.0" })
	serve(t, config.HTTP{Listen: server.Addr()}, Options{Bridge: p})
	b.await(`window.old`, "undefined") // it reloads after an upgrade
	b.see("#verdict.ok", healthy)
}

func TestPageTakesAnEmptyStatus(t *testing.T) {
	b := openPlant(t, &plant{})
	b.see("#verdict.problem", "The bridge isn't collecting")
	b.see("#tags", "No tags yet.")
	if text := b.eval(`document.body.innerText`); strings.Contains(text, "NaN") || strings.Contains(text, "undefined") {
		t.Errorf("the page says:\n%s", text)
	}
}

// setTexts puts text into every string below v.
func setTexts(v reflect.Value, text string) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
	case reflect.Pointer:
		if !v.IsNil() {
			setTexts(v.Elem(), text)
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			setTexts(field, text)
		}
	case reflect.Slice:
		if v.Len() == 0 {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		}
		for _, element := range v.Seq2() {
			setTexts(element, text)
		}
	case reflect.Map:
		v.Set(reflect.ValueOf(map[string]int64{text: 1}))
	}
}

func TestPageShowsMarkupAsTextAndFitsEveryScreen(t *testing.T) {
	const markup = `"><img src=x onerror="window.ran=1"><script>window.ran=1</script>&amp;温度`
	p := newPlant(3)
	text := markup + strings.Repeat("W", 200) + "\u202e\x1b[2J\xff"
	setTexts(reflect.ValueOf(&p.status), text)
	setTexts(reflect.ValueOf(&p.tags), text)
	p.status.Gaps = append(p.status.Gaps, status.Gap{Cause: "constructor", FromMS: -1 << 62, UntilMS: 1 << 62})
	p.status.Sources[0].CertificateExpiryMS = 1 << 62
	b := openPlant(t, p)
	for _, part := range []string{"#top", "#findings", "#flow", "#sources", "#gaps", "#outages", "#exchange", "#tag-rows", "footer"} {
		b.see(part, markup)
	}
	p.with(func() { // so that the headline names a source
		p.status.Spool.Problem, p.status.Sources = "", slices.Clone(p.status.Sources)
		p.status.Sources[0].Connected, p.status.Sources[0].SinceMS = false, 1
	})
	b.see("#headline", markup)
	b.count("img, script", 2) // the logo and main.js
	if ran := b.eval(`window.ran`); ran != "undefined" {
		t.Error("a server's text ran as a script")
	}
	for _, width := range []int64{320, 390, 768, 1024, 1920} {
		b.do(chromedp.EmulateViewport(width, 800))
		if over := b.eval(`document.documentElement.scrollWidth - document.documentElement.clientWidth`); over != "0" {
			t.Errorf("at %d px the page is %s px too wide", width, over)
		}
	}
}

func TestPageSearchesFiftyThousandTags(t *testing.T) {
	p := newPlant(50_000)
	b := openPlant(t, p)
	b.see("#range", "1–25 of 50,000 tags")
	b.count("#tags tbody tr", 25)
	b.click("#next")
	b.see("#tags", "26–50 of 50,000 tags", "motor00025.speed")
	b.click("#bad")
	b.see("#tags", "1–25 of 50 tags", "BadSensorFailure")
	b.click("#next")
	b.see("#range", "26–50 of 50 tags")
	b.count("#next:disabled", 1)

	p.with(func() { p.tags[3].Quality, p.tags = "Good", p.tags[:20_000] })
	b.see("#range", "1–19 of 19 tags") // the page that was open no longer exists

	b.click("#bad")
	b.do(chromedp.SendKeys(chromedp.CSS("#search"), " ns=3;s=Motor1999"))
	b.see("#tags", "1–10 of 10 tags", "motor19999.speed")
	p.with(func() { p.tags[19_999].Value = "77.25" })
	b.see("#tags", "77.25 rpm")
	b.do(chromedp.KeyEvent("&")) // the focus has outlived the refresh
	b.see("#range", "No tag matches.")
	b.do(chromedp.KeyEvent(kb.Backspace))
	b.see("#range", "of 10 tags")
}

func TestPagePressesTheDemosButtons(t *testing.T) {
	p := newPlant(10)
	p.demo = DemoState{Made: 12_345, Delivered: 12_000, InFlight: 340, Announced: 3, Lost: 2}
	// This is also how a wall display is given the password.
	server := serve(t, config.HTTP{Password: "sesame"}, Options{Bridge: p, Demo: p})
	b := open(t, "http://wall:sesame@"+server.Addr()+"/")
	b.see("#tally", "Made\n12,345", "Delivered\n12,000", "On the way\n340", "Lost, in a gap\n3", "Lost in silence\n2")
	b.see("#verdict.ok", healthy)
	for _, step := range [][2]string{
		{"#cable", "Plug the cable back in"}, {"#uplink", "Restore the uplink"}, {"#cable", "Pull the PLC's cable"},
		{"#kill", "Starting again"},
	} {
		b.click(step[0])
		b.see(step[0], step[1])
	}
	b.see("#verdict.problem", "The bridge was killed")
	p.with(func() { p.demo.BridgeDown = false })
	b.see("#verdict.ok", healthy)
	p.with(func() {
		if want := []string{"cable", "uplink", "cable", "kill"}; !slices.Equal(p.presses, want) {
			t.Errorf("pressed %v, want %v", p.presses, want)
		}
	})
}

func TestAnotherSiteCanNeitherReadNorPress(t *testing.T) {
	p := newPlant(10)
	ours := "http://" + serve(t, config.HTTP{}, Options{Bridge: p, Demo: p}).Addr()
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><iframe src="%s/"></iframe>`, ours)
	}))
	defer other.Close()
	b := open(t, other.URL)
	b.stranger = true
	b.eval(fmt.Sprintf(`fetch("%s/api/demo/kill", {method: "POST", mode: "no-cors"}).catch(() => {})`, ours))
	p.with(func() {
		if len(p.presses) > 0 {
			t.Errorf("it pressed %v", p.presses)
		}
	})
	if got := b.eval(fmt.Sprintf(`fetch("%s/api/status").then(r => r.text(), () => "refused")`, ours)); got != "refused" {
		t.Errorf("it read %.100q", got)
	}
	tree, err := chromedp.Call(b.ctx, cdppage.GetFrameTree, cdp.Empty{})
	if err != nil {
		t.Fatal(err)
	}
	if frame := tree.FrameTree.ChildFrames[0].Frame; frame.UnreachableURL != ours+"/" {
		t.Errorf("its frame shows %s", frame.URL)
	}
}
