package check

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/opcua"
)

const (
	// maxSuggestions bounds the search: a list with more missing nodes has one cause, which the first show.
	maxSuggestions = 20
	// searchTime bounds each walk for near names. A PLC's whole address space can take minutes.
	searchTime = 5 * time.Second
)

// neighbours finds the nodes that mistyped ids may have meant.
type neighbours struct {
	client   *opcua.Client
	asked    int
	listings map[opcua.NodeID]*listing // by the node that was walked
	slow     bool                      // a walk has run out of time
}

// listing is the nodes below one node, by their ids without the namespace, so that a node is also
// found where only its namespace is wrong.
type listing struct {
	nodes       map[string]opcua.Node
	identifiers []string
}

// missing says that the server lacks a node, and what to do.
func (n *neighbours) missing(ctx context.Context, id opcua.NodeID, source string) string {
	n.asked++
	if n.asked <= maxSuggestions {
		for _, root := range []opcua.NodeID{parentOf(id), opcua.ObjectsFolder()} {
			if node, ok := n.below(ctx, root).nearest(id); ok {
				return fmt.Sprintf("the server has no node %s: did you mean %s (%s)?", id, node.ID, node.BrowseName)
			}
		}
	}
	return fmt.Sprintf("the server has no node %s: look for it with `uabridge browse %s`", id, source)
}

// below is empty where root can't be walked: a suggestion is optional.
func (n *neighbours) below(ctx context.Context, root opcua.NodeID) *listing {
	if known, ok := n.listings[root]; ok {
		return known
	}
	l := &listing{nodes: map[string]opcua.Node{}}
	if root.IsZero() || n.slow {
		return l
	}
	ctx, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	nodes, _ := n.client.Walk(ctx, root, opcua.WalkOptions{})
	n.slow = ctx.Err() != nil
	for _, node := range nodes {
		if _, identifier := split(node.ID); l.nodes[identifier].ID.IsZero() {
			l.nodes[identifier], l.identifiers = node, append(l.identifiers, identifier)
		}
	}
	if n.listings == nil {
		n.listings = map[opcua.NodeID]*listing{}
	}
	n.listings[root] = l
	return l
}

func (l *listing) nearest(id opcua.NodeID) (opcua.Node, bool) {
	_, identifier := split(id)
	if _, exact := l.nodes[identifier]; !exact && strings.HasPrefix(identifier, "s=") { // a near number is another signal
		identifier = config.Nearest(identifier, l.identifiers)
	}
	node, ok := l.nodes[identifier]
	return node, ok
}

// parentOf guesses from the dots with which most servers join a path. It is zero if there are none.
func parentOf(id opcua.NodeID) (parent opcua.NodeID) {
	namespace, identifier := split(id)
	if at := strings.LastIndexByte(identifier, '.'); at > 0 && strings.HasPrefix(identifier, "s=") {
		parent, _ = opcua.ParseNodeID(namespace + identifier[:at])
	}
	return parent
}

// split returns an id's text up to and after the semicolon that ends its namespace.
func split(id opcua.NodeID) (namespace, identifier string) {
	text := id.String()
	if !strings.HasPrefix(text, "ns") {
		return "", text
	}
	at := strings.IndexByte(text, ';') + 1
	return text[:at], text[at:]
}
