// Package wire encodes values as OPC UA Part 6 says, without reflection where
// speed matters. It knows no nodes and no subscriptions.
package wire

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/gopcua/opcua/ua"
)

// Bytes is encoded already, and goes into a gopcua message as it is.
type Bytes []byte

// Encode implements ua.BinaryEncoder.
func (b Bytes) Encode() ([]byte, error) { return b, nil }

// Object wraps an encoded body as an ExtensionObject.
func Object(encoding *ua.NodeID, body []byte) *ua.ExtensionObject {
	return &ua.ExtensionObject{EncodingMask: ua.ExtensionObjectBinary, TypeID: &ua.ExpandedNodeID{NodeID: encoding}, Value: Bytes(body)}
}

// A Variant is a comparable value. Numbers and Booleans take no allocation.
// The zero Variant is null.
type Variant struct {
	encoded string // all but a scalar of fixed size
	bits    uint64
	scalar  ua.TypeID
}

var scalarSize = [...]int{
	ua.TypeIDBoolean: 1, ua.TypeIDSByte: 1, ua.TypeIDByte: 1, ua.TypeIDInt16: 2, ua.TypeIDUint16: 2, ua.TypeIDInt32: 4,
	ua.TypeIDUint32: 4, ua.TypeIDInt64: 8, ua.TypeIDUint64: 8, ua.TypeIDFloat: 4, ua.TypeIDDouble: 8,
}

// NewVariant takes an encoded Variant as Bytes, an int as Int64, and whatever
// ua.NewVariant does.
func NewVariant(value any) (Variant, error) {
	if v, ok := newScalar(value); ok {
		return v, nil
	}
	switch v := value.(type) {
	case nil:
		return Variant{}, nil
	case Bytes:
		return Variant{encoded: string(v)}, nil
	case string:
		header := binary.LittleEndian.AppendUint32(append(make([]byte, 0, 5), byte(ua.TypeIDString)), uint32(len(v)))
		return Variant{encoded: string(header) + v}, nil
	}
	variant, err := ua.NewVariant(value)
	if err != nil {
		return Variant{}, fmt.Errorf("OPC UA has no type for a %T", value)
	}
	encoded, err := variant.Encode()
	return Variant{encoded: string(encoded)}, err
}

func newScalar(value any) (Variant, bool) {
	switch v := value.(type) {
	case bool:
		if v {
			return Variant{scalar: ua.TypeIDBoolean, bits: 1}, true
		}
		return Variant{scalar: ua.TypeIDBoolean}, true
	case int8:
		return Variant{scalar: ua.TypeIDSByte, bits: uint64(v)}, true
	case uint8:
		return Variant{scalar: ua.TypeIDByte, bits: uint64(v)}, true
	case int16:
		return Variant{scalar: ua.TypeIDInt16, bits: uint64(v)}, true
	case uint16:
		return Variant{scalar: ua.TypeIDUint16, bits: uint64(v)}, true
	case int32:
		return Variant{scalar: ua.TypeIDInt32, bits: uint64(v)}, true
	case uint32:
		return Variant{scalar: ua.TypeIDUint32, bits: uint64(v)}, true
	case int:
		return Variant{scalar: ua.TypeIDInt64, bits: uint64(v)}, true
	case int64:
		return Variant{scalar: ua.TypeIDInt64, bits: uint64(v)}, true
	case uint64:
		return Variant{scalar: ua.TypeIDUint64, bits: v}, true
	case float32:
		return Variant{scalar: ua.TypeIDFloat, bits: uint64(math.Float32bits(v))}, true
	case float64:
		return Variant{scalar: ua.TypeIDDouble, bits: math.Float64bits(v)}, true
	}
	return Variant{}, false
}

// Type is the built-in type, and the number of dimensions: 0, 1, or 2 for more.
func (v Variant) Type() (builtin ua.TypeID, dimensions int) {
	if v.encoded == "" {
		return v.scalar, 0
	}
	mask := v.encoded[0]
	return ua.TypeID(mask & 0x3F), int(mask>>7 + mask>>6&1)
}

// Number is the value of a numeric scalar.
func (v Variant) Number() (float64, bool) {
	switch v.scalar {
	case ua.TypeIDSByte, ua.TypeIDInt16, ua.TypeIDInt32, ua.TypeIDInt64:
		return float64(int64(v.bits)), true
	case ua.TypeIDByte, ua.TypeIDUint16, ua.TypeIDUint32, ua.TypeIDUint64:
		return float64(v.bits), true
	case ua.TypeIDFloat:
		return float64(math.Float32frombits(uint32(v.bits))), true
	case ua.TypeIDDouble:
		return math.Float64frombits(v.bits), true
	default:
		return 0, false
	}
}

// Append appends the encoded Variant.
func (v Variant) Append(dst []byte) []byte {
	if v.encoded != "" {
		return append(dst, v.encoded...)
	}
	dst = append(dst, byte(v.scalar))
	return binary.LittleEndian.AppendUint64(dst, v.bits)[:len(dst)+scalarSize[v.scalar]]
}

// A Time counts 100 ns since 1601.
type Time int64

// Notable times.
const (
	NoTime    Time = -1 // left out of a DataValue
	Second    Time = 10_000_000
	unixEpoch      = 11_644_473_600 * Second
)

// NewTime converts t, which may lie outside the years that UnixNano covers.
func NewTime(t time.Time) Time {
	return max(0, unixEpoch+Time(t.Unix())*Second+Time(t.Nanosecond()/100))
}

// Time is the reverse of NewTime.
func (t Time) Time() time.Time {
	return time.Unix(int64((t-unixEpoch)/Second), int64((t-unixEpoch)%Second)*100)
}

// A DataValue is a value with its status and timestamps.
type DataValue struct {
	Value          Variant
	Source, Server Time
	Status         ua.StatusCode
}

// Append appends the encoded DataValue.
func (d *DataValue) Append(dst []byte) []byte {
	mask := len(dst)
	dst = append(dst, 0)
	if d.Value != (Variant{}) {
		dst[mask] |= ua.DataValueValue
		dst = d.Value.Append(dst)
	}
	if d.Status != ua.StatusOK {
		dst[mask] |= ua.DataValueStatusCode
		dst = binary.LittleEndian.AppendUint32(dst, uint32(d.Status))
	}
	if d.Source != NoTime {
		dst[mask] |= ua.DataValueSourceTimestamp
		dst = binary.LittleEndian.AppendUint64(dst, uint64(d.Source))
	}
	if d.Server != NoTime {
		dst[mask] |= ua.DataValueServerTimestamp
		dst = binary.LittleEndian.AppendUint64(dst, uint64(d.Server))
	}
	return dst
}
