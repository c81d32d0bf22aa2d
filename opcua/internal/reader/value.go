package reader

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gopcua/opcua/ua"
)

// Kind says what a Value holds.
type Kind uint8

// Only the kinds up to Text have JSON.
const (
	Number Kind = iota
	Bool
	Object // a whole structure, which only ShapeObject gives
	Text
	NaN
	PosInf
	NegInf
	Null
	Undecodable
)

var kindNames = [...]string{"Number", "Bool", "Object", "Text", "NaN", "+Inf", "-Inf", "Null", "Undecodable"}

// String returns the kind's name, which for NaN, +Inf, -Inf and Null is also a quality's.
func (k Kind) String() string { return kindNames[k] }

// Value is a variable's value, or one leaf of it if it is a structure.
type Value struct {
	Handle uint32 // the monitored item's, or the node's place in a Read
	Status Status
	// Field is the leaf's path in its structure or array, else nil. It is shared and never changes.
	Field []string
	// SourceMS and ServerMS are Unix milliseconds, or 0 where the server gave no date.
	SourceMS, ServerMS int64
	Kind               Kind
	// Array says that JSON is a string which holds an array or a matrix of Type.
	Array bool
	// Opaque says that JSON is, or holds, the base64 body of a structure with no definition.
	Opaque bool
	Type   string  // the built-in type's name; "" for Null and Undecodable
	JSON   []byte  // a number, a Boolean, an object or a string
	Number float64 // for the kind Number
	// Raw is what the server sent, where JSON doesn't tell: a string that isn't UTF-8, the encoding
	// of an array with such a string, or the encoding of an Undecodable value.
	Raw []byte
}

// FollowsLeaf reports whether v is a further leaf of the value whose first leaf is given, or nil.
func (v *Value) FollowsLeaf(first *Value) bool {
	return v.Field != nil && first != nil && first.Field != nil && first.Handle == v.Handle &&
		first.SourceMS == v.SourceMS && first.ServerMS == v.ServerMS && !slices.Equal(first.Field, v.Field)
}

// Event is one event, with its fields in the order of the filter's select clauses.
type Event struct {
	Handle uint32
	Fields []Field
	// Raw is the event's encoding if a field couldn't be decoded. That field is null.
	Raw []byte
}

// Field is one field of an event.
type Field struct {
	JSON []byte // any JSON, null too
	MS   int64  // Unix milliseconds, if it is a DateTime with a date
}

// Notification is the content of one message.
type Notification struct {
	Values []Value
	Events []Event
	// Count is how many of the message's values and events have been read, with those of earlier parts.
	Count int
	// Status is the subscription's new status, if the server announced one.
	Status Status
	// Cause says why the first Undecodable value or event field is so.
	Cause error
	// Unreadable is set if part of the message is lost and nobody can tell whose values were in it.
	// Values and Events have what could be read.
	Unreadable error
}

// Status is an OPC UA status code.
type Status uint32

// Good reports whether the status is neither Uncertain nor Bad.
func (s Status) Good() bool { return s>>30 == 0 }

// Bad reports whether a value with this status is unusable.
func (s Status) Bad() bool { return s>>31 == 1 }

// Overflow reports whether the server's queue dropped values next to this one.
func (s Status) Overflow() bool { return s&0x0C80 == 0x0480 }

// String returns the name, such as Good or BadNodeIdUnknown. It ignores the info bits.
func (s Status) String() string {
	if name, ok := statusNames[s&^0xFFFF]; ok {
		return name
	}
	return fmt.Sprintf("%s_0x%08X", statusNames[min(s>>30, 2)<<30], uint32(s&^0xFFFF))
}

// statusNames spells gopcua's names as the standard does.
var statusNames = func() map[Status]string {
	spelling := strings.NewReplacer("ID", "Id", "URI", "Uri", "URL", "Url", "TCP", "Tcp")
	names := make(map[Status]string, len(ua.StatusCodes))
	for code, description := range ua.StatusCodes {
		names[Status(code)] = spelling.Replace(strings.TrimPrefix(description.Name, "Status"))
	}
	return names
}()
