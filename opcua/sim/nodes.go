package sim

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/sim/internal/wire"
)

// A Node describes a variable or a folder to add.
type Node struct {
	ID     string
	Name   string // the browse name; the default is the id's identifier
	Parent string // a folder or variable; the default is the Objects folder
	Folder bool   // an object, which has no value and can be the source of events

	Value    any
	DataType string // a built-in type's name or a type's node id; the default is Value's
	Unit     string // the engineering unit
	ReadOnly bool
	Property bool // a property of its parent

	History int // how many of its values the server's history keeps; 0 for no history
	// Past, if set, stands in for that history: it yields the values from a source time on, oldest first.
	// It must not call the server.
	Past func(from time.Time) iter.Seq2[time.Time, any]
}

type node struct {
	key        nodeKey
	label      string // the id as the caller spelled it
	name       string
	class      ua.NodeClass
	parent     *node
	references []reference
	definition uint32 // the type definition
	removed    bool   // the node is kept, so that items and Variables work again if it returns
	items      []*item

	value     wire.DataValue
	structure any // the value as given, if its encoding depends on the namespaces
	dataType  *node
	rank      int32
	writable  bool
	history   *history // nil for none

	layout *layout // of a data type
}

type reference struct {
	kind    uint32
	forward bool
	target  *node
}

// Add adds a node, or brings back a removed one. The Variable is nil for a folder.
func (s *Server) Add(spec Node) (*Variable, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key, err := s.freeKey(spec.ID)
	if err != nil {
		return nil, err
	}
	parent, err := s.find(cmp.Or(spec.Parent, "i=85"))
	if err != nil {
		return nil, err
	}
	name := cmp.Or(spec.Name, key.identifier[len("s="):])
	if spec.Folder {
		s.place(key, name, ua.NodeClassObject, parent, id.Organizes).label = spec.ID
		return nil, nil //nolint:nilnil // a folder has no value to set
	}
	value, err := s.variant(spec.Value)
	if err != nil {
		return nil, err
	}
	dataType, err := s.dataTypeOf(spec, value)
	if err != nil {
		return nil, err
	}
	kind := uint32(id.HasComponent)
	if spec.Property {
		kind = id.HasProperty
	}
	n := s.placeVariable(key, name, parent, kind, value)
	n.label, n.dataType, n.writable, n.structure = spec.ID, dataType, !spec.ReadOnly, structureIn(spec.Value)
	n.keepHistory(cmp.Or(spec.History, s.options.HistoryValues), spec.Past)
	if spec.Unit != "" {
		s.addUnit(n, spec.Unit)
	}
	return &Variable{n}, nil
}

// freeKey parses the id of a node that is about to be added.
func (s *Server) freeKey(text string) (nodeKey, error) {
	key, err := s.parseKey(text)
	if n := s.nodes[key]; err == nil && n != nil && !n.removed {
		err = fmt.Errorf("sim: there is a node %q already", text)
	}
	return key, err
}

func (s *Server) addUnit(n *node, unit string) {
	n.definition = id.AnalogItemType
	value := mustVariant(ua.NewExtensionObject(&ua.EUInformation{
		NamespaceURI: "http://www.opcfoundation.org/UA/units/un/cefact", UnitID: -1,
		DisplayName: ua.NewLocalizedText(unit), Description: ua.NewLocalizedText(unit),
	}))
	s.placeVariable(n.key.child(unitsName), unitsName, n, id.HasProperty, value).dataType = s.standard(id.EUInformation)
}

// place makes or revives a node under a parent, which may be nil.
func (s *Server) place(key nodeKey, name string, class ua.NodeClass, parent *node, kind uint32) *node {
	s.namespaceIndex(key.namespace)
	n := s.nodes[key]
	if n == nil {
		n = &node{}
		s.nodes[key] = n
	}
	for _, r := range slices.Clone(n.references) {
		r.target.references = slices.DeleteFunc(r.target.references, func(back reference) bool { return back.target == n })
	}
	*n = node{key: key, name: name, class: class, parent: parent, items: n.items}
	if class == ua.NodeClassObject {
		n.definition = id.FolderType
	}
	if parent != nil {
		link(parent, kind, n)
	}
	return n
}

func (s *Server) placeVariable(key nodeKey, name string, parent *node, kind uint32, value wire.Variant) *node {
	n := s.place(key, name, ua.NodeClassVariable, parent, kind)
	builtin, dimensions := value.Type()
	n.dataType, n.rank, n.definition = s.builtinType(builtin), int32(cmp.Or(dimensions, -1)), id.BaseDataVariableType
	if kind == id.HasProperty {
		n.definition = id.PropertyType
	}
	s.assignNow(n, value)
	return n
}

func link(from *node, kind uint32, to *node) {
	from.references = append(from.references, reference{kind, true, to})
	to.references = append(to.references, reference{kind, false, from})
}

// change runs do on a node that the caller names.
func (s *Server) change(text string, do func(*node) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.find(text)
	if err != nil {
		return err
	}
	return do(n)
}

// Link makes child appear under one more parent. It may close a loop.
func (s *Server) Link(parent, child string) error {
	return s.change(parent, func(from *node) error {
		to, err := s.find(child)
		if err == nil {
			link(from, id.Organizes, to)
		}
		return err
	})
}

// Rename changes a node's browse name.
func (s *Server) Rename(nodeID, name string) error {
	return s.change(nodeID, func(n *node) error {
		n.name = name
		return nil
	})
}

// Remove removes a node and all that was added below it. Items that monitor
// them report BadNodeIdUnknown until they are added again.
func (s *Server) Remove(nodeID string) error {
	return s.change(nodeID, func(n *node) error {
		s.remove(n)
		return nil
	})
}

func (s *Server) remove(n *node) {
	now := wire.NewTime(s.now())
	if s.faults.RemovalEndsItems {
		if !s.faults.RemovalIsSilent {
			s.assign(n, wire.DataValue{Status: ua.StatusBadNodeIDInvalid, Source: now, Server: now})
		}
		n.items = nil
	}
	s.assign(n, wire.DataValue{Status: ua.StatusBadNodeIDUnknown, Source: wire.NoTime, Server: now})
	n.removed = true
	for _, r := range n.references {
		if r.target.parent == n && !r.target.removed {
			s.remove(r.target)
		}
	}
}
