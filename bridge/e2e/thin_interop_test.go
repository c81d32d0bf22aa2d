//go:build interop

package e2e

import (
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
)

var thinDrops = flag.Int("drops", 2, "how often the thin link drops")

// With -v it prints the share of the link's speed that first copies got.
func TestABacklogShrinksBehindAThinLinkThatDrops(t *testing.T) {
	t.Parallel()
	const (
		tags, speed = 500, 8000 // bytes a second
		up, down    = 15 * time.Second, time.Second
	)
	dir := t.TempDir()
	kafka := interop.StartKafka(t, "log.dirs="+dir)
	line, err := cable.New(kafka.Addr())
	must(t, err)
	t.Cleanup(line.Close)
	p := startPlant(t, "line1", sim.Options{}, tags, func(tag, n int) any {
		return float64(n) + math.Floor(rand.New(rand.NewPCG(uint64(tag), uint64(n))).Float64()*1e6)/1e6
	})
	b := program.New(t, siteConfig(line.Addr(), uns.DefaultTopic, siteSource(p.name, p.Addr())))
	b.Start()
	b.Await("the first values", func(s status.Status) bool { return s.UNS.Delivered >= tags })
	follow(t, p.checker, uns.Options{Brokers: []string{kafka.Addr()}})
	for range 10 { // so that the bridge has learnt of a fast link
		p.step()
	}
	b.Await("an empty spool", func(s status.Status) bool { return s.UNS.Delivered >= 11*tags })
	line.Cut()
	for range 5 * *thinDrops {
		for range 6 {
			p.step()
		}
		wait.Until(t, "the step is acknowledged", func() bool { return p.Stats().AcknowledgedValues >= p.checker.Counts().Made })
	}
	logSize := func() float64 {
		info, err := os.Stat(filepath.Join(dir, uns.DefaultTopic+"-0", "00000000000000000000.log"))
		must(t, err)
		return float64(info.Size())
	}
	line.SetSpeed(cable.Speed{BytesPerSecond: speed, Delay: 300 * time.Millisecond})
	sizeBefore, before := logSize(), b.Status().UNS.Delivered
	for range *thinDrops {
		line.Restore()
		time.Sleep(up)
		line.Cut()
		time.Sleep(down)
		t.Logf("%d values are delivered", b.Status().UNS.Delivered-before)
	}
	stored, delivered, left := logSize()-sizeBefore, b.Status().UNS.Delivered-before, b.Status().Spool.Backlog
	line.SetSpeed(cable.Speed{})
	line.Restore()
	must(t, p.checker.Await(time.Minute))
	repeats := float64(p.checker.Counts().Repeated) / float64(delivered+p.checker.Counts().Repeated)
	t.Logf("%.0f%% of the link's speed, %.0f%% repeats, %d values left", 100*stored*(1-repeats)/speed/up.Seconds()/float64(*thinDrops), 100*repeats, left)
	if delivered < tags || repeats > 0.5 {
		t.Errorf("the backlog shrank by %d values, with %.0f%% repeats", delivered, 100*repeats)
	}
}
