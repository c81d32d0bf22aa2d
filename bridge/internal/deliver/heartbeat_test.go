package deliver_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
)

func TestEachLocationGetsAHeartbeatAtTheStartAndAtACleanStop(t *testing.T) {
	r := newRig(t, broker.Options{})
	r.top = `heartbeat: 1h
sources: [{name: line1, endpoint: 'opc.tcp://127.0.0.1:1', security: none, tags: [{node: i=1}], machines: [{location: hall.press, tags: [{node: i=2}]}]}]`
	r.start()
	wait.Until(t, "the first heartbeats", func() bool { return r.broker.End(0) >= 2 })
	r.tick(1)
	r.awaitDrained()
	r.Finish()
	r.stop()
	host, _ := os.Hostname()
	got := ""
	for _, m := range on(r.log(), "._heartbeat.") {
		b := decode[uns.Heartbeat](t, m)
		equal(t, "who", fmt.Sprintln(b.EveryMS, b.Host, b.Version, b.IntervalMS, b.SpoolID, *b.CatchUpS), fmt.Sprintln(3600_000, host, "1.2.3", 100, r.spool.ID(), 0))
		got += fmt.Sprintln(m.Topic, b.Connected, b.CompleteUntilMS != nil && *b.CompleteUntilMS == epochMS+1)
	}
	equal(t, "heartbeats", got, `umh.v1.acme.line1._heartbeat.bridge true false
umh.v1.acme.hall.press._heartbeat.bridge true false
umh.v1.acme.line1._heartbeat.bridge false true
umh.v1.acme.hall.press._heartbeat.bridge false true
`)
}

func TestABridgeWithoutSourcesSendsAHeartbeatForEachCall(t *testing.T) {
	r := newRig(t, broker.Options{})
	r.top = "calls: [{name: a, from: 'umh.v1.**._record.a', url: 'http://127.0.0.1:1'}, {name: b, from: 'umh.v1.**._record.b', url: 'http://127.0.0.1:1'}]"
	r.start()
	wait.Until(t, "the heartbeats", func() bool { return r.broker.End(0) >= 2 })
	log := r.log()
	equal(t, "topics", log[0].Topic+" "+log[1].Topic, "umh.v1.acme.a._heartbeat.bridge umh.v1.acme.b._heartbeat.bridge")
}

func TestHeartbeatsAndAlarmsOvertakeABacklogAndClaimOnlyWhatIsThere(t *testing.T) {
	r := newRig(t, broker.Options{})
	r.maxRate = 20_000
	r.open()
	for range 200 { // about a minute at this rate
		r.tick(300)
	}
	r.start()
	beat := r.awaitBeat("a time to catch up", func(b uns.Heartbeat) bool { return b.CatchUpS != nil && *b.CatchUpS > 0 && b.CompleteUntilMS != nil })
	equal(t, "a backlog", beat.Backlog > 0 && *r.CatchUp() > 0, true)
	r.append(spool.Commit{Entries: []spool.Entry{
		{Topic: r.topic("_event", "alarms", spool.KindEvent), Time: 1, Data: []byte(`{"timestamp_ms":1}`)},
		{Topic: r.topic("_status", "connected", spool.KindStatus), Time: 1, Data: []byte("false")},
	}})
	wait.Until(t, "the alarm and the status", func() bool { log := r.log(); return len(on(log, "._event.")) > 0 && len(on(log, "._status.")) > 0 })
	equal(t, "the backlog is still there", r.spool.Stats().Backlog > 0, true)

	r.stop()
	r.maxRate = 0
	r.start()
	r.awaitComplete()
	r.checkClaims(300)
	equal(t, "alarms", distinct(on(r.log(), "._event.")), 1)
}

func TestAHeartbeatFollowsTheGapsThatItCountsOn(t *testing.T) {
	r := newRig(t, broker.Options{})
	r.open()
	for n := range int64(600) { // more than go in one round
		r.ticks++
		gap := spool.Gap{Location: "acme.line1", Source: "line1", Cause: fmt.Sprint("cause", n), From: epochMS + r.ticks, Until: epochMS + r.ticks}
		r.append(spool.Commit{Gaps: []spool.Gap{gap}, Cursor: spool.Cursor{Name: "line1", Complete: spool.Span{From: epochMS + 1, Until: gap.Until}}})
	}
	r.start()
	r.awaitComplete()
	r.checkClaims(1)
}

func TestHeartbeatsNeedNoWriteAndGoOnWithAFullDisk(t *testing.T) {
	r := newRig(t, broker.Options{})
	r.start()
	r.awaitBeat("the start", func(uns.Heartbeat) bool { return true })
	written := r.disk.Written()
	for range 5 {
		r.ticks++
		r.spool.Advance("line1", spool.Span{From: epochMS + 1, Until: epochMS + r.ticks})
		r.awaitComplete()
	}
	equal(t, "bytes written", r.disk.Written(), written)

	r.broker.Cut()
	r.append(spool.Commit{Messages: []spool.Message{{Topic: "umh.v1.acme.line1._record.part", Payload: []byte("{}")}}})
	r.disk.SetHook(func(operation, _ string) error {
		if operation == "write" {
			return syscall.ENOSPC
		}
		return nil
	})
	defer r.disk.SetHook(nil)
	r.broker.Restore()
	wait.Until(t, "a write that waits", func() bool { return r.spool.Stats().DiskFull })
	r.awaitComplete()
}
