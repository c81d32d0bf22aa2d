package bridge_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge"
	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
)

// last waits for a message on a whole topic whose payload contains text, and returns the last such one.
func (r *rig) last(topic, text string) (last uns.Message) {
	r.t.Helper()
	r.await(topic+" with "+text, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, m := range r.messages {
			if m.Topic == topic && strings.Contains(string(m.Payload), text) {
				last = m
			}
		}
		return last.Topic != ""
	})
	return last
}

func (r *rig) awaitCopy(topic string, of uns.Message) uns.Message {
	r.t.Helper()
	var got uns.Message
	r.await("a copy on "+topic, func() bool {
		got = r.last(topic, string(of.Payload))
		return got.Header(uns.HeaderCopy) != nil
	})
	return got
}

func (r *rig) configAt(location string) *config.Config {
	cfg, err := r.config()
	must(r.t, err)
	cfg.Location = location
	return cfg
}

func TestANewLocationGetsTheCurrentValuesAndTheOldOneItsGapsAndItsEnd(t *testing.T) {
	r := newRig(t, sim.Options{}, "constant", "a")
	r.run("constant", "a")
	r.expect("_status.connected", "true")
	r.broker.Cut()
	r.plant.Restart()
	r.await("a gap", func() bool { return len(r.bridge.Status().Gaps) > 0 })
	r.awaitSource("the new subscription", func(s status.Source) bool { return s.Connected && s.Tags == 2 })
	must(t, r.bridge.Reload(r.configAt("moved"), nil))
	r.broker.Restore()

	r.expectGaps("subscription_lost")
	r.last("umh.v1.moved.line1._status.connected", "true")
	r.last("umh.v1.moved.line1._raw.constant", `"value":0`)
	r.await("the old location's end", func() bool {
		values := r.values("_status.connected")
		return len(values) > 1 && values[len(values)-1] == "false"
	})
}

func TestAResumedSubscriptionsConstantIsCopiedToANewLocation(t *testing.T) {
	r := newRig(t, sim.Options{}, "constant")
	r.run("constant")
	must(t, r.bridge.Reload(r.configAt("moved"), nil))
	got := r.awaitCopy("umh.v1.moved.line1._raw.constant", r.on("_raw.constant")[0])
	equal(t, "its location", string(got.Header("location_path")), "moved.line1")
	r.expect("_status.connected", "true false")
}

func TestACopiedDataFolderLeavesTheFirstBoxsLocationAndValuesAlone(t *testing.T) {
	r := newRig(t, sim.Options{}, "constant")
	r.run("constant")
	r.expect("_status.connected", "true")
	copied := r.disk.PowerCut()
	r.broker.Cut() // or the first box might tell of its cut cable
	r.powerCut()
	second, err := sim.Start(sim.Options{})
	must(t, err)
	defer second.Close()
	for _, node := range []sim.Node{{ID: "F", Folder: true}, {ID: "constant", Parent: "F", Value: 7}} {
		_, err := second.Add(node)
		must(t, err)
	}
	cfg := r.configAt("second")
	cfg.Sources[0].Endpoint = second.Endpoint()
	for range 2 { // the second start finds the folder its own
		b, err := bridge.New(cfg, bridge.Options{Disk: copied})
		must(t, err)
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- b.Run(ctx) }()
		r.last("umh.v1.second.line1._raw.constant", `"value":7`)
		r.await("the connection", func() bool { return b.Status().Sources[0].Connected && b.Status().Delivering })
		stop()
		must(t, <-ended)
	}
	r.await("the reader", func() bool { r.mu.Lock(); defer r.mu.Unlock(); return int64(len(r.messages)) >= r.broker.End(0) })
	r.expect("_status.connected", "true")
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.messages {
		if m.Topic == "umh.v1.second.line1._raw.constant" {
			contains(t, string(m.Payload), `"value":7`)
		}
	}
}

func TestANewTopicGetsIdenticalCopiesOfTheCurrentValues(t *testing.T) {
	r := newRig(t, sim.Options{}, "constant")
	r.run("constant")
	first := r.on("_raw.constant")[0]
	r.startBroker(broker.Options{Partitions: 1, Topic: "other"})
	r.uns = ", topic: other"
	r.reload()
	got := r.awaitCopy(first.Topic, first)
	equal(t, "headers", slices.DeleteFunc(got.Headers, func(h uns.Header) bool { return h.Key == uns.HeaderCopy }), first.Headers)
	r.awaitCopy(prefix+"_status.connected", r.on("_status.connected")[0])
	r.expectGaps()
}

func TestAConstantThatWasEvictedComesAsACopy(t *testing.T) {
	r := newRig(t, sim.Options{}, "constant")
	r.add(sim.Node{ID: "a", Parent: "F", Value: ""})
	r.top = "spool: {max_size: 16MiB}"
	r.run("constant", "a")
	r.broker.Cut()
	r.set("constant", 7)
	for stored := int64(3); r.bridge.Status().Spool.Evicted < 5; stored++ {
		r.awaitStored(stored)
		r.set("a", noise(200<<10))
	}
	r.broker.Restore()
	equal(t, "it is a copy", string(r.last(prefix+"_raw.constant", `"value":7`).Header(uns.HeaderCopy)), "true")
}

func TestTheRoomForLargeValuesIsCountedByTheirSize(t *testing.T) {
	r := newRig(t, sim.Options{})
	r.add(sim.Node{ID: "a", Parent: "F", Value: ""})
	r.top = "spool: {max_size: 16MiB}"
	r.run("a")
	r.broker.Cut()
	for range 200 {
		r.set("a", noise(1000))
	}
	r.awaitStored(201)
	spool := r.bridge.Status().Spool
	if values := *spool.HoursLeft * 3600 * spool.ValuesPerSecond; values < 5_000 || values > 16_000 {
		t.Errorf("16 MiB have room for %.0f values of 1 kB", values)
	}
}

func TestARejectedValuesGapNamesItsTag(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.add(sim.Node{ID: "big", Parent: "F", Value: ""})
	r.startBroker(broker.Options{Partitions: 1, Settings: map[string]string{"max.message.bytes": "20000"}})
	r.run("a", "big")
	r.set("big", noise(50000))
	equal(t, "tags", fmt.Sprint(r.expectGaps("rejected")[0].Tags), "[big]")
}

func TestAReloadAndAStopWorkWhileTheDiskIsFull(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.run("a")
	r.broker.Cut()
	r.set("a", 1)
	r.awaitStored(2)
	r.disk.SetHook(func(operation, _ string) error {
		if operation == "write" {
			return syscall.ENOSPC
		}
		return nil
	})
	r.set("a", 2)
	r.await("the end of collecting", func() bool { return !r.bridge.Status().Collecting })
	limit := time.AfterFunc(wait.Patience, func() { r.disk.SetHook(nil) })
	r.reload()
	equal(t, "the disk is still full", r.bridge.Status().Collecting, false)
	r.broker.Restore()
	r.expect("_raw.a", "0 1")

	// This one has to write, and waits for that. A stop is heard all the same.
	reloaded := make(chan error, 1)
	go func() { reloaded <- r.bridge.Reload(r.configAt("moved"), nil) }()
	r.last("umh.v1.moved.line1._heartbeat.bridge", "")
	r.stopError = syscall.ENOSPC
	r.stop()
	equal(t, "it ended while the disk was full", limit.Stop(), true)
	<-reloaded
}
