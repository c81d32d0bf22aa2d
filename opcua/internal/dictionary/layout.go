package dictionary

import (
	"encoding/xml"
	"errors"
	"fmt"
	"slices"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
)

const schemaNamespace = "http://opcfoundation.org/BinarySchema/"

var bit = xml.Name{Space: schemaNamespace, Local: "Bit"}

// ErrNotDescribed says that a type, or one inside it, is missing or isn't encoded as Part 6 would.
var ErrNotDescribed = errors.New("the dictionary doesn't describe it")

// Library is what a dictionary's types may refer to.
type Library interface {
	// Standard returns how a type of the standard is encoded, or a Member without a Type.
	Standard(name string) reader.Member
	// Find returns the dictionaries of a namespace.
	Find(namespace string) ([]*Dictionary, error)
	// Spend is told of the work for each field, and may refuse it.
	Spend(fields int) error
}

// Structure returns the layout of a type and of all that are encoded inside it. An error is
// ErrNotDescribed, or the library's.
func (d *Dictionary) Structure(name string, library Library) (*reader.Structure, error) {
	if !d.Has(name) {
		return nil, ErrNotDescribed
	}
	b := builder{Library: library, made: map[*definition]*reader.Structure{}}
	top := b.layout(d.types[name])
	for i := 0; i < len(b.pending); i++ {
		if err := b.fill(b.pending[i]); err != nil {
			return nil, err
		}
	}
	return top, nil
}

type builder struct {
	Library
	made    map[*definition]*reader.Structure
	pending []*definition
}

func (b *builder) layout(t *definition) *reader.Structure {
	if b.made[t] == nil {
		b.made[t], b.pending = &reader.Structure{Name: t.name, Doubtful: true}, append(b.pending, t)
	}
	return b.made[t]
}

// find returns nil for a type that no dictionary has.
func (b *builder) find(home *Dictionary, name xml.Name) (*definition, error) {
	if t := home.types[name.Local]; t != nil && (name.Space == home.Namespace || name.Space == "") {
		return t, nil
	}
	dictionaries, err := b.Find(name.Space)
	for _, d := range dictionaries {
		if t := d.types[name.Local]; t != nil {
			return t, nil
		}
	}
	return nil, err
}

// fieldsOf adds the inherited fields, where a dictionary leaves them out of a subtype.
func (b *builder) fieldsOf(t *definition) ([]field, error) {
	fields := t.fields
	for range reader.MaxDepth {
		if err := b.Spend(len(fields) + 1); err != nil {
			return nil, err
		}
		if t.base.Local == "" || t.base.Space == nodeid.StandardNamespace && (t.base.Local == "ExtensionObject" || t.base.Local == "Union") {
			break
		}
		base, err := b.find(t.home, t.base)
		if base == nil {
			return fields, err
		}
		inherited := slices.IndexFunc(base.fields, func(f field) bool { return f.typeName != bit })
		if inherited >= 0 && !slices.ContainsFunc(fields, func(f field) bool { return f.name == base.fields[inherited].name }) {
			fields = slices.Concat(base.fields, fields)
		}
		t = base
	}
	return fields, nil
}

func (b *builder) fill(t *definition) error {
	fields, err := b.fieldsOf(t)
	if err != nil {
		return err
	}
	s := b.made[t]
	switches, fields, ok := takeSwitches(s, fields)
	names := map[string]bool{"": true}
	for i := 0; ok && i < len(fields); i++ {
		counted := i+1 < len(fields) && fields[i].counts(fields[i+1])
		if counted {
			i++
		}
		f := fields[i]
		m, err := b.member(t.home, f, counted)
		if err != nil {
			return err
		}
		for names[m.Name] {
			m.Name = fmt.Sprintf("%s-%d", m.Name, i+1)
		}
		names[m.Name] = true
		switch {
		case s.Layout == reader.Union:
			ok = f.switchField == switches[0] && f.switchValue == len(s.Members)+1
		case f.switchField != "":
			if ok = len(switches) > 0 && f.switchField == switches[0] && f.switchValue <= 1; ok {
				m.Optional, switches = true, switches[1:]
			}
		}
		s.Members = append(s.Members, m)
	}
	// Bits that switch no field would be data, which the reader would take for a mask.
	if !ok || t.bigEndian || s.Layout == reader.OptionalMembers && len(switches) == 32 {
		return ErrNotDescribed
	}
	return nil
}

// takeSwitches takes a union's switch, or the mask of the optional fields, off the front of fields.
func takeSwitches(s *reader.Structure, fields []field) (switches []string, rest []field, ok bool) {
	if len(fields) > 1 && fields[0].isInt32() && fields[0].name != "" && fields[1].switchField == fields[0].name {
		s.Layout = reader.Union
		return []string{fields[0].name}, fields[1:], true
	}
	for ; len(fields) > 0 && fields[0].typeName == bit; fields = fields[1:] {
		width := max(fields[0].length, 1)
		if width > 32-len(switches) {
			return nil, nil, false
		}
		s.Layout, switches = reader.OptionalMembers, append(switches, slices.Repeat([]string{fields[0].name}, width)...)
	}
	return switches, fields, len(switches)%32 == 0
}

func (f field) isInt32() bool {
	return (f.typeName.Local == "Int32" || f.typeName.Local == "UInt32") && f.length == 0 && f.lengthField == ""
}

// counts reports whether f is the length that Part 6 puts before the array next.
func (f field) counts(next field) bool {
	return f.isInt32() && f.name != "" && next.lengthField == f.name &&
		f.switchField == next.switchField && f.switchValue == next.switchValue
}

func (b *builder) member(home *Dictionary, f field, counted bool) (m reader.Member, err error) {
	if f.unsupported || f.lengthField != "" && !counted {
		return m, ErrNotDescribed
	}
	if counted && f.typeName == (xml.Name{Space: schemaNamespace, Local: "Char"}) {
		return reader.Member{Name: f.name, Type: reader.String}, nil
	}
	if m, err = b.element(home, f.typeName); err == nil && m.Type == 0 {
		err = ErrNotDescribed
	}
	m.Name = f.name
	if counted {
		m.Rank = 1
	} else if f.length > 0 {
		m.Rank, m.Length = 1, int32(f.length)
	}
	return m, err
}

var unsigned = map[int]reader.Builtin{8: reader.Byte, 16: reader.UInt16, 32: reader.UInt32, 64: reader.UInt64}

// element returns a Member without a Type if nothing says how the type is encoded.
func (b *builder) element(home *Dictionary, name xml.Name) (reader.Member, error) {
	if name.Space == schemaNamespace || name.Space == nodeid.StandardNamespace {
		switch name.Local {
		case "CharArray":
			return reader.Member{Type: reader.String}, nil
		case "Char":
			return reader.Member{Type: reader.Byte}, nil
		}
		if m := b.Standard(name.Local); m.Type != 0 || name.Space == schemaNamespace {
			return m, nil
		}
	}
	switch t, err := b.find(home, name); {
	case t == nil || t.bigEndian:
		return reader.Member{}, err
	case t.kind == structuredType:
		return reader.Member{Type: reader.ExtensionObject, Structure: b.layout(t)}, nil
	case t.kind == enumeratedType && !t.optionSet && (t.bits == 32 || t.bits == 0):
		return reader.Member{Type: reader.Int32}, nil
	default:
		return reader.Member{Type: unsigned[t.bits]}, nil
	}
}
