//go:build interop

package web

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
)

// These tests use the page as an engineer does after an alarm.

// lack wants an element to show none of the parts now.
func (b *tab) lack(selector string, parts ...string) {
	b.t.Helper()
	text := b.eval(fmt.Sprintf(`document.querySelector(%q).innerText`, selector))
	for _, part := range parts {
		if strings.Contains(text, part) {
			b.t.Errorf("%s says %q in %q", selector, part, text)
		}
	}
}

// place is where an element is in the window, and how large.
func (b *tab) place(selector string) string {
	b.t.Helper()
	return b.eval(fmt.Sprintf(`JSON.stringify(document.querySelector(%q).getBoundingClientRect())`, selector))
}

func TestPageShowsSpansGapsAndWhatWasRecovered(t *testing.T) {
	p := newPlant(10)
	now, line1 := p.status.NowMS, &p.status.Sources[0]
	// By a clock that is an hour ahead: complete from 8 to 1 minutes ago, with a gap 6 minutes ago.
	const minute, hour = 60_000, 3600_000
	p.status.Sources = p.status.Sources[:1]
	line1.SkewSeconds, line1.CompleteFromMS, line1.CompleteUntilMS = 3600, now+hour-8*minute, now+hour-minute
	gap := status.Gap{
		Source: "line1", Cause: "message_lost", FromMS: now + hour - 6*minute, UntilMS: now + hour - 3*minute - 1500,
		Tags: []string{"first", "second", "third", "fourth"}, AnnouncedMS: now,
	}
	p.status.Gaps = []status.Gap{gap, {Source: "line1", Cause: "not_polled", FromMS: now + hour - minute, UntilMS: now + hour - minute, Sent: true}}
	line1.Backfill = status.Backfill{State: status.BackfillReading, Values: 1234, Recovered: []status.Recovered{
		{MS: now, Cause: gap.Cause, FromMS: gap.FromMS + minute, UntilMS: gap.UntilMS, Values: 1234},
	}}
	b := openPlant(t, p)
	b.see("#gaps", "1 not announced yet", "polled tags were missed", "counter skipped numbers")
	b.see("#gaps tbody tr:last-child", "for 2 min 59 s", "first, second, third, fourth", "Not yet",
		"by the clock of line1, which is 60 min ahead", "1,234 values recovered")
	b.await(`/from .*\d UTC.*\s+until .*\d UTC/.test(document.querySelector("#gaps tbody tr:last-child").innerText)`, "true")
	b.lack("#gaps tbody tr:last-child", "Announced")
	b.lack("#gaps tbody tr:first-child", "recovered")
	b.await(`[...document.querySelectorAll(".timeline rect")].map(r => [r.classList, r.x.baseVal.value, r.width.baseVal.value].join(" "))`,
		"complete 200 700,gap 400 298,gap 900 5,recovered 500 198")
	b.see("#sources", "1,234 values recovered", "Filling a gap: reading", "by its own clock")
	b.see("#verdict", "hasn't been told", "history gave back 1,234 values")
}

func TestPagePutsThePresentBeforeThePast(t *testing.T) {
	p := newPlant(10)
	s := &p.status
	s.Gaps[1].AnnouncedMS = s.NowMS - 600_000
	s.Delivering, s.UNS.Connected, s.UNS.Problem = false, false, "broker umh.example: it worked before"
	s.Exchange.Problem = "broker umh.example: is TLS missing?"
	s.Spool.Warning = "with no broker, the oldest values are deleted"
	b := openPlant(t, p)
	b.see("#verdict.problem #headline", "Nothing is reaching the UNS")
	b.see("#findings", "Values were lost in the last hour", "The spool has 17 h of room left", "when the broker is back")
	b.lack("main", "illing up", "TLS")

	p.with(func() {
		s.Sources = slices.Clone(s.Sources)
		s.Sources[0].Connected, s.Sources[0].SinceMS = false, s.NowMS-30_000
		s.Sources[1].Connected, s.Sources[1].SinceMS = false, s.NowMS-130_000
	})
	b.see("#sources", "holds its values for about 90 s more", "longer than the 2 min that it holds values")
	b.lack("#sources", "o loss if", "This connection")
	b.see("#verdict", "At risk")
	b.see("#headline", "line2 isn't connected")
}

