package bridge_test

import (
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua/sim"
)

func TestAStructuresFieldKeepsItsTopicWhenItsChildNoLongerStandsIn(t *testing.T) {
	r := newRig(t, sim.Options{})
	must(t, r.plant.AddType(sim.Type{ID: "Drive", Fields: []sim.Field{{Name: "Rpm", Type: "Int16"}}}))
	r.add(sim.Node{ID: "Fan", Parent: "F", DataType: "Drive"})
	r.add(sim.Node{ID: "Fan.Rpm", Name: "Rpm", Parent: "Fan", Value: int16(1)})
	r.run("Fan.Rpm")
	r.plant.Stop()
	r.set("Fan", sim.Structure{Type: "Drive", Body: sim.Encode(int16(2))})
	must(t, r.plant.Start())
	r.expect("_raw.Fan.Rpm", "1 2")
	r.awaitSource("one Good tag", func(s status.Source) bool { return s.Tags == 1 && s.BadTags == 0 && len(s.TagProblems) == 0 })
	r.set("Fan", sim.Structure{Type: "Drive", Body: sim.Encode(int16(3))})
	r.expect("_raw.Fan.Rpm", "1 2 3")
	if qualities := r.values("_quality.Fan.Rpm"); len(qualities) > 0 {
		equal(t, "the last quality", qualities[len(qualities)-1], `"Good"`)
	}
}

func TestAByteArrayAndAForcedValueArriveLikeAnyOther(t *testing.T) {
	r := newRig(t, sim.Options{}, "Forced")
	r.add(sim.Node{ID: "Mask", Parent: "F", DataType: "Byte", Value: []int32{0}})
	r.set("Mask", []byte{1, 2, 255})
	const goodLocalOverride = 0x00960000
	must(t, r.plant.SetAt("Forced", 4, time.Now(), goodLocalOverride))
	r.run("Forced", "Mask")
	r.expect("_raw.Mask", `"[1,2,255]"`)
	r.expect("_quality.Forced", `"GoodLocalOverride"`)
	r.awaitSource("two Good tags", func(s status.Source) bool { return s.Tags == 2 && s.BadTags == 0 })
}
