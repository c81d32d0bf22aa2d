// Package shape turns a value as a PLC holds it into the one that the plant means: scaled, split
// into bits, or as an enumeration's text.
//
// It does no I/O, and gives the same bytes on every architecture, since a spare box must repeat a
// value exactly. A value that the rules don't fit, such as text under a scale, stays as it is.
package shape

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/uabridge/uabridge/opcua"
)

// Rules say what becomes of a tag's values. At most one of Scale, Bits and Enum is set. Their JSON
// is part of the data folder's format.
type Rules struct {
	Scale *Scale `json:"scale,omitempty"`
	Bits  []Bit  `json:"bits,omitempty"`
	// Enum asks for Texts in place of numbers. The server is asked for those that aren't configured.
	Enum  bool             `json:"enum,omitempty"`
	Texts map[int64]string `json:"texts,omitempty"`
	// These two are applied where a notification is decoded.
	Object   bool `json:"object,omitempty"`
	Elements bool `json:"elements,omitempty"`
}

// Bit is one Boolean within an integer. Bit 0 is the least significant.
type Bit struct {
	Name   string `json:"name"`
	Number int    `json:"bit"`
}

// Shaper applies Rules. It never changes, so tags may share one.
type Shaper struct {
	line   *Line
	bits   []Bit
	fields [][]string // for each bit
	texts  map[int64][]byte
}

// New returns nil for rules that leave every value as it is.
func New(r *Rules) *Shaper {
	switch {
	case r == nil:
	case r.Scale != nil:
		return &Shaper{line: new(r.Scale.Line())}
	case r.Bits != nil:
		s := &Shaper{bits: r.Bits}
		for _, bit := range r.Bits {
			s.fields = append(s.fields, []string{bit.Name})
		}
		return s
	case r.Enum:
		s := &Shaper{texts: make(map[int64][]byte, len(r.Texts))}
		for number, text := range r.Texts {
			s.texts[number] = quote(text)
		}
		return s
	}
	return nil
}

func quote(text string) []byte {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string can't fail
	return slices.Clip(bytes.TrimSpace(quoted.Bytes()))
}

// Splits reports whether s makes bits. Each has 0 or 1 as its Number.
func (s *Shaper) Splits() bool { return s != nil && s.bits != nil }

// Buffer is the memory for shaped values, so that shaping allocates nothing once it has grown.
type Buffer struct {
	values []opcua.Value
	text   []byte
}

// Reset ends the life of the JSON that was made so far.
func (b *Buffer) Reset() { b.text = b.text[:0] }

// keep returns what text has gained over b's own.
func (b *Buffer) keep(text []byte) []byte {
	added := slices.Clip(text[len(b.text):])
	b.text = text
	return added
}

var booleans = [2][]byte{slices.Clip([]byte("false")), slices.Clip([]byte("true"))}

// Apply returns what v becomes: one value, or a leaf for each bit. The slice lasts until the next
// call with b, and the values' JSON until b is reset.
func (s *Shaper) Apply(v *opcua.Value, b *Buffer) []opcua.Value {
	b.values = append(b.values[:0], *v)
	out := &b.values[0]
	switch {
	case v.Status.Bad():
	case s.line != nil:
		s.scale(out, b)
	case s.bits != nil:
		if word, ok := integer(v); ok && v.Kind == opcua.Number {
			s.split(v, word, b)
		}
	default:
		s.name(out, b)
	}
	return b.values
}

func (s *Shaper) scale(v *opcua.Value, b *Buffer) {
	switch {
	case v.Kind == opcua.Number:
		if v.Type == "Float" { // its digits are what the PLC meant: 0.1, and not 0.10000000149
			v.Number, _ = strconv.ParseFloat(string(v.JSON), 64)
		}
		v.Number, v.Type = s.line.At(v.Number), "Double"
		if !math.IsInf(v.Number, 0) {
			v.JSON = b.keep(AppendNumber(b.text, v.Number))
		} else if v.Kind, v.JSON = opcua.PosInf, nil; v.Number < 0 {
			v.Kind = opcua.NegInf
		}
	case s.line.slope < 0 && (v.Kind == opcua.PosInf || v.Kind == opcua.NegInf):
		v.Kind = opcua.PosInf + opcua.NegInf - v.Kind
	case v.Array && Numeric(v.Type):
		v.JSON, v.Type = b.keep(s.appendArray(b.text, v.JSON)), "Double"
	}
}

// appendArray scales the numbers in the text of an array or a matrix. Its only other elements are
// the quoted NaN and infinities, which have no digits.
func (s *Shaper) appendArray(dst, array []byte) []byte {
	for {
		end := bytes.IndexAny(array, "[],")
		if end < 0 {
			return append(dst, array...)
		}
		element := array[:end]
		if x, ok := parseElement(element); !ok {
			dst = append(dst, element...)
		} else if y := s.line.At(x); math.IsInf(y, 0) {
			dst = append(strconv.AppendFloat(append(dst, `\"`...), y, 'f', -1, 64), `\"`...)
		} else {
			dst = AppendNumber(dst, y)
		}
		dst, array = append(dst, array[end]), array[end+1:]
	}
}

func parseElement(element []byte) (float64, bool) {
	if !bytes.ContainsAny(element, "0123456789") {
		return 0, false
	}
	x, err := strconv.ParseFloat(string(element), 64)
	return x, err == nil
}

func (s *Shaper) split(v *opcua.Value, word int64, b *Buffer) {
	b.values = b.values[:0]
	for i, bit := range s.bits {
		leaf := *v
		set := word >> bit.Number & 1
		leaf.Kind, leaf.Type, leaf.Number, leaf.JSON = opcua.Bool, "Boolean", float64(set), booleans[set]
		if leaf.Field = s.fields[i]; v.Field != nil {
			leaf.Field = slices.Concat(v.Field, s.fields[i])
		}
		b.values = append(b.values, leaf)
	}
}

// name gives a number without a text as its digits in quotes, so that the topic stays text.
func (s *Shaper) name(v *opcua.Value, b *Buffer) {
	if v.Kind != opcua.Number && v.Kind != opcua.Bool {
		return
	}
	number, whole := integer(v)
	text, known := s.texts[number]
	if !known || !whole {
		text = b.keep(append(append(append(b.text, '"'), v.JSON...), '"'))
	}
	v.Kind, v.Type, v.Number, v.JSON = opcua.Text, "String", 0, text
}

// integer returns the 64 bits of a whole number or a Boolean.
func integer(v *opcua.Value) (int64, bool) {
	switch {
	case v.Kind == opcua.Bool && v.JSON[0] == 't':
		return 1, true
	case v.Kind == opcua.Bool:
		return 0, true
	case v.Kind != opcua.Number:
		return 0, false
	case v.Number < 0:
		n, err := strconv.ParseInt(string(v.JSON), 10, 64)
		return n, err == nil
	}
	n, err := strconv.ParseUint(string(v.JSON), 10, 64)
	return int64(n), err == nil
}

var widths = map[string]int{"SByte": 8, "Byte": 8, "Int16": 16, "UInt16": 16, "Int32": 32, "UInt32": 32, "Int64": 64, "UInt64": 64}

// Width returns the bits of a built-in integer type, and 0 for any other.
func Width(builtin string) int { return widths[builtin] }

// Numeric reports whether a built-in type is a number.
func Numeric(builtin string) bool {
	return Width(builtin) > 0 || builtin == "Float" || builtin == "Double"
}
