package exchange_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/opcua/sim"
)

const (
	setpoints = line1 + "_setpoint.speed"
	outcomes  = line1 + "_outcome.write.speed"
)

func speedWrite(r *rig) string {
	_, err := r.plc.Add(sim.Node{ID: "Station.Speed", Value: int16(0)})
	must(r, err)
	return r.source(fmt.Sprintf("    writes:\n      - from: %s\n        node: nsu=urn:plant;s=Station.Speed\n        max_age: 1h\n", setpoints))
}

func command(at time.Time, value any) string {
	return fmt.Sprintf(`{"timestamp_ms":%d,"value":%v}`, at.UnixMilli(), value)
}

func results(all []seen) (words []string) {
	for _, m := range all {
		words = append(words, fmt.Sprint(m.fields["result"]))
	}
	return words
}

func TestEachCommandIsWrittenOrRefusedAndItsOutcomePublished(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(speedWrite(r))
	at := func(seconds time.Duration) time.Time {
		return time.Now().Truncate(time.Minute).Add(seconds * time.Second)
	}
	first := at(-600)
	tests := []struct {
		payload, result string
		speed           int16
	}{
		{command(at(-7200), 1), "too_old", 0},
		{command(first, 2), "written", 2},
		{command(first, 3), "repeat", 2},
		{command(at(-900), 4), "superseded", 2},
		{command(at(3600), 5), "from_future", 2},
		{command(at(-300), 6.5), "refused", 2},
		{command(at(-300), 32768), "refused", 2},
		{command(at(-300), `"7"`), "refused", 2},
		{command(at(-300), "null"), "unreadable", 2},
		{`{"value":8}`, "unreadable", 2},
		{`9`, "unreadable", 2},
		{"\uFEFF" + command(at(-400), "1e1") + "\r\n", "written", 10},
	}
	for i, test := range tests {
		r.publish(setpoints, "", test.payload)
		if got := r.read(outcomes, i+1)[i]; got.fields["result"] != test.result || r.get("Speed") != test.speed || got.fields["topic"] != setpoints {
			t.Errorf("%s gave the speed %v and %s", test.payload, r.get("Speed"), got.Payload)
		}
	}
	if len(r.aside()) != 3 {
		t.Errorf("aside are %q", r.aside())
	}
}

func TestACommandThatComesAgainAfterACrashUndoesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	yaml := speedWrite(r)
	r.start(yaml)
	old, recent := command(time.Now().Add(-time.Minute), 1), command(time.Now(), 2)
	r.publish(setpoints, "", old)
	r.publish(setpoints, "", recent)
	r.read(outcomes, 2)
	r.life.Load().Stop()
	r.set("Speed", int16(50)) // by the operator
	r.reboot(r.cutPower(), yaml)
	r.publish(setpoints, "", old)
	r.publish(setpoints, "", recent)
	r.awaitResult("speed", "superseded", 1)
	if r.awaitResult("speed", "repeat", 1); r.get("Speed") != int16(50) {
		t.Errorf("the speed is %v", r.get("Speed"))
	}
}

func TestTheNewestCommandWaitsOnDiskForAPLCThatIsDown(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	yaml := speedWrite(r)
	l := r.start(yaml)
	r.cables[0].Cut()
	r.publish(setpoints, "", command(time.Now().Add(-time.Minute), 1))
	r.publish(setpoints, "", command(time.Now(), 2))
	r.publish(setpoints, "", "a later message")
	if got := results(r.read(outcomes, 2)); !slices.Equal(got, []string{"superseded", "unreadable"}) {
		t.Errorf("the outcomes are %v", got)
	}
	r.awaitProblem("speed", "a command waits")
	l.Stop()
	r.reboot(r.cutPower(), yaml)
	r.await("Speed", int16(2))
	r.awaitResult("speed", "written", 1)
}

func TestACommandThatGrowsTooOldWhileItWaitsIsNotWritten(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	yaml := speedWrite(r)
	l := r.start(yaml)
	l.Connected("line1", nil)
	r.publish(setpoints, "", command(time.Now().Add(-time.Minute), 1))
	r.publish(setpoints, "", "a later message")
	r.read(outcomes, 1)
	l.end()
	r.start(strings.Replace(yaml, "1h", "10s", 1))
	if r.awaitResult("speed", "too_old", 1); r.get("Speed") != int16(0) {
		t.Errorf("the speed is %v", r.get("Speed"))
	}
}

func TestAPLCThatIsDownHoldsUpNoOtherSource(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const other = "umh.v1.acme.line2._setpoint.rate"
	r.start(speedWrite(r) + "  - name: line2\n    endpoint: opc.tcp://" + r.plc.Addr() + "\n    security: none\n" +
		"    writes: [{from: " + other + ", node: i=1, max_age: 1h}]\n") // the rig never connects it
	batch := make([][2]string, 1100) // more than a consumer holds
	for i := range batch {
		batch[i][1] = command(time.Now().Add(time.Duration(i-len(batch))*time.Second), i)
	}
	r.publishAll(other, batch)
	r.publish(setpoints, "", command(time.Now(), 7))
	r.await("Speed", int16(7))
}

func TestACommandOutsideMinAndMaxIsRefusedAndNeverClamped(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(r.source("    writes: {from: umh.v1.acme._set.oven, node: nsu=urn:plant;s=Station.Setpoint, max_age: 1h, min: 150.1, max: 220}\n"))
	values := []string{"150.1", "220", "99999", "220.00000000000000001", "150", "-1e308", "1e99999", `"200"`, "[200,221]", "true"}
	for i, value := range values {
		r.command("umh.v1.acme._set.oven", time.Duration(i)*time.Second, value)
	}
	outcomes := r.read(line1+"_outcome.write.oven", len(values))
	for i, o := range outcomes {
		if written := o.fields["result"] == "written"; written != (i < 2) || !written && o.fields["result"] != "refused" {
			t.Errorf("%s gave %s", values[i], o.Payload)
		}
	}
	if detail := outcomes[2].fields["detail"]; detail != "99999 is above the write's max of 220" || r.get("Setpoint") != 220.0 {
		t.Errorf("the node has %v after %v", r.get("Setpoint"), detail)
	}
}
