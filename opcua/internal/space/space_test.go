package space

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
	"github.com/uabridge/uabridge/opcua/sim"
)

func TestLoadReadsLimitsNamespacesAndClock(t *testing.T) {
	p := startPlant(t, sim.Options{MaxNodesPerRead: 3, MaxItemsPerCall: 100, Faults: sim.Faults{ClockSkew: -time.Hour}})
	s := p.space.Server()
	if s.Limits.MaxNodesPerRead != 3 || s.Limits.MaxMonitoredItemsPerCall != 100 || s.Namespaces[2] != sim.Namespace ||
		s.Product == "" || s.StartMS == 0 || (s.Skew+time.Hour).Abs() > time.Minute {
		t.Errorf("got %+v", s)
	}
}

func TestANamespaceURIFollowsItsIndex(t *testing.T) {
	p := startPlant(t, sim.Options{}, sim.Node{ID: "Oven", Value: 1})
	p.check(p.SwapNamespaces(2, 3))
	p.check(p.space.Refresh(t.Context()))
	expect(t, must(p.space.Resolve(named("Oven"))).String(), "ns=3;s=Oven")
	expect(t, p.read("Oven"), "1")
	if _, err := p.space.Resolve(nodeid.WithURI(objects, "urn:none")); !errors.Is(err, ua.StatusBadNodeIDUnknown) {
		t.Errorf("an unknown namespace gave %v", err)
	}
}

func TestANamespaceThatAppearsLaterIsFound(t *testing.T) {
	p := startPlant(t, sim.Options{})
	p.check(p.SwapNamespaces(2, 5))
	if node := must(p.space.Describe(t.Context(), []nodeid.ID{nodeid.Text(5, "Oven")}))[0]; node.Namespace != sim.Namespace {
		t.Errorf("got %+v", node)
	}
	p.add(sim.Node{ID: "Oven", Value: 1})
	p.check(p.SwapNamespaces(5, 7))
	if node := must(p.space.Walk(t.Context(), objects, WalkOptions{}))[0]; node.ID != named("Oven") {
		t.Errorf("a walk found %+v", node)
	}
}

func TestDescribeGivesNameTypeAndUnitOrABadStatus(t *testing.T) {
	p := startPlant(t, sim.Options{MaxNodesPerRead: 1, MaxNodesPerBrowse: 1, HideLimits: true})
	p.define(sim.Type{ID: "Mode", Enum: map[int32]string{0: "Off"}})
	p.add(sim.Node{ID: "T", Name: "Temp", Value: 1.5, Unit: "°C"}, sim.Node{ID: "F", Folder: true},
		sim.Node{ID: "M", Value: []int32{0}, DataType: "Mode"})
	elsewhere := nodeid.WithURI(objects, "urn:none")
	want := []Node{
		{ID: nodeid.Text(2, "T"), Namespace: sim.Namespace, BrowseName: "Temp", Variable: true, DataType: "Double", Builtin: "Double", Unit: "°C"},
		{ID: named("Gone"), Namespace: sim.Namespace, Status: unknownNode},
		{ID: elsewhere, Status: unknownNode},
		{ID: named("F"), Namespace: sim.Namespace, BrowseName: "F"},
		{ID: named("M"), Namespace: sim.Namespace, BrowseName: "M", Variable: true, Array: true, DataType: "Mode", Builtin: "Int32"},
	}
	ids := make([]nodeid.ID, len(want))
	for i, node := range want {
		ids[i] = node.ID
	}
	if got := must(p.space.Describe(t.Context(), ids)); !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
	p.SetFaults(sim.Faults{Refuse: map[string]sim.Status{"Browse": sim.BadServiceUnsupported}})
	if got := must(p.space.Describe(t.Context(), ids[:1]))[0]; got.DataType != "Double" || got.Unit != "" {
		t.Errorf("without Browse: %+v", got)
	}
}

func TestOneUnreadableValueCostsNoOtherInARead(t *testing.T) {
	p := startPlant(t, sim.Options{}, sim.Node{ID: "A", Value: 1}, sim.Node{ID: "Odd", Value: sim.Raw{40}},
		sim.Node{ID: "Large", Value: make([]bool, 70_000)})
	expect(t, p.read("A", "Odd", "Gone", "Odd", "A"), "1 Undecodable BadNodeIdUnknown Undecodable 1")
	expect(t, fmt.Sprint(strings.Count(p.read("Large"), "false")), "70000")
}

func TestAnUnadvertisedLimitIsFoundOnceAndKept(t *testing.T) {
	p := startPlant(t, sim.Options{MaxNodesPerRead: 25, HideLimits: true}, sim.Node{ID: "A", Value: 1})
	names := strings.Fields(strings.Repeat("A ", 200))
	expect(t, p.read(names...), strings.TrimSpace(strings.Repeat("1 ", 200)))
	before := p.Stats().Requests["Read"]
	p.read(names...)
	if calls := p.Stats().Requests["Read"] - before; calls != 8 {
		t.Errorf("the second read took %d calls", calls)
	}
}

func TestACallThatIsTooLargeIsHalvedDownToTheCulprit(t *testing.T) {
	var b batcher
	done := 0
	err := b.run(100, func(from, to int) (int, error) {
		if from <= 40 && 40 < to && to-from > 1 {
			return 0, ua.StatusBadResponseTooLarge
		}
		done += to - from
		return to - from, nil
	})
	if err != nil || done != 100 || b.size() != maxBatch {
		t.Errorf("did %d with %v, and the size is now %d", done, err, b.size())
	}
	p := startPlant(t, sim.Options{}, sim.Node{ID: "A", Value: 1})
	p.SetFaults(sim.Faults{Refuse: map[string]sim.Status{"Read": sim.Status(ua.StatusBadResponseTooLarge)}})
	expect(t, p.read("A", "A"), "BadResponseTooLarge BadResponseTooLarge")
}

func TestASpaceServesSeveralCallersAtOnce(t *testing.T) {
	p := structurePlant(t, sim.Options{MaxReferences: 1, MaxContinuationPoints: 1})
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			if err := p.space.Refresh(t.Context()); err != nil {
				t.Error(err)
			}
			nodes, err := p.space.Walk(t.Context(), objects, WalkOptions{})
			values, readErr := p.space.Read(t.Context(), []nodeid.ID{named("P")})
			if err != nil || readErr != nil || len(nodes) != 2 || values[0][0].Kind != reader.Number {
				t.Error(nodes, err, values, readErr)
			}
		})
	}
	callers.Wait()
}
