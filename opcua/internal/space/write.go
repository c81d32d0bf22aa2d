package space

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// Write is a value for a node, in the JSON that reading it would give. An array may also be given
// as a JSON array.
type Write struct {
	Node nodeid.ID
	JSON []byte
}

// ErrNotWritten is the outcome of a write that was held back because another in its call was refused.
var ErrNotWritten = errors.New("not written, because another value that belongs with it was refused")

// Write converts each value to its node's type and writes it. It writes none unless all convert
// without loss. It returns each write's outcome, where the server's refusal is a *NodeError.
// After an error of the whole call, any of the values may have been written.
func (s *Space) Write(ctx context.Context, writes []Write) ([]error, error) {
	outcomes := make([]error, len(writes))
	values, err := s.prepare(ctx, writes, outcomes)
	if err != nil {
		return nil, fmt.Errorf("read the types of the nodes to write: %w", err)
	}
	if slices.Contains(values, nil) {
		for i := range outcomes {
			if outcomes[i] == nil {
				outcomes[i] = ErrNotWritten
			}
		}
		return outcomes, nil
	}
	err = s.writes.run(len(values), func(from, to int) (int, error) {
		statuses, err := s.writeValues(ctx, values[from:to])
		for i, code := range statuses {
			if status := reader.Status(code); !status.Good() {
				outcomes[from+i] = &NodeError{Node: writes[from+i].Node, Status: status}
			}
		}
		return to - from, err
	})
	if err != nil {
		return nil, fmt.Errorf("write values: %w", err)
	}
	return outcomes, nil
}

func (s *Space) writeValues(ctx context.Context, values []*ua.WriteValue) ([]ua.StatusCode, error) {
	response, err := call[*ua.WriteResponse](ctx, s.caller, &ua.WriteRequest{NodesToWrite: values})
	if code, _ := errors.AsType[ua.StatusCode](err); len(values) == 1 && TooLarge(err) {
		return []ua.StatusCode{code}, nil
	}
	if err == nil {
		err = checkCount(len(response.Results), len(values))
	}
	if err != nil {
		return nil, err
	}
	return response.Results, nil
}

// prepare returns a value for each write, or nil and an outcome. It reads the types each time,
// since a download to the PLC may have changed them.
func (s *Space) prepare(ctx context.Context, writes []Write, outcomes []error) ([]*ua.WriteValue, error) {
	nodes := make([]nodeid.ID, len(writes))
	for i, w := range writes {
		nodes[i] = w.Node
	}
	st, err := s.stateWith(ctx, nodes...)
	if err != nil {
		return nil, err
	}
	nodes = st.locals(nodes)
	shapes, err := s.shapes(ctx, st, nodes)
	if err != nil {
		return nil, err
	}
	values := make([]*ua.WriteValue, len(writes))
	for i, w := range writes {
		if shapes[i].status.Bad() {
			outcomes[i] = &NodeError{Node: w.Node, Status: shapes[i].status}
		} else if variant, err := convert(w.JSON, shapes[i].builtin, shapes[i].rank); err != nil {
			outcomes[i] = fmt.Errorf("%s: %w", w.Node, err)
		} else {
			// No status and no timestamp: PLCs refuse a write that has either.
			value := &ua.DataValue{EncodingMask: ua.DataValueValue, Value: variant}
			values[i] = &ua.WriteValue{NodeID: nodeid.ToUA(nodes[i]), AttributeID: ua.AttributeIDValue, Value: value}
		}
	}
	return values, nil
}

// shape is what a variable takes.
type shape struct {
	builtin reader.Builtin
	rank    int32
	status  reader.Status
}

func (s *Space) shapes(ctx context.Context, st *state, nodes []nodeid.ID) ([]shape, error) {
	shapes, ids := make([]shape, len(nodes)), make([]nodeid.ID, len(nodes))
	which := []ua.AttributeID{ua.AttributeIDDataType, ua.AttributeIDValueRank}
	err := s.attributes(ctx, nodes, which, func(i int, of []attribute) error {
		ids[i], shapes[i] = of[0].node(), shape{rank: of[1].rank(), status: of[0].status}
		return nil
	})
	if err != nil {
		return nil, err
	}
	types, err := st.types.dataTypes(ctx, ids)
	if err != nil {
		return nil, err
	}
	for i, t := range types {
		if shapes[i].builtin = t.builtin; shapes[i].status.Bad() || t.builtin != reader.Variant && t.builtin != 0 {
			continue
		}
		if shapes[i].builtin, err = s.presentType(ctx, nodes[i]); err != nil {
			return nil, err
		}
	}
	return shapes, nil
}

// presentType returns the type of a variable's value, which one with an abstract type is to keep.
func (s *Space) presentType(ctx context.Context, node nodeid.ID) (reader.Builtin, error) {
	values, err := s.Read(ctx, []nodeid.ID{node})
	if err != nil {
		return 0, err
	}
	v := values[0][0]
	if v.Field != nil {
		return reader.ExtensionObject, nil
	}
	for builtin := reader.Boolean; builtin <= reader.DiagnosticInfo; builtin++ {
		if builtin.String() == v.Type {
			return builtin, nil
		}
	}
	return 0, nil
}
