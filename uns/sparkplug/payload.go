package sparkplug

import (
	"errors"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// Field numbers of the Sparkplug B payload, section 6.4.1 of the specification.
const (
	payloadTimestamp, payloadMetric, payloadSeq = 1, 2, 3

	metricName, metricAlias, metricTimestamp, metricDatatype = 1, 2, 3, 4
	metricHistorical, metricNull, metricProperties           = 5, 7, 9
	metricInt, metricLong, metricFloat, metricDouble         = 10, 11, 12, 13
	metricBoolean, metricString                              = 14, 15

	setKey, setValue                                           = 1, 2
	propertyType, propertyInt, propertyBoolean, propertyString = 1, 3, 7, 8
)

// The values of the property Quality.
const (
	qualityBad   = 0
	qualityStale = 500
)

// statusLost stands for the status of every tag whose source is lost.
const statusLost = "BadNotConnected"

// hasValue reports whether a tag has a value while it has that status. "" is Good.
func hasValue(status string) bool {
	return status == "" || strings.HasPrefix(status, "Good") || strings.HasPrefix(status, "Uncertain")
}

// A point is a metric in a payload.
type point struct {
	name       string // in a birth
	alias      uint64 // 0 for none
	ms         int64
	kind       datatype
	value      []byte // JSON that kind holds; nil for null
	historical bool

	status, unit, description string // any may be empty
	readOnly                  bool
}

// An encoder holds the buffers for encoding points.
type encoder struct{ metric, set, property []byte }

func appendNumber(dst []byte, field protowire.Number, n uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, field, protowire.VarintType), n)
}

func appendText[T string | []byte](dst []byte, field protowire.Number, text T) []byte {
	return append(protowire.AppendVarint(protowire.AppendTag(dst, field, protowire.BytesType), uint64(len(text))), text...)
}

// append adds p to a payload. Data carries its datatype too, although the specification advises
// against that: Tahu decodes a message before it has handled the birth ahead of it.
func (e *encoder) append(payload []byte, p *point) []byte {
	b := e.metric[:0]
	if p.name != "" {
		b = appendText(b, metricName, p.name)
	}
	if p.alias != 0 {
		b = appendNumber(b, metricAlias, p.alias)
	}
	b = appendNumber(appendNumber(b, metricTimestamp, uint64(p.ms)), metricDatatype, uint64(p.kind))
	if p.historical {
		b = appendNumber(b, metricHistorical, 1)
	}
	if set := e.properties(p); len(set) > 0 {
		b = appendText(b, metricProperties, set)
	}
	e.metric = appendValue(b, p.kind, p.value)
	return appendText(payload, payloadMetric, e.metric)
}

func appendValue(b []byte, kind datatype, value []byte) []byte {
	if value == nil {
		return appendNumber(b, metricNull, 1)
	}
	switch bits, _ := kind.bits(value); kind {
	case typeString:
		return appendText(b, metricString, text(value))
	case typeBoolean:
		return appendNumber(b, metricBoolean, bits)
	case typeFloat:
		return protowire.AppendFixed32(protowire.AppendTag(b, metricFloat, protowire.Fixed32Type), uint32(bits))
	case typeDouble:
		return protowire.AppendFixed64(protowire.AppendTag(b, metricDouble, protowire.Fixed64Type), bits)
	case typeInt64, typeUInt64, typeUInt32, typeDateTime: // Tahu and Ignition read a UInt32 from the long field
		return appendNumber(b, metricLong, bits)
	default:
		return appendNumber(b, metricInt, bits)
	}
}

// properties has the names that Ignition knows. A metric without Quality is Good.
func (e *encoder) properties(p *point) []byte {
	e.set = e.set[:0]
	switch {
	case p.status == statusLost || strings.HasPrefix(p.status, "Uncertain"):
		e.addNumber("Quality", typeInt32, propertyInt, qualityStale)
	case !hasValue(p.status):
		e.addNumber("Quality", typeInt32, propertyInt, qualityBad)
	}
	e.addText("opcuaStatus", p.status)
	e.addText("engUnit", p.unit)
	e.addText("documentation", p.description)
	if p.readOnly {
		e.addNumber("readOnly", typeBoolean, propertyBoolean, 1)
	}
	return e.set
}

func (e *encoder) addNumber(key string, kind datatype, field protowire.Number, n uint64) {
	e.property = appendNumber(appendNumber(e.property[:0], propertyType, uint64(kind)), field, n)
	e.set = appendText(appendText(e.set, setKey, key), setValue, e.property)
}

func (e *encoder) addText(key, value string) {
	if value != "" {
		e.property = appendText(appendNumber(e.property[:0], propertyType, uint64(typeString)), propertyString, value)
		e.set = appendText(appendText(e.set, setKey, key), setValue, e.property)
	}
}

// A command is a metric of an NCMD or a DCMD.
type command struct {
	name  string
	alias uint64
	set   bool // its value is the Boolean true
}

var errMalformed = errors.New("it is no Sparkplug B payload")

func decodeCommands(payload []byte) (commands []command, err error) {
	err = eachField(payload, func(field protowire.Number, _ uint64, metric []byte) error {
		if field != payloadMetric {
			return nil
		}
		commands = append(commands, command{})
		c := &commands[len(commands)-1]
		return eachField(metric, func(field protowire.Number, n uint64, text []byte) error {
			switch field {
			case metricName:
				c.name = string(text)
			case metricAlias:
				c.alias = n
			case metricBoolean:
				c.set = n != 0
			}
			return nil
		})
	})
	return commands, err
}

// eachField gives the number of a varint field, and the bytes of one that has a length.
func eachField(message []byte, visit func(protowire.Number, uint64, []byte) error) error {
	for len(message) > 0 {
		field, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return errMalformed
		}
		_, _, tag := protowire.ConsumeTag(message)
		var n uint64
		var text []byte
		switch kind {
		case protowire.VarintType:
			n, _ = protowire.ConsumeVarint(message[tag:])
		case protowire.BytesType:
			text, _ = protowire.ConsumeBytes(message[tag:])
		}
		if err := visit(field, n, text); err != nil {
			return err
		}
		message = message[length:]
	}
	return nil
}
