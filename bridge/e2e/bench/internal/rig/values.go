package rig

import (
	"fmt"
	"math"
)

const location = "acme.cologne.press"

// kinds is what each station has. Noise fills the mantissa of the analogue values, so they are as
// hard to compress as a sensor's can be.
var kinds = [...]struct{ name, dataType, unit string }{
	{"Temperature", "Float", "°C"},
	{"Pressure", "Float", "bar"},
	{"Current", "Float", "A"},
	{"Speed", "Float", "1/min"},
	{"Position", "Double", "mm"},
	{"Force", "Double", "kN"},
	{"GoodParts", "Int32", ""},
	{"Cycles", "Int32", ""},
	{"Clamped", "Boolean", ""},
	{"State", "String", ""},
}

var states = []any{"running", "idle", "tool change", "waiting for material", "setup", "fault 4711"}

// value returns a tag's value at step n. It never equals that of the step before, which a server
// wouldn't report: the last bit of a number, and the half of the states, go by the step's.
func value(tag, n int) any {
	random, odd := mix(uint64(tag)<<32|uint64(n)), n&1
	analogue := float64(10+tag*37%490) * (1 + float64(random>>11)/(1<<53)/50)
	switch kinds[tag%len(kinds)].dataType {
	case "Float":
		return math.Float32frombits(math.Float32bits(float32(analogue))&^1 | uint32(odd))
	case "Double":
		return math.Float64frombits(math.Float64bits(analogue)&^1 | uint64(odd))
	case "Int32":
		return int32(tag*7919%1_000_000 + n)
	case "Boolean":
		return (tag/len(kinds)+odd)%2 == 0
	}
	return states[odd*3+int(random%3)]
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// A tag's fields are exported for the programs' configurations.
type tag struct{ Name, Node, Topic, parent string }

func sourceName(source int) string { return fmt.Sprint("line", source+1) }

func makeTags(s Setup) []tag {
	tags := make([]tag, s.Tags)
	for i := range tags {
		source, folder, within := i*s.Sources/s.Tags, "Line", i
		if s.Machines > 0 { // each has the location that a source of its number would
			source, within = i*s.Machines/s.Tags, i%(s.Tags/s.Machines)
			folder = "Line." + sourceName(source)
		}
		name := fmt.Sprintf("Station%04d_%s", within/len(kinds), kinds[i%len(kinds)].name)
		tags[i] = tag{name, "ns=2;s=" + folder + "." + name, topicOf(source, name), folder}
	}
	return tags
}

// tagFile lists every tag by its id, or one machine's by their paths. The counters get a scale that
// changes nothing, so that the checker still knows their values.
func tagFile(s Setup, tags []tag) []byte {
	text := []byte("node,path,name,scale from,scale to\n")
	for i, t := range tags[:s.Tags/max(s.Machines, 1)] {
		switch {
		case s.Machines == 0:
			text = fmt.Appendf(text, "%s,,%s\n", t.Node, t.Name)
		case kinds[i%len(kinds)].dataType == "Int32":
			text = fmt.Appendf(text, ",%s,,0..27648,0..27648\n", t.Name)
		default:
			text = fmt.Appendf(text, ",%s\n", t.Name)
		}
	}
	return text
}

func topicOf(source int, name string) string {
	return "umh.v1." + location + "." + sourceName(source) + "._raw." + name
}
