package space

import (
	"context"
	"fmt"
	"slices"

	"github.com/gopcua/opcua/id"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
)

const (
	// MaxWalkDepth bounds the levels below a walk's root.
	MaxWalkDepth = 64
	// MaxWalkNodes bounds the nodes that a walk finds.
	MaxWalkNodes = 500_000
)

// WalkOptions says how far a walk goes.
type WalkOptions struct {
	Depth      int         // the number of levels; 0 for all
	Properties bool        // include the properties that are metadata, such as EURange
	Progress   func(n int) // if set, is told how many nodes were found so far
}

// Walk returns the objects and variables below root, parents first and siblings by name. A node
// with several parents appears once, by its shortest path and then the first by name.
//
// The parts of a structure or an array are left out where its value holds them, unless it is the
// root. So are the Server object, and the types and views beside Objects. If root can't be browsed,
// the error is a *NodeError.
func (s *Space) Walk(ctx context.Context, root nodeid.ID, o WalkOptions) ([]Node, error) {
	st, err := s.stateWith(ctx, root)
	if err != nil {
		return nil, err
	}
	nodes, err := s.walk(ctx, st, root, o)
	if !slices.ContainsFunc(nodes, func(n Node) bool { return n.Namespace == "" }) {
		return nodes, err
	}
	// The server has gained a namespace since it was asked, and the ids are to name it by URI.
	if err := s.Refresh(ctx); err != nil {
		return nil, err
	}
	return s.walk(ctx, s.state.Load(), root, o)
}

func (s *Space) walk(ctx context.Context, st *state, root nodeid.ID, o WalkOptions) (nodes []Node, err error) {
	local, ok := st.local(root)
	if !ok {
		return nil, &NodeError{Node: root, Status: unknownNode}
	}
	w := walker{Space: s, WalkOptions: o, quota: newBudget(), names: st, seen: map[nodeid.ID]bool{local: true}}
	top := &entry{Node: &Node{}, local: local}
	for level := []*entry{top}; len(level) > 0; {
		if level, err = w.expand(ctx, level); err == nil && len(level) == 0 {
			level, err = w.adoptSecondary()
		}
		if err != nil {
			return nil, fmt.Errorf("browse %s: %w", root, err)
		}
	}
	if top.Status.Bad() {
		return nil, &NodeError{Node: root, Status: top.Status}
	}
	s.parts.choose(top)
	return flatten(make([]Node, 0, len(w.seen)), top), nil
}

type walker struct {
	*Space
	WalkOptions
	quota *budget
	names *state
	seen  map[nodeid.ID]bool
	// secondary nodes wait until all others have their paths.
	secondary []family
}

type family struct {
	parent   *entry
	children []*entry
}

// expand finishes the entries of one level, and returns the next.
func (w *walker) expand(ctx context.Context, level []*entry) ([]*entry, error) {
	var next []*entry
	for batch := range slices.Chunk(level, maxBatch) {
		if err := w.findTypes(ctx, w.quota, variablesOf(batch)); err != nil {
			return nil, err
		}
		if err := w.takeSamples(ctx, slices.DeleteFunc(variablesOf(batch), w.needsNoSample)); err != nil {
			return nil, err
		}
		if err := w.findChildren(ctx, batch); err != nil {
			return nil, err
		}
		if err := w.readUnits(ctx, w.quota, batch); err != nil {
			return nil, err
		}
		for _, e := range batch {
			next = append(next, e.children...)
		}
		if w.Progress != nil {
			w.Progress(len(w.seen) - 1)
		}
	}
	return next, nil
}

func (w *walker) atBottom(e *entry) bool { return w.Depth > 0 && len(e.Path) == w.Depth }

func (w *walker) needsNoSample(e *entry) bool {
	return !e.part && (!e.compound() || e.Metadata || w.atBottom(e))
}

func (w *walker) findChildren(ctx context.Context, batch []*entry) error {
	batch = slices.DeleteFunc(slices.Clone(batch), func(e *entry) bool { return w.atBottom(e) && !e.Variable })
	queries := make([]*query, len(batch))
	for i, e := range batch {
		queries[i] = childQuery(e.local)
		if w.atBottom(e) || e.compound() && !e.needsParts() {
			queries[i].reference = id.HasProperty
		}
	}
	if err := w.browse(ctx, w.quota, queries); err != nil {
		return err
	}
	for i, e := range batch {
		if e.Variable {
			e.unitNode = unitAmong(queries[i].targets)
		} else {
			e.Status = queries[i].status
		}
		if w.atBottom(e) {
			continue
		}
		if err := w.takeChildren(e, w.names.children(queries[i].targets)); err != nil {
			return err
		}
	}
	return nil
}

// takeChildren adopts the wanted children, or keeps them for adoptSecondary.
func (w *walker) takeChildren(parent *entry, children []*entry) error {
	var now, later []*entry
	for _, child := range children {
		child.Metadata = parent.Metadata || child.property && describes(parent, child)
		child.part = parent.part || parent.needsParts() && !child.Metadata
		child.Secondary = parent.Secondary || child.property || child.part
		switch standard := nodeid.Standard(child.local); {
		case standard == id.Server, child.Metadata && !w.Properties, parent.sample.hasField(child.BrowseName):
		case nodeid.Standard(parent.local) == id.RootFolder && standard != id.ObjectsFolder:
		case child.Secondary && !parent.Secondary:
			later = append(later, child)
		default:
			now = append(now, child)
		}
	}
	if later != nil {
		w.secondary = append(w.secondary, family{parent, later})
	}
	return w.adopt(parent, now)
}

// adoptSecondary returns the level with which the walk goes on.
func (w *walker) adoptSecondary() ([]*entry, error) {
	var level []*entry
	for _, f := range w.secondary {
		before := len(f.parent.children)
		if err := w.adopt(f.parent, f.children); err != nil {
			return nil, err
		}
		level = append(level, f.parent.children[before:]...)
		slices.SortFunc(f.parent.children, byName)
	}
	w.secondary = nil
	return level, nil
}

// adopt gives parent those of the children that no earlier node has.
func (w *walker) adopt(parent *entry, children []*entry) error {
	inherited := 0 // the server sends a name once, and every tag below it gets a copy
	for _, name := range parent.Path {
		inherited += 16 + len(name)
	}
	for _, child := range children {
		if w.seen[child.local] {
			continue
		}
		if len(w.seen) > MaxWalkNodes {
			return fmt.Errorf("more than %d nodes lie below it: name smaller folders", MaxWalkNodes)
		}
		if len(parent.Path) == MaxWalkDepth {
			return fmt.Errorf("its folders nest more than %d levels deep: name a deeper one", MaxWalkDepth)
		}
		if err := w.quota.spend(inherited + len(child.Namespace)); err != nil {
			return err
		}
		w.seen[child.local] = true
		child.Path = slices.Concat(parent.Path, []string{child.name})
		parent.children = append(parent.children, child)
	}
	return nil
}

func flatten(nodes []Node, parent *entry) []Node {
	for _, child := range parent.children {
		nodes = flatten(append(nodes, *child.Node), child)
	}
	return nodes
}
