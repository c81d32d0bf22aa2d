package space

import (
	"context"
	"slices"
	"sync"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// samplesAtOnce is low, since structures and arrays can be large.
const samplesAtOnce = 100

// sample is what a variable's present value says about whether its children are needed.
type sample struct {
	usable    bool
	permanent bool            // it is unusable for a reason that doesn't pass by itself
	fields    map[string]bool // the names of a structure's outermost fields
}

func sampleOf(leaves []reader.Value) *sample {
	switch v := leaves[0]; {
	case v.Status.Bad():
		code := ua.StatusCode(v.Status &^ 0xFFFF)
		return &sample{permanent: TooLarge(code) || hasStatus(code, ua.StatusBadNotReadable, ua.StatusBadUserAccessDenied,
			ua.StatusBadNotSupported, ua.StatusBadNotImplemented, ua.StatusBadAttributeIDInvalid,
			ua.StatusBadDataEncodingInvalid, ua.StatusBadDataEncodingUnsupported, ua.StatusBadEncodingError)}
	case v.Field == nil:
		permanent := v.Opaque || v.Kind == reader.Undecodable
		return &sample{usable: !permanent && v.Kind != reader.Null, permanent: permanent}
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
	for batch := range slices.Chunk(variables, samplesAtOnce) {
		err := s.eachValue(ctx, localIDs(batch), func(i int, leaves []reader.Value) error {
			batch[i].sample = sampleOf(leaves)
			return nil
		})
		if err != nil && !refused(err) {
			return err
		}
	}
	return nil
}

func (e *entry) needsParts() bool { return e.compound() && e.sample != nil && !e.sample.usable }

func isPart(e *entry) bool { return e.part && !e.property }

// outlook says what can be expected of a variable's value.
type outlook int

const (
	unusable outlook = iota
	notYet
	usable
)

func (s *sample) outlook() outlook {
	switch {
	case s == nil || s.permanent:
		return unusable
	case s.usable:
		return usable
	}
	return notYet
}

// partChoices remembers whose parts were taken, so that a device that is away during a later walk
// changes nothing: it gives every variable a Bad status, whole or part.
type partChoices struct {
	mu       sync.Mutex
	replaced map[nodeid.ID]bool // false for an array that stays beside its parts
}

func (c *partChoices) choose(top *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.replaced == nil || len(c.replaced) > MaxWalkNodes {
		c.replaced = map[nodeid.ID]bool{}
	}
	c.chooseBelow(top)
}

// chooseBelow keeps a variable's parts only where they promise more than it does. It returns the best
// outlook among e and its parts.
func (c *partChoices) chooseBelow(e *entry) outlook {
	own, ofParts := e.sample.outlook(), unusable
	for _, child := range e.children {
		if o := c.chooseBelow(child); isPart(child) {
			ofParts = max(ofParts, o)
		}
	}
	switch replaced, taken := c.replaced[e.ID]; {
	case !e.needsParts():
		if own == usable {
			delete(c.replaced, e.ID)
		}
	case ofParts > own || taken && ofParts == notYet:
		// A structure's parts have the topics of its fields. An array's don't, so it stays while it may fill.
		e.Replaced = replaced || !e.Array || own == unusable
		c.replaced[e.ID] = e.Replaced
	default:
		e.children = slices.DeleteFunc(e.children, isPart)
	}
	return max(own, ofParts)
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
	if root.Secondary && (root.compound() || own.sample == nil || own.sample.permanent || own.sample.fields != nil) {
		return nodes, nil
	}
	nodes = slices.DeleteFunc(nodes, func(n Node) bool { return own.sample.hasField(n.Path[0]) })
	return slices.Insert(nodes, 0, root), nil
}
