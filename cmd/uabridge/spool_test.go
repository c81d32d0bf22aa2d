package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge"
	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/fleet"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/mqtt/mqtttest"
)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A site is a plant with the tags count and still, in the working folder's uabridge.yaml.
type site struct {
	*filledUNS
	plant *sim.Server
	box   *bridge.Bridge
	stop  func()
}

func newSite(t *testing.T, partitions int, moreKeys string) *site {
	s := &site{filledUNS: startFilledUNS(t, broker.Options{Partitions: partitions}), plant: startBrowsedPlant(t, sim.Options{})}
	for _, id := range []string{"count", "still"} {
		_, err := s.plant.Add(sim.Node{ID: id, Value: 0})
		noError(t, err)
	}
	writeBrowseFile(t, "uabridge.yaml", fmt.Sprintf(`location: acme
data_dir: data
heartbeat: 1s
uns: {brokers: ['%s']}
sources: [{name: line1, endpoint: '%s', security: none, interval: 10ms, tags: ['ns=2;s=count', 'ns=2;s=still']}]
%s`, s.Addr(), s.plant.Endpoint(), moreKeys))
	return s
}

// startBox runs a bridge until its first values are delivered.
func (s *site) startBox() {
	cfg, err := config.Load("")
	noError(s.t, err)
	box, err := bridge.New(cfg, bridge.Options{})
	noError(s.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- box.Run(ctx) }()
	s.box, s.stop = box, sync.OnceFunc(func() { cancel(); noError(s.t, <-ended) })
	s.t.Cleanup(s.stop)
	s.await("the first values", func(st status.Status) bool {
		return st.Sources[0].Values >= 2 && st.Spool.Backlog == 0 && st.Sources[0].CompleteUntilMS > 0
	})
}

func (s *site) await(what string, holds func(status.Status) bool) {
	s.t.Helper()
	wait.Until(s.t, what, func() bool { return holds(s.box.Status()) })
}

// count sets the tag to each number, and waits until that is stored.
func (s *site) count(from, through int) {
	for i := from; i <= through; i++ {
		before := s.box.Status().Sources[0].Values
		noError(s.t, s.plant.Set("count", i))
		s.await("a value", func(st status.Status) bool { return st.Sources[0].Values > before })
	}
}

func (s *site) on(topic string) (messages []uns.Message) {
	noError(s.t, uns.Read(s.t.Context(), s.Options(), time.Time{}, logEnd, func(m uns.Message) error {
		if m.Topic == "umh.v1.acme.line1."+topic {
			messages = append(messages, m)
		}
		return nil
	}))
	return messages
}

// awaitHeartbeat waits for one whose span has passed the present.
func (s *site) awaitHeartbeat() {
	now := time.Now().UnixMilli()
	wait.Until(s.t, "a heartbeat", func() bool {
		var beat uns.Heartbeat
		for _, m := range s.on("_heartbeat.bridge") {
			noError(s.t, json.Unmarshal(m.Payload, &beat))
		}
		return beat.CompleteUntilMS != nil && *beat.CompleteUntilMS > now
	})
}

func TestADeadBoxsBacklogArrivesLateBehindItsSparesValues(t *testing.T) {
	plantBroker := mqtttest.Start(t, mqtttest.Options{})
	s := newSite(t, 1, "mqtt: [{name: plant, broker: 'mqtt://"+plantBroker.Addr()+"'}]")
	s.startBox()
	s.awaitHeartbeat()
	expectRun(t, "spool send", 1, "a running bridge has")
	s.Cut()
	plantBroker.SetDown(true)
	s.count(1, 5)
	lastValue := time.Now().UnixMilli()
	s.count(6, 6)
	s.stop()
	noError(t, os.Rename("data", "dead"))
	expectRun(t, "spool send --data-dir dead/spool", 1, "no spool to be sent")
	expectRun(t, "spool send --data-dir dead", 1, "uns: 0 values delivered", "Run this again")
	writeBrowseFile(t, "other.yaml", "{location: other, uns: {brokers: ['"+s.Addr()+"']}, sources: [{name: a, endpoint: '127.0.0.1:1', tags: [i=1]}]}")
	expectRun(t, "spool send --data-dir dead -c other.yaml", 1, "holds the values of acme.line1")

	s.Restore()
	plantBroker.SetDown(false)
	noError(t, s.plant.Set("count", 100))
	s.startBox()
	s.awaitHeartbeat()
	sessions := s.plant.Stats().SessionsCreated
	expectRun(t, "spool send --data-dir dead", 0, "uns: 7 values delivered, 0 messages left", "plant: ", "current values again")
	expectRun(t, "spool send --data-dir dead", 0, "uns: 0 values delivered")
	if s.plant.Stats().SessionsCreated != sessions {
		t.Error("the server was touched")
	}

	var arrived string
	wait.Until(t, "the spare's current value as the last message", func() bool {
		arrived = ""
		for _, m := range s.on("_raw.count") {
			_, value, _ := strings.Cut(strings.TrimSuffix(string(m.Payload), "}"), `"value":`)
			switch arrived += " " + value; {
			case m.Header(uns.HeaderCopy) != nil:
				arrived += "C"
			case m.Header(uns.HeaderLate) != nil && value != "100": // a first value may be late by itself
				arrived += "L"
			}
		}
		return strings.HasSuffix(arrived, " 100C")
	})
	if !strings.Contains(arrived, " 100 1L 2L 3L 4L 5L 6L 100C") {
		t.Errorf("arrived:%s", arrived)
	}
	for _, m := range plantBroker.Accepted() {
		if m.Retain && strings.HasSuffix(m.Topic, "count") && !strings.HasSuffix(string(m.Payload), "0}") {
			t.Errorf("%s is retained", m.Payload)
		}
	}
	expectRun(t, "tail --last _raw.count", 0, "_raw.count 100")
	expectRun(t, "tail --last _status.connected", 0, "connected true")

	// Only the time between the two boxes is missing.
	var result auditResult
	noError(t, json.Unmarshal([]byte(expectRun(t, "audit --json", 1)), &result))
	line := result.Sources[0]
	if len(line.Spans) != 2 || line.Spans[0].UntilMS < lastValue-1000 || line.Missing+line.Conflicts > 0 || line.Stopped {
		t.Errorf("got %+v", line)
	}
	expectRun(t, "audit", 1, "missing: the time from "+localMS(line.Spans[0].UntilMS+1)+" until "+localMS(line.Spans[1].FromMS-1))
}

func TestTheLastHeartbeatOfADeadBoxIsNoSignOfLife(t *testing.T) {
	s := newSite(t, 1, "")
	s.startBox()
	s.awaitHeartbeat()
	s.Cut()
	s.count(1, 3)
	s.stop()
	s.Restore()
	read := func() fleet.Source {
		f := fleet.Fleet{Broker: fleet.Kafka(s.Options())}
		report, err := f.Read(t.Context())
		noError(t, err)
		return report.Sources[0]
	}
	wait.Until(t, "silence", func() bool { return !read().Alive })
	before := read()
	expectRun(t, "spool send", 0, "0 messages left")
	if after := read(); after.Alive || after.SeenMS != before.SeenMS || *after.CompleteUntilMS <= *before.CompleteUntilMS {
		t.Errorf("before %+v, after %+v", before, after)
	}
	expectRun(t, "audit", 0, "acme.line1 stopped")
}
