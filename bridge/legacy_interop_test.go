//go:build interop

package bridge_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/opcua/sim"
)

func TestAnOlderPLCsFoldersReachTheUNS(t *testing.T) {
	r := newRig(t, sim.Options{})
	var err error
	r.cable, err = cable.New(strings.TrimPrefix(interop.StartLegacy(t), "opc.tcp://"))
	must(t, err)
	t.Cleanup(r.cable.Close)
	r.source = fmt.Sprintf("tags: [{folder: %q}, {folder: %q}, {folder: %q}, {folder: %q, include: [Grain, EURange]}, {folder: %q, name: Net}, {folder: %q}]",
		interop.Node("Dictionary"), interop.Node("Undescribed"), interop.Node("Unreadable"), interop.Node("Silo"), interop.Node("Silo.Weight"), interop.Node("Odd"))
	r.run()
	for topic, want := range map[string]string{
		"Mixer.Drive.Rpm": "900", "Mixer.Doses": `"[0.5,2]"`, "Open": "4", "Sealed": `"AP8Q"`, "Motor": "700", "Heaters": "180",
		"Grain": `"wheat"`, "Weight": "0 40", "Net.Tare": "2", "Mask": `"[1,2,255]"`, "Forced": "4",
	} {
		r.expect("_raw."+topic, want)
	}
	r.await("Net and Net.Tare", func() bool { return len(r.on("_raw.Net")) == 2 })
	r.awaitSource("only the null array not Good", func(s status.Source) bool { return s.Tags == 12 && s.BadTags == 1 })
}
