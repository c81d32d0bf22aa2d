package dictionary

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
	"github.com/uabridge/uabridge/opcua/sim"
)

const (
	head = `<o:TypeDictionary xmlns:o="http://opcfoundation.org/BinarySchema/" xmlns:ua="http://opcfoundation.org/UA/"
 xmlns:tns="urn:a" xmlns:b="urn:b" TargetNamespace="urn:a"><o:Import Namespace="urn:b"/>`
	common = `<o:StructuredType Name="Point"><o:Documentation>x</o:Documentation><o:Field Name="X" TypeName="o:Int16"/></o:StructuredType>
<o:StructuredType Name="&quot;DB:1&quot;"><o:Field Name="On" TypeName="o:Boolean"/></o:StructuredType>
<o:EnumeratedType Name="Mode" LengthInBits="32"><o:EnumeratedValue Name="Off" Value="0"/></o:EnumeratedType>
<o:EnumeratedType Name="Flags" LengthInBits="8" IsOptionSet="true"/><o:OpaqueType Name="WORD" LengthInBits="16"/><o:OpaqueType Name="Blob"/>`
	tail = `</o:TypeDictionary>`

	mask = `Name="ASet" TypeName="o:Bit"|Name="BSet" TypeName="o:Bit"|Name="Reserved" TypeName="o:Bit" Length="30"|`
)

// withType is a dictionary whose type T has the attributes and fields given, with | between them.
func withType(parts string) []byte {
	return []byte(head + common + `<o:StructuredType Name="T" ` + strings.Replace(strings.ReplaceAll(parts, "|", "/><o:Field "), "/>", ">", 1) +
		`/></o:StructuredType>` + tail)
}

// shelf is a library with the built-in types, one other dictionary and a budget.
type shelf struct{ left int }

func (*shelf) Standard(name string) reader.Member {
	for t := reader.Boolean; t <= reader.DiagnosticInfo; t++ {
		if t.String() == name {
			return reader.Member{Type: t}
		}
	}
	return reader.Member{}
}

var other, _ = Parse([]byte(strings.ReplaceAll(head, "urn:a", "urn:b") +
	`<o:StructuredType Name="Point"><o:Field Name="Far" TypeName="o:Byte"/></o:StructuredType>` + tail))

func (*shelf) Find(namespace string) ([]*Dictionary, error) {
	if namespace == other.Namespace {
		return []*Dictionary{other}, nil
	}
	return nil, nil
}

var errSpent = errors.New("spent")

func (s *shelf) Spend(fields int) error {
	if s.left -= fields; s.left < 0 {
		return errSpent
	}
	return nil
}

type oneType struct{ layout *reader.Structure }

func (o oneType) Structure(context.Context, nodeid.ID) (*reader.Structure, error) {
	return o.layout, nil
}

// decode returns the one leaf of a body, as an object.
func decode(t *testing.T, layout *reader.Structure, body []byte) reader.Value {
	t.Helper()
	response := append([]byte{1, 0, 0x7A, 2}, make([]byte, 24)...)
	response = binary.LittleEndian.AppendUint32(append(response, 1, 0, 0, 0, 1, 22, 0, 9, 1), uint32(len(body)))
	d := reader.NewDecoder(oneType{layout})
	d.ShapeOf = func(uint32) reader.Shape { return reader.ShapeObject }
	n, err := d.DecodeRead(t.Context(), append(response, body...))
	if err != nil || n.Unreadable != nil || len(n.Values) != 1 {
		t.Fatalf("%v: %+v", err, n)
	}
	return n.Values[0]
}

var examples = []struct {
	parts string
	body  []byte
	want  string
}{
	{`|Name="S" TypeName="o:Float"|Name="T" TypeName="o:CharArray"|Name="T" TypeName="ua:LocalizedText"`,
		sim.Encode(float32(1.5), "a", uint8(2), "b"), `{"S":1.5,"T":"a","T-3":"b"}`},
	{`|Name="N" TypeName="o:Int32"|Name="P" TypeName="tns:Point" LengthField="N"|Name="Q" TypeName="b:Point"|Name="R" TypeName="tns:&quot;DB:1&quot;"`,
		sim.Encode(int32(2), int16(1), int16(2), uint8(3), true), `{"P":[{"X":1},{"X":2}],"Q":{"Far":3},"R":{"On":true}}`},
	{`|Name="M" TypeName="tns:Mode"|Name="F" TypeName="tns:Flags"|Name="W" TypeName="tns:WORD"`,
		sim.Encode(int32(-1), uint8(2), uint16(3)), `{"M":-1,"F":2,"W":3}`},
	{`|Name="Z" TypeName="o:Byte" Length="2"|Name="N" TypeName="o:Int32"|Name="C" TypeName="o:Char" LengthField="N"`,
		sim.Encode(uint8(1), uint8(2), "ab"), `{"Z":[1,2],"C":"ab"}`},
	{`|` + mask + `Name="A" TypeName="tns:T" SwitchField="ASet"|Name="N" TypeName="o:Int32" SwitchField="BSet"|` +
		`Name="B" TypeName="o:Byte" LengthField="N" SwitchField="BSet"`, sim.Encode(uint32(2), "\x07"), `{"A":null,"B":[7]}`},
	{`BaseType="ua:Union"|Name="S" TypeName="o:UInt32"|Name="A" TypeName="o:Byte" SwitchField="S" SwitchValue="1"|` +
		`Name="B" TypeName="o:String" SwitchField="S" SwitchValue="2"`, sim.Encode(uint32(2), "x"), `{"B":"x"}`},
	{`BaseType="tns:Point"|Name="Y" TypeName="o:Byte"`, sim.Encode(int16(1), uint8(2)), `{"X":1,"Y":2}`},
	{`BaseType="tns:Point"|Name="X" TypeName="o:Int16" SourceType="tns:Point"|Name="Y" TypeName="o:Byte"`, sim.Encode(int16(1), uint8(2)), `{"X":1,"Y":2}`},
	{`BaseType="tns:T"|Name="Y" TypeName="o:Byte"`, []byte{1}, `{"Y":1}`},
	// A value that doesn't fit keeps its bytes.
	{`|Name="Y" TypeName="o:Byte"`, []byte{0, 255, 16}, `"AP8Q"`},
	{`|Name="Y" TypeName="tns:T"`, []byte{0, 255, 16}, `"AP8Q"`},
}

