//go:build interop

package stacks

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/internal/relay"
	"github.com/uabridge/uabridge/internal/interop"
)

// A scene is all that a seed fixes.
type scene struct {
	limit    relay.Grant
	interval time.Duration   // the source's
	periods  []time.Duration // at which each tag changes; 0 for never
	clock    clock
	poll     bool
	company  bool     // another client is there from the start
	healed   bool     // the server's history has every value, so none may stay in a gap
	lanes    [][]step // they run side by side
}

// A step is a fault, after a pause.
type step struct {
	pause  time.Duration
	fault  fault
	length time.Duration
}

// A clock is what is wrong with a plant's timestamps.
type clock struct {
	name           string
	server, source time.Duration // ahead of the machine; the source's on top of the server's
	step           time.Duration // of the server's clock, by a fault
	grain          time.Duration // of source timestamps
	frozen         bool          // source timestamps stand still
}

const year = 365 * 24 * time.Hour

var clocks = []clock{
	{name: "true"},
	{name: "true"},
	{name: "true"},
	{name: "true"},
	{name: "source ahead", source: time.Hour},
	{name: "source behind", source: -time.Hour},
	{name: "server years behind", server: -20 * year},
	{name: "steps back 20 s", step: -20 * time.Second},
	{name: "steps ahead an hour", step: time.Hour},
	{name: "steps back years", step: -20 * year},
	{name: "frozen", frozen: true},
	{name: "whole seconds", grain: time.Second},
	{name: "whole seconds, steps back 20 s", grain: time.Second, step: -20 * time.Second},
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func upTo(random *rand.Rand, longest time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(longest))).Round(time.Millisecond)
}

func sceneOf(stack interop.Stack, seed uint64) scene {
	const ms = time.Millisecond
	random := rand.New(rand.NewPCG(seed, uint64(len(stack)))) // each stack has seeds of its own
	s := scene{
		limit: relay.Grant{
			Queue:      pick[uint32](random, 1, 10, 0),
			Publishing: pick(random, 0, 0, 500*ms, time.Second),
			Sampling:   pick(random, 0, 0, 500*ms, time.Second),
		},
		interval: pick(random, 100*ms, 100*ms, 250*ms, 0),
		clock:    pick(random, clocks...),
		company:  random.IntN(3) == 0,
	}
	if s.interval == 0 && (stack == interop.Milo || stack == interop.Open62541) {
		s.interval = 50 * ms // they would sample without a pause
	}
	sampling := max(s.interval, s.limit.Sampling, 50*ms)
	period := pick(random, sampling*5/2, sampling, sampling*2/5)
	s.periods = []time.Duration{period, period, 1700 * ms, 0}
	s.lanes = pickLanes(random, s.clock)
	return s
}

// pickLanes gives every fifth seed no fault, to show what happens while the bridge is connected.
func pickLanes(random *rand.Rand, c clock) [][]step {
	lane := func(steps int, faults ...fault) (lane []step) {
		for range steps {
			length := 200*time.Millisecond + upTo(random, pick(random, time.Second, 4*time.Second, 8*time.Second))
			lane = append(lane, step{500*time.Millisecond + upTo(random, 4*time.Second), pick(random, faults...), length})
		}
		return lane
	}
	if random.IntN(5) == 0 && c.step == 0 {
		return [][]step{{{pause: 12 * time.Second}}}
	}
	plant := lane(2, cut, cut, cut, silence, silence, stall, stall, stall, freezeServer, restart, restartBehindStranger, restartBehindStranger)
	box := lane(random.IntN(3), kill, kill, stop, freeze, freeze)
	switch {
	case c.step != 0:
		plant[0].fault = pick(random, stepClock, stepClock, cutAndStepClock, restartAndStepClock)
	case len(box) > 0 && random.IntN(3) == 0: // Nothing could keep a new folder from the keys of a repeated hour.
		box[0].fault = replaceFolder
	}
	return [][]step{plant, box, lane(random.IntN(2), cutBroker, thinUplink, forgetTail)}
}

func (s scene) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "limit %+v, interval %s, changes every %v, clock %q, company %t", s.limit, s.interval, s.periods, s.clock.name, s.company)
	for _, lane := range s.lanes {
		for _, step := range lane {
			fmt.Fprintf(&text, "; after %s %s for %s", step.pause, step.fault.name, step.length)
		}
	}
	return text.String()
}
