package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/fleet"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/kafka"
	"github.com/uabridge/uabridge/uns/mqtt/mqtttest"
)

func heartbeatAt(location string, at time.Time, level, problem string) uns.Message {
	payload, _ := json.Marshal(uns.Heartbeat{
		TimestampMS: at.UnixMilli(), EveryMS: 600_000, Host: "edge-17", Version: "1.2.0", Level: level, Problem: problem,
		Connected: true, Backlog: 7, CompleteFromMS: new(int64(1)), CompleteUntilMS: new(at.UnixMilli()),
	})
	return uns.Message{Topic: "umh.v1." + location + "._heartbeat.bridge", Payload: payload}
}

func TestFleetListsAThousandSourcesFromKafkaWithTheWorstFirst(t *testing.T) {
	u := startFilledUNS(t, broker.Options{Topic: uns.DefaultTopic + kafka.HeartbeatSuffix, Partitions: 2})
	line := "fleet --brokers " + u.Addr()
	expectRun(t, line, 1, "No heartbeat was found")
	beats := []uns.Message{{Topic: "uabridge.clock"}, {Topic: "umh.v1.other._heartbeat.bridge", Payload: []byte("?")}}
	for i := range 1000 { // the boxes' clocks don't count
		beats = append(beats, heartbeatAt(fmt.Sprintf("acme.plant%d.line%d", i/25, i%25), time.UnixMilli(5), "ok", ""))
	}
	publish := func(messages ...uns.Message) {
		if err := kafka.Publish(t.Context(), u.Options(), messages...); err != nil {
			t.Fatal(err)
		}
	}
	publish(beats...)
	expectRun(t, line, 0, "acme.plant39.line24 ok", " 7 edge-17 1.2.0", "Sources: 1000 ok.")
	publish(heartbeatAt("acme.plant7.line3", time.Now(), "problem", "Values were lost\x1b[2J"))
	if out := expectRun(t, line, 1, "PROBLEM\nacme.plant7.line3 problem", "Values were lost", "1 problem, 999 ok"); strings.Contains(out, "\x1b") {
		t.Error("an escape reached the terminal")
	}
	expectRun(t, line+" acme.plant1", 0, "Sources: 25 ok.")
	expectRun(t, line+" --topic other", 1, "other.heartbeats doesn't exist")
	expectRun(t, line+" --listen 8481", 2, "HOST:PORT")
}

func TestFleetFindsOnMQTTABoxThatDiedLastWeek(t *testing.T) {
	b, died := mqtttest.Start(t, mqtttest.Options{}), time.Now().AddDate(0, 0, -8)
	for _, m := range []uns.Message{heartbeatAt("acme.a", time.Now(), "ok", ""), heartbeatAt("acme.b.line1", died, "ok", "")} {
		b.Publish(mqtttest.Message{Topic: strings.ReplaceAll(m.Topic, ".", "/"), Payload: m.Payload, Retain: true})
	}
	var report fleet.Report
	if err := json.Unmarshal([]byte(expectRun(t, "fleet --json --brokers mqtt://"+b.Addr(), 1)), &report); err != nil {
		t.Fatal(err)
	}
	if s := report.Sources; len(s) != 2 || s[0].State != fleet.Silent || s[0].SeenMS != died.UnixMilli() || !s[1].Alive {
		t.Errorf("got %+v", report)
	}
}
