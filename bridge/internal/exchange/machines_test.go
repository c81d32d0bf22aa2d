package exchange_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
)

const twinPresses = `    machines:
      - &press
        location: a.press
        root: {path: A}
        records: {name: done, trigger: {path: Done}, confirm: {path: Ack}, fields: {part: {path: Part}}, key: part}
        writes: {from: umh.v1.acme._set.oil, path: Oil, max_age: 1h, scale: {from: [0, 27648], to: [0, 250]}}
      - {<<: *press, location: b.press, root: {path: B}}
      - {<<: *press, location: c.press, root: {path: Gone}}
`

// numbered is the id of a node that the server numbers itself.
func numbered(n int) string { return fmt.Sprint("nsu=urn:plant;i=", n) }

// addTwins adds the folders A and B, whose Done, Ack, Part and Oil are numbered from 11 and from 21.
func (r *rig) addTwins() {
	for i, press := range []string{"A", "B"} {
		for n, node := range []sim.Node{
			{Name: press, Folder: true},
			{Name: "Done", Value: false}, {Name: "Ack", Value: false}, {Name: "Part", Value: press + "1"}, {Name: "Oil", Value: int16(0)},
		} {
			if node.ID = numbered(10*i + 10 + n); n > 0 {
				node.Parent = numbered(10*i + 10)
			}
			_, err := r.plc.Add(node)
			must(r, err)
		}
	}
}

func (r *rig) awaitNumbered(n int, want any) {
	r.Helper()
	wait.Until(r, fmt.Sprint("node ", n, " is ", want), func() bool { value, _ := r.plc.Get(numbered(n)); return value == want })
}

func (r *rig) command(topic string, after time.Duration, value any) {
	r.publish(topic, "", fmt.Sprintf(`{"timestamp_ms":%d,"value":%v}`, time.Now().Add(after-time.Minute).UnixMilli(), value))
}

func TestTwinsFromOneTemplateHaveTheirOwnRecordsAndScaledWrites(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addTwins()
	r.start(r.source(twinPresses))
	must(t, r.plc.Set(numbered(21), true))
	r.awaitNumbered(22, true)
	if got := r.read("umh.v1.acme.b.press._record.done", 1)[0]; got.fields["part"] != "B1" || string(got.Header("bridged_by")) != "uabridge_line1" {
		t.Errorf("got %+v", got)
	}
	r.awaitProblem("c.press/done", "BadNoMatch")

	r.command("umh.v1.acme._set.oil", 0, 100)
	r.awaitNumbered(14, int16(11059)) // of 11059.2
	r.awaitNumbered(24, int16(11059))
	r.awaitResult("c.press/oil", "refused", 1)
	r.command("umh.v1.acme._set.oil", time.Second, 300)
	r.command("umh.v1.acme._set.oil", 2*time.Second, `"100"`)
	r.awaitResult("a.press/oil", "refused", 2)
	r.read("umh.v1.acme.a.press._outcome.write.oil", 3)
	r.awaitNumbered(14, int16(11059))
}

func TestAWriteFollowsItsPathAcrossADownloadThatRenumbersTheNodes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addTwins()
	r.start(r.source("    writes: {from: umh.v1.acme._set.oil, path: A/Oil, max_age: 1h}\n"))
	r.command("umh.v1.acme._set.oil", 0, 1)
	r.awaitNumbered(14, int16(1))
	must(t, r.plc.Rename(numbered(10), "B"))
	must(t, r.plc.Rename(numbered(20), "A"))
	r.command("umh.v1.acme._set.oil", time.Second, 2)
	r.awaitResult("oil", "written", 2)
	if old, _ := r.plc.Get(numbered(14)); old != int16(1) {
		t.Fatalf("the other press got %v", old)
	}
	r.awaitNumbered(24, int16(2))
}
