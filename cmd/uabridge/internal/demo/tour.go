package demo

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/kafka"
)

// tourBeats is the tour's length, with time to spare for reconnecting.
const tourBeats = 90

// tour shows each thing once. A heading returns early when ctx ends.
type tour struct {
	*rig
	beat time.Duration
}

// run tells the chapters, if they are wanted, and then a line a minute until ctx ends.
func (t *tour) run(ctx context.Context, chapters bool) error {
	t.values()
	if chapters {
		for _, heading := range []func(context.Context){t.outage, t.crash, t.pulledCable, t.parts, t.setpoint, t.longOutage} {
			if !t.wait(ctx, 3) {
				return nil
			}
			heading(ctx)
		}
	}
	if ctx.Err() == nil {
		t.output.heading("Your turn: the buttons at http://%s cause faults. Ctrl-C ends the demo with a count.", t.page.Addr())
	}
	for pause(ctx, time.Minute) {
		state := t.State()
		t.output.line("%s made, %s delivered, %s on their way, %s in gaps, %s lost.",
			number(state.Made), number(state.Delivered), number(state.InFlight), number(state.Announced), number(state.Lost))
	}
	return nil
}

func (t *tour) wait(ctx context.Context, beats time.Duration) bool { return pause(ctx, beats*t.beat) }

func (t *tour) values() {
	t.output.heading("Values arrive in the UNS, each on disk before the PLC is told so. Some of the topics below")
	t.output.detail("%s:", strings.TrimSuffix(linePrefix, "."))
	for _, name := range []string{"oven.zone3.temperature", "press.closed", "press.strokes", "order.number", driveName + ".speed"} {
		t.quote(rawPrefix + name)
	}
}

func (t *tour) quote(topic string) {
	t.output.detail("%-30s %s", strings.TrimPrefix(topic, linePrefix), t.arrivals.payload(topic))
}

func (t *tour) outage(ctx context.Context) {
	t.output.heading("What if the broker goes away?")
	t.uplink.set(true)
	for range 5 {
		if !t.wait(ctx, 1) {
			return
		}
		t.showBacklog()
	}
	t.uplink.set(false)
	if made, ok := t.catchUp(ctx); ok {
		t.showBacklog()
		t.output.line("The backlog has followed, in order. %s", made)
	}
}

func (t *tour) showBacklog() {
	const valuesPerBlock, longest = 60, 50
	backlog := t.bridge.Status().Spool.Backlog
	t.output.detail("backlog on disk %6s values  %s", number(backlog), strings.Repeat("█", int(min(backlog/valuesPerBlock, longest))))
}

func (t *tour) crash(ctx context.Context) {
	t.output.heading("What if the bridge dies, with a backlog?")
	t.uplink.set(true)
	if !t.wait(ctx, 2) {
		return
	}
	t.showBacklog()
	t.bridge.kill()
	t.uplink.set(false)
	if made, ok := t.catchUp(ctx); ok {
		t.output.line("It has its backlog, and from the PLC what it missed. %s", made)
	}
}

func (t *tour) pulledCable(ctx context.Context) {
	t.output.heading("What if the PLC is cut off?")
	t.cable.set(true)
	if !t.wait(ctx, 3) {
		return
	}
	t.cable.set(false)
	if made, ok := t.catchUp(ctx); ok {
		t.output.line("The PLC has kept the values for the bridge. %s", made)
	}
}

// longOutage goes by the PLC's queues, however quick the tour is.
func (t *tour) longOutage(ctx context.Context) {
	t.output.heading("What if the PLC is cut off for longer than the %v that it holds values?", plantHolds)
	t.cable.set(true)
	if !pause(ctx, plantHolds*13/10) {
		return
	}
	t.cable.set(false)
	if made, ok := t.catchUp(ctx); ok && pause(ctx, t.beat) {
		t.output.line("The bridge has read just what it missed from the PLC's history. %s", made)
	}
}

// catchUp waits for as many values as were made until now, and says how many are lost.
func (t *tour) catchUp(ctx context.Context) (tally string, ok bool) {
	made := t.checker.Counts().Made
	ok = until(ctx, func() bool {
		counts := t.checker.Counts()
		return counts.Made-counts.InFlight >= made && counts.Announced+counts.Missing == 0
	})
	counts := t.checker.Counts()
	return fmt.Sprintf("%s values so far, %s lost.", number(counts.Delivered), number(counts.Missing+counts.Announced)), ok
}

func (t *tour) parts(ctx context.Context) {
	t.output.heading("All the while, a station asks the MES about each part: PLC → UNS → MES → UNS → PLC.")
	for range 3 {
		last := t.station.latest.Load()
		if !until(ctx, func() bool { return t.station.latest.Load() != last }) {
			return
		}
		answer, verdict := t.station.latest.Load(), "No."
		if answer.Approved {
			verdict = "Yes."
		}
		t.output.detail("May I work on %s? %-4s (after %v)", answer.part, verdict, answer.Took.Round(time.Millisecond))
	}
	t.quote(linePrefix + uns.ContractRecord + ".part_finished")
}

func (t *tour) setpoint(ctx context.Context) {
	const degrees = usualSetpoint + 20
	t.output.heading("And the other way: a setpoint is published to the UNS.")
	payload := uns.AppendValue(nil, time.Now().UnixMilli(), []byte(strconv.Itoa(degrees)))
	if err := kafka.Publish(ctx, t.broker.Options(), uns.Message{Topic: setpointTopic, Payload: payload}); err != nil {
		t.output.detail("That failed: %v", err)
		return
	}
	if !until(ctx, func() bool {
		return t.arrivals.field(rawPrefix+"oven.target", "value") == degrees && t.arrivals.payload(alarmTopic) != ""
	}) {
		return
	}
	t.quote(setpointTopic)
	t.output.line("The bridge has written it to the PLC, which raises an alarm until the oven follows.")
	t.quote(rawPrefix + "oven.target")
	t.output.detail("%-30s %s", strings.TrimPrefix(alarmTopic, linePrefix), t.arrivals.field(alarmTopic, "Message"))
}
