package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/browse"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/opcua/term"
)

func printBrowsedTree(out io.Writer, nodes []opcua.Node, values browse.Values) error {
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
		row(level, node.BrowseName, browse.Type(node), value, node.ID.String())
		for _, v := range leaves {
			row(level+1, "."+strings.Join(v.Field, "."), browse.Type(opcua.Node{DataType: v.Type, Array: v.Array}), browsedText(v, ""), "")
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
		return browse.Quality(v)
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
