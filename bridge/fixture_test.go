package bridge_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/station"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
)

// Each folder in testdata/kept holds the data folder that some version left behind, and the messages
// in it. None may ever be changed. When what is stored changes, add one:
//
//	go test ./bridge -run Kept -keep NAME
var keep = flag.String("keep", "", "add this version's data folder to testdata/kept, under this name")

const kept = "testdata/kept"

// keptTime is when the kept plant's values changed.
var keptTime = time.UnixMilli(1_750_000_000_000)

func TestEveryKeptDataFolderOpensDrainsAndGoesOn(t *testing.T) {
	if *keep != "" {
		keepDataFolder(t, filepath.Join(kept, *keep))
	}
	folders, err := os.ReadDir(kept)
	must(t, err)
	if len(folders) == 0 {
		t.Fatal("no data folder is kept")
	}
	for _, folder := range folders {
		t.Run(folder.Name(), func(t *testing.T) {
			r, _ := newKeptRig(t)
			want, err := os.ReadFile(filepath.Join(kept, folder.Name(), "messages.txt"))
			must(t, err)
			equal(t, "messages", "\n"+r.drainKept(filepath.Join(kept, folder.Name())), "\n"+string(want))
			r.goOnFromKept(folder.Name() != "first")
		})
	}
}

// newKeptRig has the plant as it was before the kept values.
func newKeptRig(t *testing.T) (*rig, *station.Station) {
	r := newRig(t, sim.Options{})
	r.disk, r.top = nil, "data_dir: data"
	r.source += `, records: [{name: part, trigger: 'ns=2;s=Station.Finished', confirm: 'ns=2;s=Station.FinishedAck',
    fields: {part: 'ns=2;s=Station.Part', torque: 'ns=2;s=Station.Torque'}, key: [part]}]`
	for _, node := range []sim.Node{{ID: "heat", Value: float32(20.1), Unit: "°C"}, {ID: "name", Value: "Wör"}, {ID: "on", Value: true}} {
		node.Parent = "F"
		r.add(node)
		must(t, r.plant.SetAt(node.ID, node.Value, keptTime, sim.Good))
	}
	machine, err := station.Add(r.plant)
	must(t, err)
	r.startBroker(broker.Options{Partitions: 1})
	return r, machine
}

// drainKept runs a bridge on a copy of a kept folder, with no plant, and lists what it sends by topic.
func (r *rig) drainKept(folder string) string {
	must(r.t, os.CopyFS(filepath.Join(r.dir, "data"), os.DirFS(filepath.Join(folder, "data"))))
	r.cable.Cut()
	r.start()
	r.await("an empty spool", func() bool { s := r.bridge.Status().Spool; return s.Backlog+s.UrgentBacklog == 0 })
	r.await("the reader", func() bool { r.mu.Lock(); defer r.mu.Unlock(); return int64(len(r.messages)) >= r.broker.End(0) })
	var list strings.Builder
	for _, contract := range []string{"_raw", "_quality", "_status", "_gap", "_record"} {
		messages := r.on(contract)
		slices.SortStableFunc(messages, func(a, b uns.Message) int { return strings.Compare(a.Topic, b.Topic) })
		for _, m := range messages {
			if contract == "_gap" { // it is timed and numbered when it is first sent
				m.Headers = slices.DeleteFunc(slices.Clone(m.Headers), func(h uns.Header) bool { return h.Key == "_position" })
				_, m.Payload, _ = bytes.Cut(m.Payload, []byte(","))
			}
			fmt.Fprintf(&list, "%s %s\n", m.Topic, m.Payload)
			for _, h := range m.Headers {
				fmt.Fprintf(&list, "\t%s: %s\n", h.Key, h.Value)
			}
		}
	}
	return list.String()
}

// goOnFromKept connects to a plant that doesn't know the kept subscription. Only a bridge that has
// read the subscription, its cursor and each tag's latest value does the right thing then.
func (r *rig) goOnFromKept(knowsClocks bool) {
	statuses := r.payloads("_status.connected")
	stopped := statuses[len(statuses)-1].MS
	r.cable.Restore()
	gaps := r.expectGaps("subscription_lost", "subscription_lost")
	began := gaps[0].FromMS
	if knowsClocks { // the kept values were the last changes, and show a clock that is far behind
		began, stopped = keptTime.Add(-time.Second).UnixMilli(), keptTime.Add(time.Second).UnixMilli()
	}
	if from := gaps[1].FromMS; from > stopped || from < began {
		r.t.Errorf("the new gap starts at %d, not between %d and the stop at %d", from, began, stopped)
	}
	r.pass("on", false)
	on := r.on("_raw.on")
	_, count, _ := on[len(on)-1].Position()
	equal(r.t, "the position of a tag's second value", count, 2)
	equal(r.t, "a constant's values", r.values("_raw.name"), []string{`"Wör"`})
}

// keepDataFolder leaves a backlog, a gap, a record and a subscription in a data folder. The source has no
// security, so there is no private key. A rig makes its test parallel, so each needs an outer one to wait for it.
func keepDataFolder(t *testing.T, folder string) {
	t.Run("keep", func(t *testing.T) {
		t.Run("data", func(t *testing.T) { writeKept(t, folder) })
	})
	t.Run("list", func(t *testing.T) {
		t.Run("messages", func(t *testing.T) {
			r, _ := newKeptRig(t)
			must(t, os.WriteFile(filepath.Join(folder, "messages.txt"), []byte(r.drainKept(folder)), 0o644))
		})
	})
}

func writeKept(t *testing.T, folder string) {
	r, machine := newKeptRig(t)
	r.broker.Cut()
	r.start()
	r.awaitSource("the first values", func(s status.Source) bool { return s.Values >= 3 })
	must(t, machine.Finish(t.Context(), "P-4711", 41.5))
	r.plant.Restart()
	r.await("a gap", func() bool { return len(r.bridge.Status().Gaps) > 0 })
	stored := r.bridge.Status().Sources[0].Values
	later := keptTime.Add(time.Second)
	must(t, r.plant.SetAt("heat", float32(21.5), later, sim.Good))
	must(t, r.plant.SetAt("heat", float32(-1e-7), later, sim.Good)) // which is shifted
	must(t, r.plant.SetAt("heat", nil, later.Add(time.Second), sim.BadSensorFailure))
	r.awaitSource("the later values", func(s status.Source) bool { return s.Values >= stored+3 })
	r.stop()
	data := filepath.Join(r.dir, "data")
	must(t, os.Remove(filepath.Join(data, "spool", "ballast")))
	must(t, os.CopyFS(filepath.Join(folder, "data"), os.DirFS(data)))
}
