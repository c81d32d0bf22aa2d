package reader

import (
	"errors"
	"fmt"
)

// What follows an ExtensionObject's type id.
const (
	noBody = iota
	binaryBody
	xmlBody
)

var (
	errEncoding = errors.New("a structure's encoding is neither binary nor XML")
	errNoLength = errors.New("a structure has neither a length nor a definition")
	errUnion    = errors.New("a union selects a field that it doesn't have")
	errOptional = errors.New("an optional field is present that isn't defined")
)

func (d *Decoder) extensionObject(at *path) {
	start := d.pos
	kind := d.nodeID()
	key, encoding := d.since(start), d.uint8()
	if encoding == noBody {
		d.null(at)
		return
	}
	if encoding > xmlBody {
		d.fail(errEncoding)
	}
	length := int(d.int32())
	var s *Structure
	if encoding == binaryBody && d.err == nil {
		s = d.definition(key, kind)
	}
	switch {
	case length >= 0 && s != nil:
		d.structureBody(s, d.slice(length), at)
	case length >= 0:
		d.opaqueBody(d.slice(length), at)
	case s != nil:
		d.structure(s, at)
	case kind.id().IsZero():
		d.null(at)
	default:
		d.fail(errNoLength)
	}
}

// definition asks Types once a message for each type id.
func (d *Decoder) definition(key []byte, kind wireID) *Structure {
	s, known := d.structures[string(key)]
	if !known && d.typesErr == nil && d.fits(valueCost) {
		s, d.typesErr = d.types.Structure(d.ctx, kind.id())
		d.structures[string(key)] = s
		d.spent += valueCost
	}
	return s
}

// structureBody reads a body of known length, so that no fault in it reaches the next value.
func (d *Decoder) structureBody(s *Structure, body []byte, at *path) {
	if d.valueErr != nil || d.err != nil {
		return
	}
	outer, mark, leaves := d.input, len(d.out), len(d.result.Values)
	d.input = input{data: body}
	d.structure(s, at)
	if d.left() > 0 {
		d.fail(errLeftOver)
	}
	switch {
	case d.err == nil || d.valueErr != nil:
	case s.Doubtful:
		d.discard(mark)
		d.result.Values = d.result.Values[:leaves]
		d.opaqueBody(body, at)
	default:
		d.failValue(fmt.Errorf("a value doesn't fit the server's definition of %.100q: %w", s.Name, d.err))
	}
	d.input = outer
}

func (d *Decoder) opaqueBody(body []byte, at *path) {
	_, mark := d.beginLeaf(at)
	d.base64(body)
	d.opaque = true
	if at != nil {
		v := d.leaf(at)
		v.Kind, v.Type, v.Opaque, v.JSON = Text, builtinNames[ExtensionObject], true, d.json(mark)
	}
}

func (d *Decoder) structure(s *Structure, at *path) {
	if at != nil && d.shape&ShapeObject != 0 {
		d.objectLeaf(s, at)
		return
	}
	d.spent += structureCost
	members, present := s.Members, uint32(0)
	switch s.Layout {
	case OptionalMembers:
		present = d.uint32()
	case Union:
		chosen := d.uint32()
		if chosen > uint32(len(members)) {
			d.fail(errUnion)
			return
		}
		members = members[max(chosen, 1)-1 : chosen]
	case AllMembers:
	}
	if len(members) == 0 {
		d.null(at)
		return
	}
	if at == nil {
		d.put("{")
	}
	for i := 0; i < len(members) && d.err == nil; i++ {
		absent := false
		if members[i].Optional {
			absent, present = present&1 == 0, present>>1
		}
		d.member(&members[i], absent, at)
	}
	if at == nil {
		d.put("}")
	}
	if present != 0 {
		d.fail(errOptional)
	}
}

func (d *Decoder) member(m *Member, absent bool, at *path) {
	if !d.fits(0) {
		d.fail(d.valueErr)
		return
	}
	if at == nil {
		d.key(m.Name)
	} else {
		at = d.child(at, m.Name)
	}
	switch {
	case absent:
		d.null(at)
	case m.Rank == 0:
		d.single(m, at)
	case m.Rank == 1 && d.splits(at):
		d.elements(m, []int{d.length(m)}, at)
	case d.splits(at):
		d.elements(m, d.dimensions(nil), at)
	case m.Rank == 1:
		start, mark := d.beginLeaf(at)
		d.array(m, d.length(m))
		d.textLeaf(at, m.Type, true, start, mark)
	default:
		var room [4]int
		start, mark := d.beginLeaf(at)
		sizes := d.dimensions(room[:0])
		d.array(m, product(sizes))
		d.reshape(mark, product(sizes), sizes)
		d.textLeaf(at, m.Type, true, start, mark)
	}
}

func (d *Decoder) length(m *Member) int {
	if m.Length > 0 {
		return int(m.Length)
	}
	return d.count()
}
