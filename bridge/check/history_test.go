package check

import (
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/opcua/sim"
)

func TestCheckSaysWhichTagsHaveAHistoryAndHowFarBack(t *testing.T) {
	s := newSite(t, sim.Options{History: sim.HistoryQuirks{EmptyForNone: true}}, sim.Node{ID: "Door", Parent: "Oven", Value: 0, History: 10})
	must(t, s.plant.SetAt("Door", 1, time.Now().Add(-3*time.Hour), sim.Good))
	const promised = "read from the server's history for 1 of 3 tags"
	r := s.check(wholeOven)
	expect(t, r, OK, "1 tag with a history (Door), which goes back 3 h")
	if !strings.Contains(string(show(r)), promised) {
		t.Errorf("the guarantee lacks the history: %s", show(r))
	}
	s.plant.SetFaults(sim.Faults{Refuse: map[string]sim.Status{"HistoryRead": sim.BadUserAccessDenied}})
	r = s.check(wholeOven)
	expect(t, r, Warning, "Door has a history, but it can't be had", "BadUserAccessDenied")
	if strings.Contains(string(show(r)), promised) {
		t.Errorf("the guarantee has a history that is refused: %s", show(r))
	}
}
