package space

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// Read returns each node's present value: one leaf, or more for a structure. A node that can't be
// read has a Bad status. Each Handle is the node's place in nodes.
func (s *Space) Read(ctx context.Context, nodes []nodeid.ID) ([][]reader.Value, error) {
	results, quota := make([][]reader.Value, len(nodes)), newBudget()
	var byteStrings []*entry
	var places []int
	err := s.eachValue(ctx, nodes, func(i int, leaves []reader.Value) error {
		if v := &leaves[0]; v.Field == nil && !v.Array && v.Type == reader.ByteString.String() {
			local, _ := s.state.Load().local(nodes[i])
			byteStrings, places = append(byteStrings, &entry{Node: &Node{}, local: local}), append(places, i)
		}
		results[i] = slices.Clone(leaves)
		for at := range leaves {
			v := &results[i][at]
			if err := quota.spend(len(v.JSON) + len(v.Raw)); err != nil {
				return err
			}
			v.Handle, v.JSON, v.Raw = uint32(i), bytes.Clone(v.JSON), bytes.Clone(v.Raw)
		}
		return nil
	})
	if err == nil && byteStrings != nil {
		err = s.findTypes(ctx, quota, byteStrings)
	}
	if err != nil {
		return nil, fmt.Errorf("read values: %w", err)
	}
	for i, e := range byteStrings {
		if e.Shape == reader.ShapeBytes {
			asByteArray(&results[places[i]][0])
		}
	}
	return results, nil
}

// asByteArray does what ShapeBytes would have. Reading again could give a value from another moment.
func asByteArray(v *reader.Value) {
	var elements []byte
	_ = json.Unmarshal(v.JSON, &elements) // the decoder has only just encoded it
	text := []byte(`"[`)
	for _, b := range elements {
		text = append(strconv.AppendUint(text, uint64(b), 10), ',')
	}
	v.Type, v.Array, v.JSON = reader.Byte.String(), true, append(bytes.TrimSuffix(text, []byte(",")), `]"`...)
}

// eachValue visits the leaves of each node's value, which are valid only during the visit.
func (s *Space) eachValue(ctx context.Context, nodes []nodeid.ID, visit func(node int, leaves []reader.Value) error) error {
	return s.readEach(ctx, nodes, &Reading{}, visit)
}

func (s *Space) readEach(ctx context.Context, nodes []nodeid.ID, r *Reading, visit func(node int, leaves []reader.Value) error) error {
	if r.decoder == nil {
		r.decoder = s.Decoder()
	}
	st := s.state.Load()
	var places []int
	var asks []*ua.ReadValueID
	for i, node := range nodes {
		if local, ok := st.local(node); ok {
			places, asks = append(places, i), append(asks, ask(local, ua.AttributeIDValue))
		} else if err := visit(i, []reader.Value{{Status: unknownNode, Kind: reader.Null}}); err != nil {
			return err
		}
	}
	return s.reads.run(len(asks), func(from, to int) (int, error) {
		if r.ShapeOf != nil {
			r.decoder.ShapeOf = func(handle uint32) reader.Shape { return r.ShapeOf(places[min(from+int(handle), to-1)]) }
		}
		values, err := s.readValues(ctx, r, asks[from:to])
		done := 0
		for ; err == nil && len(values) > 0; done++ {
			n := 1
			for n < len(values) && values[n].Handle == values[0].Handle {
				n++
			}
			err, values = visit(places[from+done], values[:n]), values[n:]
		}
		return done, err
	})
}

// readValues returns the leaves of the first of asks, and of as many more as could be decoded.
func (s *Space) readValues(ctx context.Context, r *Reading, asks []*ua.ReadValueID) ([]reader.Value, error) {
	body, err := s.caller.CallRaw(ctx, &ua.ReadRequest{MaxAge: float64(r.MaxAge.Milliseconds()), TimestampsToReturn: ua.TimestampsToReturnBoth, NodesToRead: asks})
	if code, _ := errors.AsType[ua.StatusCode](err); len(asks) == 1 && TooLarge(err) {
		return []reader.Value{{Status: reader.Status(code), Kind: reader.Null}}, nil
	}
	if err != nil {
		return nil, err
	}
	r.SentMS = reader.SentMS(body)
	r.Calls.Add(1)
	result, err := r.decoder.DecodeRead(ctx, body)
	if err != nil {
		return nil, err
	}
	got := 0
	if n := len(result.Values); n > 0 {
		got = int(result.Values[n-1].Handle) + 1
	}
	if result.Unreadable != nil && got > 0 && got <= len(asks) {
		return result.Values, nil
	}
	return result.Values, checkCount(got, len(asks))
}

func ask(local nodeid.ID, attribute ua.AttributeID) *ua.ReadValueID {
	return &ua.ReadValueID{NodeID: nodeid.ToUA(local), AttributeID: attribute, DataEncoding: &ua.QualifiedName{}}
}

// attribute is what was read of a node, other than its value. With a Bad status it has no content.
type attribute struct {
	content any
	status  reader.Status
}

// attributes reads the same attributes of each node, and visits them in order.
func (s *Space) attributes(ctx context.Context, nodes []nodeid.ID, which []ua.AttributeID, visit func(node int, of []attribute) error) error {
	gathered := make([]attribute, 0, len(which))
	return s.reads.run(len(nodes)*len(which), func(from, to int) (int, error) {
		req := &ua.ReadRequest{TimestampsToReturn: ua.TimestampsToReturnNeither}
		for i := from; i < to; i++ {
			req.NodesToRead = append(req.NodesToRead, ask(nodes[i/len(which)], which[i%len(which)]))
		}
		response, err := call[*ua.ReadResponse](ctx, s.caller, req)
		if err != nil {
			return 0, err
		}
		if err := checkCount(len(response.Results), to-from); err != nil {
			return 0, err
		}
		for i, result := range response.Results {
			a := attribute{status: reader.Status(result.Status)}
			if !a.status.Bad() && result.Value != nil {
				a.content = result.Value.Value()
			}
			if gathered = append(gathered, a); len(gathered) == len(which) {
				if err := visit((from+i)/len(which), gathered); err != nil {
					return 0, err
				}
				gathered = gathered[:0]
			}
		}
		return to - from, nil
	})
}

// name returns the text of a BrowseName.
func (a attribute) name() string {
	if name, ok := a.content.(*ua.QualifiedName); ok {
		return name.Name
	}
	return ""
}

// node returns a DataType's id.
func (a attribute) node() nodeid.ID {
	node, _ := a.content.(*ua.NodeID)
	return nodeid.FromUA(node)
}

// The value ranks that are no number of dimensions.
const (
	rankScalar      = -1
	rankOneOrMore   = 0
	rankScalarOrOne = -3
)

// rank returns a ValueRank.
func (a attribute) rank() int32 {
	if rank, ok := a.content.(int32); ok {
		return rank
	}
	return rankScalar
}
