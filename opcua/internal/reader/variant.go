package reader

import (
	"fmt"
	"math"
)

// The methods that take a *path have two modes. With a path they add a Value to the result for each
// leaf. With nil they are inside an array or an event, and only append JSON.

// The first byte of a Variant.
const (
	typeMask      = 0x3F
	hasDimensions = 0x40
	isArray       = 0x80
	lastReserved  = 31 // the standard says to read the types after DiagnosticInfo as ByteString
)

func (d *Decoder) variant(at *path) {
	mask := d.uint8()
	element := Member{Type: Builtin(mask & typeMask)}
	switch {
	case element.Type == 0:
		if mask&isArray != 0 {
			d.int32()
		}
		d.null(at)
		return
	case element.Type > lastReserved:
		d.fail(fmt.Errorf("a value has the unknown type %d", element.Type))
		return
	case element.Type > DiagnosticInfo:
		element.Type = ByteString
	case mask == uint8(ByteString) && d.shape&ShapeBytes != 0:
		element.Type, mask = Byte, isArray // the two are encoded alike
	}
	switch {
	case mask&isArray == 0:
		d.single(&element, at)
	case d.splits(at):
		d.variantElements(&element, mask&hasDimensions != 0, at)
	default:
		start, mark := d.beginLeaf(at)
		length := d.count()
		d.array(&element, length)
		if mask&hasDimensions != 0 {
			var room [4]int
			d.reshape(mark, length, d.dimensions(room[:0]))
		}
		d.textLeaf(at, element.Type, true, start, mark)
	}
}

// single reads one value that is no array.
func (d *Decoder) single(m *Member, at *path) {
	if m.Type < ExtensionObject {
		d.scalarLeaf(m.Type, at)
		return
	}
	if d.descend() {
		switch {
		case m.Structure != nil:
			d.structure(m.Structure, at)
		case m.Type == ExtensionObject:
			d.extensionObject(at)
		case m.Type == Variant:
			d.variant(at)
		default:
			start, mark := d.beginLeaf(at)
			if m.Type == DataValue {
				d.dataValue()
			} else {
				d.diagnosticInfo()
			}
			d.textLeaf(at, m.Type, false, start, mark)
		}
	}
	d.depth--
}

func (d *Decoder) scalarLeaf(t Builtin, at *path) {
	_, mark := d.beginLeaf(at)
	kind, number := d.scalar(t)
	if at == nil {
		if kind > Text {
			d.text(kind.String())
		}
		return
	}
	v := d.leaf(at)
	v.Kind, v.Type, v.Number, v.Raw = kind, builtinNames[t], number, d.invalid
	if kind <= Text {
		v.JSON = d.json(mark)
	}
}

func (d *Decoder) null(at *path) {
	if at == nil {
		d.put("null")
		return
	}
	d.leaf(at).Kind = Null
}

// beginLeaf returns the positions in the input and in the output.
func (d *Decoder) beginLeaf(at *path) (start, mark int) {
	if at != nil {
		d.opaque, d.invalid = false, nil
	}
	return d.pos, len(d.out)
}

func (d *Decoder) leaf(at *path) *Value {
	d.spent += valueCost + at.length
	d.result.Values = append(d.result.Values, Value{Field: at.names})
	return &d.result.Values[len(d.result.Values)-1]
}

// textLeaf makes a leaf of a string that holds the JSON since mark.
func (d *Decoder) textLeaf(at *path, t Builtin, array bool, start, mark int) {
	if at == nil || d.valueErr != nil {
		return
	}
	d.quote(d.lift(mark))
	v := d.leaf(at)
	v.Kind, v.Type, v.Array, v.Opaque, v.JSON = Text, builtinNames[t], array, d.opaque, d.json(mark)
	if d.invalid != nil {
		v.Raw = d.since(start)
	}
}

// lift takes the JSON since mark out of the output. The copy is valid until the next lift.
func (d *Decoder) lift(mark int) []byte {
	d.quoted = append(d.quoted[:0], d.out[mark:]...)
	d.out = d.out[:mark]
	return d.quoted
}

