package reader

import (
	"context"
	"fmt"

	"github.com/gopcua/opcua/id"
)

// Decoder decodes one message at a time, into buffers that it reuses.
//
// It knows two kinds of failure. After input.fail the position is lost, up to the end of the
// nearest body that has a length. After failValue only the present value is lost, and reading goes on
// to find its end.
type Decoder struct {
	// ShapeOf, if set, says which leaves an item's values are to have. It isn't asked about plain values.
	ShapeOf func(handle uint32) Shape

	input
	types  Types
	result Notification
	out    []byte // the JSON of the latest values; earlier ones keep the arrays that they are in
	quoted []byte // a copy of the JSON that is being moved
	fields []Field
	paths  paths

	// These last for one message.
	ctx        context.Context // for Types, deep below Decode
	structures map[string]*Structure
	typesErr   error
	skip       int
	onPart     func(*Notification) error
	partErr    error
	spent      int // what counts against the limits and isn't in out: never given back

	// These last for one value.
	shape    Shape
	limit    int // of size
	depth    int
	valueErr error
	opaque   bool
	invalid  []byte // the last string that wasn't UTF-8
}

// NewDecoder returns a decoder that asks types about the structures that it meets.
func NewDecoder(types Types) *Decoder {
	return &Decoder{types: types, structures: map[string]*Structure{}}
}

// Decode reads a message's content. The result points into m.Body and is valid until the next call.
// It fails only if the server couldn't be asked for a structure's definition.
func (d *Decoder) Decode(ctx context.Context, m Message) (*Notification, error) {
	return d.DecodeParts(ctx, m, 0, nil)
}

// DecodeParts is Decode for a message of any size. It passes over the first skip values and events,
// hands what follows to onPart a few MiB at a time, and returns the rest. onPart's error is returned.
func (d *Decoder) DecodeParts(ctx context.Context, m Message, skip int, onPart func(*Notification) error) (*Notification, error) {
	d.begin(ctx, input{data: m.Body})
	d.skip, d.onPart = skip, onPart
	for n := d.count(); n > 0 && d.err == nil; n-- {
		d.notificationData()
	}
	return d.end()
}

// DecodeRead is Decode for a Read response, from its type's node id on. Handles count from 0.
func (d *Decoder) DecodeRead(ctx context.Context, body []byte) (*Notification, error) {
	d.begin(ctx, openResponse(body, id.ReadResponse_Encoding_DefaultBinary))
	for i, n := 0, d.count(); i < n && d.more(); i++ {
		d.item(uint32(i))
	}
	return d.end()
}

func (d *Decoder) begin(ctx context.Context, in input) {
	d.Release()
	d.input, d.ctx = in, ctx
}

// next ends a value or event of a notification.
func (d *Decoder) next() {
	d.result.Count++
	full := d.onPart != nil && d.size() > partSize && d.err == nil && d.typesErr == nil
	if full && d.result.Count > d.skip {
		if d.partErr = d.onPart(&d.result); d.partErr != nil {
			d.fail(d.partErr)
			d.onPart = nil
		}
	}
	if full || d.result.Count <= d.skip {
		d.emptyResult()
	}
}

func (d *Decoder) end() (*Notification, error) {
	if d.partErr != nil {
		return nil, d.partErr
	}
	if d.typesErr != nil {
		return nil, fmt.Errorf("fetch a structure's definition: %w", d.typesErr)
	}
	d.unreadable(d.err)
	return &d.result, nil
}

func (d *Decoder) unreadable(err error) {
	if d.result.Unreadable == nil {
		d.result.Unreadable = err
	}
}

func (d *Decoder) size() int { return len(d.out) + d.spent }

// more reports whether another item or event can be read. Past MaxMessageSize they are still
// listed for a while, as undecodable, so that the caller learns whose they were.
func (d *Decoder) more() bool {
	if d.size() > MaxMessageSize+MaxMessageSize/8 {
		d.fail(errLarge)
	}
	return d.err == nil
}

