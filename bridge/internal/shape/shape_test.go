package shape

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/opcua"
)

func number(builtin, text string) opcua.Value {
	size := 64
	if builtin == "Float" {
		size = 32
	}
	n, _ := strconv.ParseFloat(text, size)
	return opcua.Value{Kind: opcua.Number, Type: builtin, JSON: []byte(text), Number: n}
}

func scale(x0, x1, y0, y1 float64) *Rules {
	return &Rules{Scale: &Scale{From: [2]float64{x0, x1}, To: [2]float64{y0, y1}}}
}

func shaped(r *Rules, v opcua.Value) string {
	var parts []string
	for _, leaf := range New(r).Apply(&v, new(Buffer)) {
		text := string(leaf.JSON)
		if leaf.JSON == nil {
			text = leaf.Kind.String()
		}
		parts = append(parts, strings.Join(append(leaf.Field, text), " "))
	}
	return strings.Join(parts, ", ")
}

func TestValuesTakeTheirShape(t *testing.T) {
	bits := &Rules{Bits: []Bit{{"ready", 0}, {"fault", 3}, {"top", 63}}}
	modes := &Rules{Enum: true, Texts: map[int64]string{-1: "<none>", 1: `Hand "B"`, 2: "Auto"}}
	text := opcua.Value{Kind: opcua.Text, Type: "String", JSON: []byte(`"7"`)}
	array := func(builtin, json string) opcua.Value {
		return opcua.Value{Kind: opcua.Text, Array: true, Type: builtin, JSON: []byte(json)}
	}
	member := number("Byte", "8")
	member.Field = []string{"Word"}
	for _, c := range []struct {
		rules *Rules
		value opcua.Value
		want  string
	}{
		{scale(0, 27648, 0, 250), number("Int16", "13824"), "125"},
		{scale(0, 27648, 0, 250), number("Int16", "32767"), "296.28725405093"},
		{scale(0, 1, 0, 0.1), number("Int16", "3"), "0.3"},
		{scale(0, 1, 0, 100), number("Float", "0.07"), "7"},
		{scale(4, 20, -50, 150), number("Double", "8.001"), "0.0125"},
		{scale(0, 0.3, -0.1, 0.2), number("Double", "0.1"), "0"},
		{scale(0, 1, 0, -1), number("Int16", "0"), "0"},
		{scale(32, 212, 0, 100), number("Float", "98.6"), "37"},
		{scale(0, 1, 0, 1e-12), number("Int16", "7"), "7e-12"},
		{scale(0, 1, 0, -1e300), number("Double", "1e300"), "-Inf"},
		{scale(0, 1, 1, 0), opcua.Value{Kind: opcua.PosInf}, "-Inf"},
		{scale(0, 10, 0, 1), array("Float", `"[[1,-3],[\"NaN\",1e-07]]"`), `"[[0.1,-0.3],[\"NaN\",1e-08]]"`},
		{scale(0, 10, 0, 1), array("String", `"[\"1,2\"]"`), `"[\"1,2\"]"`},
		{scale(0, 10, 0, 1), text, `"7"`},
		{bits, number("UInt16", "9"), "ready true, fault true, top false"},
		{bits, number("Int16", "-2"), "ready false, fault true, top true"},
		{bits, number("UInt64", "9223372036854775809"), "ready true, fault false, top true"},
		{bits, member, "Word ready false, Word fault true, Word top false"},
		{bits, number("Double", "1.5"), "1.5"},
		{bits, text, `"7"`},
		{modes, number("Int32", "2"), `"Auto"`},
		{modes, number("Int32", "-1"), `"<none>"`},
		{modes, number("Int32", "7"), `"7"`},
		{modes, opcua.Value{Kind: opcua.Bool, JSON: []byte("true")}, `"Hand \"B\""`},
		{modes, opcua.Value{Kind: opcua.Null}, "Null"},
	} {
		if got := shaped(c.rules, c.value); got != c.want {
			t.Errorf("%s gave %s, want %s", c.value.JSON, got, c.want)
		}
	}
}

func TestAResultThatHasFewDigitsIsExactInBothDirections(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func() *big.Rat { return big.NewRat(random.Int64N(20001)-10000, []int64{1, 10, 100}[random.IntN(3)]) }
	float := func(r *big.Rat) float64 { f, _ := r.Float64(); return f }
	for range 5000 {
		slope, offset := some(), some()
		at := func(x *big.Rat) float64 { return float(new(big.Rat).Add(new(big.Rat).Mul(x, slope), offset)) }
		x0, x1, x := some(), some(), some()
		s := scale(float(x0), float(x1), at(x0), at(x1)).Scale
		if s.Check() != nil {
			continue
		}
		if got := s.Line().At(float(x)); got != at(x) {
			t.Fatalf("%+v at %v gave %v, want %v", s, float(x), got, at(x))
		}
		if got := s.Inverse().Line().At(at(x)); got != float(x) {
			t.Fatalf("%+v back from %v gave %v, want %v", s, at(x), got, float(x))
		}
	}
}

func TestAScaleThatCannotBeUndoneIsRefused(t *testing.T) {
	for want, r := range map[string]*Rules{"`from` are": scale(1, 1, 0, 1), "`to` are": scale(0, 1, 2, 2), "size": scale(0, 1e-300, 0, 1e300)} {
		if err := r.Scale.Check(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%+v gave %v", r.Scale, err)
		}
	}
}

func TestShapingAllocatesNothing(t *testing.T) {
	if New(nil) != nil || New(&Rules{Object: true, Elements: true}) != nil {
		t.Error("rules that change no value have a Shaper")
	}
	var b Buffer
	v := number("Float", "13825")
	for _, r := range []*Rules{scale(0, 27648, 0, 250), {Bits: []Bit{{"a", 0}, {"b", 1}}}, {Enum: true}} {
		s := New(r)
		if n := testing.AllocsPerRun(100, func() { b.Reset(); s.Apply(&v, &b) }); n > 0 {
			t.Errorf("%+v allocates %v times", r, n)
		}
	}
}
