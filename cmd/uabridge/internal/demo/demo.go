package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/uabridge/uabridge/uns"
)

// patience is how long the bridge may take to start, or go without delivering anything at the end.
const patience = time.Minute

// Options configure Run.
type Options struct {
	Program string        // uabridge, to run as the bridge
	Listen  string        // for the status page; "" is the usual address if that is free, and else any port
	For     time.Duration // from the first values on; 0 is no limit
	Tour    bool          // cause each fault once, and explain it
	Out     io.Writer
	Log     zerolog.Logger
	// Stop ends the plant early. The demo then undoes its faults, drains and compares, unless Run's context ends.
	Stop <-chan struct{}
}

// beat is the tour's unit of time. A short demo gets a quick tour.
func (o Options) beat() time.Duration {
	if o.For == 0 {
		return time.Second
	}
	return min(time.Second, o.For/tourBeats)
}

// Run runs the demo, and leaves nothing behind. It fails if a value is missing unannounced.
func Run(ctx context.Context, o Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &rig{output: &output{out: o.Out, unheard: cancel}}
	defer s.close()
	if err := s.build(o); err != nil {
		return err
	}
	s.printIntro()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.bridge.run(ctx) })
	group.Go(func() error { return s.watch(ctx) })
	group.Go(func() error { return s.forget(ctx) })
	group.Go(func() error {
		defer cancel()
		if started, err := s.runPlant(ctx, o); !started || err != nil {
			return err
		}
		return s.conclude(ctx)
	})
	return group.Wait()
}

func (s *rig) printIntro() {
	s.output.print(`A simulated plant, an embedded Kafka broker and the real bridge, all on this machine.

  Status page     http://%s
  OPC UA server   %s   (no security, no login)
  Kafka broker    %s   (topic %s)

While it runs, try these in another terminal:

  uabridge tail -c %[5]s
  uabridge status -c %[5]s
  kcat -C -b %[3]s -t %[4]s -o end -K ' '`,
		s.page.Addr(), s.plant.server.Endpoint(), s.broker.Addr(), uns.DefaultTopic, s.clientConfig())
}

// runPlant runs the plant and the tour until the time is up or the user stops them.
func (s *rig) runPlant(ctx context.Context, o Options) (started bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-o.Stop:
			cancel()
		case <-ctx.Done():
		}
	}()
	// The bridge answers for values only from its subscription on, so the plant stands still until then.
	if !s.drain(ctx) {
		if ctx.Err() != nil {
			return false, nil
		}
		return false, fmt.Errorf("the plant's first values haven't arrived after %v. Run with --log-level debug to see the bridge's log", patience)
	}
	if o.For > 0 {
		defer time.AfterFunc(o.For, cancel).Stop()
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.plant.run(ctx) })
	group.Go(func() error { return s.station.run(ctx, 2*o.beat()) })
	group.Go(func() error { return (&tour{rig: s, beat: o.beat()}).run(ctx, o.Tour) })
	return true, group.Wait()
}

// drain waits until no value or record is in flight or missing. It gives up when nothing arrives any more.
func (s *rig) drain(ctx context.Context) (drained bool) {
	const lateGap = 3 * time.Second // gaps are sent ahead of values, so they hardly ever come after
	const lateHistory = 15 * time.Second
	progress, delivered := time.Now(), int64(0)
	until(ctx, func() bool {
		counts, wait := s.checker.Counts(), patience
		if counts.Delivered > delivered {
			progress, delivered = time.Now(), counts.Delivered
		}
		if counts.InFlight == 0 && counts.Missing > 0 {
			wait = lateGap
		}
		if drained = counts.InFlight+counts.Missing+s.station.undelivered() == 0; drained {
			wait = lateHistory
		}
		return drained && counts.Announced == 0 || time.Since(progress) > wait
	})
	return drained
}

// conclude undoes the faults, drains and compares.
func (s *rig) conclude(ctx context.Context) error {
	s.output.heading("The plant stops. Waiting for what is still on its way.")
	s.cable.set(false)
	s.uplink.set(false)
	if !s.drain(ctx) && ctx.Err() != nil {
		return errors.New("stopped before everything had arrived, so nothing was compared")
	}
	// Any gap is within the promise: the user may have pulled the cable for long, or shut the laptop.
	for _, gap := range s.checker.Gaps() {
		s.checker.Allow(gap.Cause, time.Time{}, time.Time{})
	}
	counts := s.checker.Counts()
	s.output.print(`
  Values made by the plant  %9s
    arrived in the UNS      %9s   (and %s identical repeats)
    announced in a gap      %9s
    missing, unannounced    %9s
`, number(counts.Made), number(counts.Delivered), number(counts.Repeated), number(counts.Announced), number(counts.InFlight+counts.Missing))
	parts, err := s.station.verdict()
	s.output.print("  Parts: %s.\n", parts)
	if err := errors.Join(s.checker.Err(), err); err != nil {
		return err
	}
	switch {
	case counts.Announced > 0:
		s.output.print("Each value arrived, or lies in a gap that the bridge announced.")
	case counts.Gaps > 0:
		s.output.print("Every value arrived: those of a gap from the PLC's history, and all others in order.")
	default:
		s.output.print("Every value arrived, in order.")
	}
	return nil
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// until reports whether done became true before ctx ended.
func until(ctx context.Context, done func() bool) bool {
	for !done() {
		if !pause(ctx, 50*time.Millisecond) {
			return false
		}
	}
	return true
}
