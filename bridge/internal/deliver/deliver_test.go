package deliver_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
)

func (r *rig) record(key string) {
	r.append(spool.Commit{Messages: []spool.Message{{Source: "line1", Topic: "umh.v1.acme.line1._record.part", Key: key, Payload: []byte(`{"part":` + key + `}`)}}})
}

// deliverTicks returns the broker's end after them.
func (r *rig) deliverTicks(count int) int64 {
	for range count {
		r.tick(3)
		r.record(fmt.Sprint(r.ticks))
	}
	r.awaitDrained()
	return r.broker.End(0)
}

func TestWhatABrokerLosesComesAgainAlsoOverAPowerCut(t *testing.T) {
	r := newRig(t, broker.Options{Dir: t.TempDir()})
	r.start()
	kept := r.deliverTicks(5)
	r.deliverTicks(5)
	positions := func() (all string) {
		seen := map[string]bool{}
		for _, m := range on(r.log(), "._record.") {
			if line := fmt.Sprintf("%s %s\n", m.Payload, m.Header(uns.HeaderPosition)); !seen[line] {
				all, seen[line] = all+line, true
			}
		}
		return all
	}
	before := positions()
	equal(t, "the last record's number", strings.HasSuffix(before, ":10\n"), true)
	r.append(spool.Commit{State: map[string][]byte{"the marks": {}}})
	r.stop()
	r.disk = r.disk.PowerCut()
	must(t, r.broker.ForgetTail(0, kept))
	r.broker.Restore()
	equal(t, "values are lost", distinct(on(r.log(), "._raw.")) < 30, true)

	r.open()
	r.start()
	wait.Until(t, "the records", func() bool { return positions() == before })
	r.awaitComplete()
	r.checkClaims(3)
	equal(t, "gaps", len(on(r.log(), "._gap.")), 0)
}

func TestWhatTheSpoolNoLongerHasOfALossIsAGapAndCurrentValuesReturn(t *testing.T) {
	r := newRig(t, broker.Options{Dir: t.TempDir()})
	r.options.Keep = 0
	r.start()
	r.deliverTicks(5)
	r.stop()
	must(t, r.spool.Close()) // which trims
	must(t, r.broker.ForgetTail(0, 0))
	r.broker.Restore()

	r.open()
	r.start()
	wait.Until(t, "the copies", func() bool { return distinct(on(r.log(), "._raw.")) == 3 })
	r.awaitComplete()
	r.checkClaims(3)
	log := r.log()
	equal(t, "gap", on(log, "._gap.")[0].Topic, "umh.v1.acme.line1._gap.broker_lost")
	equal(t, "values that are no copies", len(withoutCopies(on(log, "._raw."))), 0)
}

func TestALinkThatMerelyDropsCausesNoReplay(t *testing.T) {
	r := newRig(t, broker.Options{})
	r.start()
	for range 3 {
		r.deliverTicks(3)
		r.broker.Cut()
		wait.Until(t, "the outage shows", func() bool { link, _ := r.Status(); return !link.Connected })
		r.broker.Restore()
	}
	r.deliverTicks(1)
	log := r.log()
	equal(t, "values and records", fmt.Sprint(len(on(log, "._raw.")), len(on(log, "._record."))), "30 10")
}

func TestABrokerThatRefusesWritesIsNotConnectedUntilItTakesThem(t *testing.T) {
	r := newRig(t, broker.Options{})
	r.start()
	r.deliverTicks(1)
	const notEnoughReplicas = 19
	r.broker.RefuseWrites(notEnoughReplicas, 8)
	r.tick(3)
	wait.Until(t, "the refusal shows", func() bool { link, _ := r.Status(); return !link.Connected && link.Problem != "" })
	r.awaitDrained()
	wait.Until(t, "it ends", func() bool { link, _ := r.Status(); return link.Connected })
}

func TestABatchDrainsThroughALinkThatNeverLastsForAllOfIt(t *testing.T) {
	const values, dropAfter = 4000, 20_000 // bytes, of about 80,000
	link, err := cable.Loose()
	must(t, err)
	t.Cleanup(link.Close)
	r := newRig(t, broker.Options{Advertise: link.Addr()})
	must(t, link.Plug(r.broker.Addr()))
	r.address, r.top, r.maxRate = link.Addr(), oneSource, 20_000
	r.open()
	r.tick(values)
	r.start()
	drops, last := 0, int64(0)
	wait.Until(t, "an empty spool", func() bool {
		if up, _ := link.Bytes(); up-last >= dropAfter {
			link.Cut()
			link.Restore()
			drops, last = drops+1, up
		}
		return r.spool.Stats().Backlog == 0
	})
	got := on(r.log(), "._raw.")
	if distinct(got) != values || len(got) > values*12/10 || drops < 2 {
		t.Errorf("%d values came as %d messages, over %d drops", distinct(got), len(got), drops)
	}
}
