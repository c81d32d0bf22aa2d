package opcua

import (
	"context"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/space"
)

// NodeID is a node's address, with its namespace given by index or by URI. It is comparable, and
// the zero NodeID names no node.
type NodeID = nodeid.ID

// ParseNodeID reads a node id in the standard spelling (ns=3;s=Oven, nsu=urn:plant;i=7), as UaExpert
// shows it or as OPC Publisher writes it. An error gives the likely spelling where there is one.
func ParseNodeID(s string) (NodeID, error) { return nodeid.Parse(s) }

// ObjectsFolder returns the node below which every server keeps its data.
func ObjectsFolder() NodeID { return nodeid.Numeric(0, 85) }

type (
	// Server is what a server says of itself: its product, clock, namespaces and limits.
	Server = space.Server
	// Node is what a server says of one of its nodes.
	Node = space.Node
	// NodeError says that the server doesn't have a node, or refuses what was asked of it.
	NodeError = space.NodeError
	// WalkOptions says how far a walk goes.
	WalkOptions = space.WalkOptions
	// Path leads from a root through browse names of any namespace, spelt as in a Node's Path.
	Path = space.Path
	// PathEnd is where a Path leads.
	PathEnd = space.PathEnd
)

// Server returns what the server said of itself when it was last asked.
func (c *Client) Server() Server { return c.space.Server() }

// Describe returns a Node for each id. One that the server doesn't have gets a Bad status.
func (c *Client) Describe(ctx context.Context, ids []NodeID) ([]Node, error) {
	return c.space.Describe(ctx, ids)
}

// Walk returns the objects and variables below root, each once, parents first and siblings by name.
// It leaves out the Server object, and the parts that a structure's or an array's value holds. If
// root can't be browsed, the error is a *NodeError.
func (c *Client) Walk(ctx context.Context, root NodeID, o WalkOptions) ([]Node, error) {
	return c.space.Walk(ctx, root, o)
}

// Contents returns what a folder brings: what Walk finds below root, which Describe gave, and before
// that, with no Path, root itself if it has a value that its children don't repeat.
func (c *Client) Contents(ctx context.Context, root Node, o WalkOptions) ([]Node, error) {
	return c.space.Contents(ctx, root, o)
}

// IsMetadata reports whether a variable's property of this name only describes it, as EURange does.
func IsMetadata(name string) bool { return space.IsMetadata(name) }

// Follow finds the end of each path, and browses each parent once. A path that leads nowhere gets a
// Bad status.
func (c *Client) Follow(ctx context.Context, paths []Path) ([]PathEnd, error) {
	return c.space.Follow(ctx, paths)
}

// Descriptions returns each node's Description, or "".
func (c *Client) Descriptions(ctx context.Context, ids []NodeID) ([]string, error) {
	return c.space.Descriptions(ctx, ids)
}

// Enums returns the text for each number that a variable can have, or nil if the server names none.
// A Boolean counts as 0 or 1. Variables of one type share a map: don't change it.
func (c *Client) Enums(ctx context.Context, ids []NodeID) ([]map[int64]string, error) {
	return c.space.Enums(ctx, ids)
}
