package space

import (
	"context"
	"fmt"
	"slices"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// Node is what a server says of one of its nodes.
type Node struct {
	// ID is the one that Describe was given. Walk names namespaces above 0 by URI.
	ID nodeid.ID
	// Namespace is the URI that the ID's namespace has now.
	Namespace  string
	BrowseName string
	// Path, from Walk, has the browse names that lead here from the root, the node's own last.
	// Siblings that share a name get a suffix, made from their ids.
	Path     []string
	DataType string // the name of a variable's type, or of its elements' type
	Builtin  string // the name of the built-in type that carries DataType; "" if it is abstract or unknown
	Unit     string // a variable's engineering unit, where it has one
	// Status is Bad if the node is missing or, from Walk, is a folder that can't be browsed.
	Status reader.Status

	Variable  bool
	Array     bool         // the variable is declared as an array or a matrix
	Structure bool         // it is declared as a structure, or an array of them
	History   bool         // its AccessLevel says that its history can be read
	Shape     reader.Shape // what its declared type asks of the decoder

	// The rest is set by Walk.

	// Secondary marks a property, a part of a variable that has no usable value, and all below those.
	// They take no name or path from any other node, and come last where a server's room is short.
	Secondary bool
	// Metadata marks a property that only describes its parent, such as EURange.
	Metadata bool
	// Replaced marks a variable that has no usable value, and whose children stand in for it.
	Replaced bool
}

// compound reports whether a variable's children are only the parts of its value.
func (n *Node) compound() bool { return n.Array || n.Structure }

// Describe returns a Node for each id. One that the server doesn't have gets a Bad status.
func (s *Space) Describe(ctx context.Context, ids []nodeid.ID) ([]Node, error) {
	st, err := s.stateWith(ctx, ids...)
	if err != nil {
		return nil, err
	}
	nodes := make([]Node, len(ids))
	var found []*entry
	for i, node := range ids {
		nodes[i] = Node{ID: node, Status: unknownNode}
		if local, ok := st.local(node); ok {
			nodes[i].Namespace = st.namespace(local)
			found = append(found, &entry{Node: &nodes[i], local: local})
		}
	}
	if err := s.describe(ctx, found); err != nil {
		return nil, fmt.Errorf("describe nodes: %w", err)
	}
	return nodes, nil
}

// entry is a Node that is being filled in.
type entry struct {
	*Node
	local    nodeid.ID
	unitNode nodeid.ID // its EngineeringUnits property
	children []*entry
	name     string // the last of its Path
	property bool
	part     bool    // it lies below a variable that has no usable value
	sample   *sample // of its value, if that was read
}

func localIDs(entries []*entry) []nodeid.ID {
	ids := make([]nodeid.ID, len(entries))
	for i, e := range entries {
		ids[i] = e.local
	}
	return ids
}

func variablesOf(entries []*entry) []*entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return !e.Variable })
}

func (s *Space) describe(ctx context.Context, entries []*entry) error {
	quota := newBudget()
	which := []ua.AttributeID{ua.AttributeIDBrowseName, ua.AttributeIDNodeClass}
	err := s.attributes(ctx, localIDs(entries), which, func(i int, of []attribute) error {
		e := entries[i]
		e.BrowseName, e.Status = of[0].name(), of[0].status
		e.Variable = of[1].content == int32(ua.NodeClassVariable) || of[1].content == uint32(ua.NodeClassVariable)
		return quota.spend(len(e.BrowseName))
	})
	if err != nil {
		return err
	}
	variables := variablesOf(entries)
	if err := s.findTypes(ctx, quota, variables); err != nil {
		return err
	}
	queries := make([]*query, len(variables))
	for i, e := range variables {
		queries[i] = &query{node: e.local, reference: id.HasProperty, classes: ua.NodeClassVariable}
	}
	// A server that can't browse still has values to give.
	if err := s.browse(ctx, quota, queries); err != nil && !refused(err) {
		return err
	}
	for i, e := range variables {
		e.unitNode = unitAmong(queries[i].targets)
	}
	return s.readUnits(ctx, quota, variables)
}

func (s *Space) findTypes(ctx context.Context, quota *budget, variables []*entry) error {
	types, ranks := make([]nodeid.ID, len(variables)), make([]int32, len(variables))
	which := []ua.AttributeID{ua.AttributeIDDataType, ua.AttributeIDValueRank, ua.AttributeIDAccessLevel}
	err := s.attributes(ctx, localIDs(variables), which, func(i int, of []attribute) error {
		types[i], ranks[i] = of[0].node(), of[1].rank()
		// Only this is reliable: node-opcua and asyncua deny that they have any history.
		level, _ := of[2].content.(byte)
		variables[i].History = level&byte(ua.AccessLevelTypeHistoryRead) != 0
		return quota.spend(nodeid.Size(types[i]))
	})
	if err != nil {
		return err
	}
	found, err := s.state.Load().types.dataTypes(ctx, types)
	for i, t := range found {
		if quota.bytes -= len(t.name); quota.bytes < 0 { // every tag gets a copy
			return errTooMany
		}
		e := variables[i]
		e.DataType, e.Array, e.Structure = t.name, ranks[i] >= rankOneOrMore, t.builtin == reader.ExtensionObject
		if t.builtin != reader.Variant {
			e.Builtin = t.builtin.String()
		}
		if t.builtin == reader.Byte && ranks[i] != rankScalar {
			e.Shape = reader.ShapeBytes
		}
	}
	return err
}

func unitAmong(targets []target) nodeid.ID {
	for _, t := range targets {
		if t.name == "EngineeringUnits" && t.class == ua.NodeClassVariable {
			return t.node
		}
	}
	return nodeid.ID{}
}

func (s *Space) readUnits(ctx context.Context, quota *budget, entries []*entry) error {
	entries = slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.unitNode.IsZero() })
	for batch := range slices.Chunk(entries, maxBatch) {
		ids := make([]nodeid.ID, len(batch))
		for i, e := range batch {
			ids[i] = e.unitNode
		}
		values, err := s.Read(ctx, ids)
		if err != nil {
			return err
		}
		for i, leaves := range values {
			batch[i].Unit = unitOf(leaves)
			if err := quota.spend(len(batch[i].Unit)); err != nil {
				return err
			}
		}
	}
	return nil
}

// unitOf takes the symbol from an EUInformation, or the plain string that some servers put there.
func unitOf(leaves []reader.Value) string {
	for _, v := range leaves {
		if v.Type == reader.String.String() && v.Field == nil || slices.Equal(v.Field, []string{"DisplayName"}) {
			return textOf(v)
		}
	}
	return ""
}
