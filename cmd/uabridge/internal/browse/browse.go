// Package browse finds a server's nodes and their values, and shapes them as a tag file or as JSON.
package browse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/opcua"
)

// Options narrow what Find returns.
type Options struct {
	Depth       int // 0 for all levels
	Properties  bool
	Search      string // part of a path or a node id, in any letter case
	WithParents bool   // of what Search finds, for a tree
	Progress    func(found int)
}

// Values holds each variable's value: one, or a structure's leaves.
type Values map[opcua.NodeID][]opcua.Value

// Find returns the root and what is to be shown below it, parents first.
func Find(ctx context.Context, client *opcua.Client, root opcua.NodeID, o Options) ([]opcua.Node, error) {
	nodes, err := client.Describe(ctx, []opcua.NodeID{root})
	if err != nil {
		return nil, err
	}
	if status := nodes[0].Status; status.Bad() {
		return nil, fmt.Errorf("%w: leave the node out to see those that it has", &opcua.NodeError{Node: root, Status: status})
	}
	below, err := client.Walk(ctx, root, opcua.WalkOptions{Depth: o.Depth, Properties: o.Properties, Progress: o.Progress})
	if err != nil {
		return nil, err
	}
	nodes = append(nodes, below...)
	if o.Search == "" {
		return nodes, nil
	}
	matches := search(nodes, o.Search, o.WithParents)
	if len(matches) == 0 {
		return nil, fmt.Errorf("none of the %d nodes has %q in its path or node id", len(nodes), o.Search)
	}
	return matches, nil
}

func search(nodes []opcua.Node, text string, withParents bool) []opcua.Node {
	var kept []opcua.Node
	text = strings.ToLower(text)
	below := 0 // going backwards, the next node above this level is a parent of the last one kept
	for _, node := range slices.Backward(nodes) {
		label := strings.ToLower(strings.Join(node.Path, ".") + "\n" + node.BrowseName + "\n" + node.ID.String())
		if strings.Contains(label, text) || withParents && len(node.Path) < below {
			kept, below = append(kept, node), len(node.Path)
		}
	}
	slices.Reverse(kept)
	return kept
}

// Read reads the variables among nodes.
func Read(ctx context.Context, client *opcua.Client, nodes []opcua.Node) (Values, error) {
	var ids []opcua.NodeID
	for _, node := range nodes {
		if node.Variable {
			ids = append(ids, node.ID)
		}
	}
	read, err := client.Read(ctx, ids)
	values := make(Values, len(read))
	for i, leaves := range read {
		values[ids[i]] = leaves
	}
	return values, err
}
