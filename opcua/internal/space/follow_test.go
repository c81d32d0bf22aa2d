package space

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/sim"
)

func TestAPathLeadsToWhatWalkFoundOrSaysWhereItStopped(t *testing.T) {
	p := startPlant(t, sim.Options{}, sim.Node{ID: "A", Folder: true}, sim.Node{ID: "nsu=urn:other;i=5", Name: "B", Parent: "A", Value: 1, Unit: "bar"},
		sim.Node{ID: "1", Name: "T", Parent: "A", Value: 1}, sim.Node{ID: "2", Name: "T", Parent: "A", Value: 1})
	nodes := must(p.space.Walk(t.Context(), objects, WalkOptions{Properties: true}))
	var paths []Path
	for _, node := range nodes {
		paths = append(paths, Path{objects, node.Path})
	}
	for i, end := range must(p.space.Follow(t.Context(), paths)) {
		if end.ID != nodes[i].ID || end.Status != 0 {
			t.Errorf("%q led to %+v", nodes[i].Path, end)
		}
	}
	twins := nodes[3].Path[1] + " " + nodes[4].Path[1]
	var shown []string
	for _, end := range must(p.space.Follow(t.Context(), []Path{
		{objects, []string{"A", "b", "x"}}, {named("A"), []string{"T"}}, {named("Gone"), []string{"T"}},
		{nodeid.WithURI(objects, "urn:none"), []string{"T"}}, {objects, nil},
	})) {
		shown = append(shown, fmt.Sprint(end.ID, end.Status, end.Followed, end.Choices))
	}
	expect(t, strings.Join(shown, "; "), "i=0 BadNoMatch 1 [B "+twins+"]; i=0 BadTooManyMatches 0 ["+twins+"]; "+
		"i=0 BadNodeIdUnknown 0 []; i=0 BadNodeIdUnknown 0 []; i=85 Good 0 []")
}

func TestAPathIntoANewNamespaceNamesItByURI(t *testing.T) {
	p := startPlant(t, sim.Options{})
	p.add(sim.Node{ID: "nsu=urn:late;i=5", Name: "B", Value: 1})
	expect(t, must(p.space.Follow(t.Context(), []Path{{objects, []string{"B"}}}))[0].ID.String(), "nsu=urn:late;i=5")
}

func gridPaths(shown string) (paths []Path) {
	for path := range strings.FieldsSeq(shown) {
		paths = append(paths, Path{objects, strings.Split(path, "/")})
	}
	return paths
}

func TestManyPathsTakeFewRequests(t *testing.T) {
	p := startPlant(t, sim.Options{})
	paths := gridPaths(p.addGrid(200, 10))
	ends := must(p.space.Follow(t.Context(), paths))
	if calls := p.Stats().Requests["Browse"]; calls != 3 || ends[len(ends)-1].ID != named("f199v0009") {
		t.Errorf("%d requests, and the last is %+v", calls, ends[len(ends)-1])
	}
}

func BenchmarkFollow(b *testing.B) {
	p := startPlant(b, sim.Options{})
	paths := gridPaths(p.addGrid(200, 250))
	for b.Loop() {
		must(p.space.Follow(b.Context(), paths))
	}
}

func TestEnumTextsComeFromTheVariableOrElseItsType(t *testing.T) {
	p := startPlant(t, sim.Options{})
	p.define(sim.Type{ID: "Mode", Enum: map[int32]string{3: "Auto"}}, sim.Type{ID: "Submode", Base: "Mode"},
		sim.Type{ID: "Old", Base: "Enumeration", Undescribed: true})
	p.add(sim.Node{ID: "a", Value: int32(3), DataType: "Mode"}, sim.Node{ID: "b", Value: int32(3), DataType: "Submode"},
		sim.Node{ID: "c", Value: int32(0), DataType: "Old"}, property("Old.EnumStrings", []string{"Off", "", "On"}),
		sim.Node{ID: "d", Value: int32(3), DataType: "Mode"}, property("d.EnumValues", []*ua.ExtensionObject{
			ua.NewExtensionObject(&ua.EnumValueType{Value: -1, DisplayName: ua.NewLocalizedText("Fault"), Description: &ua.LocalizedText{}}),
		}),
		sim.Node{ID: "e", Value: true}, property("e.TrueState", "Open"), property("e.FalseState", "Shut"), sim.Node{ID: "f", Value: 1})
	want := []map[int64]string{{3: "Auto"}, {3: "Auto"}, {0: "Off", 2: "On"}, {-1: "Fault"}, {0: "Shut", 1: "Open"}, nil, nil}
	ids := []nodeid.ID{named("a"), named("b"), named("c"), named("d"), named("e"), named("f"), named("gone")}
	for i, got := range must(p.space.Enums(t.Context(), ids)) {
		if !maps.Equal(got, want[i]) || (got == nil) != (want[i] == nil) {
			t.Errorf("%s has %v", ids[i], got)
		}
	}
}
