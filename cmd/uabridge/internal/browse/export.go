package browse

import (
	"encoding/json"

	"github.com/uabridge/uabridge/opcua"
)

// Type is a data type, with [] for an array.
func Type(node opcua.Node) string {
	if node.Array {
		return node.DataType + "[]"
	}
	return node.DataType
}

// Quality is Good, or says what is wrong with a value or why there is none.
func Quality(v opcua.Value) string {
	if v.Status.Good() && v.JSON == nil {
		return v.Kind.String()
	}
	return v.Status.String()
}

// Node is a node in the JSON.
type Node struct {
	Node     opcua.NodeID `json:"node"`
	Name     string       `json:"name"`
	Path     []string     `json:"path"`
	Variable bool         `json:"variable"`
	Type     string       `json:"type,omitempty"`
	Unit     string       `json:"unit,omitempty"`
	Problem  string       `json:"problem,omitempty"`
	Values   []Value      `json:"values,omitempty"`
}

// Value is a variable's value, or one leaf of it, in the JSON.
type Value struct {
	Field   []string        `json:"field,omitempty"`
	Value   json.RawMessage `json:"value"`
	Quality string          `json:"quality"`
}

// JSON joins nodes and their values.
func JSON(nodes []opcua.Node, values Values) []Node {
	out := make([]Node, len(nodes))
	for i, node := range nodes {
		out[i] = Node{
			Node: node.ID, Name: node.BrowseName, Path: append([]string{}, node.Path...),
			Variable: node.Variable, Type: Type(node), Unit: node.Unit,
		}
		if node.Status.Bad() {
			out[i].Problem = node.Status.String()
		}
		for _, v := range values[node.ID] {
			out[i].Values = append(out[i].Values, Value{v.Field, v.JSON, Quality(v)})
		}
	}
	return out
}
