package exchange_test

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/uabridge/uabridge/internal/station"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
)

// recordsOnly is the station without its request.
var recordsOnly, _, _ = strings.Cut(station.SourceYAML(), "    requests:")

func TestARecordIsConfirmedOnceOnDiskAndNeedsNoBroker(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.kafka.Cut()
	r.start(r.source(recordsOnly))
	r.awaitTwoPolls()
	var syncing atomic.Bool
	r.disk.SetHook(func(operation, _ string) error {
		if operation == "sync" && !syncing.Swap(true) {
			// Nothing can tell that a confirm will never come early, so it gets time to.
			if time.Sleep(300 * time.Millisecond); r.get("FinishedAck") == true {
				t.Error("the record is confirmed before its sync")
			}
		}
		return nil
	})
	r.set("Part", "00123", "Station", int32(3), "Torque", 12.5)
	must(t, r.plc.SetAt("Station.Finished", true, time.UnixMilli(1798216800000), sim.Good))
	r.await("FinishedAck", true) // by the timer: nothing has woken the exchange
	r.set("Finished", false)
	r.reboot(r.cutPower(), r.source(recordsOnly))
	r.await("FinishedAck", false)
	got := r.read(records, 1)[0]
	if want := `{"timestamp_ms":1798216800000,"part":"00123","station":3,"torque":12.5}`; string(got.Payload) != want || got.key != `["00123",3]` {
		t.Errorf("the record is %s with the key %s", got.Payload, got.key)
	}
}

func TestARequestIsConfirmedOnlyOnceTheBrokerHasItAndHoldsUpNoRecord(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.kafka.Cut()
	l := r.start(r.whole())
	r.raise("Ask", good)
	wait.Until(t, "the request on disk", func() bool { return l.spool.Stats().UrgentBacklog == 1 })
	must(t, r.machine.Finish(r.ctx, good, 1))
	if r.awaitTwoPolls(); r.get("AskAck") == true {
		t.Fatal("the request is confirmed, and the broker doesn't have it")
	}
	r.kafka.Restore()
	r.await("AskAck", true)
	r.await("ReplyReady", true)
}

func TestAMachineThatMovesOnGetsOnlyItsOwnAnswer(t *testing.T) {
	t.Parallel()
	for name, lowers := range map[string]bool{"lowering the trigger": true, "with the trigger high": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.start(r.source(station.SourceYAML()))
			r.raise("Ask", "101")
			r.await("AskAck", true)
			if lowers {
				r.set("Ask", false)
				r.await("AskAck", false)
			}
			r.raise("Ask", "102")
			r.awaitResult("part_release", "confirmed", 2)
			r.publish(replies, keyOf("101"), `{"part":"101","station":3,"approved":true}`)
			r.awaitResult("part_release", "stale", 1)
			if r.awaitTwoPolls(); r.get("ReplyReady") == true || r.get("Approved") == true {
				t.Error("the answer for 101 was written")
			}
			r.publish(replies, "", `{"part":102,"station":3.0,"approved":false}`)
			if r.await("ReplyReady", true); r.get("ReplyPart") != "102" || r.get("Approved") == true {
				t.Errorf("the machine has %v for %v", r.get("Approved"), r.get("ReplyPart"))
			}
		})
	}
}

func TestARepeatedRequestGetsItsStoredReplyWithoutACall(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(r.whole())
	r.work(bad)
	r.work(good)
	r.work(bad)
	r.reboot(r.cutPower(), r.whole())
	r.work(good)
	if counts := r.mes.Counts(station.Release); counts.Calls != 2 {
		t.Errorf("the MES counts %+v", counts)
	}
	first := map[string]string{}
	for _, reply := range r.read(replies, 4) {
		if payload, ok := first[reply.key]; ok && payload != string(reply.Payload) {
			t.Errorf("the reply %s came again as %s", payload, reply.Payload)
		}
		first[reply.key] = string(reply.Payload)
	}
	wait.Until(t, "two requests' keys and a record's", func() bool { return r.life.Load().Status().Keys == 3 })
}

func TestFieldsThatChangeWhileTheyAreReadAreNotMixed(t *testing.T) {
	t.Parallel()
	for read := range int64(3) {
		r := newRig(t)
		r.start(r.source(recordsOnly))
		r.awaitTwoPolls()
		var reads atomic.Int64
		r.set("Part", "1", "Torque", 1.0)
		r.plc.OnRequest(func(service string) {
			if service == "Read" && r.get("Finished") == true && reads.Add(1) == read+1 {
				r.set("Finished", false, "Torque", 2.0) // it gives up, and begins with the next part's values
			}
		})
		r.set("Finished", true)
		r.await("Torque", 2.0)
		r.awaitTwoPolls()
		r.raise("Finished", "2")
		r.await("FinishedAck", true)
		if got := r.read(records, 1)[0]; got.fields["part"] != "2" {
			t.Errorf("a change before Read %d gave %s", read, got.Payload)
		}
	}
}

