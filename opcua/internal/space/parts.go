package space

import (
	"context"
	"slices"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// sample is what a variable's present value says about whether its children are needed.
type sample struct {
	usable  bool
	lasting bool            // it is unusable for a reason that doesn't pass by itself
	fields  map[string]bool // the names of a structure's outermost fields
}

func sampleOf(leaves []reader.Value) *sample {
	switch v := leaves[0]; {
	case v.Status.Bad():
		code := ua.StatusCode(v.Status &^ 0xFFFF)
		return &sample{lasting: tooLarge(code) || hasStatus(code, ua.StatusBadNotReadable, ua.StatusBadUserAccessDenied,
			ua.StatusBadNotSupported, ua.StatusBadNotImplemented, ua.StatusBadAttributeIDInvalid,
			ua.StatusBadDataEncodingInvalid, ua.StatusBadDataEncodingUnsupported, ua.StatusBadEncodingError)}
	case v.Field == nil:
		lasting := v.Opaque || v.Kind == reader.Undecodable
		return &sample{usable: !lasting && v.Kind != reader.Null, lasting: lasting}
	}
	s := &sample{usable: true, fields: map[string]bool{}}
	for _, v := range leaves {
		s.fields[v.Field[0]] = true
	}
	return s
}

// hasField reports whether a child of this name would repeat a field, and share its topic.
func (s *sample) hasField(name string) bool { return s != nil && s.fields[name] }

// takeSamples reads the variables. If the server refuses the whole request, they have no sample.
func (s *Space) takeSamples(ctx context.Context, variables []*entry) error {
	err := s.eachValue(ctx, localIDs(variables), func(i int, leaves []reader.Value) error {
		variables[i].sample = sampleOf(leaves)
		return nil
	})
	if err != nil && !refused(err) {
		return err
	}
	return nil
}

func (e *entry) needsParts() bool { return e.compound() && e.sample != nil && !e.sample.usable }

// chooseParts keeps the parts of a variable only where one of them is usable: while a whole device is
// away, its structures stay what they are. It reports whether e, or any part below it, is usable.
func (e *entry) chooseParts() bool {
	usableParts := false
	for _, child := range e.children {
		if child.chooseParts() && child.part && !child.property {
			usableParts = true
		}
	}
	switch {
	case !e.needsParts():
	case usableParts:
		// A structure's parts have the topics of its fields. An array's don't, so it stays while it may fill.
		e.Replaced = !e.Array || e.sample.lasting
	default:
		e.children = slices.DeleteFunc(e.children, func(child *entry) bool { return child.part && !child.property })
	}
	return usableParts || e.sample != nil && e.sample.usable
}

// Contents returns what a folder brings: what Walk finds below root, which Describe gave, and before
// that, with no Path, root itself if it has a value that its children don't repeat.
func (s *Space) Contents(ctx context.Context, root Node, o WalkOptions) ([]Node, error) {
	nodes, err := s.Walk(ctx, root.ID, o)
	if err != nil || !root.Variable {
		return nodes, err
	}
	if len(nodes) == 0 {
		return []Node{root}, nil
	}
	own := &entry{Node: &root, local: root.ID}
	if err := s.takeSamples(ctx, []*entry{own}); err != nil {
		return nil, err
	}
	root.Secondary = slices.ContainsFunc(nodes, func(n Node) bool { return !n.Secondary })
	if root.Secondary && (root.compound() || own.sample == nil || own.sample.lasting || own.sample.fields != nil) {
		return nodes, nil
	}
	nodes = slices.DeleteFunc(nodes, func(n Node) bool { return own.sample.hasField(n.Path[0]) })
	return slices.Insert(nodes, 0, root), nil
}
