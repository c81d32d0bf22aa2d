package space

import (
	"cmp"
	"context"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/internal/turn"
	"github.com/uabridge/uabridge/opcua/internal/dictionary"
	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// MaxTypes bounds the data types, and the encodings, that are looked up until the next Refresh.
// Those past it count as not described.
const MaxTypes = 20_000

// catalog holds what is known of a server's data types. All ids in it are local.
type catalog struct {
	space *Space
	lock  turn.Turn // guards the rest, also while the server is asked
	quota *budget

	types     map[nodeid.ID]*dataType
	encodings map[nodeid.ID]*reader.Structure // nil where the server doesn't say
	owners    map[nodeid.ID]nodeid.ID         // each encoding's data type, once all were searched
	library   library
}

// dataType is a DataType node.
type dataType struct {
	name       string
	builtin    reader.Builtin // how it is encoded; 0 if the server doesn't say
	abstract   bool
	parent     nodeid.ID
	enum       map[int64]string // from an enumeration's definition
	definition *ua.StructureDefinition
	structure  *reader.Structure // made from the definition when first needed
}

func newCatalog(s *Space) *catalog {
	c := &catalog{space: s, lock: turn.New(), quota: newBudget()}
	c.types, c.encodings = standardTypes()
	c.library.parsed = map[nodeid.ID]*dictionary.Dictionary{}
	return c
}

// dataTypes returns the name and the built-in type of each.
func (c *catalog) dataTypes(ctx context.Context, ids []nodeid.ID) ([]dataType, error) {
	if err := c.lock.Take(ctx); err != nil {
		return nil, err
	}
	defer c.lock.Leave()
	if err := c.learn(ctx, ids, 0); err != nil {
		return nil, err
	}
	types := make([]dataType, len(ids))
	for i, node := range ids {
		types[i] = *c.get(node)
	}
	return types, nil
}

// get returns a type that was learnt, or a blank one.
func (c *catalog) get(node nodeid.ID) *dataType {
	if t := c.types[node]; t != nil {
		return t
	}
	return &dataType{}
}

// learn adds the types that are new, with their ancestors. It adds no type half known.
func (c *catalog) learn(ctx context.Context, ids []nodeid.ID, depth int) error {
	var fresh []nodeid.ID
	types := map[nodeid.ID]*dataType{}
	for _, node := range ids {
		if !node.IsZero() && c.types[node] == nil && types[node] == nil && len(c.types)+len(fresh) < MaxTypes {
			fresh, types[node] = append(fresh, node), &dataType{}
		}
	}
	if len(fresh) == 0 || depth > reader.MaxDepth {
		return nil
	}
	if err := c.fetch(ctx, fresh, types); err != nil {
		return err
	}
	parents := make([]nodeid.ID, len(fresh))
	for i, node := range fresh {
		parents[i] = types[node].parent
	}
	if err := c.learn(ctx, parents, depth+1); err != nil {
		return err
	}
	for node, t := range types {
		if inherited := c.get(t.parent).builtin; inherited != 0 && inherited != reader.Variant || t.builtin == 0 {
			t.builtin = inherited
		}
		if c.types[node] == nil {
			c.types[node] = t
		}
	}
	return nil
}

// fetch asks what the types are. What the server refuses to say stays blank.
func (c *catalog) fetch(ctx context.Context, ids []nodeid.ID, into map[nodeid.ID]*dataType) error {
	which := []ua.AttributeID{ua.AttributeIDBrowseName, ua.AttributeIDIsAbstract, ua.AttributeIDDataTypeDefinition}
	err := c.space.attributes(ctx, ids, which, func(i int, of []attribute) error {
		t := dataType{name: of[0].name(), abstract: of[1].content == true}
		if object, ok := of[2].content.(*ua.ExtensionObject); ok {
			switch definition := object.Value.(type) {
			case *ua.StructureDefinition:
				t.builtin, t.definition, t.parent = reader.ExtensionObject, definition, nodeid.FromUA(definition.BaseDataType)
			case *ua.EnumDefinition:
				t.builtin, t.enum = reader.Int32, enumOf(definition)
			}
		}
		if err := c.keep(&t); err != nil {
			return err
		}
		*into[ids[i]] = t
		return nil
	})
	if err != nil && !refused(err) {
		return err
	}
	queries, err := c.follow(ctx, ids, id.HasSubtype, true)
	for _, q := range queries {
		if len(q.targets) > 0 {
			into[q.node].parent = q.targets[0].node
		}
	}
	return err
}

func enumOf(definition *ua.EnumDefinition) map[int64]string {
	if len(definition.Fields) == 0 {
		return nil
	}
	enum := make(map[int64]string, len(definition.Fields))
	for _, f := range definition.Fields {
		enum[f.Value] = cmp.Or(localText(f.DisplayName), f.Name)
	}
	return enum
}

// keep counts a type against the budget, and drops what the budget doesn't count.
func (c *catalog) keep(t *dataType) error {
	size := len(t.name) + nodeid.Size(t.parent)
	for _, text := range t.enum {
		size += 32 + len(text)
	}
	if t.definition != nil {
		size += nodeid.Size(nodeid.FromUA(t.definition.DefaultEncodingID))
		t.definition.BaseDataType = nil
		for _, f := range t.definition.Fields {
			f.Description, f.ArrayDimensions = nil, nil
			size += memberCost + len(f.Name) + nodeid.Size(nodeid.FromUA(f.DataType))
		}
	}
	return c.quota.spend(size)
}

// follow browses one type of reference from each node. If the server refuses, there are no targets.
func (c *catalog) follow(ctx context.Context, nodes []nodeid.ID, reference uint32, inverse bool) ([]*query, error) {
	queries := make([]*query, len(nodes))
	for i, node := range nodes {
		queries[i] = &query{node: node, reference: reference, inverse: inverse}
	}
	if err := c.space.browse(ctx, c.quota, queries); err != nil && !refused(err) {
		return nil, err
	}
	return queries, nil
}