func TestADictionarysStructuresAreDecoded(t *testing.T) {
	for _, c := range examples {
		d, err := Parse(withType(c.parts))
		if err != nil {
			t.Fatal(err)
		}
		layout, err := d.Structure("T", &shelf{1000})
		if err != nil {
			t.Errorf("%s: %v", c.parts, err)
		} else if v := decode(t, layout, c.body); string(v.JSON) != c.want || v.Opaque != (v.Kind == reader.Text) {
			t.Errorf("%s gave %s %s", c.parts, v.Kind, v.JSON)
		}
	}
}

func TestATypeThatWouldBeMisreadIsNotDescribed(t *testing.T) {
	for _, parts := range []string{
		`|Name="A" TypeName="tns:Missing"`,
		`|Name="A" TypeName="tns:Blob"`,
		`|Name="A" TypeName="o:WideString"`,
		`DefaultByteOrder="BigEndian"|Name="A" TypeName="o:Int16"`,
		`|Name="A" TypeName="o:Byte" Terminator="00"`,
		`|Name="A" TypeName="o:Byte" Length="many"`,
		`|Name="N" TypeName="o:Byte"|Name="A" TypeName="o:Byte" LengthField="N"`,
		`|Name="N" TypeName="o:Int32"|Name="B" TypeName="o:Byte"|Name="A" TypeName="o:Byte" LengthField="N"`,
		`|Name="N" TypeName="o:Int32"|Name="A" TypeName="o:Int16" LengthField="N" IsLengthInBytes="true"`,
		`|Name="ASet" TypeName="o:Bit"|Name="Reserved" TypeName="o:Bit" Length="7"|Name="A" TypeName="o:Byte" SwitchField="ASet"`,
		`|` + mask + `Name="B" TypeName="o:Byte" SwitchField="BSet"|Name="A" TypeName="o:Byte" SwitchField="ASet"`,
		`|` + mask + `Name="A" TypeName="o:Byte" SwitchField="ASet" SwitchValue="0"`,
		`|Name="Flags" TypeName="o:Bit" Length="32"|Name="A" TypeName="o:Byte"`,
		`|Name="S" TypeName="o:UInt32"|Name="A" TypeName="o:Byte" SwitchField="S" SwitchValue="2"`,
	} {
		d, err := Parse(withType(parts))
		if err == nil {
			_, err = d.Structure("T", &shelf{1000})
		}
		if !errors.Is(err, ErrNotDescribed) {
			t.Errorf("%s gave %v", parts, err)
		}
	}
}

func TestDictionariesAreReadAsServersSendThem(t *testing.T) {
	const types = head + `<o:StructuredType Name="Öl"/>` + tail
	for _, text := range []string{
		"\uFEFF" + `<?xml version="1.0" encoding="utf-8"?>` + types + "\x00",
		`<?xml version="1.0" encoding="utf-16"?>` + types,
		`<?xml version="1.0" encoding="ISO-8859-1"?>` + strings.Replace(types, "Ö", "\xD6", 1),
	} {
		if d, err := Parse([]byte(text)); err != nil || !d.Has("Öl") {
			t.Errorf("%.50q: %v", text, err)
		}
	}
}

func TestADictionaryPastALimitIsRefused(t *testing.T) {
	for want, text := range map[string]string{
		"larger than":      head + strings.Repeat(" ", MaxSize),
		"levels deep":      head + strings.Repeat("<a>", 100),
		"longer than":      head + "<a " + strings.Repeat(`a="" `, maxToken),
		"types and fields": head + "<StructuredType>" + strings.Repeat("<Field/>", MaxEntries),
		"entity":           `<!DOCTYPE a [<!ENTITY e "x">]>` + head + "&e;" + tail,
		"EOF":              head,
		"no TypeDict":      "<html/>",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	var chain strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&chain, `<o:StructuredType Name="T%d"><o:Field Name="A" TypeName="tns:T%d"/></o:StructuredType>`, i, i+1)
	}
	d, err := Parse([]byte(head + chain.String() + tail))
	if err == nil {
		_, err = d.Structure("T0", &shelf{1000})
	}
	if !errors.Is(err, errSpent) {
		t.Errorf("a chain past the budget gave %v", err)
	}
}

func FuzzDictionary(f *testing.F) {
	for _, c := range examples {
		f.Add(withType(c.parts), c.body)
	}
	f.Fuzz(func(t *testing.T, text, body []byte) {
		d, err := Parse(text)
		if err != nil {
			return
		}
		for name := range d.types {
			if layout, err := d.Structure(name, &shelf{1000}); err == nil {
				if v := decode(t, layout, body); v.Kind <= reader.Text && !json.Valid(v.JSON) {
					t.Errorf("%s gave %s", name, v.JSON)
				}
			}
		}
	})
}
