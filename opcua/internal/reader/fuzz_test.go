package reader

import (
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/gopcua/opcua/id"
)

// checkSound holds a notification to what its users rely on, whatever the bytes were.
func checkSound(t *testing.T, n *Notification) {
	t.Helper()
	valid := func(text []byte) bool { return json.Valid(text) && utf8.Valid(text) }
	for _, v := range n.Values {
		if (v.Kind <= Text) != valid(v.JSON) || v.Kind == Text && v.JSON[0] != '"' || v.Kind == Object && v.JSON[0] != '{' ||
			v.Kind == Undecodable && n.Cause == nil {
			t.Fatalf("a value of kind %s has the JSON %.200q", v.Kind, v.JSON)
		}
		var inner string
		if v.Array && (json.Unmarshal(v.JSON, &inner) != nil || !valid([]byte(inner))) {
			t.Fatalf("an array has the JSON %.200q", v.JSON)
		}
	}
	for _, event := range n.Events {
		for _, field := range event.Fields {
			if !valid(field.JSON) {
				t.Fatalf("an event's field has the JSON %.200q", field.JSON)
			}
		}
	}
}

func FuzzNotification(f *testing.F) {
	header := wire(fourByteID(0, id.PublishResponse_Encoding_DefaultBinary), [16]byte{}, uint8(0), 0, uint16(0), uint8(0))
	for _, example := range examples {
		f.Add(wire(header, 1, 1, 5, false, 5, newYearTick, message(changes(seven, example.variant), events(example.variant)).Body))
	}
	d := NewDecoder(typeTable{pointType: testTypes[pointType], machineType: testTypes[machineType], choiceType: testTypes[choiceType]})
	f.Fuzz(func(t *testing.T, body []byte) {
		publish, err := ParsePublish(body)
		if err != nil {
			return
		}
		d.ShapeOf = func(handle uint32) Shape { return Shape(handle + publish.Subscription) }
		n, err := d.Decode(t.Context(), publish.Message)
		if err != nil {
			t.Fatal(err)
		}
		checkSound(t, n)
	})
}

// typesFrom makes four structures, which may hold each other, from two bytes for each member.
func typesFrom(definition []byte) typeTable {
	types := typeTable{0: {}, 1: {Layout: OptionalMembers}, 2: {Layout: Union}, 3: {}}
	for i := 0; i+1 < min(len(definition), 40); i += 2 {
		kind, flags := definition[i], definition[i+1]
		s := types[uint16(flags&3)]
		m := Member{Name: string(rune('A' + i)), Type: Builtin(kind%25 + 1), Rank: int32(flags >> 2 & 3)}
		m.Optional = s.Layout == OptionalMembers && flags&16 != 0
		if kind >= 200 {
			m.Type, m.Structure = ExtensionObject, types[uint16(kind&3)]
		}
		s.Members = append(s.Members, m)
	}
	return types
}

// FuzzStructure forges the definition as well as the body.
func FuzzStructure(f *testing.F) {
	f.Add([]byte{10, 0, 11, 4}, wire(1.5, 1, "a"))
	f.Add([]byte{201, 0, 5, 17, 201, 17}, wire(3, 7, 0))
	f.Add([]byte{202, 4, 23, 2, 21, 2}, wire(2, 1, seven, 2, object(3)))
	f.Add([]byte{203, 8, 2, 3}, wire(2, 1, 2, []byte{1, 2}))
	f.Fuzz(func(t *testing.T, definition, body []byte) {
		value := object(0, body)
		m := message(changes(wire(ExtensionObject, value), wire(ExtensionObject|isArray, 1, value), seven))
		d := NewDecoder(typesFrom(definition))
		d.ShapeOf = func(uint32) Shape { return Shape(len(definition) % 8) }
		n, err := d.Decode(t.Context(), m)
		if err != nil || n.Unreadable != nil || string(n.Values[len(n.Values)-1].JSON) != "7" {
			t.Fatalf("the structure cost its neighbour: %v, %v", err, n.Unreadable)
		}
		checkSound(t, n)
	})
}
