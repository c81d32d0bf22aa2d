package space

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// A Reading holds the values of one Poll, in buffers that the next one reuses.
type Reading struct {
	// ShapeOf, if set, says which leaves a node's value is to have.
	ShapeOf func(node int) reader.Shape
	// MaxAge lets a gateway answer from its cache, and not ask its device.
	MaxAge time.Duration
	// Values has each node's leaves together. A Handle is the node's place.
	Values []reader.Value
	SentMS int64        // when the server sent the last response; 0 if it doesn't say
	Calls  atomic.Int64 // counts the responses, and may be read during a Poll

	decoder *reader.Decoder
	data    []byte
}

// Poll reads the nodes' values, in as many calls as the server's limits ask for, one after the other.
func (s *Space) Poll(ctx context.Context, nodes []nodeid.ID, into *Reading) error {
	into.Values, into.data = into.Values[:0], into.data[:0]
	quota := newBudget()
	err := s.readEach(ctx, nodes, into, func(node int, leaves []reader.Value) error {
		for _, v := range leaves {
			if err := quota.spend(len(v.JSON) + len(v.Raw)); err != nil {
				return err
			}
			v.Handle, v.JSON, v.Raw = uint32(node), into.copyOf(v.JSON), into.copyOf(v.Raw)
			into.Values = append(into.Values, v)
		}
		return nil
	})
	into.decoder.Release()
	return err
}

func (r *Reading) copyOf(data []byte) []byte {
	if data == nil {
		return nil
	}
	r.data = append(r.data, data...)
	return r.data[len(r.data)-len(data) : len(r.data) : len(r.data)]
}