func TestARecordThatIsNotSoundIsNotConfirmedAndSaysWhy(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(r.source(recordsOnly))
	for _, test := range []struct {
		node    string
		value   any
		status  sim.Status
		problem string
	}{
		{"Torque", 1.0, sim.BadSensorFailure, "its field torque: the server answers BadSensorFailure"},
		{"Part", "", sim.Good, "is empty"},
		{"Part", "W\xf6r", sim.Good, "aren't UTF-8"},
		{"Part", strings.Repeat("x", 2000), sim.Good, "may have 1024"},
		{"Part", "1", sim.Uncertain, "the key's field part"},
		{"Finished", 1.0, sim.Good, "is not a Boolean or an integer"},
		{"Finished", int32(1), sim.Good, "is not an integer that holds"},
	} {
		must(t, r.plc.SetAt("Station."+test.node, test.value, time.Time{}, test.status))
		if test.node == "Torque" {
			r.raise("Finished", "1")
		}
		r.life.Load().Wake("line1")
		if r.awaitProblem("part_finished", test.problem); r.get("FinishedAck") == true {
			t.Fatalf("a record is confirmed, though %s", test.problem)
		}
	}
	r.set("Torque", math.NaN())
	r.raise("Finished", "温度\x7f")
	r.await("FinishedAck", true)
	got := r.read(records, 1)[0]
	if !strings.HasSuffix(string(got.Payload), `"torque":null,"torque._quality":"NaN"}`) || got.key != `["温度\u007f",3]` {
		t.Errorf("the record is %s with the key %s", got.Payload, got.key)
	}
	wait.Until(t, "the problem's end", func() bool { return r.flow("part_finished").Problem == "" })
}

func TestAFullQueueWithholdsTheConfirmation(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.kafka.Cut()
	r.start(r.source(recordsOnly))
	r.set("Torque", strings.Repeat("x", 600<<10))
	r.raise("Finished", "1")
	r.await("FinishedAck", true)
	r.set("Finished", false)
	r.await("FinishedAck", false)
	r.raise("Finished", "2")
	if r.awaitProblem("part_finished", "is full"); r.get("FinishedAck") == true {
		t.Fatal("a record is confirmed that wasn't stored")
	}
	r.kafka.Restore()
	r.await("FinishedAck", true)
	r.read(records, 2)
}

func TestARequestThatTheBrokerRejectsIsNotConfirmed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	must(t, r.kafka.DeleteTopic())
	must(t, r.kafka.CreateTopic(1, map[string]string{"max.message.bytes": "50"}))
	l := r.start(r.source(station.SourceYAML()))
	r.raise("Ask", good)
	r.awaitProblem("part_release", "the broker rejected")
	if r.awaitTwoPolls(); r.get("AskAck") == true || r.flow("part_release").Results["rejected"] != 1 {
		t.Errorf("confirm is %v, and the status %+v", r.get("AskAck"), l.Status())
	}
}

func TestAnIdleExchangeWritesNothingAndRecordsNeedNoConsumer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	l := r.start(r.source(recordsOnly))
	r.raise("Finished", good) // and it stays high, over a restart too
	r.await("FinishedAck", true)
	wait.Until(t, "the delivery", func() bool { return l.spool.Stats().UrgentBacklog == 0 })
	l = r.reboot(r.cutPower(), r.source(recordsOnly))
	r.awaitTwoPolls()
	before, writes := r.disk.Written(), r.plc.Stats().Requests["Write"]
	reads := r.plc.Stats().Requests["Read"]
	wait.Until(t, "two polls", func() bool { return r.plc.Stats().Requests["Read"] >= reads+3 })
	if r.disk.Written() != before || r.plc.Stats().Requests["Write"] != writes || r.flow("part_finished").Results["confirmed"] > 0 {
		t.Errorf("it wrote %d bytes, and has the status %+v", r.disk.Written()-before, l.Status())
	}
	must(t, l.spool.EachState("exchange/reader/", func(key string, _ []byte) error { return fmt.Errorf("it has the consumer %s", key) }))
}

func TestAMachineThatUndoesConfirmIsNotRaced(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	began := time.Now()
	r.onWrite.Store(new(func(string, any) { r.set("FinishedAck", false) }))
	r.start(r.source(recordsOnly))
	r.raise("Finished", good)
	for r.flow("part_finished").Results["confirmed"] < 2 {
		r.awaitTwoPolls()
	}
	if got := r.flow("part_finished").Results["confirmed"]; float64(got) > 1+time.Since(began).Seconds() {
		t.Errorf("it took the record %d times in %s", got, time.Since(began))
	}
}

func TestReadyRisesLastAndOnlyAfterEveryFieldIsWritten(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	add := func(readOnly bool) {
		must(t, r.plc.Remove("Station.ReplyStation"))
		_, err := r.plc.Add(sim.Node{ID: "Station.ReplyStation", Value: int32(0), ReadOnly: readOnly})
		must(t, err)
	}
	add(true)
	r.start(r.whole())
	r.raise("Ask", good)
	if r.awaitProblem("part_release", "BadNotWritable"); r.get("ReplyReady") == true {
		t.Fatal("ready rose without the echo")
	}
	var mu sync.Mutex
	var trace string
	note := func(word string) {
		mu.Lock()
		defer mu.Unlock()
		trace += " " + word
	}
	r.plc.OnRequest(note)
	r.onWrite.Store(new(func(node string, _ any) { note(node) }))
	add(false)
	r.awaitResult("part_release", "answered", 1)
	mu.Lock()
	defer mu.Unlock()
	if !strings.Contains(strings.ReplaceAll(trace, " Read", ""), "Write ReplyPart ReplyStation Approved Write ReplyReady") {
		t.Errorf("the server saw%s", trace)
	}
}

func TestNothingIsWrittenOnceANamespaceIndexMeansAnotherNamespace(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	byIndex := r.source(strings.ReplaceAll(recordsOnly, "nsu=urn:plant", "ns=2"))
	r.start(byIndex)
	must(t, r.machine.Finish(r.ctx, good, 1))
	r.await("FinishedAck", false)
	disk := r.cutPower()
	must(t, r.plc.SwapNamespaces(2, 3))
	r.reboot(disk, byIndex)
	r.awaitProblem("part_finished", `was in the namespace "urn:plant"`)
	r.reboot(r.cutPower(), r.source(recordsOnly))
	must(t, r.machine.Finish(r.ctx, good2, 1))
}
