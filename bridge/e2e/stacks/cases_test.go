//go:build interop

package stacks

import (
	"cmp"
	"testing"
	"time"

	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/internal/wait"
)

const defaultInterval = 100 * time.Millisecond

// playAlone runs a scene on a server of its own.
func playAlone(t *testing.T, stack interop.Stack, s scene) outcome {
	t.Parallel()
	s.interval = cmp.Or(s.interval, defaultInterval)
	server := interop.StartServer(t, stack, interop.ServerOptions{Paused: true, Counters: 1, Driven: len(s.periods) + companyTags})
	o := play(t, stack, server, 0, s)
	t.Log(o)
	return o
}

// asyncua numbers its tokens from 1000 at each start, so the bridge's old one opens the other's session.
func TestAfterARestartOfAsyncuaAnotherClientKeepsItsSessionAndItsValues(t *testing.T) {
	o := playAlone(t, interop.Asyncua, scene{
		periods: []time.Duration{defaultInterval, defaultInterval},
		lanes:   [][]step{{{time.Second, restartBehindStranger, time.Second}, {2 * time.Second, kill, 0}}},
	})
	if o.tally[sameToken] == 0 {
		t.Error("the other client didn't get the bridge's token")
	}
}

// asyncua queues every change, whatever sampling interval it has granted, and marks no overflow.
func TestATagThatOutrunsAsyncuasQueueInACutGetsAGap(t *testing.T) {
	o := playAlone(t, interop.Asyncua, scene{
		periods: []time.Duration{time.Second / 150},
		lanes:   [][]step{{{2 * time.Second, cut, 20 * time.Second}}},
	})
	if o.Announced == 0 {
		t.Error("no lost value lies in a gap")
	}
}

// Milo discards the oldest value and marks the newest, so the bits begin well after the hole as long
// as less than a whole queue is lost. A queue of 12,002 takes several notifications.
func TestAGapCoversTheHoleThatLiesBeforeMilosOverflowBit(t *testing.T) {
	const period, queue = 2 * time.Millisecond, 12_002
	away := fault{"kill for 1.2 queues", interrupts, func(r *trial) func() {
		r.bridge.Kill()
		enough := r.plant.samples(r.tags[0]) + queue*6/5
		wait.Until(r.t, "the queue runs over", func() bool { return r.plant.samples(r.tags[0]) > enough })
		return r.bridge.Start
	}}
	o := playAlone(t, interop.Milo, scene{
		interval: period,
		periods:  []time.Duration{period, period},
		lanes:    [][]step{{{2 * time.Second, away, 0}}},
	})
	if o.Announced == 0 {
		t.Error("no lost value lies in a gap")
	}
}
