package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/station"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
)

// An exchangeLine takes numbered parts through a station, and checks what became of them.
type exchangeLine struct {
	t       *testing.T
	machine *station.Station
	mes     *station.MES
	parts   []string
}

func newExchangeLine(t *testing.T, machine *station.Station) *exchangeLine {
	mes, err := station.StartMES()
	must(t, err)
	t.Cleanup(mes.Close)
	return &exchangeLine{t: t, machine: machine, mes: mes}
}

func exchangeSource(addr string) string {
	return fmt.Sprintf("  - name: line1\n    endpoint: opc.tcp://%s\n    security: none\n    interval: 10ms\n%s", addr, station.SourceYAML())
}

// begin starts work on further parts, and returns a function that waits for the last.
func (l *exchangeLine) begin(count int) (finish func()) {
	first := len(l.parts)
	for i := range count {
		l.parts = append(l.parts, fmt.Sprintf("%05d", first+i))
	}
	parts, done := l.parts[first:], make(chan struct{})
	background(l.t, func(ctx context.Context) {
		defer close(done)
		ctx, cancel := context.WithTimeout(ctx, wait.Patience)
		defer cancel()
		for _, part := range parts {
			if answer, err := l.machine.Work(ctx, part, 12.5); err != nil || answer.Approved != station.Approves(part) {
				l.t.Errorf("part %s got %+v, %v", part, answer, err)
				return
			}
		}
	})
	return func() {
		if <-done; l.t.Failed() {
			l.t.FailNow()
		}
	}
}

// interrupt calls fault when the MES has booked the next part's request and its answer isn't out yet.
func (l *exchangeLine) interrupt(fault func()) {
	next := fmt.Sprintf("%05d", len(l.parts))
	held, release := context.WithCancel(l.t.Context())
	defer release()
	l.mes.SetHook(func(part string, booked bool) int {
		if part == next && booked {
			<-held.Done()
		}
		return 0
	})
	finish := l.begin(5)
	wait.Until(l.t, "the MES books "+next, func() bool { return l.mes.Keys(station.Release, next) != nil })
	fault()
	release()
	finish()
}

func (l *exchangeLine) check() {
	for _, part := range l.parts {
		key := []string{fmt.Sprintf("[%q,%d]", part, station.Number)}
		var record []string
		if station.Approves(part) {
			record = key
			wait.Until(l.t, "the record of "+part, func() bool { return l.mes.Keys(station.Finished, part) != nil })
		}
		if asked, finished := l.mes.Keys(station.Release, part), l.mes.Keys(station.Finished, part); !slices.Equal(asked, key) || !slices.Equal(finished, record) {
			l.t.Errorf("part %s has the effects %q and %q", part, asked, finished)
		}
	}
}

// startStation starts a station, a broker and an MES, and returns the configuration that joins them.
func startStation(t *testing.T) (*sim.Server, *exchangeLine, string) {
	server, err := sim.Start(sim.Options{})
	must(t, err)
	t.Cleanup(server.Close)
	machine, err := station.Add(server)
	must(t, err)
	kafka, err := broker.Start(broker.Options{})
	must(t, err)
	t.Cleanup(kafka.Close)
	line := newExchangeLine(t, machine)
	return server, line, siteConfig(kafka.Addr(), uns.DefaultTopic, exchangeSource(server.Addr())) + line.mes.CallsYAML(location, "line1")
}

func TestEachPartTakesEffectOnceOverAKillAndAReload(t *testing.T) {
	t.Parallel()
	server, line, yaml := startStation(t)
	bridge := program.New(t, yaml)
	bridge.Start()
	line.begin(3)()
	line.interrupt(func() {
		bridge.Kill()
		bridge.Start()
	})
	line.interrupt(func() {
		loaded := bridge.Status().Config.LoadedMS
		bridge.Configure(yaml + "    timeout: 1m\n")
		bridge.Reload()
		wait.Until(t, "the reload", func() bool { return bridge.Status().Config.LoadedMS > loaded })
	})
	line.interrupt(server.Restart)
	line.check()
	bridge.Stop()
}

func TestRequestsAndRecordsOvertakeABacklogOfValues(t *testing.T) {
	t.Parallel()
	const backlog = 200 // of 20 kB, which take longer than a test's patience at this rate
	p := startPlant(t, "line1", sim.Options{}, 1, noise(20_000))
	machine, err := station.Add(p.Server)
	must(t, err)
	kafka, err := broker.Start(broker.Options{})
	must(t, err)
	t.Cleanup(kafka.Close)
	line := newExchangeLine(t, machine)
	yaml := siteConfig(kafka.Addr(), uns.DefaultTopic, siteSource(p.name, p.Addr())+station.SourceYAML()) + line.mes.CallsYAML(location, p.name)
	bridge := program.New(t, strings.Replace(yaml, "uns: {", "uns: {max_rate: 20kB, ", 1))
	bridge.Start()
	p.awaitSubscribed()
	for range backlog {
		p.step()
	}
	bridge.Await("the values are stored", func(s status.Status) bool { return s.Sources[0].Values > backlog })
	line.begin(3)()
	line.check()
	if left := bridge.Status().Spool.Backlog; left == 0 {
		t.Error("the backlog went first")
	}
}
