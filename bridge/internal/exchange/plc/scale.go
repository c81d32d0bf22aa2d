package plc

import (
	"context"
	"fmt"
	"math"
	"strconv"

	"github.com/uabridge/uabridge/bridge/internal/shape"
	"github.com/uabridge/uabridge/opcua"
)

// unscale converts a number back to what its node holds. An integer gets the nearest one.
func unscale(ctx context.Context, client *opcua.Client, node opcua.NodeID, w Write) ([]byte, error) {
	scaled, err := strconv.ParseFloat(string(w.JSON), 64)
	raw := w.Scale.Inverse().Line().At(scaled)
	if err != nil || math.IsInf(raw, 0) {
		return nil, fmt.Errorf("%w: %s has a scale, so it takes a number within its range, and not %.40s", ErrWrongType, w.Node, w.JSON)
	}
	nodes, err := client.Describe(ctx, []opcua.NodeID{node})
	if err != nil {
		return nil, err
	}
	if shape.Width(nodes[0].Builtin) > 0 {
		raw = math.Round(raw)
	}
	if raw == 0 {
		raw = 0 // not -0, which rounding can give
	}
	return shape.AppendNumber(nil, raw), nil
}
