package space

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// memberCost is about the memory that one field of a definition takes.
const memberCost = 192

// Structure returns the layout behind an ExtensionObject's type id, or nil if neither the server's
// definitions nor its dictionaries describe it in full.
func (s *Space) Structure(ctx context.Context, encoding nodeid.ID) (*reader.Structure, error) {
	c := s.state.Load().types
	if err := c.lock.Take(ctx); err != nil {
		return nil, err
	}
	defer c.lock.Leave()
	structure, known := c.encodings[encoding]
	if known || len(c.encodings) >= MaxTypes || c.quota.spend(nodeid.Size(encoding)) != nil {
		return structure, nil
	}
	owner, err := c.owner(ctx, encoding)
	if err == nil {
		structure, err = c.assemble(ctx, owner)
	}
	if err == nil && (structure == nil || len(structure.Members) == 0) { // a definition may be only an empty shell
		var older *reader.Structure
		older, err = c.fromDictionary(ctx, encoding, owner)
		structure = cmp.Or(older, structure)
	}
	if err != nil {
		return nil, err
	}
	c.encodings[encoding] = structure
	return structure, nil
}

// owner returns the data type that an encoding belongs to, or the null node.
func (c *catalog) owner(ctx context.Context, encoding nodeid.ID) (nodeid.ID, error) {
	queries, err := c.follow(ctx, []nodeid.ID{encoding}, id.HasEncoding, true)
	if err != nil {
		return nodeid.ID{}, err
	}
	if targets := queries[0].targets; len(targets) > 0 {
		return targets[0].node, nil
	}
	if c.owners == nil {
		if c.owners, err = c.searchOwners(ctx); err != nil {
			return nodeid.ID{}, err
		}
	}
	return c.owners[encoding], nil
}

// searchOwners goes through all structured types, for servers whose encodings have no node or no
// reference back. Some also put the type's own id where its encoding's belongs.
func (c *catalog) searchOwners(ctx context.Context) (map[nodeid.ID]nodeid.ID, error) {
	owners := map[nodeid.ID]nodeid.ID{}
	var own []nodeid.ID // not the standard's
	level := []nodeid.ID{nodeid.Numeric(0, id.Structure)}
	for depth := 0; len(level) > 0 && depth < reader.MaxDepth; depth++ {
		queries, err := c.follow(ctx, level, id.HasSubtype, false)
		if err != nil {
			return nil, err
		}
		level = nil
		for _, q := range queries {
			for _, t := range q.targets {
				if _, seen := owners[t.node]; !seen && len(owners) < MaxTypes {
					owners[t.node], level = t.node, append(level, t.node)
				}
			}
		}
		own = append(own, level...)
	}
	own = slices.DeleteFunc(own, func(node nodeid.ID) bool { return nodeid.Index(node) == 0 })
	if err := c.learn(ctx, own, 0); err != nil {
		return nil, err
	}
	for node, t := range c.types { // also those that only a variable names
		if t.definition != nil {
			owners[nodeid.FromUA(t.definition.DefaultEncodingID)] = node
			own = append(own, node)
		}
	}
	delete(owners, nodeid.ID{})
	queries, err := c.follow(ctx, distinct(own), id.HasEncoding, false)
	if err != nil {
		return nil, err
	}
	for _, q := range queries {
		for _, t := range q.targets {
			owners[t.node] = q.node
		}
	}
	return owners, nil
}

func distinct(ids []nodeid.ID) []nodeid.ID {
	seen := make(map[nodeid.ID]bool, len(ids))
	return slices.DeleteFunc(ids, func(node nodeid.ID) bool {
		again := seen[node]
		seen[node] = true
		return again
	})
}

