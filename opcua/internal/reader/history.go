package reader

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gopcua/opcua/id"
)

// HistoryPage is a HistoryRead response for one node.
type HistoryPage struct {
	Status Status
	Point  []byte  // the continuation point, or nil
	Values []Value // Handles count the values from 0
}

// DecodeHistory is Decode for a HistoryRead response, from its type's node id on.
func (d *Decoder) DecodeHistory(ctx context.Context, body []byte) (page HistoryPage, err error) {
	d.begin(ctx, openResponse(body, id.HistoryReadResponse_Encoding_DefaultBinary))
	if d.count() != 1 {
		d.fail(errors.New("it doesn't have one result"))
	}
	page.Status = Status(d.uint32()) &^ 0xFFFF
	if point := d.bytes(); len(point) > 0 {
		page.Point = slices.Clone(point)
	}
	if kind, encoding := d.nodeID(), d.uint8(); encoding != noBody && !page.Status.Bad() {
		if encoding != binaryBody || kind.standard() != id.HistoryData_Encoding_DefaultBinary {
			d.fail(fmt.Errorf("its data has the type %.100q", kind.id()))
		}
		d.int32() // the body's length
		for i, n := 0, d.count(); i < n && d.more(); i++ {
			d.item(uint32(i))
		}
	}
	result, err := d.end()
	if err != nil {
		return page, err
	}
	if result.Unreadable != nil {
		return page, fmt.Errorf("read a HistoryRead response: %w", result.Unreadable)
	}
	page.Values = result.Values
	return page, nil
}
