package audit

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/uns"
)

// beat sends a heartbeat of a spool, some seconds from noon.
func (l log) beat(second int, spoolID string, from, until int64) log {
	beat := uns.Heartbeat{EveryMS: 5000, Connected: true, SpoolID: spoolID}
	if until != 0 {
		beat.CompleteFromMS, beat.CompleteUntilMS = &from, &until
	}
	payload, _ := json.Marshal(beat)
	return append(l, uns.Message{Topic: line1 + "_heartbeat.bridge", Payload: payload, Time: noon.Add(time.Duration(second) * time.Second)})
}

func spanSummary(s Source) string {
	text := summary(s)
	if s.CompleteUntilMS != nil {
		text += fmt.Sprint(" until=", *s.CompleteUntilMS)
	}
	if len(s.MissingSpans) > 0 {
		text += fmt.Sprint(" ", s.MissingSpans)
	}
	return text
}

func TestHeartbeatsSayHowFarASourceIsComplete(t *testing.T) {
	swapped := func() log { return log{}.beat(-30, "a", 100, 200).beat(0, "b", 500, 600) }
	for name, c := range map[string]struct {
		log  log
		want string
	}{
		"a quiet source":             {log{}.beat(-5, "a", 100, 150).beat(0, "a", 100, 200), "complete until=200"},
		"nothing is known yet":       {log{}.values(1, 1).beat(0, "a", 0, 0), "unproven values=1"},
		"a hole all the same":        {log{}.values(1, 1, 3).beat(0, "a", 1, 200), "missing values=2 missing=1 until=200"},
		"they stopped":               {log{}.beat(-16, "a", 100, 200), "stopped until=200"},
		"before the range":           {log{}.beat(-3000, "a", 100, 200), "stopped until=200"},
		"they came back":             {log{}.beat(-50, "a", 100, 200).beat(900, "a", 100, 300), "complete until=300"},
		"the span is stuck":          {log{}.beat(-70, "a", 100, 200).beat(0, "a", 100, 200), "behind until=200"},
		"another spool":              {swapped(), "missing until=600 [{201 499}]"},
		"no spool is named":          {log{}.beat(-30, "", 100, 200).beat(0, "", 500, 600), "missing until=600 [{201 499}]"},
		"the spools overlap":         {log{}.beat(-30, "a", 100, 550).beat(0, "b", 500, 600), "complete until=600"},
		"the spools meet":            {log{}.beat(-30, "a", 100, 499).beat(0, "b", 500, 600), "complete until=600"},
		"a gap covers the time":      {swapped().gap("subscription_lost", 200, 500, nil).moved(1, time.Hour), "gaps until=600"},
		"gaps cover some of it":      {swapped().gap("not_polled", 150, 250, nil).gap("not_polled", 300, 400, nil), "missing until=600 [{251 299} {401 499}]"},
		"a gap for one tag":          {swapped().gap("server_overflow", 200, 500, nil, "oven"), "missing until=600 [{201 499}]"},
		"a swap before the range":    {log{}.beat(-900, "a", 100, 200).beat(-800, "b", 500, 550).beat(0, "b", 500, 600), "complete until=600"},
		"the clock steps forward":    {log{}.beat(-30, "a", 100, 200).beat(0, "a", 500, 600), "complete until=600"},
		"the clock steps back":       {log{}.beat(-30, "a", 500, 600).beat(0, "a", 100, 200), "complete until=200"},
		"a spare with a wrong clock": {log{}.beat(-30, "a", 100, 200).beat(-5, "b", 1, 9).beat(0, "b", 500, 600), "missing until=600 [{201 499}]"},
	} {
		report := c.log.audit(t)
		if len(report.Sources) != 1 || spanSummary(report.Sources[0]) != c.want || report.OK == strings.HasPrefix(c.want, "missing") {
			t.Errorf("%s: want %s, got %+v", name, c.want, report)
		}
	}
}

func TestDeadBoxsBacklogIsMissingUntilItIsSentAndIsNoRepeat(t *testing.T) {
	// The box died at 65. It had delivered 1 to 3 and stored 4 to 6, with a restart before 6.
	l := log{}.values(1, 1, 2, 3).beat(-50, "dead", 10, 30)
	spare := func(count int) { l = l.values(9, count).saying(int64(90+10*count), "0") }
	for count := 1; count <= 5; count++ {
		spare(count)
	}
	l = l.beat(-10, "spare", 100, 140)
	if got := spanSummary(l.audit(t).Sources[0]); got != "missing values=8 until=140 [{31 99}]" {
		t.Errorf("before the backlog is sent: %s", got)
	}
	l = l.values(1, 4, 5).values(2, 6).with(3, uns.HeaderLate).beat(0, "dead", 10, 65)
	spare(6)
	if got := spanSummary(l.audit(t).Sources[0]); got != "missing values=12 until=140 [{66 99}]" {
		t.Errorf("afterwards: %s", got)
	}
	if got := summary(l[4:].audit(t).Sources[0]); got != "missing values=9" {
		t.Errorf("with only the spare before it: %s", got)
	}
}

func TestNothingIsCompleteOnABrokerThatCanHideALoss(t *testing.T) {
	a := newAudit()
	if err := a.Add(log{}.beat(0, "a", 100, 200)[0]); err != nil {
		t.Fatal(err)
	}
	if s := a.Finish(Evidence{ReadAt: noon, Lossy: true}).Sources[0]; s.State != Unproven {
		t.Error(s.State)
	}
}
