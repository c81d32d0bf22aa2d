package bridge_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/uabridge/uabridge/bridge"
	"github.com/uabridge/uabridge/opcua/sim"
)

func TestANotificationThatIsStoredInPartsComesWholeAndOnceAfterAPowerCut(t *testing.T) {
	r := newRig(t, sim.Options{OneNotification: true})
	r.add(sim.Node{ID: "a", Parent: "F", Value: "first"})
	must(t, os.MkdirAll(filepath.Join(r.dir, "data"), 0o700))
	r.run("a")
	r.stop()
	r.await("the server has noticed", func() bool { return r.plant.Stats().OpenConnections == 0 })
	const count = 60
	for n := range count {
		r.set("a", fmt.Sprint(n, " ", strings.Repeat("x", 200_000)))
	}
	// Once a part is stored, the disk takes no more until the power is cut.
	var stored atomic.Pointer[bridge.Bridge]
	held, cut := make(chan struct{}, 1), make(chan struct{})
	r.disk.SetHook(func(op, name string) error {
		if b := stored.Load(); b != nil && op == "write" && strings.HasSuffix(name, ".log") && b.Status().Sources[0].Values > 5 {
			select {
			case held <- struct{}{}:
			default:
			}
			<-cut
		}
		return nil
	})
	r.cable.Cut()
	r.start()
	stored.Store(r.bridge)
	r.cable.Restore()
	<-held
	equal(t, "only a part is stored", r.bridge.Status().Sources[0].Values < count, true)
	r.cable.Cut()
	after := r.disk.PowerCut()
	close(cut)
	r.broker.Cut()
	r.stop()
	r.disk = after
	r.broker.Restore()
	r.cable.Restore()
	r.start()
	r.set("a", "last")
	r.await("the last value", func() bool { return slices.Contains(r.values("_raw.a"), `"last"`) })
	values := r.values("_raw.a")
	equal(t, "values", len(values), count+2)
	for n, value := range values[1 : count+1] {
		equal(t, "their order", strings.Fields(value)[0], fmt.Sprint(`"`, n))
	}
	r.expectGaps()
}
