package naming

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/uns"
)

func TestABrowseNameBecomesReadable(t *testing.T) {
	for browseName, want := range map[string]string{
		"Öl Druck": "Oel_Druck", "Stückzähler": "Stueckzaehler", "Stu\u0308ck": "Stueck", "Größe": "Groesse", "Température (°C)": "Temperature_C",
		`"DB1"."x"[2]`: "DB1_x_2", "Ciśnienie złe": "Cisnienie_zle", "Flow m³/h": "Flow_m3_h", "a _ b": "a_b", "A - B": "A-B", "_x__y": "_x__y",
		"温度": "__--x6E29x5EA6", "%": "_--x25", "": "--x", "a--x b": uns.Escape("a--x b"), "a\xff": uns.Escape("a\xff"),
	} {
		if got := Readable.Name("", browseName).Text; got != want {
			t.Errorf("%q gave %s, want %s", browseName, got, want)
		}
		if got := Escaped.Name("p.q", browseName).Text; got != "p.q."+uns.Escape(browseName) {
			t.Errorf("%q was escaped as %s", browseName, got)
		}
	}
}

func TestWhereReadableNamesCollideTheValidOneWins(t *testing.T) {
	got := Readable.Names([][]string{{"Öl", "A B"}, {"Öl", "A_B"}, {"Öl", "C D"}, {"x y"}, {"x.y"}, {"Oel", "E"}})
	if want := []string{"Oel.A_B--x20", "Oel.A_B", "Oel.C_D", "x_y--x20", "x_y--x2E", "Oel.E"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	for oneNode, want := range map[bool]string{true: "Oel", false: "_l--xD6"} {
		written, found := Readable.Name("Oel"), Readable.Name("", "Öl")
		if Separate([]*Name{&written, &found}, func(int, int) bool { return oneNode }); written.Text != "Oel" || found.Text != want {
			t.Errorf("got %s and %s, want Oel and %s", written.Text, found.Text, want)
		}
	}
}

func TestDifferentPathsGetDifferentValidNamesInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "e", "ä", "_", " ", ".", "-", "x", "--x20", "温"}
	var paths [][]string
	for seen := map[string]bool{}; len(paths) < 5000; {
		path := make([]string, 1+random.IntN(2))
		for i := range path {
			for range random.IntN(4) {
				path[i] += pieces[random.IntN(len(pieces))]
			}
		}
		if key := strings.Join(path, "/"); !seen[key] {
			paths, seen[key] = append(paths, path), true
		}
	}
	names, owners := Readable.Names(paths), map[string][]string{}
	for i, name := range names {
		if owners[name] != nil || uns.CheckName(name) != nil {
			t.Fatalf("%q gave %s, and so did %q", paths[i], name, owners[name])
		}
		owners[name] = paths[i]
	}
	slices.Reverse(paths)
	if slices.Reverse(names); !slices.Equal(Readable.Names(paths), names) {
		t.Error("the names depend on the order")
	}
}
