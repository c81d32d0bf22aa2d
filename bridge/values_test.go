package bridge_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
)

func headers(m uns.Message) map[string]string {
	all := map[string]string{}
	for _, h := range m.Headers {
		all[h.Key] = string(h.Value)
	}
	return all
}

func TestAValueArrivesInTheHubsFormat(t *testing.T) {
	r := newRig(t, sim.Options{})
	r.add(sim.Node{ID: "Oven Temp", Parent: "F", Value: float32(0.1), Unit: "°C"})
	must(t, r.plant.SetAt("Oven Temp", float32(0.1), time.UnixMilli(1798216800000), sim.Good))
	r.run("Oven_Temp--x20")
	m := r.on("_raw")[0]
	equal(t, "payload", string(m.Payload), `{"timestamp_ms":1798216800000,"value":0.1}`)
	got := headers(m)
	_, count, _ := m.Position()
	equal(t, "position", count, 1)
	delete(got, uns.HeaderPosition)
	equal(t, "headers", got, map[string]string{
		"bridged_by": "uabridge_line1", "location_path": "acme.line1", "data_contract": "_raw", "tag_name": "Oven_Temp--x20",
		"opcua_attr_nodeid": "nsu=urn:plant;s=Oven Temp", "opcua_attr_datatype": "Float", "engineering_unit": "°C",
	})
	equal(t, "the status page", r.bridge.Tags(status.TagQuery{Search: "OVEN", Limit: 5}), status.TagPage{Total: 1, Tags: []status.Tag{{
		Source: "line1", Name: "Oven_Temp--x20", Node: "nsu=urn:plant;s=Oven Temp", Unit: "°C", Value: "0.1", TimestampMS: 1798216800000, Quality: "Good",
	}}})
}

func TestValuesInOneMillisecondGetKeysOfTheirOwnAndAClockMayJumpBack(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.run("a")
	at := time.Now().Add(time.Hour)
	for n := 1; n <= 3; n++ {
		must(t, r.plant.SetAt("a", n, at, sim.Good))
	}
	must(t, r.plant.SetAt("a", 4, at.Add(-time.Minute), sim.Good))
	r.expect("_raw.a", "0 1 2 3 4")
	var offsets []int64
	for _, p := range r.payloads("_raw.a")[1:] {
		offsets = append(offsets, p.MS-at.UnixMilli())
	}
	equal(t, "timestamps", offsets, []int64{0, 1, 2, -60000})
	equal(t, "original", string(r.on("_raw.a")[3].Header("_original_timestamp_ms")), fmt.Sprint(at.UnixMilli()))
	s := r.awaitSource("the counts", func(s status.Source) bool { return s.JumpedBack == 1 })
	equal(t, "shifted", s.Shifted, 2)
	contains(t, strings.Join(s.Warnings, "\n"), "jumped back")
	contains(t, r.logged(), "jumped back")
}

func TestATimestampAlwaysComesFromTheServer(t *testing.T) {
	t.Parallel()
	const skew, source = -time.Hour, -48 * time.Hour
	for name, c := range map[string]struct {
		faults sim.Faults
		keys   string
		want   time.Duration
	}{
		"source only":       {sim.Faults{ServerTime: sim.StampMissing}, "", source},
		"server only":       {sim.Faults{SourceTime: sim.StampMissing}, "", skew},
		"none":              {sim.Faults{SourceTime: sim.StampMissing, ServerTime: sim.StampMissing}, "", skew},
		"zero and maximum":  {sim.Faults{SourceTime: sim.StampZero, ServerTime: sim.StampMax}, "", skew},
		"timestamp: server": {sim.Faults{}, ", timestamp: server", skew},
	} {
		t.Run(name, func(t *testing.T) {
			c.faults.ClockSkew = skew
			r := newRig(t, sim.Options{Faults: c.faults}, "a")
			r.source += c.keys
			must(t, r.plant.SetAt("a", 1, time.Now().Add(source), sim.Good))
			r.run("a")
			equal(t, "offset", time.Until(time.UnixMilli(r.payloads("_raw.a")[0].MS)).Round(time.Hour), c.want)
			contains(t, strings.Join(r.bridge.Status().Sources[0].Warnings, "\n"), "off ours")
		})
	}
}

func TestCoarseOrFrozenTimestampsStillGiveEachValueItsKey(t *testing.T) {
	t.Parallel()
	for name, stamp := range map[string]sim.Stamp{"seconds": sim.StampSeconds, "frozen": sim.StampFrozen} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, sim.Options{Faults: sim.Faults{SourceTime: stamp}}, "a")
			r.run("a")
			for n := range 200 {
				r.set("a", 1-n%2)
			}
			r.powerCut()
			r.start()
			r.pass("a", 5)
			payloads := r.payloads("_raw.a")
			equal(t, "values", len(payloads), 202)
			for i := 1; i < len(payloads); i++ {
				equal(t, "timestamps rise", payloads[i].MS > payloads[i-1].MS, true)
			}
			for n := range 200 {
				r.set("a", 1-n%2)
			}
			r.awaitSource("advice", func(s status.Source) bool { return strings.Contains(strings.Join(s.Warnings, ""), "timestamp: server") })
		})
	}
}

