package opcua

import (
	"context"

	"github.com/uabridge/uabridge/opcua/internal/reader"
	"github.com/uabridge/uabridge/opcua/internal/space"
)

type (
	// Value is a variable's value as JSON, or one leaf of it if it is a structure.
	Value = reader.Value
	// Kind says what a Value holds.
	Kind = reader.Kind
	// Shape says which leaves a value becomes.
	Shape = reader.Shape
	// Status is an OPC UA status code.
	Status = reader.Status
	// Write is a value for a node, in the JSON that reading it would give.
	Write = space.Write
)

// The kinds of a Value. Only those up to Text have JSON.
const (
	Number      = reader.Number
	Bool        = reader.Bool
	Object      = reader.Object
	Text        = reader.Text
	NaN         = reader.NaN
	PosInf      = reader.PosInf
	NegInf      = reader.NegInf
	Null        = reader.Null
	Undecodable = reader.Undecodable
)

// The flags of a Shape.
const (
	ShapeObject   = reader.ShapeObject
	ShapeElements = reader.ShapeElements
	ShapeBytes    = reader.ShapeBytes
)

// ErrNotWritten is the outcome of a write that was held back because another in its call was refused.
var ErrNotWritten = space.ErrNotWritten

// Read returns each node's present value: one leaf, or more for a structure. A node that can't be
// read has a Bad status.
func (c *Client) Read(ctx context.Context, ids []NodeID) ([][]Value, error) {
	return c.space.Read(ctx, ids)
}

// Write converts each value to its node's type and writes it. It writes none unless all convert
// without loss. It returns each write's outcome, where the server's refusal is a *NodeError.
// After an error of the whole call, any of the values may have been written.
func (c *Client) Write(ctx context.Context, writes []Write) ([]error, error) {
	return c.space.Write(ctx, writes)
}
