// Package dictionary reads the binary type dictionaries with which servers before OPC UA 1.04 describe
// their structures (Part 3, annex C), and turns them into the reader's layouts.
//
// It takes the dictionaries that encode a structure as Part 6 does: fields in order, arrays behind
// their length, optional fields behind a mask of 32 bits, and unions. Any other type counts as not
// described. The package does no I/O, and its time and memory are bounded by the limits below.
package dictionary

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
)

const (
	// MaxSize bounds a dictionary's bytes.
	MaxSize = 16 << 20
	// MaxEntries bounds its types, fields and namespace prefixes together.
	MaxEntries = 200_000

	maxDepth = 32
	maxToken = 1 << 20 // encoding/xml holds all of an element's attributes at once
)

var errToken = fmt.Errorf("an element or a text is longer than %d MiB", maxToken>>20)

// Dictionary holds the types of one namespace.
type Dictionary struct {
	Namespace string
	Entries   int // types, fields and prefixes, as a measure of its memory
	types     map[string]*definition
}

// Has reports whether the dictionary has a structure of this name.
func (d *Dictionary) Has(name string) bool {
	return d.types[name] != nil && d.types[name].kind == structuredType
}

const (
	structuredType = "StructuredType"
	enumeratedType = "EnumeratedType"
	opaqueType     = "OpaqueType"
)

type definition struct {
	home      *Dictionary
	name      string
	kind      string
	bits      int // of an enumeration or an opaque type
	optionSet bool
	bigEndian bool
	base      xml.Name
	fields    []field
}

type field struct {
	name        string
	typeName    xml.Name
	length      int // a fixed number of elements or bits; 0 if none is given
	lengthField string
	switchField string
	switchValue int // 0 if none is given
	unsupported bool
}

// Parse reads a dictionary's XML.
func Parse(data []byte) (*Dictionary, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("it is larger than %d MiB", MaxSize>>20)
	}
	in := &tokenLimit{Reader: bytes.NewReader(data)}
	decoder := xml.NewDecoder(in)
	decoder.CharsetReader = func(label string, r io.Reader) (io.Reader, error) {
		if utf8.Valid(data) { // .NET declares UTF-16 for what it then sends as UTF-8
			return r, nil
		}
		return charset.NewReaderLabel(label, r)
	}
	p := parser{Dictionary: &Dictionary{types: map[string]*definition{}}, prefixes: map[string]string{}}
	for depth := 0; ; {
		in.left = maxToken
		token, err := decoder.RawToken()
		if err != nil {
			return nil, err
		}
		switch token := token.(type) {
		case xml.StartElement:
			depth++
			if err := p.start(token, depth); err != nil {
				return nil, err
			}
		case xml.EndElement:
			if depth--; depth <= 0 { // some servers add a zero byte
				return p.Dictionary, nil
			}
		}
	}
}

// tokenLimit fails once left bytes were read.
type tokenLimit struct {
	*bytes.Reader
	left int
}

func (t *tokenLimit) ReadByte() (byte, error) {
	if t.left--; t.left < 0 {
		return 0, errToken
	}
	return t.Reader.ReadByte()
}

func (t *tokenLimit) Read(p []byte) (int, error) {
	if t.left < 0 {
		return 0, errToken
	}
	n, err := t.Reader.Read(p)
	t.left -= n
	return n, err
}

type parser struct {
	*Dictionary
	prefixes  map[string]string
	bigEndian bool
	open      *definition // the type whose fields follow
}

func (p *parser) start(element xml.StartElement, depth int) error {
	get := func(name string) string {
		for _, a := range element.Attr {
			if a.Name == (xml.Name{Local: name}) {
				return a.Value
			}
		}
		return ""
	}
	for _, a := range element.Attr {
		if a.Name.Space == "xmlns" {
			p.prefixes[a.Name.Local] = a.Value
			p.Entries++
		}
	}
	switch kind := element.Name.Local; {
	case depth > maxDepth:
		return fmt.Errorf("it nests more than %d levels deep", maxDepth)
	case depth == 1 && kind != "TypeDictionary":
		return errors.New("it is no TypeDictionary")
	case depth == 1:
		p.Namespace, p.prefixes[""], p.bigEndian = get("TargetNamespace"), get("xmlns"), get("DefaultByteOrder") == "BigEndian"
	case depth == 2 && (kind == structuredType || kind == enumeratedType || kind == opaqueType):
		order := get("DefaultByteOrder")
		p.open = &definition{
			home: p.Dictionary, name: get("Name"), kind: kind, bits: number(get("LengthInBits")), base: p.qualified(get("BaseType")),
			optionSet: get("IsOptionSet") == "true", bigEndian: order == "BigEndian" || order == "" && p.bigEndian,
		}
		p.types[p.open.name] = p.open
		p.Entries++
	case depth == 2:
		p.open = nil
	case depth == 3 && kind == "Field" && p.open != nil:
		p.open.fields = append(p.open.fields, p.field(get))
		p.Entries++
	}
	if p.Entries > MaxEntries {
		return fmt.Errorf("it has more than %d types and fields", MaxEntries)
	}
	return nil
}

func (p *parser) field(get func(string) string) field {
	f := field{
		name: get("Name"), typeName: p.qualified(get("TypeName")), length: number(get("Length")),
		lengthField: get("LengthField"), switchField: get("SwitchField"), switchValue: number(get("SwitchValue")),
	}
	operand := get("SwitchOperand")
	f.unsupported = f.length < 0 || f.switchValue <= 0 && get("SwitchValue") != "" ||
		get("IsLengthInBytes") == "true" || get("Terminator") != "" || operand != "" && operand != "Equals"
	return f
}

// qualified resolves a name's prefix. A Siemens type's own name may hold colons too.
func (p *parser) qualified(name string) xml.Name {
	if prefix, local, ok := strings.Cut(name, ":"); ok && p.prefixes[prefix] != "" {
		return xml.Name{Space: p.prefixes[prefix], Local: local}
	}
	return xml.Name{Space: p.prefixes[""], Local: name}
}

// number returns 0 for no text, and -1 for one that is no count.
func number(text string) int {
	if text == "" {
		return 0
	}
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return -1
	}
	return int(n)
}
