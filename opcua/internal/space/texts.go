package space

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// Descriptions returns each node's Description, or "".
func (s *Space) Descriptions(ctx context.Context, nodes []nodeid.ID) ([]string, error) {
	texts, quota := make([]string, len(nodes)), newBudget()
	which := []ua.AttributeID{ua.AttributeIDDescription}
	err := s.attributes(ctx, s.state.Load().locals(nodes), which, func(i int, of []attribute) error {
		text, _ := of[0].content.(*ua.LocalizedText)
		texts[i] = localText(text)
		return quota.spend(len(texts[i]))
	})
	if err != nil {
		return nil, fmt.Errorf("read descriptions: %w", err)
	}
	return texts, nil
}

func localText(text *ua.LocalizedText) string {
	if text == nil {
		return ""
	}
	return text.Text
}

// Enums returns the text for each number that a variable can have, or nil if the server names none.
// A Boolean counts as 0 or 1. The variable's own properties come first, then its data type's, then
// that type's definition. Variables of one type share a map: don't change it.
func (s *Space) Enums(ctx context.Context, nodes []nodeid.ID) ([]map[int64]string, error) {
	nodes, quota := s.state.Load().locals(nodes), newBudget()
	enums, err := s.enumProperties(ctx, quota, nodes)
	types := make([]nodeid.ID, len(nodes))
	if err == nil {
		err = s.attributes(ctx, nodes, []ua.AttributeID{ua.AttributeIDDataType}, func(i int, of []attribute) error {
			types[i] = of[0].node()
			return quota.spend(nodeid.Size(types[i]))
		})
	}
	var ofType map[nodeid.ID]map[int64]string
	if err == nil {
		ofType, err = s.typeEnums(ctx, quota, distinct(slices.Clone(types)), 0)
	}
	if err != nil {
		return nil, fmt.Errorf("read the texts of enumerations: %w", err)
	}
	for i := range enums {
		if enums[i] == nil {
			enums[i] = ofType[types[i]]
		}
	}
	return enums, nil
}

// typeEnums lets a data type that names no texts inherit its supertype's.
func (s *Space) typeEnums(ctx context.Context, quota *budget, types []nodeid.ID, depth int) (map[nodeid.ID]map[int64]string, error) {
	types = slices.DeleteFunc(types, func(t nodeid.ID) bool { return nodeid.Index(t) == 0 && nodeid.Standard(t) <= id.Enumeration })
	if len(types) == 0 || depth > reader.MaxDepth {
		return map[nodeid.ID]map[int64]string{}, nil
	}
	own, err := s.enumProperties(ctx, quota, types)
	if err != nil {
		return nil, err
	}
	known, err := s.state.Load().types.dataTypes(ctx, types)
	if err != nil {
		return nil, err
	}
	var parents []nodeid.ID
	for i, t := range known {
		if own[i] == nil {
			own[i] = t.enum
		}
		if own[i] == nil {
			parents = append(parents, t.parent)
		}
	}
	enums, err := s.typeEnums(ctx, quota, distinct(parents), depth+1)
	if err != nil {
		return nil, err
	}
	for i, t := range types {
		if enums[t] = own[i]; own[i] == nil {
			enums[t] = enums[known[i].parent]
		}
	}
	return enums, nil
}

// enumProperties returns the texts that each node's own properties give.
func (s *Space) enumProperties(ctx context.Context, quota *budget, nodes []nodeid.ID) ([]map[int64]string, error) {
	queries := make([]*query, len(nodes))
	for i, node := range nodes {
		queries[i] = &query{node: node, reference: id.HasProperty, classes: ua.NodeClassVariable}
	}
	if err := s.browse(ctx, quota, queries); err != nil && !refused(err) {
		return nil, err
	}
	var properties []nodeid.ID
	var names []string
	var owners []int
	for i, q := range queries {
		for _, t := range q.targets {
			if t.name == "EnumStrings" || t.name == "EnumValues" || t.name == "TrueState" || t.name == "FalseState" {
				properties, names, owners = append(properties, t.node), append(names, t.name), append(owners, i)
			}
		}
	}
	enums := make([]map[int64]string, len(nodes))
	err := s.eachValue(ctx, properties, func(i int, leaves []reader.Value) error {
		for _, e := range enumValues(names[i], leaves[0]) {
			if e.DisplayName == "" { // a hole in the numbers
				continue
			}
			if err := quota.spend(len(e.DisplayName)); err != nil {
				return err
			}
			if enums[owners[i]] == nil {
				enums[owners[i]] = map[int64]string{}
			}
			enums[owners[i]][e.Value] = e.DisplayName
		}
		return nil
	})
	return enums, err
}

// enumValue is the JSON of an EnumValueType.
type enumValue struct {
	Value       int64
	DisplayName string
}

// enumValues returns none for a property that doesn't hold what its name promises.
func enumValues(property string, v reader.Value) (values []enumValue) {
	switch text := textOf(v); {
	case v.Status.Bad():
	case property == "FalseState":
		return []enumValue{{0, text}}
	case property == "TrueState":
		return []enumValue{{1, text}}
	case property == "EnumValues":
		_ = json.Unmarshal([]byte(text), &values)
	default:
		var texts []string
		_ = json.Unmarshal([]byte(text), &texts)
		for i, text := range texts {
			values = append(values, enumValue{int64(i), text})
		}
	}
	return values
}
