package audit

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/uns"
)

const line1 = "umh.v1.acme.line1."

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

// nth is a tag's value with a count. Its timestamp is ten times that.
func nth(tag string, epoch uint32, count int) uns.Message {
	return uns.Message{
		Topic:   line1 + "_raw." + tag,
		Payload: uns.AppendValue(nil, int64(10*count), []byte(fmt.Sprint(count))),
		Headers: []uns.Header{{Key: uns.HeaderPosition, Value: uns.AppendPosition(nil, epoch, uint64(count))}},
		Time:    noon,
	}
}

// log is messages in the order of their arrival.
type log []uns.Message

func (l log) values(epoch uint32, counts ...int) log {
	for _, count := range counts {
		l = append(l, nth("oven.temp", epoch, count))
	}
	return l
}

func (l log) gap(cause string, from, until int64, values *int64, tags ...string) log {
	payload, _ := json.Marshal(uns.Gap{TimestampMS: until, FromMS: from, UntilMS: until, Cause: cause, Values: values, Tags: tags})
	return append(l, uns.Message{Topic: line1 + "_gap." + cause, Payload: payload, Time: noon})
}

// moved sends the last n messages at another time.
func (l log) moved(n int, by time.Duration) log {
	for i := len(l) - n; i < len(l); i++ {
		l[i].Time = noon.Add(by)
	}
	return l
}

func (l log) saying(ms int64, value string) log {
	l[len(l)-1].Payload = uns.AppendValue(nil, ms, []byte(value))
	return l
}

// with gives the last n messages a header.
func (l log) with(n int, header string) log {
	for i := len(l) - n; i < len(l); i++ {
		l[i].Headers = append(l[i].Headers, uns.Header{Key: header, Value: []byte("true")})
	}
	return l
}

func (l log) numbered(count uint64) log {
	l[len(l)-1].Headers = []uns.Header{{Key: uns.HeaderPosition, Value: uns.AppendPosition(nil, 1, count)}}
	return l
}

func (l log) under(topic string) log {
	for i := range l {
		l[i].Topic = line1 + topic
	}
	return l
}

func newAudit() *Audit { return New(noon.Add(-time.Minute), noon.Add(time.Minute)) }

func (l log) audit(t *testing.T) Report {
	a := newAudit()
	for _, m := range l {
		if err := a.Add(m); err != nil {
			t.Fatal(err)
		}
	}
	return a.Finish(Evidence{ReadAt: noon})
}

func summary(s Source) string {
	text := s.State
	for _, n := range []struct {
		name  string
		count uint64
	}{{"values", s.Values}, {"repeated", s.Repeated}, {"announced", s.Announced}, {"missing", s.Missing}, {"conflicts", s.Conflicts}} {
		if n.count > 0 {
			text += fmt.Sprintf(" %s=%d", n.name, n.count)
		}
	}
	return text
}

