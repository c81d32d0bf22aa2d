// Package history reads a variable's raw values from a server's history (OPC UA Part 11).
//
// It sends one small request at a time, and selects by source time. It doesn't rely on what servers
// disagree about: whether a range's end is included, and whether a page that isn't the last has a
// continuation point. It doesn't know which values are wanted, or whether the history is complete.
package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
	"github.com/uabridge/uabridge/opcua/internal/space"
)

const (
	// The first page shows how large the values are. Later ones have about pageBytes, or maxValues,
	// since notifications share their connection.
	firstValues, maxValues = 100, 1000
	pageBytes              = 256 << 10
	// maxIdlePages is how many pages in a row may bring nothing newer, and yet promise more.
	maxIdlePages = 100
	releaseWait  = 2 * time.Second
)

// Reader reads one span of one node, oldest first. It is not safe for concurrent use.
type Reader struct {
	caller  space.Caller
	space   *space.Space
	decoder *reader.Decoder
	node    nodeid.ID

	nextMS, untilMS int64                      // what is left, with both ends
	size            int                        // of the next new request's pages
	asked           *ua.ReadRawModifiedDetails // what point belongs to
	point           []byte
	idle            int
}

// New returns a Reader for the source times from fromMS to untilMS, both included.
func New(caller space.Caller, sp *space.Space, node nodeid.ID, shape reader.Shape, fromMS, untilMS int64) *Reader {
	decoder := sp.Decoder()
	decoder.ShapeOf = func(uint32) reader.Shape { return shape }
	return &Reader{caller: caller, space: sp, decoder: decoder, node: node, nextMS: fromMS, untilMS: untilMS, size: firstValues}
}

// NextMS returns the time before which all has been read.
func (r *Reader) NextMS() int64 { return r.nextMS }

// Next returns the leaves of the next page, which last until the next call, or io.EOF. A page may be
// empty, or have values outside the span. If the server refuses the node, the error is a *space.NodeError.
func (r *Reader) Next(ctx context.Context) ([]reader.Value, error) {
	if r.nextMS > r.untilMS {
		return nil, io.EOF
	}
	page, size, err := r.read(ctx)
	if err != nil {
		return nil, err
	}
	nextMS, count := r.nextMS, 0
	for i := range page.Values {
		nextMS, count = max(nextMS, page.Values[i].SourceMS+1), int(page.Values[i].Handle)+1
	}
	switch {
	case nextMS > r.nextMS:
		// Even with no continuation point there may be more: asyncua gives none after a full page.
		r.nextMS, r.idle = nextMS, 0
		r.size = min(max(pageBytes*count/size, 1), maxValues)
	case r.point == nil:
		r.nextMS = r.untilMS + 1
	case r.idle == maxIdlePages:
		return nil, errors.New("the server's pages of history never end")
	default:
		r.idle++
	}
	return page.Values, nil
}

// read also returns the response's size. It starts a new request where a continuation point has expired
// or its pages are of a poor size.
func (r *Reader) read(ctx context.Context) (reader.HistoryPage, int, error) {
	if r.point != nil && (r.size > 2*int(r.asked.NumValuesPerNode) || 2*r.size < int(r.asked.NumValuesPerNode)) {
		r.Close(ctx)
	}
	for {
		continued := r.point != nil
		if !continued {
			// The end lies past the millisecond after the span. A value there ends the reading a request sooner.
			r.asked = &ua.ReadRawModifiedDetails{StartTime: time.UnixMilli(r.nextMS), EndTime: time.UnixMilli(r.untilMS + 2), NumValuesPerNode: uint32(r.size)}
		}
		var page reader.HistoryPage
		body, err := r.call(ctx, false)
		if err == nil {
			page, err = r.decoder.DecodeHistory(ctx, body)
		}
		if err == nil && page.Status.Bad() && ua.StatusCode(page.Status) != ua.StatusBadNoData {
			err = &space.NodeError{Node: r.node, Status: page.Status}
		}
		r.point = page.Point
		switch {
		case continued && errors.Is(err, ua.StatusBadContinuationPointInvalid):
		case space.TooLarge(err) && r.size > 1:
			r.size = max(r.size/4, 1)
		default:
			return page, len(body), err
		}
		r.point = nil
	}
}

func (r *Reader) call(ctx context.Context, release bool) ([]byte, error) {
	local, err := r.space.Resolve(r.node)
	if err != nil {
		return nil, err
	}
	return r.caller.CallRaw(ctx, &ua.HistoryReadRequest{
		HistoryReadDetails: &ua.ExtensionObject{
			TypeID: ua.NewFourByteExpandedNodeID(0, id.ReadRawModifiedDetails_Encoding_DefaultBinary), EncodingMask: ua.ExtensionObjectBinary, Value: r.asked,
		},
		TimestampsToReturn:        ua.TimestampsToReturnSource, // a server may refuse to give both
		ReleaseContinuationPoints: release,
		NodesToRead:               []*ua.HistoryReadValueID{{NodeID: local, DataEncoding: &ua.QualifiedName{}, ContinuationPoint: r.point}},
	})
}

// Close gives back the continuation point, of which a session has few.
func (r *Reader) Close(ctx context.Context) {
	if r.point == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, releaseWait)
	defer cancel()
	_, _ = r.call(ctx, true) // at the latest it ends with the session
	r.point = nil
}

// OldestMS returns the source time of the oldest value in a node's history, or 0 if it is empty.
func OldestMS(ctx context.Context, caller space.Caller, sp *space.Space, node nodeid.ID) (int64, error) {
	const day = 24 * time.Hour // a device's clock may be that far ahead of its server's
	r := New(caller, sp, node, 0, day.Milliseconds(), time.Now().Add(sp.Server().Skew+day).UnixMilli())
	r.size = 1
	defer r.Close(ctx)
	for {
		values, err := r.Next(ctx)
		switch {
		case errors.Is(err, io.EOF):
			return 0, nil
		case err != nil:
			return 0, fmt.Errorf("read the history: %w", err)
		case len(values) > 0:
			return values[0].SourceMS, nil
		}
	}
}
