package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
)

// beat is sent, and dated by its box, so long ago. Members of more replace the usual ones.
func beat(sent, dated time.Duration, more string) uns.Message {
	return uns.Message{Topic: "umh.v1.acme.line1._heartbeat.bridge", Time: time.Now().Add(-sent), Payload: fmt.Appendf(nil,
		`{"timestamp_ms":%d,"every_ms":30000,"level":"ok","connected":true,"spool_id":"a","complete_until_ms":5%s}`,
		time.Now().Add(-dated).UnixMilli(), more)}
}

func late(m uns.Message) uns.Message {
	m.Headers = []uns.Header{{Key: uns.HeaderLate, Value: []byte("true")}}
	return m
}

func TestASourcesState(t *testing.T) {
	const week = 7 * 24 * time.Hour
	old := beat(0, week, "")
	for name, c := range map[string]struct {
		untimed bool
		beats   []uns.Message
		want    string
	}{
		"two beats missed":            {false, []uns.Message{beat(70*time.Second, 0, "")}, "ok until 5"},
		"three beats missed":          {false, []uns.Message{beat(91*time.Second, 0, "")}, "silent until 5"},
		"a warning":                   {false, []uns.Message{beat(0, 0, `,"level":"warning"`)}, "warning until 5"},
		"a stop":                      {false, []uns.Message{beat(0, 0, `,"connected":false`)}, "disconnected until 5"},
		"retired":                     {false, []uns.Message{old, {Topic: old.Topic}}, ""},
		"sent after its death":        {false, []uns.Message{beat(week, week, ""), late(beat(0, 0, `,"complete_until_ms":9`))}, "silent until 9"},
		"the same, compacted":         {false, []uns.Message{late(beat(0, 0, ""))}, "silent until 5"},
		"sent beside its spare":       {false, []uns.Message{beat(0, 0, ""), late(beat(0, 0, `,"spool_id":"b","complete_until_ms":2`))}, "ok until 5"},
		"retained, and read twice":    {true, []uns.Message{old, old}, "silent until 5"},
		"a slow clock that ticks":     {true, []uns.Message{beat(0, week+time.Minute, ""), old}, "ok until 5"},
		"retained, from a fast clock": {true, []uns.Message{beat(0, -week, "")}, "problem until 5"},
	} {
		f := Fleet{Broker: Broker{untimed: c.untimed, read: func(_ context.Context, _ time.Time, visit func(uns.Message) error) (err error) {
			for _, m := range c.beats {
				err = errors.Join(err, visit(m))
			}
			return err
		}}}
		report, err := f.Read(t.Context())
		got := ""
		for _, s := range report.Sources {
			got += fmt.Sprint(s.State, " until ", *s.CompleteUntilMS)
		}
		if err != nil || got != c.want {
			t.Errorf("%s: got %q (%v), want %q", name, got, err, c.want)
		}
	}
}

func TestMetricsHaveWhatTheAlertsUseAndOutlastTheBroker(t *testing.T) {
	var down atomic.Bool
	f := Fleet{Broker: Broker{read: func(_ context.Context, _ time.Time, visit func(uns.Message) error) error {
		if down.Load() {
			return errors.New("away")
		}
		return visit(beat(time.Second, 0, `,"catch_up_s":3,"host":"a\"b"`))
	}}}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go f.Serve(t.Context(), listener, 10*time.Millisecond, zerolog.Nop()) //nolint:errcheck // the scrapes would fail
	scrape := func(line string) (text string) {
		wait.Until(t, line, func() bool {
			response, err := http.Get("http://" + listener.Addr().String() + "/metrics")
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			text = string(body)
			return strings.Contains(text, "\n"+line+"\n")
		})
		return text
	}
	scrape("uabridge_fleet_up 1")
	down.Store(true)
	text := scrape("uabridge_fleet_up 0")
	if !strings.Contains(text, `uabridge_fleet_alive{location="acme.line1"} 1`) {
		t.Errorf("the last report is gone:\n%s", text)
	}
	for _, file := range []string{"configs/fleet-alerts.yml", "docs/fleet.md"} {
		content, err := os.ReadFile("../../../../" + file)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range regexp.MustCompile(`uabridge_fleet_\w+`).FindAllString(string(content), -1) {
			if !strings.Contains(text, "# TYPE "+name+" ") {
				t.Errorf("%s names %s, which isn't served", file, name)
			}
		}
	}
}
