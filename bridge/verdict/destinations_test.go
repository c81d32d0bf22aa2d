package verdict

import (
	"testing"

	"github.com/uabridge/uabridge/bridge/status"
)

func TestAFurtherDestinationHasFindingsOfItsOwn(t *testing.T) {
	up := status.UNS{Connected: true}
	for want, d := range map[string]status.Destination{
		"ok, Yes: Data is arriving, and it is safe":                 {UNS: up},
		"warning, Yes: Nothing is reaching scada":                   {},
		"warning, For now: The spool is filling up for scada":       {UNS: up, Warning: "soon"},
		"warning, Yes: The broker of scada rejected 2 messages":     {UNS: up, Rejected: 2},
		"problem, Not all: scada lost values in the last hour":      {UNS: up, Gaps: []status.Gap{gap("spool_full", 5)}},
		"warning, Yes: scada is " + Span(behindSeconds) + " behind": {UNS: up, OldestAgeSeconds: behindSeconds},
	} {
		s := healthy()
		d.Name = "scada"
		s.Destinations = []status.Destination{{Name: "uns", Kind: "uns", UNS: up}, d}
		if v := Of(s).Verdict; string(v.Level)+", "+v.Safe.Word+": "+v.Headline != want {
			t.Errorf("got %+v, want %s", v, want)
		}
	}
}
