package bridge_test

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
)

// noise is text that doesn't compress.
func noise(size int) string {
	random := make([]byte, size*3/4)
	_, _ = rand.Read(random)
	return base64.StdEncoding.EncodeToString(random)
}

func (r *rig) awaitStored(values int64) {
	r.t.Helper()
	r.awaitSource(fmt.Sprint(values, " stored values"), func(s status.Source) bool { return s.Values >= values })
}

func TestABacklogOutlivesARestartAndAChangedConfiguration(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.startBroker(broker.Options{Partitions: 1})
	r.broker.Cut()
	r.start()
	r.awaitStored(1)
	r.set("a", 1, 2)
	r.awaitStored(3)
	r.await("the status names the broker", func() bool { return strings.Contains(r.bridge.Status().UNS.Problem, r.broker.Addr()) })
	st := r.bridge.Status()
	equal(t, "collecting, delivering", [2]bool{st.Collecting, st.Delivering}, [2]bool{true, false})
	equal(t, "age and hours left", st.Spool.OldestAgeSeconds > 0 && *st.Spool.HoursLeft > 1, true)
	r.powerCut()
	r.source = "tags: [{node: 'nsu=urn:plant;s=a', name: renamed}]"
	r.run("renamed")
	r.expect("_raw.a", "0 1 2")
	equal(t, "the old headers", headers(r.on("_raw.a")[2])["tag_name"], "a")
	r.await("an empty spool", func() bool { st := r.bridge.Status(); return st.Spool.Backlog == 0 && st.Delivering })
}

func TestADoubtfulConfirmationBringsOnlyIdenticalCopies(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.run("a")
	r.broker.TimeOutAfterWrite(3)
	r.set("a", 1)
	r.await("a second copy", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		last := r.messages[len(r.messages)-2:]
		return string(last[0].Payload) == string(last[1].Payload)
	})
	r.pass("a", 2)
	r.expect("_raw.a", "0 1 2")
}

func TestAWrongPasswordDropsNothingAndIsNamed(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.startBroker(broker.Options{Partitions: 1, Users: []broker.User{{SASL: uns.SASL{Mechanism: "plain", Username: "u", Password: "right"}}}})
	r.uns = ", sasl: {mechanism: plain, username: u, password: s3cret}"
	r.start()
	r.awaitStored(1)
	r.await("the cause", func() bool { return strings.Contains(r.bridge.Status().UNS.Problem, "password") })
	equal(t, "the password is logged", strings.Contains(r.logged(), "s3cret"), false)
	r.uns = ", sasl: {mechanism: plain, username: u, password: right}"
	r.reload()
	r.expect("_raw.a", "0")
}

func TestAValueFromAnotherYearIsSentWithTheTimeOfSending(t *testing.T) {
	r := newRig(t, sim.Options{Faults: sim.Faults{ClockSkew: -14 * 365 * 24 * time.Hour}}, "a")
	r.run("a")
	equal(t, "the record's age", time.Since(r.on("_raw.a")[0].Time).Round(time.Hour), 0)
	equal(t, "the value is old", time.Since(time.UnixMilli(r.payloads("_raw.a")[0].MS)) > 13*365*24*time.Hour, true)
}

func TestARejectedValueIsSetAsideExportedAndRetried(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.add(sim.Node{ID: "big", Parent: "F", Value: "none"})
	var err error
	r.dir, err = os.MkdirTemp("", "ua") // short enough for a socket's path
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(r.dir)) })
	r.disk = nil
	r.startBroker(broker.Options{Partitions: 1, Settings: map[string]string{"max.message.bytes": "20000"}})
	r.run("a", "big")
	big := noise(50000)
	r.set("big", big, "small")
	r.expect("_raw.big", `"none" "small"`)
	equal(t, "values", *r.expectGaps("rejected")[0].Values, 1)

	cfg, err := r.config()
	must(t, err)
	export := func() {
		t.Helper()
		var out strings.Builder
		must(t, bridge.Export(t.Context(), cfg, zerolog.Nop(), "", &out))
		lines := strings.Split(strings.TrimSpace(out.String()), "\n")
		var line struct {
			State, Topic, Reason string
			Payload              struct{ Value string }
		}
		must(t, json.Unmarshal([]byte(lines[len(lines)-1]), &line))
		equal(t, "exported", []any{line.State, line.Topic, line.Reason != "", line.Payload.Value == big}, []any{"rejected", prefix + "_raw.big", true, true})
	}
	export()
	r.stop()
	export()

	r.startBroker(broker.Options{Partitions: 1})
	r.run()
	queued, err := bridge.Retry(t.Context(), cfg, zerolog.Nop())
	must(t, err)
	equal(t, "queued", queued, 1)
	r.expect("_raw.big", `"none" "small" "`+big+`"`)
}

func TestAFullSpoolDeletesItsOldestValuesWithAGap(t *testing.T) {
	r := newRig(t, sim.Options{})
	r.add(sim.Node{ID: "a", Parent: "F", Value: ""})
	r.top = "spool: {max_size: 16MiB}"
	r.run("a")
	r.broker.Cut()
	made := 1
	for ; r.bridge.Status().Spool.Evicted == 0; made++ {
		r.set("a", noise(200<<10))
		r.awaitStored(int64(made + 1))
	}
	contains(t, r.bridge.Status().Spool.Problem, "are deleted")
	r.broker.Restore()
	r.await("an empty spool", func() bool { return r.bridge.Status().Spool.Backlog == 0 })
	announced := *r.expectGaps("spool_full")[0].Values
	r.await("the rest", func() bool { return len(r.on("_raw.a"))+int(announced) >= made })
	equal(t, "some are kept", int(announced) < made/2, true)
}

func TestMaxRateHoldsTheBacklogBackButNoGap(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.uns = ", max_rate: 20kB"
	r.run("a")
	began := time.Now()
	for range 40 {
		r.set("a", noise(50<<10))
	}
	r.awaitStored(41)
	r.plant.Restart()
	r.expectGaps("subscription_lost")
	st := r.bridge.Status()
	equal(t, "a backlog is left", st.Spool.Backlog > 0, true)
	equal(t, "within the rate", float64(st.UNS.SentBytes) < 100e3+20e3*time.Since(began).Seconds(), true)
}

func TestAFullDiskStopsCollectingButCallsForNoRestart(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.set("a", 1)
	r.start()
	r.pass("a", 1)
	r.disk.SetHook(func(operation, _ string) error {
		if operation == "write" {
			return syscall.ENOSPC
		}
		return nil
	})
	r.set("a", 2)
	r.await("the end of collecting", func() bool { return !r.bridge.Status().Collecting })
	equal(t, "stuck", r.bridge.Stuck(), false)
	r.await("the cause in the log", func() bool { return strings.Contains(r.logged(), "its disk is full") })

	r.disk.SetHook(nil)
	r.pass("a", 3)
	equal(t, "values", r.values("_raw.a"), []string{"1", "2", "3"})
	equal(t, "collecting", r.bridge.Status().Collecting, true)
}
