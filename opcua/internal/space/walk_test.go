package space

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/sim"
)

// addGrid adds folders of variables, and returns what walking them must show.
func (p *plant) addGrid(folders, variables int) string {
	var paths []string
	for f := range folders {
		folder := fmt.Sprintf("f%03d", f)
		p.add(sim.Node{ID: folder, Folder: true})
		paths = append(paths, folder)
		for v := range variables {
			name := fmt.Sprintf("v%04d", v)
			p.add(sim.Node{ID: folder + name, Name: name, Parent: folder, Value: 1.5})
			paths = append(paths, folder+"/"+name)
		}
	}
	return strings.Join(paths, " ")
}

func TestLoopsAndSecondParentsGiveEachNodeOnceByAStablePath(t *testing.T) {
	p := startPlant(t, sim.Options{}, sim.Node{ID: "B", Folder: true}, sim.Node{ID: "A", Folder: true},
		sim.Node{ID: "Deep", Parent: "A", Folder: true}, sim.Node{ID: "X", Parent: "B", Value: 1}, sim.Node{ID: "Y", Parent: "Deep", Value: 1})
	for _, link := range [][2]string{{"A", "X"}, {"B", "Y"}, {"Deep", "A"}, {"Deep", "i=85"}, {"A", "X"}} {
		p.check(p.Link(link[0], link[1]))
	}
	const want = "A A/Deep A/X B B/Y"
	expect(t, p.walk(objects, WalkOptions{}), want)
	p.forge = func(_ ua.Request, response any) {
		for _, result := range browseResults(response) {
			slices.Reverse(result.References)
		}
	}
	expect(t, p.walk(objects, WalkOptions{}), want)
}

func TestSiblingsOfOneNameKeepTheirOwnPaths(t *testing.T) {
	p := startPlant(t, sim.Options{}, sim.Node{ID: "2", Name: "T", Value: 1}, sim.Node{ID: "3", Name: "T", Value: 1})
	before := strings.Fields(p.walk(objects, WalkOptions{}))
	p.add(sim.Node{ID: "1", Name: "T", Value: 1})
	after := strings.Fields(p.walk(objects, WalkOptions{}))
	if before[0] == before[1] || !slices.Equal(before, after[1:]) || slices.Contains(after, "T") {
		t.Errorf("%q became %q", before, after)
	}
}

func TestWalkLeavesOutPropertiesAndPartsUnlessAsked(t *testing.T) {
	p := structurePlant(t, sim.Options{})
	p.add(sim.Node{ID: "P.X", Parent: "P", Value: 1.5}, sim.Node{ID: "List", Value: []int32{1}, Unit: "mm"},
		sim.Node{ID: "List.0", Parent: "List", Value: 1}, sim.Node{ID: "T", Value: 1.5, Unit: "°C"}, sim.Node{ID: "Raw", Parent: "T", Value: 1})
	expect(t, p.walk(objects, WalkOptions{}), "List M P T T/Raw")
	expect(t, p.walk(objects, WalkOptions{Properties: true}), "List List/EngineeringUnits M P T T/EngineeringUnits T/Raw")
	expect(t, p.walk(named("P"), WalkOptions{}), "P.X")
	found := 0
	nodes := must(p.space.Walk(t.Context(), objects, WalkOptions{Depth: 1, Progress: func(n int) { found = n }}))
	if list, last := nodes[0], nodes[3]; found != 4 || len(nodes) != 4 || list.Unit != "mm" || !list.Array ||
		last.ID != named("T") || last.Unit != "°C" || last.DataType != "Double" || last.Namespace != sim.Namespace {
		t.Errorf("found %d: %+v", found, nodes)
	}
}

func TestSmallServersGiveTheWholeTree(t *testing.T) {
	for name, o := range map[string]sim.Options{
		"one continuation point": {MaxContinuationPoints: 1, MaxReferences: 10},
		"three of them":          {MaxContinuationPoints: 3, MaxReferences: 10},
		"unadvertised limits":    {MaxContinuationPoints: 1, MaxReferences: 10, MaxNodesPerBrowse: 7, MaxNodesPerRead: 5, HideLimits: true},
	} {
		t.Run(name, func(t *testing.T) {
			p := startPlant(t, o)
			want := p.addGrid(40, 25)
			expect(t, p.walk(objects, WalkOptions{}), want)
			if calls := p.Stats().Requests["Browse"]; calls > 250 {
				t.Errorf("it took %d calls", calls)
			}
		})
	}
}