// notificationData reads one ExtensionObject of a message.
func (d *Decoder) notificationData() {
	kind, encoding := d.nodeID(), d.uint8()
	if encoding == noBody {
		return
	}
	length := int(d.int32())
	if length < 0 { // Siemens panels don't go back to fill in the length
		d.notificationBody(kind, encoding)
		return
	}
	body := d.slice(length)
	outer := d.input
	d.input = input{data: body, err: outer.err}
	d.notificationBody(kind, encoding)
	if d.left() > 0 {
		d.fail(errLeftOver)
	}
	d.unreadable(d.err)
	d.input = outer
}

func (d *Decoder) notificationBody(kind wireID, encoding uint8) {
	switch number := kind.standard(); {
	case encoding == binaryBody && number == id.DataChangeNotification_Encoding_DefaultBinary:
		for n := d.count(); n > 0 && d.more(); n-- {
			if handle := d.uint32(); d.err == nil {
				d.item(handle)
				d.next()
			}
		}
		for n := d.count(); n > 0 && d.err == nil; n-- {
			d.skipDiagnosticInfo()
		}
	case encoding == binaryBody && number == id.EventNotificationList_Encoding_DefaultBinary:
		for n := d.count(); n > 0 && d.more(); n-- {
			d.event()
			d.next()
		}
	case encoding == binaryBody && number == id.StatusChangeNotification_Encoding_DefaultBinary:
		d.result.Status = Status(d.uint32())
		d.skipDiagnosticInfo()
	case d.result.Unreadable == nil:
		d.fail(fmt.Errorf("a notification has the unknown type %.100q", kind.id()))
	default:
		d.fail(d.result.Unreadable)
	}
}

// The parts of a DataValue.
const (
	hasValue = 1 << iota
	hasStatus
	hasSourceTime
	hasServerTime
	hasSourcePicoseconds
	hasServerPicoseconds
)

// stamps reads what follows the value in a DataValue. The times are in ticks.
func (in *input) stamps(mask uint8) (status Status, source, server int64) {
	if mask&hasStatus != 0 {
		status = Status(in.uint32())
	}
	if mask&hasSourceTime != 0 {
		source = in.int64()
	}
	if mask&hasSourcePicoseconds != 0 {
		in.uint16()
	}
	if mask&hasServerTime != 0 {
		server = in.int64()
	}
	if mask&hasServerPicoseconds != 0 {
		in.uint16()
	}
	return status, source, server
}

// item reads a DataValue and adds its leaves to the result: always one or more.
func (d *Decoder) item(handle uint32) {
	first, start, mark := len(d.result.Values), d.pos, d.beginValue()
	mask := d.uint8()
	if mask&hasValue != 0 {
		d.chooseShape(handle)
		d.variant(&d.paths.root)
	} else {
		d.null(&d.paths.root)
	}
	status, source, server := d.stamps(mask)
	if !d.endValue(mark) {
		d.result.Values = d.result.Values[:first]
		v := d.leaf(&d.paths.root)
		v.Kind, v.Raw = Undecodable, d.since(start)
	}
	sourceMS, serverMS := unixMS(source), unixMS(server)
	for i := first; i < len(d.result.Values); i++ {
		v := &d.result.Values[i]
		v.Handle, v.Status, v.SourceMS, v.ServerMS = handle, status, sourceMS, serverMS
	}
}

func (d *Decoder) event() {
	first, start, whole := len(d.fields), d.pos, true
	event := Event{Handle: d.uint32()}
	d.spent += valueCost
	for n := d.count(); n > 0 && d.more(); n-- {
		from, mark := d.pos, d.beginValue()
		d.variant(nil)
		if !d.endValue(mark) {
			d.out, whole = append(d.out, "null"...), false
		}
		field := Field{JSON: d.json(mark)}
		if encoded := (input{data: d.since(from)}); encoded.uint8() == uint8(DateTime) {
			field.MS = unixMS(encoded.int64())
		}
		d.fields = append(d.fields, field)
		d.spent += valueCost / 2
	}
	if d.err != nil {
		return
	}
	event.Fields = d.fields[first:len(d.fields):len(d.fields)]
	if !whole {
		event.Raw = d.since(start)
	}
	d.result.Events = append(d.result.Events, event)
}
