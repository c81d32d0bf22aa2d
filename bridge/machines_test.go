package bridge_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
)

const twinPresses = `names: readable, machines: [
      {location: line1.a, root: {path: A}, tags: &list [{path: Öl Druck, unit: bar, scale: {from: [0, 27648], to: [0, 250]}}]},
      {location: line1.b, root: {path: B}, tags: *list}]`

// addPress adds a folder with the numeric id n, and its variable with the next.
func (r *rig) addPress(name string, n int, raw int16) (variable string) {
	folder, variable := fmt.Sprint("nsu=urn:plant;i=", n), fmt.Sprint("nsu=urn:plant;i=", n+1)
	r.add(sim.Node{ID: folder, Name: name, Folder: true})
	r.add(sim.Node{ID: variable, Name: "Öl Druck", Parent: folder, Value: raw, Unit: "counts"})
	return variable
}

// awaitComplete waits for a heartbeat at a location that is complete up to now.
func (r *rig) awaitComplete(place string) {
	r.t.Helper()
	now := time.Now().UnixMilli()
	r.await(place+" is complete", func() bool {
		return slices.ContainsFunc(r.on(place+"._heartbeat"), func(m uns.Message) bool {
			var beat struct {
				Until int64 `json:"complete_until_ms"`
			}
			return json.Unmarshal(m.Payload, &beat) == nil && beat.Until > now
		})
	})
}

func TestAMissingMachineStopsNoOtherAndComesWhenItIsThere(t *testing.T) {
	r := newRig(t, sim.Options{})
	r.top, r.source = "heartbeat: 1s", twinPresses
	a := r.addPress("A", 10, 13824)
	r.run()
	r.expect("a._raw.Oel_Druck", "125")
	r.expect("a._status.connected", "true")
	r.expect("b._status.connected", "false")
	r.expect("b._quality.Oel_Druck", `"BadNodeIdUnknown"`)
	r.awaitProblem("the machine line1.b is missing")
	r.awaitComplete("a")
	oil := r.on("a._raw.Oel_Druck")[0]
	equal(t, "headers", fmt.Sprintf("%s %s %s %s", oil.Header("location_path"), oil.Header("bridged_by"), oil.Header("engineering_unit"),
		oil.Header("opcua_attr_datatype")), "acme.line1.a uabridge_line1 bar Double")

	b := r.addPress("B", 20, 27648)
	r.expect("b._raw.Oel_Druck", "250")
	r.expect("b._status.connected", "false true")
	equal(t, "in the status", r.bridge.Tags(status.TagQuery{Search: "line1.b/", Limit: 9}).Tags[0].Name, "line1.b/Oel_Druck")

	must(t, r.plant.Remove("nsu=urn:plant;i=20"))
	_ = r.plant.Remove(b) // it may have gone with its folder
	r.expect("b._status.connected", "false true false")
	r.set(a, int16(0))
	r.expect("a._raw.Oel_Druck", "125 0")
	equal(t, "at the other machine, or under the source's name", len(r.on("a._gap"))+len(r.on("_status"))+len(r.on("_heartbeat")), 0)
	equal(t, "sessions", r.plant.Stats().SessionsCreated, 1)
}

func TestAPathIsFollowedAcrossADownloadThatSwapsTwoMachines(t *testing.T) {
	r := newRig(t, sim.Options{})
	r.source = twinPresses[:len(twinPresses)-1] + ", {location: line1.id, root: 'nsu=urn:plant;i=10', tags: *list}]"
	first, second := r.addPress("A", 10, 0), r.addPress("B", 20, 27648)
	r.run()
	r.expect("a._raw.Oel_Druck", "0")
	r.expect("b._raw.Oel_Druck", "250")
	r.expect("id._raw.Oel_Druck", "0")
	r.plant.Stop()
	must(t, r.plant.Rename("nsu=urn:plant;i=10", "B"))
	must(t, r.plant.Rename("nsu=urn:plant;i=20", "A"))
	r.set(first, int16(13824))
	r.set(second, int16(6912))
	must(t, r.plant.Start())
	r.expect("a._raw.Oel_Druck", "0 62.5")
	r.expect("b._raw.Oel_Druck", "250 125")
	r.await("a gap at each machine", func() bool { return len(r.on("a._gap")) > 0 && len(r.on("b._gap")) > 0 })
	r.awaitProblem(`was called "A" and is now called "B"`)
	r.expect("id._quality.Oel_Druck", `"BadConfigurationError"`)
	r.expect("id._raw.Oel_Druck", "0")
}

func TestADeadbandIsInTheScaledUnitAndABitIsSentWhenItChanges(t *testing.T) {
	r := newRig(t, sim.Options{}, "level", "word", "end")
	r.source = "tags: [{path: F/level, name: level, interval: 0s, scale: {from: [0, 10], to: [0, 1]}, deadband: 0.55}, " +
		"{path: F/word, name: state, interval: 0s, bits: {ready: 0, fault: 3}}, {path: F/end, name: end}]"
	r.run("level", "state.ready")
	r.set("level", 3, 5, 7, 12, 13)
	r.set("word", 1, 3, 9)
	r.expect("_raw.state.fault", "false true")
	r.powerCut()
	r.start()
	r.set("word", 11, 10)
	r.expect("_raw.state.ready", "false true false")
	r.pass("end", 1)
	r.expect("_raw.level", "0 0.7 1.3")
	r.expect("_raw.state.fault", "false true")
}

