package exchange_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/internal/station"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
)

const lostNumbers = line1 + "_gap.message_lost"

// retype gives some of the station's nodes another type.
func (r *rig) retype(value any, names ...string) {
	for _, name := range names {
		must(r, r.plc.Remove("Station."+name))
		_, err := r.plc.Add(sim.Node{ID: "Station." + name, Value: value})
		must(r, err)
	}
}

// count makes the station one with counters, which all stand at first.
func (r *rig) count(first uint16) {
	r.retype(first, station.Counters...)
	r.machine = station.Counting(r)
}

// lost sums the gaps of skipped numbers, each once.
func (r *rig) lost() (sum float64) {
	wait.Until(r, "an empty queue", func() bool { return r.life.Load().spool.Stats().UrgentBacklog == 0 })
	gaps := map[any]float64{}
	for _, gap := range r.read(lostNumbers, 0) {
		gaps[gap.fields["timestamp_ms"]] = gap.fields["values"].(float64)
	}
	for _, n := range gaps {
		sum += n
	}
	return sum
}

// The request that meets the power cut has the number 0 for a machine that waits.
func TestAPowerCutAtEveryStepChangesNoEffectOfACounter(t *testing.T) {
	t.Parallel()
	crashAtEveryStep(t, []string{waits, movesOn, restarts, skips}, func(r *rig, step int64, machine string) bool {
		r.count(map[string]uint16{waits: math.MaxUint16 - 1}[machine])
		crashed := crashAt(r, step, machine)
		if lost := r.lost(); lost != map[string]float64{skips: 2}[machine] {
			r.Errorf("%v numbers are announced as lost", lost)
		}
		return crashed
	})
}

func TestEveryIntegerTypeWrapsAndZeroIsOtherwiseAReset(t *testing.T) {
	t.Parallel()
	for _, numbers := range [][]any{
		{uint8(254), uint8(255), uint8(0), uint8(1), uint8(0)},
		{int16(32766), int16(32767), int16(-32768), int16(-32767), int16(0)},
		{int32(-2), int32(-1), int32(0), int32(1), int32(0)},
		{uint64(math.MaxUint64 - 1), uint64(math.MaxUint64), uint64(0), uint64(1), uint64(0)},
	} {
		t.Run(fmt.Sprintf("%T", numbers[0]), func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.retype(numbers[0], station.Counters...)
			r.start(r.whole())
			for i, number := range numbers[1:4] {
				r.set("Part", fmt.Sprint("p", i), "Ask", number)
				r.await("AskAck", number)
				if r.await("ReplyReady", number); r.get("ReplyPart") != fmt.Sprint("p", i) {
					t.Errorf("number %v has the reply for %v", number, r.get("ReplyPart"))
				}
			}
			r.set("Part", "", "Ask", numbers[4])
			r.await("AskAck", numbers[4])
			r.await("ReplyReady", numbers[4])
			if lost := r.lost(); lost != 0 || len(r.read(requests, 3)) != 3 {
				t.Errorf("%v are lost, and the requests are %v", lost, r.read(requests, 3))
			}
		})
	}
}

func TestSkippedNumbersAreAGapBetweenTheirNeighbours(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.count(0)
	r.start(r.source(recordsOnly))
	must(t, r.machine.Finish(r.ctx, "1", 1))
	r.machine.Skip.Store(3)
	must(t, r.machine.Finish(r.ctx, "5", 1))
	gap, sent := r.read(lostNumbers, 1)[0], r.read(records, 2)
	if f := gap.fields; f["values"] != 3.0 || fmt.Sprint(f["tags"]) != "[part_finished]" ||
		f["from_ms"] != sent[0].fields["timestamp_ms"] || f["until_ms"] != sent[1].fields["timestamp_ms"] {
		t.Errorf("the gap is %s between %s and %s", gap.Payload, sent[0].Payload, sent[1].Payload)
	}
}

