package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/uabridge/uabridge/opcua/sim"
)

// addHall adds twin presses and a variable of the hall's own.
func (n *newcomer) addHall() {
	n.add(sim.Node{ID: "Hall", Folder: true}, sim.Node{ID: "Lux", Parent: "Hall", Value: 1.0})
	for _, press := range []string{"Press 1", "Press 2"} {
		n.add(sim.Node{ID: press, Parent: "Hall", Folder: true},
			sim.Node{ID: press + ".Oil", Name: "Öl Druck", Parent: press, Value: int16(0)},
			sim.Node{ID: press + ".Count", Name: "Stückzähler", Parent: press, Value: int32(0)})
	}
}

func TestInitInAScriptGivesTwinsOneList(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t, sim.Options{})
	n.addHall()
	script := func(status int, flags ...string) string {
		return n.script(status, n.plant.Addr(), append(flags, "--security", "none")...)
	}
	n.says(script(2, "--machine", "Hall/Press 1"), "LOCATION=FOLDER")
	n.says(script(2, "--machine", "a=Oven", "--machine", "a=Hall"), "a is already the location of the machine, so")
	n.says(script(0, "--folder", "Hall"), `"Press 1" and "Press 2" have the same 2 variables`, "--machine")
	script(0, "--force", "--folder", "Hall", "--machine", "line1.press=Hall/Press 1", "--machine", "line2.press=ns=2;s=Press 2")
	n.says(n.text(), "root: {path: 'Hall/Press 1'}", "root: 'nsu=urn:plant;s=Press 2'")
	list, err := os.ReadFile(filepath.Join(filepath.Dir(n.path), "press.csv"))
	n.must(err)
	n.says(string(list), "scale from", "Öl Druck,Oel_Druck,", "Stückzähler,Stueckzaehler,")
	n.says(fmt.Sprint(n.source().Places()), "[line1 line1.press line2.press]")
	n.says(n.run(0, "check"), "2 of 2 machines", " 5 tags subscribed")
}

func TestInitBringsAVariableOfTwoFoldersOnce(t *testing.T) {
	t.Parallel()
	for _, folders := range [][2]string{{"Hall/Press 1", "Hall"}, {"Hall", "Hall/Press 1"}, {"ns=2;s=Lux", "Hall"}} {
		n := newNewcomer(t, sim.Options{})
		n.addHall()
		n.script(0, n.plant.Addr(), "--security", "none", "--folder", folders[0], "--folder", folders[1])
		n.says(n.run(0, "check"), " 5 tags subscribed")
	}
}
