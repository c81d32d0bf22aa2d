package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/uabridge/uabridge/bridge/config/tagfile"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/opcua/term"
	"github.com/uabridge/uabridge/uns"
)

// browsedTags names each variable as a folder tag on the root would.
func browsedTags(nodes []opcua.Node) []tagfile.Row {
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
		comment := strings.TrimSpace(browsedType(node) + " " + node.Unit)
		rows = append(rows, tagfile.Row{Node: node.ID.String(), Name: strings.Join(segments, "."), Comment: comment})
	}
	return rows
}

func browsedType(node opcua.Node) string {
	if node.Array {
		return node.DataType + "[]"
	}
	return node.DataType
}

// browsedQuality is Good, or says what is wrong with a value or why there is none.
func browsedQuality(v opcua.Value) string {
	if v.Status.Good() && v.JSON == nil {
		return v.Kind.String()
	}
	return v.Status.String()
}

type browsedNode struct {
	Node     opcua.NodeID   `json:"node"`
	Name     string         `json:"name"`
	Path     []string       `json:"path"`
	Variable bool           `json:"variable"`
	Type     string         `json:"type,omitempty"`
	Unit     string         `json:"unit,omitempty"`
	Problem  string         `json:"problem,omitempty"`
	Values   []browsedValue `json:"values,omitempty"`
}

type browsedValue struct {
	Field   []string        `json:"field,omitempty"`
	Value   json.RawMessage `json:"value"`
	Quality string          `json:"quality"`
}

func browsedJSON(nodes []opcua.Node, values map[opcua.NodeID][]opcua.Value) []browsedNode {
	out := make([]browsedNode, len(nodes))
	for i, node := range nodes {
		out[i] = browsedNode{
			Node: node.ID, Name: node.BrowseName, Path: append([]string{}, node.Path...),
			Variable: node.Variable, Type: browsedType(node), Unit: node.Unit,
		}
		if node.Status.Bad() {
			out[i].Problem = node.Status.String()
		}
		for _, v := range values[node.ID] {
			out[i].Values = append(out[i].Values, browsedValue{v.Field, v.JSON, browsedQuality(v)})
		}
	}
	return out
}

func printBrowsedTree(out io.Writer, nodes []opcua.Node, values map[opcua.NodeID][]opcua.Value) error {
	var text strings.Builder // tabwriter makes many small writes
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(level int, name, kind, value, id string) {
		cells := []string{strings.Repeat("  ", level) + browsedCell(name), browsedCell(kind), browsedCell(value), term.Safe(id)}
		fmt.Fprintln(table, strings.TrimSuffix(strings.Join(cells, "\t"), "\t"))
	}
	row(0, "NAME", "TYPE", "VALUE", "NODE ID")
	for _, node := range nodes {
		level, leaves, value := len(node.Path), values[node.ID], ""
		if node.Status.Bad() {
			value = node.Status.String()
		} else if len(leaves) == 1 && leaves[0].Field == nil {
			value, leaves = browsedText(leaves[0], node.Unit), nil
		}
		row(level, node.BrowseName, browsedType(node), value, node.ID.String())
		for _, v := range leaves {
			row(level+1, "."+strings.Join(v.Field, "."), browsedType(opcua.Node{DataType: v.Type, Array: v.Array}), browsedText(v, ""), "")
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func browsedText(v opcua.Value, unit string) string {
	text := string(v.JSON)
	if v.JSON == nil || v.Status.Bad() {
		return browsedQuality(v)
	}
	if v.Array {
		_ = json.Unmarshal(v.JSON, &text) // it is always a string
	}
	if !v.Status.Good() {
		return v.Status.String() + " " + text
	}
	return strings.TrimSpace(text + " " + unit)
}

// browsedCell keeps one long name or value from widening every line.
func browsedCell(text string) string {
	if cut := fmt.Sprintf("%.48s", text); cut != text {
		text = cut + "…"
	}
	return term.Safe(text)
}
