package check

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge"
	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/web"
	"github.com/uabridge/uabridge/internal/promise"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
)

// runBridge returns once the bridge has the oven's tags, and gives the way to stop it.
func (s *site) runBridge() (*bridge.Bridge, func()) {
	s.Helper()
	b, err := bridge.New(s.config(wholeOven), bridge.Options{})
	must(s, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- b.Run(ctx) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			s.Error(err)
		}
	})
	s.Cleanup(stop)
	wait.Until(s, "the bridge to store values", func() bool {
		sources := b.Status().Sources
		return len(sources) == 1 && sources[0].Values > 0 && sources[0].Guarantee != nil
	})
	return b, stop
}

// changeEverySample changes the temperature as often as it is sampled, and follows it into the UNS.
// It returns the way to end the changes and judge what arrived.
func (s *site) changeEverySample() (*promise.Checker, func() promise.Counts) {
	checker := promise.New()
	series := checker.Series([]string{"umh.v1.acme.line1._raw.Temperature"}, nil)
	step := func() {
		n, at := series.Next(time.Now())
		if err := s.plant.SetAt("Oven.Temperature", float64(n), at, sim.Good); err != nil {
			s.Error(err)
		}
	}
	go func() { _ = checker.Follow(s.Context(), s.broker.Options()) }()
	step()
	ctx, cancel := context.WithCancel(s.Context())
	s.Cleanup(cancel)
	var changes sync.WaitGroup
	// Values before the first subscription are promised to nobody.
	changes.Go(func() {
		for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
			if checker.Counts().Delivered > 0 {
				step()
			}
		}
	})
	return checker, func() promise.Counts {
		s.Helper()
		cancel()
		changes.Wait()
		must(s, checker.Await(patience))
		return checker.Counts()
	}
}

// absence keeps a bridge away for a share of the time that the check promised. It also returns
// whether the bridge was back within that time.
func absence(t *testing.T, o sim.Options, share float64) (counts promise.Counts, inTime bool) {
	s := startSite(t, o)
	r := s.check(wholeOven)
	if r.Summary[0] != "line1: no loss if the bridge is away for up to 3 s; tags are sampled every 100 ms or faster" {
		t.Fatalf("%s", show(r))
	}
	promised := time.Duration(r.Parts[1].Guarantee.HoldSeconds * float64(time.Second))
	checker, judge := s.changeEverySample()
	checker.Allow("server_overflow", time.Time{}, time.Time{})
	checker.Allow("subscription_lost", time.Time{}, time.Time{})
	_, stop := s.runBridge()
	wait.Until(t, "values in the UNS", func() bool { return checker.Counts().Delivered > 3 })
	left := time.Now()
	stop()
	time.Sleep(time.Until(left.Add(time.Duration(share * float64(promised)))))
	s.runBridge()
	inTime = time.Since(left) <= promised
	return judge(), inTime
}

func TestThePromisedTimeIsTrue(t *testing.T) {
	t.Parallel()
	for limit, o := range map[string]sim.Options{
		"queue":    {MaxQueueSize: 30},
		"lifetime": {MaxSessionTimeout: 3 * time.Second, MaxLifetime: 3 * time.Second},
	} {
		t.Run("an absence within the "+limit+" loses nothing", func(t *testing.T) {
			t.Parallel()
			// A busy machine can bring the bridge back too late, and then nothing was promised.
			for _, share := range []float64{0.85, 0.7, 0.5, 0.3, 0.1} {
				counts, inTime := absence(t, o, share)
				if !inTime {
					continue
				}
				if t.Logf("away for %v of the time: %+v", share, counts); counts.Gaps > 0 || counts.Delivered != counts.Made {
					t.Error("values were lost")
				}
				return
			}
			t.Error("the bridge was never back in time")
		})
		t.Run("an absence past the "+limit+" gives a gap", func(t *testing.T) {
			t.Parallel()
			if counts, _ := absence(t, o, 1.5); counts.Gaps == 0 || counts.Announced == 0 {
				t.Errorf("the server held more than was promised: %+v", counts)
			}
		})
	}
}

func TestARunningBridgeIsNotDisturbed(t *testing.T) {
	for name, c := range map[string]struct {
		server sim.Options
		level  Level
		text   string
	}{
		"with room":             {sim.Options{}, OK, "the session was reactivated"},
		"with one session":      {sim.Options{MaxSessions: 1}, Note, "no session free"},
		"with one set of items": {sim.Options{MaxItems: 3}, Note, "takes only 1 more item"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.server)
			_, judge := s.changeEverySample()
			b, _ := s.runBridge()
			page, err := web.Start(config.HTTP{Listen: "127.0.0.1:0"}, web.Options{Bridge: b})
			must(t, err)
			defer page.Close()
			s.listen = page.Addr()
			subscription := s.plant.Stats().Subscriptions[0].ID

			r := s.check(wholeOven)
			expect(t, r, c.level, c.text)
			if !r.OK || len(findings(r, Warning)) > 0 || !strings.Contains(r.Summary[0], "away for up to 120 s") {
				t.Errorf("%s", show(r))
			}
			stats := s.plant.Stats()
			if stats.Sessions != 1 || len(stats.Subscriptions) != 1 || stats.Subscriptions[0].ID != subscription {
				t.Errorf("the server now has %+v", stats)
			}
			if counts, source := judge(), b.Status().Sources[0]; counts.Gaps > 0 || source.Connects != 1 {
				t.Errorf("%+v, %+v", counts, source)
			}
		})
	}
}

func TestAFullServerIsAProblemIfNoBridgeAnswersForIt(t *testing.T) {
	s := newSite(t, sim.Options{MaxSessions: 1})
	s.runBridge() // with no status page, it is just another client
	expect(t, s.check(wholeOven), Problem, "yaml:5: ", "no session free", "Close another client")
}

func TestADataDirThatIsAFileIsAProblem(t *testing.T) {
	s := newSite(t, sim.Options{})
	must(t, os.WriteFile(filepath.Join(s.dir, "data"), nil, 0o600))
	expect(t, s.check(wholeOven), Problem, "Choose a data_dir")
}