func TestAMissingRootIsANodeError(t *testing.T) {
	p := startPlant(t, sim.Options{})
	for _, root := range []nodeid.ID{named("Gone"), nodeid.WithURI(objects, "urn:none")} {
		_, err := p.space.Walk(t.Context(), root, WalkOptions{})
		if missing, ok := errors.AsType[*NodeError](err); !ok || missing.Node != root {
			t.Errorf("%s gave %v", root, err)
		}
	}
}

func TestAServerWithoutEndIsRefused(t *testing.T) {
	made := uint32(0)
	child := func(name string) *ua.ReferenceDescription {
		made++
		return &ua.ReferenceDescription{
			ReferenceTypeID: ua.NewTwoByteNodeID(35), NodeID: ua.NewNumericExpandedNodeID(2, made), NodeClass: ua.NodeClassObject,
			BrowseName: &ua.QualifiedName{Name: name}, DisplayName: &ua.LocalizedText{}, TypeDefinition: ua.NewTwoByteExpandedNodeID(61),
		}
	}
	long := strings.Repeat("x", 8<<20)
	for want, answer := range map[string]func() ua.BrowseResult{
		"levels deep": func() ua.BrowseResult { return ua.BrowseResult{References: []*ua.ReferenceDescription{child("a")}} },
		"empty pages": func() ua.BrowseResult { return ua.BrowseResult{ContinuationPoint: []byte{1}} },
		"256 MiB": func() ua.BrowseResult {
			return ua.BrowseResult{ContinuationPoint: []byte{1}, References: []*ua.ReferenceDescription{child(long)}}
		},
		"BadNoContinuationPoints": func() ua.BrowseResult { return ua.BrowseResult{StatusCode: ua.StatusBadNoContinuationPoints} },
	} {
		p, released := startPlant(t, sim.Options{}), false
		p.forge = func(req ua.Request, response any) {
			next, ok := req.(*ua.BrowseNextRequest)
			released = ok && next.ReleaseContinuationPoints
			for _, result := range browseResults(response) {
				*result = answer()
			}
		}
		_, err := p.space.Walk(t.Context(), objects, WalkOptions{})
		if err == nil || !strings.Contains(err.Error(), want) || released != (answer().ContinuationPoint != nil) {
			t.Errorf("got %v, want %s; released: %t", err, want, released)
		}
	}
}

func TestTooManyNodesAreRefused(t *testing.T) {
	w := walker{quota: newBudget(), names: &state{}, seen: make(map[nodeid.ID]bool, MaxWalkNodes)}
	for i := range uint32(MaxWalkNodes) { // the root, and all but one that may lie below it
		w.seen[nodeid.Numeric(1, i)] = true
	}
	parent := &entry{Node: &Node{}}
	err := w.adopt(parent, w.names.children([]target{{node: named("a"), class: ua.NodeClassObject}, {node: named("b"), class: ua.NodeClassObject}}))
	if err == nil || len(parent.children) != 1 {
		t.Errorf("took %d: %v", len(parent.children), err)
	}
}

func TestANameCountsForEveryNodeThatInheritsIt(t *testing.T) {
	long := strings.Repeat("x", MaxAnswerBytes/300)
	for what, c := range map[string]struct{ folder, dataType string }{"folder": {long, "T"}, "data type": {"F", long}} {
		p := startPlant(t, sim.Options{}, sim.Node{ID: "F", Name: c.folder, Folder: true})
		p.define(sim.Type{ID: "T", Name: c.dataType, Base: "Int16"})
		for i := range 301 {
			p.add(sim.Node{ID: fmt.Sprint("v", i), Parent: "F", Value: int16(0), DataType: "T"})
		}
		if _, err := p.space.Walk(t.Context(), objects, WalkOptions{}); err == nil || !strings.Contains(err.Error(), "256 MiB") {
			t.Errorf("with a long name for a %s: %v", what, err)
		}
	}
}

func BenchmarkWalk(b *testing.B) {
	for _, folders := range []int{5, 50} {
		b.Run(fmt.Sprint(folders*1000), func(b *testing.B) {
			p := startPlant(b, sim.Options{})
			p.addGrid(folders, 1000)
			for b.Loop() {
				if nodes := must(p.space.Walk(b.Context(), objects, WalkOptions{})); len(nodes) != folders*1001 {
					b.Fatalf("found %d", len(nodes))
				}
			}
		})
	}
}
