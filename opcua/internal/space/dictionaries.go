package space

import (
	"context"
	"errors"
	"fmt"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/dictionary"
	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
)

const (
	maxDictionaries = 100
	// dictionaryPiece is how much is asked for at a time of a dictionary that is too large for one answer.
	dictionaryPiece = 32 << 10
)

// library has a server's binary type dictionaries, each fetched when it is first needed.
type library struct {
	parsed map[nodeid.ID]*dictionary.Dictionary // nil for one that can't be read
	listed []nodeid.ID                          // all that the server has, once it was asked
}

// fromDictionary returns the layout behind an encoding, or nil. owner is its data type, if known.
func (c *catalog) fromDictionary(ctx context.Context, encoding, owner nodeid.ID) (*reader.Structure, error) {
	l := lookup{c, ctx}
	d, name, err := l.described(encoding)
	if d == nil && err == nil {
		name = c.get(owner).name
		d, err = l.onlyWith(name, c.space.state.Load().namespace(owner))
	}
	var structure *reader.Structure
	if d != nil && err == nil {
		structure, err = d.Structure(name, l)
	}
	if errors.Is(err, dictionary.ErrNotDescribed) || refused(err) {
		return nil, nil
	}
	return structure, err
}

// lookup is the dictionary.Library of one call, which holds the catalog's lock.
type lookup struct {
	*catalog
	ctx context.Context
}

// first returns the first target of a reference, or none.
func (l lookup) first(node nodeid.ID, reference uint32, inverse bool) (target, error) {
	queries, err := l.follow(l.ctx, []nodeid.ID{node}, reference, inverse)
	if err != nil || len(queries[0].targets) == 0 {
		return target{}, err
	}
	return queries[0].targets[0], nil
}

// described follows an encoding to its description, which is a part of the dictionary and names the type.
func (l lookup) described(encoding nodeid.ID) (*dictionary.Dictionary, string, error) {
	description, err := l.first(encoding, id.HasDescription, false)
	if description.node.IsZero() {
		return nil, "", err
	}
	value, _, err := l.text(description.node, "")
	if err != nil {
		return nil, "", err
	}
	home, err := l.first(description.node, id.HasComponent, true)
	if err != nil {
		return nil, "", err
	}
	d, err := l.load(home.node)
	for _, name := range []string{string(value), description.name} {
		if d == nil && err == nil {
			d, err = l.onlyWith(name, "")
		}
		if d != nil && d.Has(name) {
			return d, name, nil
		}
	}
	return nil, "", err
}

// onlyWith finds a type by its name alone, for servers that lack the references. A namesake in another
// namespace would give wrong values, so the dictionary must be the namespace's, or the only one with that name.
func (l lookup) onlyWith(name, namespace string) (found *dictionary.Dictionary, _ error) {
	if name == "" {
		return nil, nil
	}
	all, err := l.all(namespace == nodeid.StandardNamespace)
	count := 0
	for _, d := range all {
		if !d.Has(name) {
			continue
		}
		if d.Namespace == namespace {
			return d, nil
		}
		found, count = d, count+1
	}
	if count != 1 || err != nil {
		return nil, err
	}
	return found, nil
}

// all returns the standard's dictionary, which is large and seldom needed, or else the others.
func (l lookup) all(standard bool) (found []*dictionary.Dictionary, _ error) {
	if l.library.listed == nil {
		queries, err := l.follow(l.ctx, []nodeid.ID{nodeid.Numeric(0, id.OPCBinarySchema_TypeSystem)}, id.HierarchicalReferences, false)
		if err != nil {
			return nil, err
		}
		l.library.listed = []nodeid.ID{}
		for _, t := range queries[0].targets[:min(len(queries[0].targets), maxDictionaries)] {
			l.library.listed = append(l.library.listed, t.node)
		}
	}
	for _, node := range l.library.listed {
		if standard != (nodeid.Standard(node) == id.OpcUa_BinarySchema) {
			continue
		}
		d, err := l.load(node)
		if err != nil {
			return nil, err
		}
		if d != nil {
			found = append(found, d)
		}
	}
	return found, nil
}

func (l lookup) Find(namespace string) (found []*dictionary.Dictionary, _ error) {
	all, err := l.all(namespace == nodeid.StandardNamespace)
	for _, d := range all {
		if d.Namespace == namespace {
			found = append(found, d)
		}
	}
	return found, err
}

func (lookup) Standard(name string) reader.Member { return standardMembers[name] }

func (l lookup) Spend(fields int) error { return l.quota.spend(fields * memberCost) }

// load returns nil for a dictionary that the server doesn't give, or that can't be read.
func (l lookup) load(node nodeid.ID) (*dictionary.Dictionary, error) {
	d, known := l.library.parsed[node]
	if known || node.IsZero() || len(l.library.parsed) >= maxDictionaries {
		return d, nil
	}
	data, status, err := l.text(node, "")
	for more := TooLarge(status); more && len(data) <= dictionary.MaxSize; {
		var piece []byte
		piece, _, err = l.text(node, fmt.Sprintf("%d:%d", len(data), len(data)+dictionaryPiece-1))
		data, more = append(data, piece...), len(piece) == dictionaryPiece
	}
	if err != nil {
		return nil, err
	}
	if l.quota.spend(len(data)) == nil {
		d, _ = dictionary.Parse(data) // its structures stay opaque, which `check` reports
	}
	if d != nil && l.Spend(d.Entries) != nil {
		d = nil
	}
	l.library.parsed[node] = d
	return d, nil
}

// text reads a String or a ByteString. It can't use Read, whose decoder may wait for the catalog's lock.
func (l lookup) text(node nodeid.ID, indexRange string) ([]byte, ua.StatusCode, error) {
	what := ask(node, ua.AttributeIDValue)
	what.IndexRange = indexRange
	response, err := call[*ua.ReadResponse](l.ctx, l.space.caller, &ua.ReadRequest{NodesToRead: []*ua.ReadValueID{what}})
	if refused(err) {
		status, _ := errors.AsType[ua.StatusCode](err)
		return nil, status, nil
	}
	if err != nil || len(response.Results) != 1 {
		return nil, 0, err
	}
	result := response.Results[0]
	if !reader.Status(result.Status).Bad() && result.Value != nil {
		switch value := result.Value.Value().(type) {
		case []byte:
			return value, result.Status, nil
		case string:
			return []byte(value), result.Status, nil
		}
	}
	return nil, result.Status, nil
}