func TestAChangedShapeSendsTheCurrentValueUnderANewKey(t *testing.T) {
	r := newRig(t, sim.Options{}, "word")
	r.set("word", 5)
	r.add(sim.Node{ID: "zones", Parent: "F", Value: []int16{10, 20}})
	use := func(word, zones string) {
		r.source = fmt.Sprintf("tags: [{path: F/word, name: w, %s}, {path: F/zones, name: z, %s}]", word, zones)
	}
	use("deadband: 100", "array: elements")
	r.run("w", "z.1")
	for i, word := range []string{"scale: {from: [0, 1], to: [0, 2]}", "scale: {from: [0, 1], to: [0, 3]}", "scale: {from: [0, 1], to: [0, 3]}, unit: mm"} {
		use("deadband: 100, "+word, "array: elements")
		r.reload()
		r.expect("_raw.w", []string{"5 10", "5 10 15", "5 10 15 15"}[i])
	}
	r.stop() // a change while the bridge is down counts as well
	use("deadband: 100, scale: {from: [0, 1], to: [0, 4]}, unit: mm", "array: elements")
	r.start()
	r.expect("_raw.w", "5 10 15 15 20")

	use("bits: {a: 0, b: 1}", "scale: {from: [0, 10], to: [0, 1]}")
	r.reload()
	r.expect("_raw.w.b", "false")
	r.expect("_quality.z.1", `"Removed"`)
	use("bits: {a: 1}", "")
	r.reload()
	r.expect("_raw.w.a", "true false")
	r.expect("_quality.w.b", `"Removed"`)
	use("enum: {5: five}", "")
	r.reload()
	r.expect("_raw.w--text", `"five"`)

	contents := map[string]string{}
	for _, m := range r.on("_raw") {
		var p payload
		must(t, json.Unmarshal(m.Payload, &p))
		key, content := fmt.Sprint(m.Topic, " ", p.MS), fmt.Sprintf("%s %s", p.Value, m.Header("engineering_unit"))
		if earlier, taken := contents[key]; taken && earlier != content {
			t.Errorf("%s has both %s and %s", key, earlier, content)
		}
		contents[key] = content
	}
	equal(t, "the whole array, scaled", contents[fmt.Sprint(prefix, "_raw.z ", r.payloads("_raw.z.0")[0].MS)], `"[1,2]" `)
}

func TestAStructuresFieldsGetReadableNamesOrComeAsOneObject(t *testing.T) {
	r := newRig(t, sim.Options{})
	must(t, r.plant.AddType(sim.Type{ID: "Drive", Fields: []sim.Field{{Name: "Größe", Type: "Double"}, {Name: "a b", Type: "Double"}, {Name: "a_b", Type: "Double"},
		{Name: "1", Type: "Double"}}}))
	r.add(sim.Node{ID: "drive", Value: sim.Structure{Type: "Drive", Body: sim.Encode(1.0, 2.0, 3.0, 4.0)}})
	r.source = "names: readable, tags: [{path: drive}, {path: drive, name: whole, structure: object, description: Main drive}]"
	r.run()
	r.expect("_raw.drive.Groesse", "1")
	r.expect("_raw.drive.a_b--x20", "2")
	r.expect("_raw.drive.a_b", "3")
	r.await("the object", func() bool { return len(r.on("_raw.whole")) > 0 })
	equal(t, "the object", r.values("_raw.whole"), []string{`{"Größe":1,"a b":2,"a_b":3,"1":4}`})
	equal(t, "its description", string(r.on("_raw.whole")[0].Header("description")), "Main drive")
	r.source = "names: readable, tags: [{path: drive}]"
	r.reload()
	r.expect("_quality.whole", `"Removed"`)
	equal(t, "qualities of fields, one of which is named like an element", len(r.on("_quality.drive")), 0)
}

func TestAFoldersPropertiesTakeNoRoomFromItsVariablesOrFromTriggers(t *testing.T) {
	r := newRig(t, sim.Options{MaxItems: 3}, "y", "z")
	r.add(sim.Node{ID: "a", Parent: "F", Value: 0, Property: true})
	for _, name := range []string{"Done", "Ack"} {
		r.add(sim.Node{ID: name, Value: false})
	}
	r.source += ", records: {name: r, trigger: {path: Done}, confirm: {path: Ack}, fields: {y: {path: F/y}}, key: y}"
	r.run("y", "z")
	r.awaitProblem("refuses to watch 1 tags with BadTooManyMonitoredItems: a")
}

func TestTheLogNamesATagFilesColumnsThatAreNotApplied(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	must(t, os.WriteFile(filepath.Join(r.dir, "t.csv"), []byte("path,name,Factor\nF/a,a,0.1\n"), 0o600))
	r.source = "tag_files: t.csv"
	r.run("a")
	contains(t, r.logged(), `t.csv:1: values aren't scaled by \"Factor\"`)
}
