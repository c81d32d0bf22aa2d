package reader

import (
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
)

// scalar reads a value of a type that holds no other, and appends its JSON if it has any.
func (d *Decoder) scalar(t Builtin) (Kind, float64) {
	switch t {
	case Boolean:
		d.out = strconv.AppendBool(d.out, d.uint8() != 0)
		return Bool, 0
	case SByte:
		return d.integer(int64(int8(d.uint8())))
	case Byte:
		return d.integer(int64(d.uint8()))
	case Int16:
		return d.integer(int64(int16(d.uint16())))
	case UInt16:
		return d.integer(int64(d.uint16()))
	case Int32:
		return d.integer(int64(d.int32()))
	case UInt32:
		return d.integer(int64(d.uint32()))
	case Int64:
		return d.integer(d.int64())
	case UInt64:
		n := d.uint64()
		d.out = strconv.AppendUint(d.out, n, 10)
		return Number, float64(n)
	case Float:
		return d.float(float64(math.Float32frombits(d.uint32())), 32)
	case Double:
		return d.float(math.Float64frombits(d.uint64()), 64)
	default:
		d.textual(t)
		return Text, 0
	}
}

func (d *Decoder) integer(n int64) (Kind, float64) {
	d.out = strconv.AppendInt(d.out, n, 10)
	return Number, float64(n)
}

// float appends the shortest digits that read back as the same number of that size.
func (d *Decoder) float(f float64, bits int) (Kind, float64) {
	switch abs := math.Abs(f); {
	case abs >= 1 && abs < 1<<24 && f == float64(int32(f)):
		return d.integer(int64(f))
	case abs == 0 || abs >= 1e-6 && abs < 1e21:
		d.out = strconv.AppendFloat(d.out, f, 'f', -1, bits)
	case abs <= math.MaxFloat64:
		d.out = strconv.AppendFloat(d.out, f, 'e', -1, bits)
	case f > 0:
		return PosInf, 0
	case f < 0:
		return NegInf, 0
	default:
		return NaN, 0
	}
	return Number, f
}

// The parts of a LocalizedText.
const (
	textHasLocale = 1 << iota
	textHasText
)

// textual reads a value of a type that becomes a JSON string.
func (d *Decoder) textual(t Builtin) {
	switch t {
	case DateTime:
		d.dateTime(d.int64())
	case GUID:
		d.out = append(nodeid.AppendGUID(append(d.out, '"'), [16]byte(d.take(16))), '"')
	case ByteString:
		d.base64(d.bytes())
	case NodeID, ExpandedNodeID:
		d.address(t == ExpandedNodeID)
	case StatusCode:
		d.status(Status(d.uint32()))
	case QualifiedName:
		d.out = append(d.out, '"')
		if index := d.uint16(); index != 0 {
			d.out = append(strconv.AppendUint(d.out, uint64(index), 10), ':')
		}
		d.escape(d.bytes())
		d.out = append(d.out, '"')
	case LocalizedText:
		var text []byte
		mask := d.uint8()
		if mask&textHasLocale != 0 {
			d.bytes()
		}
		if mask&textHasText != 0 {
			text = d.bytes()
		}
		d.quote(text)
	default:
		d.quote(d.bytes())
	}
}

func (d *Decoder) dateTime(ticks int64) {
	ticks = min(max(ticks, 0), maxTicks)
	t := time.Unix(ticks/ticksPerSecond-secondsTo1970, ticks%ticksPerSecond*100).UTC()
	d.out = append(t.AppendFormat(append(d.out, '"'), time.RFC3339Nano), '"')
}

// status appends a status code that is a value: there, the info bits count too.
func (d *Decoder) status(s Status) {
	if name, ok := statusNames[s]; ok {
		d.text(name)
	} else {
		d.out = fmt.Appendf(d.out, `"0x%08X"`, uint32(s))
	}
}

func (d *Decoder) address(expanded bool) {
	start, wire := d.pos, d.nodeID()
	id, server := wire.id(), uint32(0)
	if expanded && wire.form&hasURI != 0 {
		if uri := d.bytes(); len(uri) > 0 {
			id = nodeid.WithURI(id, string(uri))
		}
	}
	if expanded && wire.form&hasServerIndex != 0 {
		server = d.uint32()
	}
	d.quoted = d.quoted[:0]
	if server != 0 {
		d.quoted = append(strconv.AppendUint(append(d.quoted, "svr="...), uint64(server), 10), ';')
	}
	d.quoted = nodeid.Append(d.quoted, id)
	d.quote(d.quoted)
	if d.invalid != nil {
		d.invalid = d.since(start) // not d.quoted, which is reused
	}
}

func (d *Decoder) base64(b []byte) {
	if d.fits(len(b) / 3 * 4) {
		d.out = slices.Grow(d.out, base64.StdEncoding.EncodedLen(len(b))+len(`""`))
		d.out = append(base64.StdEncoding.AppendEncode(append(d.out, '"'), b), '"')
	}
}

// put appends JSON as it is.
func (d *Decoder) put(json string) {
	if d.valueErr == nil {
		d.out = append(d.out, json...)
	}
}

// text appends a string that needs no escapes.
func (d *Decoder) text(s string) { d.out = append(append(append(d.out, '"'), s...), '"') }

// key appends the name of an object's member.
func (d *Decoder) key(name string) {
	if d.valueErr != nil {
		return
	}
	if d.out[len(d.out)-1] != '{' {
		d.put(",")
	}
	d.quoted = append(d.quoted[:0], name...)
	d.quote(d.quoted)
	d.put(":")
}

func (d *Decoder) quote(s []byte) {
	d.out = append(d.out, '"')
	d.escape(s)
	d.out = append(d.out, '"')
}

// escapes has the JSON of each ASCII character that can't stand for itself.
var escapes = func() (table [utf8.RuneSelf]string) {
	for c := range ' ' {
		table[c] = fmt.Sprintf(`\u%04x`, c)
	}
	table['"'], table['\\'], table['\n'], table['\r'], table['\t'] = `\"`, `\\`, `\n`, `\r`, `\t`
	return table
}()

// escape appends the inside of a JSON string. Unlike encoding/json it doesn't allocate, and it
// stops at the size limit.
func (d *Decoder) escape(s []byte) {
	if !d.fits(len(s)) {
		return
	}
	if len(s) > chunkSize/4 {
		d.reserve(s)
	}
	done := 0
	for i := 0; i < len(s); {
		replacement, size := "", 1
		if s[i] < utf8.RuneSelf {
			replacement = escapes[s[i]]
		} else if _, size = utf8.DecodeRune(s[i:]); size == 1 {
			replacement, d.invalid = string(utf8.RuneError), s
		}
		if replacement != "" {
			if !d.fits(len(s) - done) {
				return
			}
			d.out = append(append(d.out, s[done:i]...), replacement...)
			done = i + 1
		}
		i += size
	}
	d.out = append(d.out, s[done:]...)
}

// reserve makes room for a long string and its closing quote at once. Growing in steps would allocate
// five times its size.
func (d *Decoder) reserve(s []byte) {
	size := len(s) + 1
	for _, c := range s {
		if c < utf8.RuneSelf && escapes[c] != "" {
			size += len(escapes[c]) - 1
		}
	}
	if d.fits(size - 1) {
		d.out = slices.Grow(d.out, size)
	}
}
