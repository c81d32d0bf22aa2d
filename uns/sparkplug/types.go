package sparkplug

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"time"
)

// A datatype is Sparkplug's number for a metric's type.
type datatype uint8

const (
	typeUnknown datatype = iota
	typeInt8
	typeInt16
	typeInt32
	typeInt64
	typeUInt8
	typeUInt16
	typeUInt32
	typeUInt64
	typeFloat
	typeDouble
	typeBoolean
	typeString
	typeDateTime
)

// byOPCUAName has the types that a value's JSON doesn't show.
var byOPCUAName = map[string]datatype{
	"SByte": typeInt8, "Int16": typeInt16, "Int32": typeInt32, "Int64": typeInt64,
	"Byte": typeUInt8, "UInt16": typeUInt16, "UInt32": typeUInt32, "UInt64": typeUInt64,
	"Float": typeFloat, "Double": typeDouble, "DateTime": typeDateTime, "UtcTime": typeDateTime,
}

// typeFor returns a type that holds a JSON value: the present one if it can, so that a metric's type
// seldom changes, and only to one that holds more. String holds all.
func typeFor(present datatype, opcuaName string, value []byte) datatype {
	if _, ok := present.bits(value); ok || present == typeString {
		return present
	}
	candidates := [...]datatype{typeDouble, typeInt64, typeUInt64, typeUnknown, typeUnknown}
	switch present {
	case typeUnknown:
		candidates = [...]datatype{byOPCUAName[opcuaName], typeBoolean, typeDouble, typeInt64, typeUInt64}
	case typeInt64, typeUInt64, typeBoolean, typeDateTime:
		return typeString
	}
	for _, t := range candidates {
		if _, ok := t.bits(value); ok {
			return t
		}
	}
	return typeString
}

// bits returns a JSON value as this type has it on the wire, unless it would lose something.
// A DateTime loses what is finer than a millisecond.
func (t datatype) bits(value []byte) (bits uint64, ok bool) {
	switch t {
	case typeInt8, typeInt16, typeInt32:
		n, err := strconv.ParseInt(string(value), 10, 8<<(t-typeInt8))
		return uint64(uint32(n)), err == nil
	case typeInt64:
		n, err := strconv.ParseInt(string(value), 10, 64)
		return uint64(n), err == nil
	case typeUInt8, typeUInt16, typeUInt32, typeUInt64:
		n, err := strconv.ParseUint(string(value), 10, 8<<(t-typeUInt8))
		return n, err == nil
	case typeFloat:
		f, err := strconv.ParseFloat(string(value), 32)
		return uint64(math.Float32bits(float32(f))), err == nil && spells(f, 32, value)
	case typeDouble:
		f, err := strconv.ParseFloat(string(value), 64)
		return math.Float64bits(f), err == nil && (math.Abs(f) < 1<<53 || bytes.ContainsAny(value, ".eE") || spells(f, 64, value))
	case typeBoolean:
		if string(value) == "true" {
			return 1, true
		}
		return 0, string(value) == "false"
	case typeDateTime:
		var at time.Time
		err := at.UnmarshalJSON(value)
		return uint64(at.UnixMilli()), err == nil
	}
	return 0, false
}

// spells reports whether value is the shortest way to write f, in either notation.
func spells(f float64, size int, value []byte) bool {
	var room [32]byte
	notation := byte('f')
	if bytes.ContainsAny(value, "eE") {
		notation = 'e'
	}
	return bytes.Equal(strconv.AppendFloat(room[:0], f, notation, -1, size), value)
}

// text returns a JSON string's content, and any other JSON as it is.
func text(value []byte) []byte {
	if len(value) < 2 || value[0] != '"' {
		return value
	}
	var unquoted string
	if bytes.IndexByte(value, '\\') < 0 || json.Unmarshal(value, &unquoted) != nil {
		return value[1 : len(value)-1]
	}
	return []byte(unquoted)
}