// array appends n elements as a JSON array. Those of a Variant each take a byte or more, so it can
// go on after failValue to find the end. Those of a structure may take none, so it must not.
func (d *Decoder) array(element *Member, n int) {
	d.put("[")
	for i := 0; i < n && d.err == nil; i++ {
		if i > 0 {
			d.put(",")
		}
		mark := len(d.out)
		d.single(element, nil)
		if !d.fits(0) {
			d.out = d.out[:mark]
			if element.Structure != nil {
				d.fail(d.valueErr)
			}
		}
	}
	d.put("]")
}

func (d *Decoder) dimensions(sizes []int) []int {
	for n := d.count(); n > 0 && d.err == nil; n-- {
		if size := d.count(); d.depth+len(sizes) < MaxDepth {
			sizes = append(sizes, size)
		} else {
			d.failValue(errDeep)
		}
	}
	return sizes
}

// product returns the number of a matrix's elements, and stops at what no message can hold.
func product(sizes []int) int {
	total := int64(min(len(sizes), 1))
	for _, size := range sizes {
		total = min(total*int64(size), math.MaxInt32)
	}
	return int(total)
}

// reshape nests the flat JSON array since mark, in which the last dimension varies fastest.
func (d *Decoder) reshape(mark, length int, sizes []int) {
	if len(sizes) < 2 || length == 0 || d.err != nil {
		return
	}
	if product(sizes) != length {
		d.failValue(errDimensions)
	}
	if d.valueErr == nil {
		d.spent += (len(d.out) - mark) / 8 // matrices in matrices are copied once for each level
		d.rows(d.lift(mark)[1:], sizes)
	}
}

// rows moves elements from the front of flat to the output, and returns the rest.
func (d *Decoder) rows(flat []byte, sizes []int) []byte {
	if len(sizes) == 0 {
		end := elementEnd(flat)
		d.out = append(d.out, flat[:end]...)
		return flat[end+1:]
	}
	d.put("[")
	for i := 0; i < sizes[0] && d.fits(0); i++ {
		if i > 0 {
			d.put(",")
		}
		flat = d.rows(flat, sizes[1:])
	}
	d.put("]")
	return flat
}

// elementEnd finds the comma or bracket that ends the first element in an array of our own making.
func elementEnd(json []byte) int {
	depth, inString := 0, false
	for i := 0; ; i++ {
		switch c := json[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '[' || c == '{':
			depth++
		case depth == 0 && (c == ',' || c == ']'):
			return i
		case c == ']' || c == '}':
			depth--
		}
	}
}

// dataValue appends a DataValue that is itself a value.
func (d *Decoder) dataValue() {
	mask := d.uint8()
	d.put(`{"Value":`)
	if mask&hasValue != 0 {
		d.variant(nil)
	} else {
		d.null(nil)
	}
	status, source, server := d.stamps(mask)
	d.put(`,"StatusCode":`)
	d.status(status)
	if mask&hasSourceTime != 0 {
		d.put(`,"SourceTimestamp":`)
		d.dateTime(source)
	}
	if mask&hasServerTime != 0 {
		d.put(`,"ServerTimestamp":`)
		d.dateTime(server)
	}
	d.put("}")
}

// diagnosticParts are in the order of their encoding, which isn't that of their bits.
var diagnosticParts = [...]struct {
	bit uint8
	Member
}{
	{hasSymbolicID, Member{Name: "SymbolicId", Type: Int32}},
	{hasNamespace, Member{Name: "NamespaceUri", Type: Int32}},
	{hasLocale, Member{Name: "Locale", Type: Int32}},
	{hasLocalizedText, Member{Name: "LocalizedText", Type: Int32}},
	{hasAdditionalInfo, Member{Name: "AdditionalInfo", Type: String}},
	{hasInnerStatus, Member{Name: "InnerStatusCode", Type: StatusCode}},
	{hasInnerDiagnostics, Member{Name: "InnerDiagnosticInfo", Type: DiagnosticInfo}},
}

func (d *Decoder) diagnosticInfo() {
	mask := d.uint8()
	d.put("{")
	for i := range diagnosticParts {
		if part := &diagnosticParts[i]; mask&part.bit != 0 {
			d.key(part.Name)
			d.single(&part.Member, nil)
		}
	}
	d.put("}")
}
