// Package browse finds a server's nodes and their values, and shapes them as a tag file or as JSON.
package browse

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/locate"
	"github.com/uabridge/uabridge/opcua"
)

// Options narrow what Find returns.
type Options struct {
	Depth       int // 0 for all levels
	Properties  bool
	Search      string // part of a path or a node id, in any letter case
	AsFolder    bool   // only what a folder tag on the root would bring
	WithParents bool   // of what Search finds, for a tree
	Progress    func(found int)
}

// Values holds each variable's value: one, or a structure's leaves.
type Values map[opcua.NodeID][]opcua.Value

// ParseStart reads a node id, or a browse path below Objects.
func ParseStart(text string) (config.Address, error) {
	node, err := opcua.ParseNodeID(text)
	if err == nil || nearlyAnID.MatchString(text) {
		return config.Address{Node: node}, err
	}
	path, err := config.ParsePath(text)
	return config.Address{Node: opcua.ObjectsFolder()}.Below(path), err
}

var nearlyAnID = regexp.MustCompile(`(?i)^\s*(nsu?|[isgb])\s*=|^ns\d+\|`)

// Find returns the root and what is to be shown below it, parents first.
func Find(ctx context.Context, client *opcua.Client, start config.Address, o Options) ([]opcua.Node, error) {
	root, err := locate.One(ctx, client, start)
	if err != nil {
		return nil, err
	}
	nodes, err := client.Describe(ctx, []opcua.NodeID{root})
	if err != nil {
		return nil, err
	}
	if status := nodes[0].Status; status.Bad() {
		return nil, fmt.Errorf("%w: leave the node out to see those that it has", &opcua.NodeError{Node: root, Status: status})
	}
	var below []opcua.Node
	if walk := (opcua.WalkOptions{Depth: o.Depth, Properties: o.Properties, Progress: o.Progress}); o.AsFolder {
		nodes, err = client.Contents(ctx, nodes[0], walk)
	} else {
		below, err = client.Walk(ctx, root, walk)
	}
	if nodes = append(nodes, below...); err != nil || o.Search == "" {
		return nodes, err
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
