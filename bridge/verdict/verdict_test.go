package verdict

import (
	"fmt"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/bridge/status"
)

const now, second, day = int64(1_800_000_000_000), 1000, 86_400_000

func healthy() status.Status {
	source := func(name string) status.Source {
		return status.Source{
			Name: name, Connected: true, ValuesPerSecond: 600, ProvenMS: now - 59*second, CertificateExpiryMS: now + 31*day,
			Guarantee: &status.Guarantee{HoldSeconds: 120}, Warnings: []string{"a standing note"}, BadTags: 1,
		}
	}
	return status.Status{
		NowMS: now, Collecting: true, Delivering: true, Sources: []status.Source{source("a"), source("b")},
		Spool: status.Spool{Backlog: 1500, HoursLeft: new(30.9)},
		Gaps:  []status.Gap{gap("long_ago", 3601)},
	}
}

func gap(cause string, secondsAgo int64) status.Gap {
	return status.Gap{Cause: cause, UntilMS: now - 9*day, AnnouncedMS: now - secondsAgo*second}
}

func disconnect(s *status.Status, i int, secondsAgo int64) {
	s.Sources[i].Connected, s.Sources[i].SinceMS, s.Sources[i].Problem = false, now-secondsAgo*second, "check the cable"
}

func TestEachStateGetsItsVerdict(t *testing.T) {
	type S = *status.Status
	for _, c := range []struct {
		change func(S)
		want   string // level, arriving, safe and headline
		says   string
	}{
		{func(S) {}, "ok Yes Yes: Data is arriving, and it is safe", "1,200 values a second from 2 sources"},
		{func(s S) { s.Sources[0].ValuesPerSecond, s.Sources[1].ValuesPerSecond = 0, 0 },
			"ok Quiet Yes: Connected, and waiting for a change", "no tag is changing"},
		{func(s S) { s.Delivering, s.UNS.Problem = false, "no route" },
			"warning Yes Yes: Nothing is reaching the UNS", "1,500 values on disk, and has room for 30 h more"},
		{func(s S) { s.Spool.OldestAgeSeconds = 600 }, "warning Yes Yes: The UNS is 10 min behind", "max_rate"},
		{func(s S) { s.Spool.OldestAgeSeconds, s.Spool.CatchUpSeconds = 600, new(200.0) },
			"warning Yes Yes: The UNS is 10 min behind", "gone in about 3 min"},
		{func(s S) { s.Sources[1].ProvenMS, s.Sources[1].SinceMS = 0, now },
			"ok Yes Not proven: Connected, and waiting for proof that nothing is missing", "that b has handed over"},
		{func(s S) { s.Sources[1].ProvenMS = now - 61*second }, "warning Yes Not proven: b isn't proven complete", "for 61 s"},
		{func(s S) { s.Sources[1].ProvenMS, s.Sources[1].Guarantee.PublishingSeconds = now-61*second, 30 },
			"ok Yes Yes: Data is arriving, and it is safe", "on disk first"},
		{func(s S) { s.UNS.Unsafe = "it is compacted" }, "problem Yes At risk: The broker can lose what it has confirmed", "compacted"},
		{func(s S) { s.Spool.Warning = "2 h are left" }, "warning Yes For now: The spool is filling up", "2 h are left"},
		{func(s S) { disconnect(s, 1, 20) }, "warning Partly For now: b isn't connected", "about 100 s more"},
		{func(s S) { disconnect(s, 1, 20) }, "warning Partly For now: b isn't connected", "600 values a second from 1 of 2"},
		{func(s S) { s.Spool.Problem = "nearly full" }, "problem Yes At risk: The spool has a problem", "nearly full"},
		{func(s S) { disconnect(s, 0, 20); disconnect(s, 1, 120) }, "problem No At risk: b isn't connected", "check the cable"},
		{func(s S) { disconnect(s, 0, 1); s.Sources[0].Guarantee = nil }, "problem Partly At risk: a isn't connected", "may not be"},
		{func(s S) { s.Collecting, s.Spool.Problem = false, "disk full" }, "problem No No: The bridge isn't collecting", "disk full"},
		{func(s S) { s.Delivering, s.Gaps = false, append(s.Gaps, gap("spool_full", 3599), gap("spool_full", 0)) },
			"problem Yes Not all: Nothing is reaching the UNS", "2 gaps: spool_full. "},
		{func(s S) { s.Spool.Rejected, s.Gaps = 1, append(s.Gaps, gap("spool_full", 0)) },
			"problem Yes Not all: Values were lost in the last hour", "hasn't been told"},
		{func(s S) { disconnect(s, 1, 200); s.Gaps = append(s.Gaps, gap("spool_full", 0)) },
			"problem Partly At risk: b isn't connected", "Values were lost in the last hour"},
		{func(s S) {
			s.Gaps = []status.Gap{{Source: "a", Cause: "not_polled", FromMS: 1, UntilMS: 9, AnnouncedMS: now}}
			s.Sources[0].Backfill.Recovered = []status.Recovered{{MS: now, Cause: "not_polled", FromMS: 1, UntilMS: 9, Values: 3}}
		}, "problem Yes Not all: Gaps were filled from history, perhaps not wholly", "gave back 3 values"},
		{func(s S) {
			s.Gaps = []status.Gap{{Source: "a", Cause: "not_polled", FromMS: 1, UntilMS: 9, AnnouncedMS: now}}
			s.Sources[0].Backfill.Recovered = []status.Recovered{{MS: now, Cause: "not_polled", FromMS: 5, UntilMS: 9, Values: 3}}
		}, "problem Yes Not all: Values were lost in the last hour", "gave back 3 values"},
		{func(s S) { s.Spool.Rejected = 1 }, "warning Yes Yes: The broker rejected 1 message", "uabridge spool retry"},
		{func(s S) { s.Spool.Unreadable = 2 }, "warning Yes Yes: 2 notifications couldn't be decoded", "set aside"},
		{func(s S) { s.Config.Problem = "line 3" }, "warning Yes Yes: The changed configuration was refused", "line 3"},
		{func(s S) { s.Sources[0].TagProblems = []string{"no such node"} },
			"warning Yes Yes: a has tags that can't be collected", "no such node"},
		{func(s S) { s.Sources[0].CertificateExpiryMS = now + 29*day },
			"warning Yes Yes: The certificate of a expires in 29 days", "uabridge trust accept a"},
		{func(s S) { s.Sources[0].CertificateExpiryMS = now - 1 }, "warning Yes Yes: The certificate of a has expired", "Renew"},
		{func(s S) {
			s.Exchange.Flows = []status.Flow{{Kind: "record", Source: "a", Name: "part", Problem: "no confirm"}}
		}, "warning Yes Yes: The record a/part isn't working", "no confirm"},
	} {
		s := healthy()
		c.change(&s)
		v := Of(s).Verdict
		got := fmt.Sprintf("%s %s %s: %s", v.Level, v.Arriving.Word, v.Safe.Word, v.Headline)
		if got != c.want || !strings.Contains(fmt.Sprint(v), c.says) {
			t.Errorf("got %q, want %q and %q in\n%+v", got, c.want, c.says, v)
		}
	}
}

func TestSpansRoundDown(t *testing.T) {
	for seconds, want := range map[float64]string{
		-3: "0 s", 119.9: "119 s", 179: "2 min", 7199: "119 min", 172_799: "47 h", 172_800: "2 days", 1e9: "31 years",
	} {
		if got := Span(seconds); got != want {
			t.Errorf("%v s is %q, want %q", seconds, got, want)
		}
	}
}