func TestEachLogGetsItsVerdict(t *testing.T) {
	holed := func() log { return log{}.values(1, 1, 2, 6) }
	const announced, missing = "gaps values=3 announced=3", "missing values=3 missing=3"
	for name, c := range map[string]struct {
		log  log
		want string
	}{
		"over a restart":            {log{}.values(1, 1, 2).values(2, 3), "unproven values=3"},
		"from the middle":           {log{}.values(1, 70, 71), "unproven values=2"},
		"sent again":                {log{}.values(1, 1, 2, 3, 2, 3).values(2, 4), "unproven values=4 repeated=2"},
		"sent again after the next": {log{}.values(1, 1, 2).values(2, 3).values(1, 2).values(2, 3), "unproven values=3 repeated=2"},
		"a hole":                    {holed(), missing},
		"a hole at a restart":       {log{}.values(1, 1, 2).values(2, 6), missing},
		"a hole that is filled":     {holed().values(1, 4, 3, 5), "unproven values=6"},
		"filled after the range":    {holed().values(1, 3, 4, 5).moved(3, time.Hour), "unproven values=6"},
		"a hole at the start":       {log{}.values(1, 2).moved(1, -time.Hour).values(1, 6), "missing values=1 missing=3"},
		"a hole before the range":   {holed().moved(3, -time.Hour).values(1, 7), "unproven values=1"},
		"a hole after the range":    {log{}.values(1, 1, 2, 6).moved(1, time.Hour), "unproven values=2"},
		"a gap ahead":               {log{}.gap("spool_full", 30, 50, new(int64(3))).moved(1, -time.Hour).values(1, 1, 2, 6), announced},
		"a gap of unknown size":     {holed().gap("spool_damaged", 30, 50, nil), announced},
		"a gap for the structure":   {holed().gap("rejected", 30, 50, nil, "oven"), announced},
		"a gap for another tag":     {holed().gap("rejected", 30, 50, nil, "oven.tem"), missing},
		"a gap at another time":     {holed().gap("spool_full", 61, 90, nil), missing},
		"a gap before the spool":    {holed().gap("subscription_lost", 30, 50, nil), missing},
		"a small gap, sent twice": {
			holed().gap("rejected", 30, 30, new(int64(1))).gap("rejected", 30, 30, new(int64(1))),
			"missing values=3 announced=1 missing=2",
		},
		"a gap alone":                 {log{}.values(1, 1, 2).gap("server_overflow", 10, 20, nil), "gaps values=2"},
		"two contents":                {log{}.values(1, 1, 2, 3).saying(20, "9"), "conflicts values=3 conflicts=1"},
		"a new spool":                 {log{}.values(1, 8, 9).values(2, 1).saying(100, "1").values(2, 2).saying(110, "2"), "unproven values=4"},
		"a copy":                      {log{}.values(1, 1, 2, 2).with(1, uns.HeaderCopy).values(1, 3), "unproven values=3"},
		"a copy ahead of the backlog": {log{}.values(1, 1, 9).with(1, uns.HeaderCopy).values(1, 2, 3), "unproven values=3"},
		"a copy that differs":         {log{}.values(1, 1, 1).saying(10, "9").with(1, uns.HeaderCopy), "conflicts values=1 conflicts=1"},
		"a broker that lost them":     {holed().gap("broker_lost", 30, 50, nil), announced},
		"compacted records":           {holed().under("_record.part"), missing},
		"records beside an eviction":  {holed().under("_request.part").gap("spool_full", 30, 50, nil), missing},
		"a gap that is missing": {
			log{}.gap("server_overflow", 1, 2, nil).numbered(1).gap("server_overflow", 5, 6, nil).numbered(3),
			"missing missing=1",
		},
		"a restored data folder": {
			log{}.values(1, 1).values(2, 2, 3, 4, 5).values(3, 4).saying(100, "4").values(3, 5).saying(110, "5"), "unproven values=7",
		},
		"a restart after the clock was put back": {log{}.values(1, 1).values(2, 2, 3).values(3, 4).saying(15, "4"), "unproven values=4"},
		"no bridge's":                            {log{{Topic: line1 + "_raw.x", Payload: []byte("1"), Time: noon}}, "unchecked"},
	} {
		report := c.log.audit(t)
		fine := !strings.HasPrefix(c.want, "missing") && !strings.HasPrefix(c.want, "conflicts")
		if len(report.Sources) != 1 || summary(report.Sources[0]) != c.want || report.OK != fine {
			t.Errorf("%s: want %s, got %+v", name, c.want, report)
		}
	}
}

// A bridge that is killed sends again what wasn't confirmed, under the epoch that stored it.
func TestAnyMixOfRestartsRepeatsAndLossesIsCountedExactly(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var arrived, kept log
		var lost, repeated uint64
		epoch := uint32(1)
		for count := 1; count <= 500; count++ {
			if count > 1 && count < 500 && random.IntN(20) == 0 {
				lost++
				continue
			}
			kept, arrived = kept.values(epoch, count), arrived.values(epoch, count)
			if random.IntN(30) == 0 {
				again := kept[random.IntN(len(kept)):]
				arrived, repeated, epoch = append(arrived, again...), repeated+uint64(len(again)), epoch+1
			}
		}
		if s := arrived.audit(t).Sources[0]; s.Values != 500-lost || s.Missing != lost || s.Repeated != repeated || s.Conflicts > 0 {
			t.Fatalf("seed %d: lost %d and repeated %d, got %s", seed, lost, repeated, summary(s))
		}
		var repeats Repeats
		shown := 0
		for _, m := range arrived {
			if !repeats.Seen(m) {
				shown++
			}
		}
		if shown != len(kept) {
			t.Fatalf("seed %d: %d of %d values count as new", seed, shown, len(kept))
		}
	}
}

func TestMemoryDoesNotGrowWithTheMessages(t *testing.T) {
	a := newAudit()
	var repeats Repeats
	count := 0
	// The worst log: a hole after every value, and a restart after every tenth.
	heapAfter := func(n int) int64 {
		for range n {
			count += 2
			m := nth("oven.temp", uint32(count/20), count)
			if err := a.Add(m); err != nil || repeats.Seen(m) {
				t.Fatal(count, err)
			}
		}
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heapAfter(1000)
	if grown := heapAfter(100_000) - before; grown > 200_000 {
		t.Errorf("100,000 more messages took %d more bytes", grown)
	}
	runtime.KeepAlive(repeats)
	if s := a.Finish(Evidence{ReadAt: noon}).Sources[0]; s.Missing != 100_999 || len(s.FirstHoles) != maxExamples {
		t.Errorf("%s, with %d holes listed", summary(s), len(s.FirstHoles))
	}
}

func TestTooManyGapsAreRefused(t *testing.T) {
	a := newAudit()
	for i := range maxGaps {
		a.gaps[gapKey{content: content{ms: int64(i)}}] = true
	}
	if err := a.Add(log{}.gap("rejected", 1, 2, nil)[0]); err == nil || !strings.Contains(err.Error(), "later range") {
		t.Error(err)
	}
}
