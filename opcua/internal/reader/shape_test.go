package reader

import (
	"bytes"
	"testing"
)

func decodeShaped(t *testing.T, shape Shape, variants ...[]byte) *Notification {
	t.Helper()
	d := NewDecoder(testTypes)
	d.ShapeOf = func(uint32) Shape { return shape }
	n, err := d.Decode(t.Context(), message(changes(variants...)))
	if err != nil {
		t.Fatal(err)
	}
	checkSound(t, n)
	return n
}

func TestAShapeChoosesTheLeaves(t *testing.T) {
	point := wire(1.5, int16(2))
	machine := wire(ExtensionObject, object(machineType, point, 1, point, 2, 1, 2, []byte{3, 4}, ByteString, "\x01", object(choiceType, 0)))
	points := wire(ExtensionObject|isArray, 2, object(pointType, point), object(pointType, point))
	matrix := func(sizes ...any) []byte {
		return wire(Byte|isArray|hasDimensions, "\x01\x02\x03\x04", len(sizes), wire(sizes...))
	}
	for _, c := range []struct {
		shape   Shape
		variant []byte
		want    string
	}{
		{ShapeObject, machine, `{"At":{"X":1.5,"\"Y\"":2},"Route":[{"X":1.5,"\"Y\"":2}],"Grid":[[3,4]],"Any":"AQ==","Sub":null}`},
		{ShapeObject, wire(ExtensionObject, object(choiceType, 0)), `Null`},
		{ShapeObject, wire(ExtensionObject, object(pointType, 1)), `Undecodable`},
		{ShapeObject, wire(ExtensionObject, object(undescribedType, []byte{1})), `"AQ=="`},
		{ShapeElements | ShapeBytes, machine, `At.X=1.5 At."Y"=2 Route.0.X=1.5 Route.0."Y"=2 Grid.0.0=3 Grid.0.1=4 Any="AQ==" Sub=Null`},
		{ShapeElements | ShapeObject, points, `0={"X":1.5,"\"Y\"":2} 1={"X":1.5,"\"Y\"":2}`},
		{ShapeElements, wire(String|isArray, 2, "a", "b"), `0="a" 1="b"`},
		{ShapeElements, wire(String|isArray, -1), `Null`},
		{ShapeElements, matrix(2, 2), `0.0=1 0.1=2 1.0=3 1.1=4`},
		{ShapeElements, matrix(4), `0=1 1=2 2=3 3=4`},
		{ShapeElements, matrix(2, 3), `Undecodable`},
		{ShapeElements, wire(ExtensionObject, object(emptiesType, 1<<31-1)), `Undecodable`},
		{ShapeElements, wire(Byte|isArray, 1<<20, bytes.Repeat([]byte{1}, 1<<20)), `Undecodable`},
		{ShapeElements, wire(ByteString, "\x01\x02\xff"), `"AQL/"`},
		{ShapeBytes, wire(ByteString, "\x01\x02\xff"), `"[1,2,255]"`},
		{ShapeBytes, wire(ByteString, -1), `"[]"`},
		{ShapeBytes | ShapeElements, wire(ByteString, "\x01\xff"), `0=1 1=255`},
	} {
		if got := show(decodeShaped(t, c.shape, c.variant, seven).Values); got != c.want+" 7" {
			t.Errorf("with shape %d:\n got %.300s\nwant %s 7", c.shape, got, c.want)
		}
	}
}

func TestPlainValuesAskForNoShape(t *testing.T) {
	var asked []uint32
	d := NewDecoder(testTypes)
	d.ShapeOf = func(handle uint32) Shape {
		asked = append(asked, handle)
		return ShapeElements
	}
	m := message(changes(seven, wire(Int32|isArray, 1, 5), wire(String, "a")))
	if _, err := d.Decode(t.Context(), m); err != nil || len(asked) != 1 || asked[0] != 2 {
		t.Errorf("it asked about %v: %v", asked, err)
	}
}