// assemble makes the layout of a type and of all that are encoded inside it, a level at a time.
// It returns nil, and keeps none of them, unless every one is described.
func (c *catalog) assemble(ctx context.Context, root nodeid.ID) (*reader.Structure, error) {
	if err := c.learn(ctx, []nodeid.ID{root}, 0); err != nil {
		return nil, err
	}
	a := assembly{catalog: c, made: map[*dataType]*reader.Structure{}}
	top := a.layout(c.get(root))
	for len(a.pending) > 0 {
		level := a.pending
		a.pending = nil
		var needed []nodeid.ID
		fields := make([][]*ua.StructureField, len(level))
		for i, t := range level {
			fields[i] = c.fieldsOf(t)
			if c.quota.spend(memberCost*len(fields[i])) != nil {
				return nil, nil
			}
			for _, f := range fields[i] {
				needed = append(needed, nodeid.FromUA(f.DataType))
			}
		}
		if err := c.learn(ctx, needed, 0); err != nil {
			return nil, err
		}
		for i, t := range level {
			if !a.fill(t, fields[i]) {
				return nil, nil
			}
		}
	}
	for t, structure := range a.made {
		t.structure = structure
	}
	return top, nil
}

// fieldsOf adds the inherited fields, where a server leaves them out of a subtype's definition.
func (c *catalog) fieldsOf(t *dataType) []*ua.StructureField {
	fields := t.definition.Fields
	seen := map[*dataType]bool{t: true}
	for p := c.get(t.parent); p.definition != nil && !seen[p] && len(seen) < reader.MaxDepth; p = c.get(p.parent) {
		seen[p] = true
		inherited := p.definition.Fields
		if len(inherited) > 0 && !hasField(fields, inherited[0].Name) {
			fields = slices.Concat(inherited, fields)
		}
	}
	return fields
}

func hasField(fields []*ua.StructureField, name string) bool {
	return slices.ContainsFunc(fields, func(f *ua.StructureField) bool { return f.Name == name })
}

type assembly struct {
	*catalog
	made    map[*dataType]*reader.Structure
	pending []*dataType // made, but not filled yet
}

// layout returns nil for a type with no definition.
func (a *assembly) layout(t *dataType) *reader.Structure {
	if t.structure != nil || t.definition == nil {
		return t.structure
	}
	if a.made[t] == nil {
		a.made[t], a.pending = &reader.Structure{Name: t.name}, append(a.pending, t)
	}
	return a.made[t]
}

func (a *assembly) fill(t *dataType, fields []*ua.StructureField) bool {
	s, kind := a.made[t], t.definition.StructureType
	switch kind {
	case ua.StructureTypeStructure, ua.StructureTypeStructureWithSubtypedValues:
	case ua.StructureTypeStructureWithOptionalFields:
		s.Layout = reader.OptionalMembers
	case ua.StructureTypeUnion, ua.StructureTypeUnionWithSubtypedValues:
		s.Layout = reader.Union
	default:
		return false
	}
	// In these two, IsOptional says instead that the field may hold a subtype, and so has a header.
	subtypes := kind == ua.StructureTypeStructureWithSubtypedValues || kind == ua.StructureTypeUnionWithSubtypedValues
	names := map[string]bool{"": true}
	for i, f := range fields {
		of := a.get(nodeid.FromUA(f.DataType))
		m := reader.Member{
			Name: f.Name, Type: of.builtin, Rank: max(f.ValueRank, 0),
			Optional: f.IsOptional && s.Layout == reader.OptionalMembers,
		}
		if f.ValueRank == rankOneOrMore {
			m.Rank = 1 // not allowed in a field, but meant as an array
		}
		for names[m.Name] {
			m.Name = fmt.Sprintf("%s-%d", m.Name, i+1)
		}
		names[m.Name] = true
		if m.Type == reader.ExtensionObject && !of.abstract && (!subtypes || !f.IsOptional) {
			if m.Structure = a.layout(of); m.Structure == nil {
				return false
			}
		}
		if m.Type == 0 {
			return false
		}
		s.Members = append(s.Members, m)
	}
	return true
}
