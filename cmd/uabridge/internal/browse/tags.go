package browse

import (
	"context"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/config/tagfile"
	"github.com/uabridge/uabridge/bridge/naming"
	"github.com/uabridge/uabridge/opcua"
)

// ToFillIn are the columns that a list of paths has even while they are empty.
var ToFillIn = []string{"unit", "scale from", "scale to", "bits", "enum", "structure", "array"}

// Tags lists the variables by node id, and names each as a folder tag on the root would.
func Tags(nodes []opcua.Node, style naming.Style) []tagfile.Row {
	nodes = variables(nodes)
	paths := make([][]string, len(nodes))
	for i, node := range nodes {
		if paths[i] = node.Path; len(node.Path) == 0 {
			paths[i] = []string{node.BrowseName}
		}
	}
	rows := make([]tagfile.Row, len(nodes))
	for i, name := range style.Names(paths) {
		rows[i] = tagfile.Row{Node: nodes[i].ID.String(), Name: name, Comment: strings.TrimSpace(Type(nodes[i]) + " " + nodes[i].Unit)}
	}
	return rows
}

// Paths is Tags with each variable's path from the root in place of its id, so that the list serves
// every machine of that shape. It asks for the texts of enumerations, and takes the server's descriptions.
func Paths(ctx context.Context, client *opcua.Client, nodes []opcua.Node, style naming.Style) ([]tagfile.Row, error) {
	nodes = variables(nodes)
	ids := make([]opcua.NodeID, len(nodes))
	for i, node := range nodes {
		ids[i] = node.ID
	}
	descriptions, err := client.Descriptions(ctx, ids)
	if err != nil {
		return nil, err
	}
	texts, err := client.Enums(ctx, ids)
	if err != nil {
		return nil, err
	}
	rows := Tags(nodes, style)
	for i, node := range nodes {
		row := &rows[i]
		row.Node, row.Path = "", string(config.PathOf(node.Path))
		if text := strings.Join(strings.Fields(descriptions[i]), " "); text != node.BrowseName && len(text) <= maxDescription {
			row.Description = text
		}
		if texts[i] != nil && node.Builtin != "Boolean" && !node.Array {
			row.Enum = "text"
		}
	}
	return rows, nil
}

// maxDescription leaves out an essay, which would go with every value.
const maxDescription = 200

func variables(nodes []opcua.Node) []opcua.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(node opcua.Node) bool { return !node.Variable || node.Replaced })
}
