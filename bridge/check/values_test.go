package check

import (
	"testing"

	"github.com/uabridge/uabridge/opcua/sim"
)

func TestAValueThatIsNotDecodedIsNamedAndNotCountedAsGood(t *testing.T) {
	s := newSite(t, sim.Options{})
	must(t, s.plant.AddType(sim.Type{ID: "Tray", Fields: []sim.Field{{Name: "Loaves", Type: "Int32"}}}))
	must(t, s.plant.AddType(sim.Type{ID: "Vendor", Undescribed: true}))
	for name, kind := range map[string]string{"Torn": "Tray", "Sealed": "Vendor"} {
		_, err := s.plant.Add(sim.Node{ID: name, Parent: "Oven", Value: sim.Structure{Type: kind, Body: []byte{1}}})
		must(t, err)
	}
	r := s.check(wholeOven)
	expect(t, r, Problem, "yaml:8", "Torn (", "can't be decoded")
	expect(t, r, Warning, "yaml:8", "Sealed (", "base64")
	expect(t, r, OK, "2 tags subscribed and Good")
}