func TestWhatJSONCantCarryGoesUnderQuality(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "b")
	r.run("a", "b")
	r.set("a", math.NaN(), math.Inf(1), math.Inf(-1), nil, 1.5)
	must(t, r.plant.SetAt("a", 2.5, time.Time{}, sim.BadSensorFailure))
	r.expect("_quality.a", `"NaN" "+Inf" "-Inf" "Null" "Good" "BadSensorFailure"`)
	equal(t, "bad tags", r.bridge.Tags(status.TagQuery{Bad: true}).Total, 1)
	r.powerCut()
	must(t, r.plant.SetAt("a", 3.5, time.Time{}, sim.Uncertain))
	r.set("a", uint64(9007199254740993), "00123", "W\xf6r")
	r.start()
	r.expect("_raw.a", "0 1.5 3.5 9007199254740993")
	r.expect("_raw.a--text", "\"00123\" \"W\ufffdr\"")
	r.expect("_quality.a", `"NaN" "+Inf" "-Inf" "Null" "Good" "BadSensorFailure" "Uncertain" "Good" "TypeChanged"`)
	equal(t, "status", string(r.on("_raw.a")[2].Header("_status")), "Uncertain")
	equal(t, "bytes", string(r.on("_raw.a--text")[1].Header("_original_bytes")), "V/Zy")
	r.expect("_quality.b", "")
	r.expectGaps()
}

func TestAStructureBecomesATopicForEachLeaf(t *testing.T) {
	r := newRig(t, sim.Options{})
	must(t, r.plant.AddType(sim.Type{ID: "Axis", Fields: []sim.Field{{Name: "X", Type: "Double"}, {Name: "Last steps", Type: "Int32", Rank: 1}}}))
	axis := func(x float64) sim.Structure { return sim.Structure{Type: "Axis", Body: sim.Encode(x, []int32{1, 2})} }
	r.add(sim.Node{ID: "m", Parent: "F", Value: axis(1), DataType: "Axis"})
	r.run("m.X", "m.Last_steps--x20")
	equal(t, "one timestamp", r.payloads("_raw.m")[0].MS, r.payloads("_raw.m")[1].MS)
	equal(t, "type", headers(r.on("_raw.m.Last_steps--x20")[0])["opcua_attr_datatype"], "Int32[]")
	r.set("m", axis(math.NaN()), sim.Structure{Type: "Axis", Body: []byte{1}}, axis(2))
	r.expect("_raw.m.X", "1 2")
	r.expect("_quality.m.X", `"NaN" "Good"`)
	equal(t, "the array", r.values("_raw.m.Last_steps--x20")[0], `"[1,2]"`)
	equal(t, "tags", r.expectGaps("undecodable")[0].Tags, []string{"m"})
	equal(t, "bytes set aside", r.bridge.Status().Spool.Unreadable, 1)
	equal(t, "rows", r.bridge.Tags(status.TagQuery{}).Total, 2)
}

func TestOnlyFiltersDropValues(t *testing.T) {
	t.Parallel()
	for _, refused := range []bool{false, true} {
		t.Run(fmt.Sprint("the server refuses a deadband: ", refused), func(t *testing.T) {
			r := newRig(t, sim.Options{Faults: sim.Faults{RefuseDeadband: refused}}, "b", "debug")
			r.add(sim.Node{ID: "a", Parent: "F", Value: 0.0})
			r.source = "tags: [{folder: 'nsu=urn:plant;s=F', exclude: [debug]}, {node: 'ns=2;s=a', deadband: 1}]"
			r.run("a", "b")
			r.set("a", 0.5, 0.9, 1.5, 2.0)
			r.expect("_raw.a", "0 1.5")
			r.powerCut()
			r.start()
			r.set("a", 2.4, 3.0)
			r.expect("_raw.a", "0 1.5 3")
			r.expect("_raw.debug", "")
			equal(t, "problems", r.bridge.Status().Sources[0].TagProblems, []string{})
		})
	}
}

func TestEventsKeepThePromiseAndActiveAlarmsAreRefreshed(t *testing.T) {
	r := newRig(t, sim.Options{MaxQueueSize: 5}, "a")
	r.source += ", events: [{node: 'nsu=urn:plant;s=F', name: oven, fields: ['2:Batch']}]"
	alarm, err := r.plant.Emit(sim.Event{Source: "F", Alarm: "Hot", Active: true, Message: `too "hot"`, Severity: 800})
	must(t, err)
	r.run("a")
	r.await("the active alarm", func() bool { return len(r.on("_event.oven")) == 1 })
	equal(t, "key", string(r.on("_event.oven")[0].Header(uns.HeaderIdempotencyKey)), `["`+base64.StdEncoding.EncodeToString(alarm)+`"]`)
	emit := func(count int, at time.Time) {
		for n := range count {
			_, err := r.plant.Emit(sim.Event{Source: "F", Time: at, Message: strconv.Itoa(n), Fields: map[string]any{"2:Batch": 7}})
			must(t, err)
		}
	}
	r.powerCut()
	at := time.Now()
	emit(2, at)
	r.start()
	r.await("two events of one millisecond", func() bool { return len(r.on("_event.oven")) == 3 })
	for n, m := range r.on("_event.oven")[1:] {
		var event map[string]any
		must(t, json.Unmarshal(m.Payload, &event))
		equal(t, "fields", []any{event["timestamp_ms"], event["Message"], event["2:Batch"]}, []any{float64(at.UnixMilli()), strconv.Itoa(n), 7.0})
	}
	r.expectGaps()

	r.stop()
	emit(20, time.Now())
	r.start()
	equal(t, "tags", r.expectGaps("server_overflow")[0].Tags, []string{"oven"})
}
