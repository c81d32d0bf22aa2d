package browse

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/tagfile"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/uns"
)

// Tags names each variable as a folder tag on the root would.
func Tags(nodes []opcua.Node) []tagfile.Row {
	var rows []tagfile.Row
	for i, node := range nodes {
		if !node.Variable || len(node.Path) == 0 && i+1 < len(nodes) { // a root whose parts are listed
			continue
		}
		segments := slices.Clone(node.Path)
		if len(segments) == 0 {
			segments = []string{node.BrowseName}
		}
		for i := range segments {
			segments[i] = uns.Escape(segments[i])
		}
		comment := strings.TrimSpace(Type(node) + " " + node.Unit)
		rows = append(rows, tagfile.Row{Node: node.ID.String(), Name: strings.Join(segments, "."), Comment: comment})
	}
	return rows
}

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
