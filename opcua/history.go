package opcua

import (
	"context"

	"github.com/uabridge/uabridge/opcua/internal/history"
)

// History reads a span of one node's history, a page at a time.
type History = history.Reader

// History returns a reader of an item's values with source times from fromMS to untilMS. Close it.
func (c *Client) History(item *Item, fromMS, untilMS int64) *History {
	return history.New(c.session, c.space, item.Node, item.Shape, fromMS, untilMS)
}

// OldestMS returns the source time of the oldest value in a node's history, or 0 if it is empty.
func (c *Client) OldestMS(ctx context.Context, node NodeID) (int64, error) {
	return history.OldestMS(ctx, c.session, c.space, node)
}
