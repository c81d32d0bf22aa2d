//go:build interop

package stacks

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/internal/promise"
	"github.com/uabridge/uabridge/internal/wait"
)

// A period is a stretch of the machine's time.
type period struct{ from, until time.Time }

func (p period) length() time.Duration { return p.until.Sub(p.from) }

func (p period) overlaps(other period) bool {
	return !p.from.After(other.until) && !other.from.After(p.until)
}

func (p period) widened(by time.Duration) period { return period{p.from.Add(-by), p.until.Add(by)} }

func (p period) joined(other period) period {
	times := []time.Time{p.from, p.until, other.from, other.until}
	return period{slices.MinFunc(times, time.Time.Compare), slices.MaxFunc(times, time.Time.Compare)}
}

func (p period) String() string {
	return fmt.Sprintf("%d+%d", p.from.UnixMilli(), p.length().Milliseconds())
}

const (
	perTag     = 1_000_000 // change n of variable v has the value perTag × (v+1) + n
	echoPeriod = 50 * time.Millisecond
	longEcho   = 20 * time.Millisecond // a later one is a stall
)

// A plant changes some of a server's variables, also while the server is down, and keeps what the
// server says of them.
type plant struct {
	t      testing.TB
	server *interop.Server
	clock  clock
	began  time.Time

	mu      sync.Mutex
	tags    []*tag
	stepped time.Time // when the clock did; zero until then
	run     int       // of the server
	echoed  time.Time // when the last echo that came back was due
	stalls  []period  // of the server or the test, whether by a fault or by a starved machine
}

type tag struct {
	variable int
	period   time.Duration
	changes  []change
	samples  []sample
	items    []string // that have sampled it, oldest first
}

type change struct {
	promise.Change
	at     time.Time
	logged bool
}

// A sample is one by the tag's newest item. Older ones belong to subscriptions that were given up.
type sample struct {
	change   int
	first    bool // of its item
	at       time.Time
	serverMS int64
}

// newPlant gives each variable from first on its first value.
func newPlant(t testing.TB, server *interop.Server, c clock, first int, periods []time.Duration) *plant {
	p := &plant{t: t, server: server, clock: c, began: time.Now()}
	server.SetClock(c.server)
	server.Observe(p)
	for i, period := range periods {
		p.tags = append(p.tags, &tag{variable: first + i, period: period})
	}
	for _, tag := range p.tags {
		p.change(tag)
	}
	p.awaitServer()
	return p
}

// awaitServer waits until the server has obeyed all orders so far.
func (p *plant) awaitServer() {
	now := time.Now()
	p.server.Echo(int64(now.Sub(p.began)))
	wait.Until(p.t, "the server echoes", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return !p.echoed.Before(now)
	})
}

// change gives orders under the lock, so that they keep their order. A frozen server's pipe has room
// for several times what comes meanwhile.
func (p *plant) change(t *tag) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if n := len(t.changes); n > 0 && t.changes[n-1].at.UnixMilli() == now.UnixMilli() {
		return
	}
	server := now.Add(p.serverOffset(now))
	source := server.Add(p.clock.source).Truncate(p.clock.grain)
	if p.clock.frozen {
		source = p.frozenTime()
	}
	made := promise.Change{
		Value: float64(perTag*(t.variable+1) + len(t.changes)), Frozen: p.clock.frozen,
		Again:    !p.stepped.IsZero() && server.Before(p.stepped.Add(p.clock.server)),
		SourceMS: source.UnixMilli(), ServerFromMS: server.UnixMilli(), ServerUntilMS: server.UnixMilli(),
	}
	t.changes = append(t.changes, change{Change: made, at: now})
	p.server.Set(t.variable, made.Value, made.SourceMS, made.ServerFromMS)
}

func (p *plant) frozenTime() time.Time { return p.began.Add(-time.Minute) }

func (p *plant) serverOffset(at time.Time) time.Duration {
	if p.stepped.IsZero() || at.Before(p.stepped) {
		return p.clock.server
	}
	return p.clock.server + p.clock.step
}

func (p *plant) stepClock() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stepped = time.Now()
	p.server.SetClock(p.serverOffset(p.stepped))
}

// restarted gives a new server process the present values.
func (p *plant) restarted() {
	p.mu.Lock()
	p.run++
	for _, t := range p.tags {
		last := t.changes[len(t.changes)-1]
		p.server.Set(t.variable, last.Value, last.SourceMS, last.ServerFromMS)
	}
	p.mu.Unlock()
	p.awaitServer()
}

// every calls do at a steady rate until ctx ends. It skips what it has missed.
func every(ctx context.Context, period time.Duration, do func(due time.Time)) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case due := <-ticker.C:
			do(due)
		}
	}
}

// drive changes tags until stop is called or the test ends.
func (p *plant) drive(tags []*tag) (stop func()) {
	ctx, cancel := context.WithCancel(p.t.Context())
	var running sync.WaitGroup
	for _, t := range tags {
		if t.period > 0 {
			running.Go(func() { every(ctx, t.period, func(time.Time) { p.change(t) }) })
		}
	}
	p.t.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
	}
}

// measureStalls has the server echo until the test ends.
func (p *plant) measureStalls() {
	var running sync.WaitGroup
	running.Go(func() {
		every(p.t.Context(), echoPeriod, func(due time.Time) { p.server.Echo(int64(due.Sub(p.began))) })
	})
	p.t.Cleanup(running.Wait)
}

// Echoed takes an order's time of sending, as counted from the plant's start.
func (p *plant) Echoed(number int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	took := period{p.began.Add(time.Duration(number)), time.Now()}
	if took.from.After(took.until) { // an earlier plant's
		return
	}
	if took.from.After(p.echoed) {
		p.echoed = took.from
	}
	if last := len(p.stalls) - 1; took.length() > longEcho && last >= 0 && p.stalls[last].overlaps(took) {
		p.stalls[last] = p.stalls[last].joined(took)
	} else if took.length() > longEcho {
		p.stalls = append(p.stalls, took)
	}
}

// Sampled passes over the values of earlier plants.
func (p *plant) Sampled(s interop.Sample) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t, n := p.find(s.Value)
	if t == nil {
		return
	}
	// A server may read its clock a little after it has logged, by a stall too short to be measured.
	t.changes[n].ServerUntilMS = max(t.changes[n].ServerUntilMS, s.ServerMS+(echoPeriod+longEcho).Milliseconds())
	t.changes[n].logged = true
	item := fmt.Sprint(p.run, "/", s.Item)
	first := !slices.Contains(t.items, item)
	if first {
		t.items = append(t.items, item)
	}
	if t.changes[n].Resampled = t.changes[n].Resampled || first; item == t.items[len(t.items)-1] {
		t.samples = append(t.samples, sample{n, first, time.Now(), s.ServerMS})
	}
}

func (p *plant) samples(t *tag) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(t.samples)
}

// find returns the tag that had a value, or nil, and the number of that change.
func (p *plant) find(value float64) (*tag, int) {
	i := int(value)/perTag - 1 - p.tags[0].variable
	if i < 0 || i >= len(p.tags) {
		return nil, 0
	}
	return p.tags[i], int(value) % perTag
}
