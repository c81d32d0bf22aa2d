package space

import (
	"strings"
	"testing"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/sim"
)

// contents shows a folder's variables: "." is the root, + marks Secondary, - Replaced and ? Metadata.
func (p *plant) contents(root nodeid.ID, o WalkOptions) string {
	p.t.Helper()
	var shown []string
	for _, node := range must(p.space.Contents(p.t.Context(), must(p.space.Describe(p.t.Context(), []nodeid.ID{root}))[0], o)) {
		text := strings.Join(node.Path, "/")
		if text == "" {
			text = "."
		}
		for i, set := range []bool{node.Secondary, node.Replaced, node.Metadata} {
			if set {
				text += "+-?"[i : i+1]
			}
		}
		if node.Variable {
			shown = append(shown, text)
		}
	}
	return strings.Join(shown, " ")
}

// member is a child of the node that its id names before the last dot.
func member(id string, value any) sim.Node {
	dot := strings.LastIndex(id, ".")
	return sim.Node{ID: id, Name: id[dot+1:], Parent: id[:dot], Value: value}
}

func property(id string, value any) sim.Node {
	node := member(id, value)
	node.Property = true
	return node
}

func TestPartsComeInsteadOfAValueThatCannotBeHad(t *testing.T) {
	structure := func(name string, body ...byte) sim.Node {
		return sim.Node{ID: "V", Value: sim.Structure{Type: name, Body: body}}
	}
	array := sim.Node{ID: "V", Value: []float64{1}}
	for name, c := range map[string]struct {
		node         sim.Node
		null         bool
		own, ofParts ua.StatusCode
		want         string
	}{
		"a readable structure":     {node: structure("Point", point...), want: "V"},
		"an undescribed structure": {node: structure("Secret", 1), want: "V- V/X+"},
		"one that doesn't fit":     {node: structure("Point", 1), want: "V- V/X+"},
		"a null structure":         {node: structure("Point"), null: true, want: "V- V/X+"},
		"one that is never set":    {node: structure("Point"), null: true, own: ua.StatusBadWaitingForInitialData, want: "V- V/X+"},
		"an unreadable array":      {node: array, null: true, own: ua.StatusBadNotReadable, want: "V- V/X+"},
		"a null array may fill":    {node: array, null: true, want: "V V/X+"},
		"the device is away": {
			node: structure("Point"), null: true, own: ua.StatusBadCommunicationError, ofParts: ua.StatusBadCommunicationError, want: "V",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := startPlant(t, sim.Options{})
			p.define(sim.Type{ID: "Point", Fields: pointFields}, sim.Type{ID: "Secret", Undescribed: true})
			p.add(c.node, member("V.X", 1.5))
			p.check(p.SetAt("V.X", 1.5, time.Now(), sim.Status(c.ofParts)))
			if c.null {
				p.check(p.SetAt("V", nil, time.Now(), sim.Status(c.own)))
			}
			expect(t, p.contents(objects, WalkOptions{}), c.want)
		})
	}
}

func TestPartsStayWhileTheirDeviceIsAway(t *testing.T) {
	p := structurePlant(t, sim.Options{})
	p.define(sim.Type{ID: "Secret", Undescribed: true})
	p.add(sim.Node{ID: "V", Value: sim.Structure{Type: "Secret", Body: []byte{1}}}, member("V.X", 1.5))
	expect(t, p.contents(objects, WalkOptions{}), "M P V- V/X+")
	for _, node := range []string{"V", "V.X"} {
		p.check(p.SetAt(node, nil, time.Now(), sim.Status(ua.StatusBadCommunicationError)))
	}
	expect(t, p.contents(objects, WalkOptions{}), "M P V- V/X+")
	p.check(p.Set("V", sim.Structure{Type: "Point", Body: point}))
	expect(t, p.contents(objects, WalkOptions{}), "M P V")
}

func TestPartsOfPartsGoOnlyAsDeepAsNeeded(t *testing.T) {
	p := structurePlant(t, sim.Options{})
	hollow := member("M.In", nil)
	hollow.DataType = "Point"
	p.add(hollow, member("M.In.X", 1.5), member("M.At", sim.Structure{Type: "Point", Body: point}), member("M.At.X", 1.5))
	p.check(p.Set("M", nil))
	expect(t, p.contents(objects, WalkOptions{}), "M- M/At+ M/In+- M/In/X+ P")
}

func TestAFolderOnAVariableBringsItsOwnValueUnlessItsChildrenDo(t *testing.T) {
	p := structurePlant(t, sim.Options{})
	p.add(sim.Node{ID: "Level", Value: 1.5}, member("Level.Limit", 9), member("P.X", 1.5), property("M.Mode", 3), property("M.Age", 1))
	expect(t, p.contents(named("Level"), WalkOptions{}), ".+ Limit")
	expect(t, p.contents(named("Level.Limit"), WalkOptions{}), ".")
	expect(t, p.contents(named("P"), WalkOptions{}), "X")
	expect(t, p.contents(named("M"), WalkOptions{}), ". Age+")
}

func TestPropertiesComeApartFromMetadataAndRepeatedFields(t *testing.T) {
	p := structurePlant(t, sim.Options{})
	p.add(sim.Node{ID: "Job", Folder: true}, property("Job.Program", "O1"), property("Job.Title", "Shaft"), property("Job.NodeVersion", "1"),
		member("Job.State", "Idle"), property("Job.State.Number", 2), property("Job.State.EURange", 1), property("P.X", 1.5))
	expect(t, p.contents(objects, WalkOptions{}), "Job/Program+ Job/State Job/State/Number+ Job/Title+ M P")
	expect(t, p.contents(named("Job"), WalkOptions{Properties: true}), "NodeVersion+? Program+ State State/EURange+? State/Number+ Title+")
}

func TestASecondaryNodeTakesNoNameOrPathFromAnother(t *testing.T) {
	p := startPlant(t, sim.Options{}, sim.Node{ID: "A", Value: []int32{1}}, member("A.0", 1), sim.Node{ID: "B", Folder: true},
		sim.Node{ID: "C", Parent: "B", Folder: true}, member("C.T", 1), sim.Node{ID: "twin", Name: "T", Parent: "C", Value: 1, Property: true})
	p.check(p.Link("A", "C.T"))
	p.check(p.Set("A", nil))
	got := p.contents(objects, WalkOptions{})
	if !strings.HasPrefix(got, "A A/0+ B/C/T B/C/T-") || !strings.HasSuffix(got, "+") {
		t.Error(got)
	}
}

func TestTheRootFolderBringsOnlyWhatIsBelowObjects(t *testing.T) {
	p := startPlant(t, sim.Options{}, sim.Node{ID: "T", Value: 1}, sim.Node{ID: "Dictionary", Parent: "i=86", Value: 1},
		sim.Node{ID: "i=23470", Name: "Aliases", Folder: true}, sim.Node{ID: "i=32852", Name: "LastChange", Parent: "i=23470", Value: 1, Property: true})
	expect(t, p.contents(nodeid.Numeric(0, id.RootFolder), WalkOptions{}), "Objects/T")
}