func TestAReplyToAnOldNumberIsNotTheNewOnes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.count(0)
	r.start(r.source(station.SourceYAML()))
	r.set("Part", "101", "Station", int32(station.Number), "Ask", uint16(1))
	r.await("AskAck", uint16(1))
	r.set("Part", "102", "Ask", uint16(2))
	r.await("AskAck", uint16(2))
	r.publish(replies, keyOf("101"), `{"part":"101","station":3,"approved":true}`)
	r.awaitResult("part_release", "stale", 1)
	if r.awaitTwoPolls(); r.get("ReplyReady") != uint16(0) || r.get("Approved") == true {
		t.Error("the answer for 101 was written")
	}
	r.publish(replies, keyOf("102"), `{"part":"102","station":3,"approved":false}`)
	r.await("ReplyReady", uint16(2))
}

func TestABooleanReadyFallsBeforeTheNextNumberIsConfirmedAndRisesOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.count(0)
	r.retype(false, "ReplyReady")
	r.onWrite.Store(new(func(node string, _ any) {
		if node == "AskAck" && r.get("ReplyReady") == true {
			t.Error("a number is confirmed while ready is high")
		}
	}))
	l := r.start(r.whole())
	for i, part := range []string{good, bad} {
		r.set("Part", part, "Ask", uint16(i+1))
		r.await("AskAck", uint16(i+1))
		if r.await("ReplyReady", true); r.get("ReplyPart") != part {
			t.Errorf("%s has the reply for %v", part, r.get("ReplyPart"))
		}
	}
	r.set("ReplyReady", false) // the machine has taken its answer
	r.awaitTwoPolls()
	l.Stop()
	l = r.reboot(r.cutPower(), r.whole())
	if r.awaitTwoPolls(); r.get("ReplyReady") == true || r.flow("part_release").Pending != 0 {
		t.Errorf("ready is %v after a restart, with the status %+v", r.get("ReplyReady"), l.Status())
	}
}

func TestARequestIsPendingWithItsAgeUntilItsReplyIsWritten(t *testing.T) {
	t.Parallel()
	for name, counts := range map[string]bool{"Booleans": false, "counters": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			if counts {
				r.count(0)
			}
			held, release := context.WithCancel(t.Context())
			defer release()
			r.mes.SetHook(func(string, bool) int { <-held.Done(); return 0 })
			r.start(r.whole())
			asked := make(chan error, 1)
			go func() { _, err := r.machine.Ask(r.ctx, bad); asked <- err }()
			wait.Until(t, "an old request", func() bool { return r.flow("part_release").PendingSeconds > 1 && r.flow("release").Pending == 1 })
			l := r.reboot(r.cutPower(), r.whole())
			wait.Until(t, "the call", func() bool { return r.flow("release").Pending+r.flow("part_release").Pending == 2 })
			if f := r.flow("part_release"); f.PendingSeconds <= 1 || f.PendingKey != keyOf(bad) || l.Status().Pending != 1 {
				t.Errorf("after a restart the status is %+v", l.Status())
			}
			release()
			must(t, <-asked)
			wait.Until(t, "nothing pending", func() bool { return l.Status().Pending == 0 && r.flow("part_release").Declined == 1 })
		})
	}
}

func TestAConstantStandsInTheKeyAndNeedsNoEcho(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	yaml := strings.NewReplacer("station: nsu=urn:plant;s=Station.Station", "station: {value: $location}",
		"            station: nsu=urn:plant;s=Station.ReplyStation\n", "").Replace(station.SourceYAML())
	r.start(r.source(yaml))
	r.raise("Ask", "101")
	if got := r.read(requests, 1)[0]; got.key != `["101","acme.line1"]` || got.fields["station"] != "acme.line1" {
		t.Errorf("the request is %s with the key %s", got.Payload, got.key)
	}
	r.publish(replies, "", `{"part":"101","station":"acme.line2","approved":false}`)
	r.publish(replies, "", `{"part":"101","approved":true}`)
	if r.await("ReplyReady", true); r.get("Approved") != true {
		t.Error("the machine has another station's answer")
	}
}
