package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/kafka"
)

// filledUNS is a broker that a test fills as a bridge would.
type filledUNS struct {
	*broker.Broker
	t *testing.T
}

func startFilledUNS(t *testing.T, o broker.Options) *filledUNS {
	server, err := broker.Start(o)
	if err != nil {
		t.Fatal(err)
	}
	u := &filledUNS{server, t}
	t.Cleanup(server.Close)
	return u
}

func (u *filledUNS) send(topic, payload string, headers ...uns.Header) {
	u.t.Helper()
	m := uns.Message{Topic: "umh.v1.acme.line1." + topic, Payload: []byte(payload), Headers: headers}
	if err := kafka.Publish(u.t.Context(), u.Options(), m); err != nil {
		u.t.Fatal(err)
	}
}

// values sends a tag's values with these counts. Each is its count, at that many seconds past 1970.
func (u *filledUNS) values(tag string, counts ...uint64) {
	for _, count := range counts {
		u.send("_raw."+tag, fmt.Sprintf(`{"timestamp_ms":%d,"value":%d}`, 1000*count, count),
			uns.Header{Key: uns.HeaderPosition, Value: uns.AppendPosition(nil, 7, count)})
	}
}

// tail runs the command until the test ends, and returns a function that waits for its next line.
func (u *filledUNS) tail(args ...string) func() string {
	ctx, interrupt := context.WithTimeout(u.t.Context(), time.Minute)
	screen, stdout := io.Pipe()
	var stderr strings.Builder
	status := make(chan int, 1)
	go func() {
		defer stdout.Close()
		status <- execute(ctx, append([]string{"tail", "--brokers", u.Addr(), "--since", "1h"}, args...), nil, stdout, &stderr)
	}()
	u.t.Cleanup(func() {
		interrupt()
		rest, _ := io.ReadAll(screen)
		if got := <-status; got != 0 || len(rest) > 0 {
			u.t.Errorf("it ended with %d, after %q: %s", got, rest, &stderr)
		}
	})
	lines := bufio.NewScanner(screen)
	return func() string {
		lines.Scan()
		return lines.Text()
	}
}

func TestTailPrintsEachValueOnceAndFollowsThroughAnOutage(t *testing.T) {
	u := startFilledUNS(t, broker.Options{})
	u.values("oven.temp", 1, 2, 1, 2)
	u.values("press.force", 1)
	next := u.tail("oven.*")
	expect := func(count int64, value string) {
		t.Helper()
		if got, want := next(), localMS(1000*count)+"  umh.v1.acme.line1._raw.oven.temp  "+value; got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	expect(1, "1")
	expect(2, "2")
	u.Cut()
	u.Restore()
	u.values("oven.temp", 2, 3)
	expect(3, "3")
	u.send("_raw.oven.temp", "{\"timestamp_ms\":4000,\"value\":\"\u009b2J\"}")
	expect(4, `"\u009b2J"`)
}

func TestTailPrintsJSONWithHeadersWhateverThePayload(t *testing.T) {
	u := startFilledUNS(t, broker.Options{})
	u.values("count", 9007199254740)
	u.send("_raw.other", "not JSON")
	next := u.tail("--json")
	for _, want := range []string{`{"timestamp_ms":9007199254740000,"value":9007199254740} 7:9007199254740`, `"not JSON" `} {
		var line struct {
			Payload json.RawMessage
			Headers map[string]string
		}
		if err := json.Unmarshal([]byte(next()), &line); err != nil || string(line.Payload)+" "+line.Headers[uns.HeaderPosition] != want {
			t.Errorf("got %s, want %s: %v", line, want, err)
		}
	}
}

func (u *filledUNS) heartbeat(spoolID string, from, until int64) {
	u.send("_heartbeat.bridge", fmt.Sprintf(
		`{"timestamp_ms":%d,"every_ms":600000,"complete_from_ms":%d,"complete_until_ms":%[1]d,"spool_id":%[3]q}`, until, from, spoolID))
}

func TestTailLastPrintsEachTopicsCurrentValueAndHeartbeatsOnlyIfAsked(t *testing.T) {
	u := startFilledUNS(t, broker.Options{})
	u.values("press.force", 1)
	u.values("oven.temp", 1, 2, 3, 2)
	u.heartbeat("a", 1000, 3000)
	last := "tail --last --brokers " + u.Addr()
	want := localMS(3000) + "  umh.v1.acme.line1._raw.oven.temp  3\n" + localMS(1000) + "  umh.v1.acme.line1._raw.press.force  1\n"
	if got := expectRun(t, last, 0); got != want {
		t.Errorf("got\n%s", got)
	}
	expectRun(t, last+" _heartbeat.*", 0, `"complete_until_ms":3000`)
	expectRun(t, last+" nothing", 0, "No topic matches")
}