func TestPageOpensWithTheLastDay(t *testing.T) {
	p := newPlant(10)
	const hour, bridgeNow = 3600_000, 1_500_000_000_000 // its clock isn't the browser's
	now := p.status.NowMS
	p.day = status.Day{NowMS: bridgeNow, Points: []status.Point{
		{MS: bridgeNow - 20*hour, Stored: 9000, Backlog: 750_000}, {MS: bridgeNow - hour/4, Stored: 5000, Backlog: 48_000},
	}}
	p.status.Outages = []status.Outage{
		{Kind: status.OutageDestination, Name: "uns", FromMS: now - hour, UntilMS: now - hour + 88_000, Problem: "no route"},
		{Kind: status.OutageBridge, UntilMS: now - hour/2, Problem: "it ended without warning"},
		{Kind: status.OutageSource, Name: "line1", FromMS: now - 5000},
	}
	b := openPlant(t, p)
	b.see("#outages", "3 in the last day", "1 min 28 s", "o route", "The bridge", "Unknown", "Still down")
	b.await(`document.querySelector("#backlog .plot").ariaLabel`, "last 20 min, at most 48,000")
	b.eval(`(e => { e.value = "1440"; e.dispatchEvent(new Event("change")) })(document.querySelector("#reach"))`)
	b.await(`document.querySelector("#backlog .plot").ariaLabel`, "at most 750,000")
	b.await(`document.querySelector("#rates .plot").ariaLabel`, "at most 9,000")
	b.see("#rates", "24 h ago")
}

func TestPageShowsStuckAndDeclinedRequestsAndHoldsItsList(t *testing.T) {
	p := newPlant(10)
	x := &p.status.Exchange
	x.Pending, x.PendingSeconds, x.Recent = 1, 45, nil
	x.Flows = []status.Flow{{
		Kind: "request", Source: "line1", Name: "may_start", Results: map[string]int64{"answered": 30}, Declined: 1,
		Pending: 1, PendingSeconds: 45, PendingKey: "P-99",
	}}
	answer := func(part int) {
		p.with(func() {
			x.Keys = part
			x.Recent = append(slices.Clone(x.Recent), status.Outcome{Key: fmt.Sprint("P-", part), Result: "answered", OK: true, Approved: new(part != 17)})
		})
	}
	for part := range 30 {
		answer(part)
	}
	b := openPlant(t, p)
	b.see("#exchange .legend", "1 pending for 45 s")
	b.see("#exchange .flows", "1 pending for 45 s: P-99", "30 answered, 1 of them declined")
	b.count("#outcomes .pill.ok", 29)

	b.eval(`document.querySelector("#outcomes .scroller").scrollTop = 200`)
	answer(30)
	b.see("#exchange", "30 keys", "paused until you scroll")
	b.lack("#outcomes", "P-30")
	b.click("#pause")
	b.eval(`document.querySelector("#outcomes .scroller").scrollTop = 0`)
	answer(31)
	b.see("#exchange", "31 keys")
	b.lack("#outcomes", "P-31")
	b.click("#pause")
	b.see("#outcomes", "P-31")

	b.do(chromedp.SendKeys(chromedp.CSS("#key"), "p-17"))
	b.see("#held", "1 of the last 32")
	b.see("#outcomes .pill.warning", "declined")
}

func TestPageKeepsTheSearchBoxStill(t *testing.T) {
	p := newPlant(100)
	p.status.Sources[0].BadTags, p.status.Sources[0].NotGood = 7, 1
	b := openPlant(t, p)
	b.see("#flow", "Not Good\n1")
	b.see("#range", "of 100 tags")
	b.eval(`document.querySelector("#search").focus(), scrollBy(0, document.querySelector("#search").getBoundingClientRect().top - 100)`)
	before := b.place("#search")
	b.do(chromedp.KeyEvent("zz"))
	b.see("#range", "No tag matches.")
	if after := b.place("#search"); after != before {
		t.Errorf("the box moved from %s to %s", before, after)
	}
}

func TestTheDemosButtonsStayStillAndItsCountsAgree(t *testing.T) {
	p := newPlant(10)
	p.demo, p.refusal = DemoState{Made: 100, Delivered: 97, Announced: 3}, errors.New("not now")
	b := open(t, "http://"+serve(t, config.HTTP{}, Options{Bridge: p, Demo: p}).Addr()+"/")
	b.see("#flow", "Sent since the start")
	b.lack("#flow", "Delivered")
	b.see("#tally .problem", "Lost, in a gap\n3")
	b.count("#tally .ok", 0)
	b.click("#kill")
	b.see("#refusal", "not now")
	p.with(func() { p.refusal = nil })
	b.await(`document.querySelector("#refusal").innerText === ""`, "true")
	for _, width := range []int64{1366, 390} {
		b.do(chromedp.EmulateViewport(width, 800))
		b.see("#verdict.ok", healthy)
		before := b.place("#cable") + b.place("#kill")
		b.click("#cable")
		b.click("#kill")
		b.see("#verdict", "The bridge was killed")
		if after := b.place("#cable") + b.place("#kill"); after != before {
			t.Errorf("at %d px the buttons moved from %s to %s", width, before, after)
		}
		p.with(func() { p.demo.BridgeDown = false })
	}
}
