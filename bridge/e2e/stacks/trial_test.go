//go:build interop

package stacks

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/internal/relay"
	"github.com/uabridge/uabridge/bridge/e2e/internal/stranger"
	"github.com/uabridge/uabridge/bridge/e2e/internal/uplink"
	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
)

const (
	companyTags      = 2
	sameToken        = "restarts after which another client had the bridge's token"
	sameSubscription = "restarts after which another client had the bridge's subscription id"
)

// A trial is one scene's run.
type trial struct {
	t      *testing.T
	stack  interop.Stack
	scene  scene
	server *interop.Server
	plant  *plant
	tags   []*tag // the bridge's; the plant's others are the company's
	relay  *relay.Relay
	cable  *cable.Cable
	uplink *uplink.Uplink

	// These belong to the lane of the box's faults.
	bridge   *program.Bridge
	replaced int

	// These belong to the lane of the plant's faults.
	company *stranger.Client
	reused  []string // what it had of the bridge's, after each restart

	mu       sync.Mutex
	faults   []injected
	messages []uns.Message
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func layCable(t testing.TB, target string) *cable.Cable {
	c, err := cable.New(target)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

// play runs a scene on a server's variables from first on, which no earlier scene has used.
func play(t *testing.T, stack interop.Stack, server *interop.Server, first int, s scene) outcome {
	r := &trial{t: t, stack: stack, scene: s, server: server}
	r.plant = newPlant(t, server, s.clock, first, slices.Concat(s.periods, slices.Repeat([]time.Duration{400 * time.Millisecond}, companyTags)))
	r.tags = r.plant.tags[:len(s.periods)]
	r.connect()
	r.plant.measureStalls()
	r.plant.drive(r.plant.tags[len(r.tags):])
	if s.company {
		r.bringCompany()
	}
	stopPlant := r.plant.drive(r.tags)
	r.bridge.Start()
	r.awaitCollecting()

	var lanes sync.WaitGroup
	for _, steps := range s.lanes {
		lanes.Go(func() { r.runLane(steps) })
	}
	lanes.Wait()
	r.follow()
	healed := time.Now()
	r.awaitCollecting()
	r.await("a heartbeat calls a new value's time complete", func() bool { return !*heartbeats || r.spanFollowsValues(healed) })
	r.checkCompany()
	stopPlant()
	return r.converge()
}

func (r *trial) connect() {
	var err error
	r.relay, err = relay.New(r.server.Addr, r.scene.limit)
	must(r.t, err)
	r.t.Cleanup(r.relay.Close)
	r.cable = layCable(r.t, r.relay.Addr())
	r.uplink = uplink.Start(r.t, 1)
	r.t.Cleanup(r.endSessions)

	var yaml strings.Builder
	if *heartbeats {
		yaml.WriteString("heartbeat: 1s\n")
	}
	fmt.Fprintf(&yaml, "location: acme\nuns: {brokers: [%q]}\nsources:\n  - name: line1\n    endpoint: opc.tcp://%s\n", r.uplink.Cable.Addr(), r.cable.Addr())
	if r.scene.poll {
		yaml.WriteString("    poll: true\n")
	}
	fmt.Fprintf(&yaml, "    security: none\n    interval: %s\n    tags:\n", r.scene.interval)
	for _, t := range r.tags {
		fmt.Fprintf(&yaml, "      - %s\n", interop.Node(t.node()))
	}
	r.bridge = program.New(r.t, yaml.String())
}

// endSessions leaves the server clean for the next scene. o6 crashes when it samples the folder Driven
// for a subscription whose session has timed out.
func (r *trial) endSessions() {
	client := r.relay.Client()
	for _, token := range append(client.Earlier, client.Token) {
		_ = stranger.EndSession(context.Background(), r.server.Endpoint, token) // A restart has ended some.
	}
}

func (t *tag) node() string { return fmt.Sprint("Driven.d", t.variable) }

func (t *tag) topic() string { return fmt.Sprint(uns.Prefix, "acme.line1._raw.d", t.variable) }

// awaitCollecting waits until the bridge has stored some further values.
func (r *trial) awaitCollecting() {
	r.t.Helper()
	values := r.bridge.Status().Sources[0].Values + int64(len(r.tags))
	r.bridge.Await("the bridge collects", func(s status.Status) bool {
		time.Sleep(100 * time.Millisecond) // A status costs more than a value.
		return s.Sources[0].Connected && s.Sources[0].Values >= values
	})
}

// bringCompany connects another client, with the bridge's last token and subscription id if it can.
func (r *trial) bringCompany() {
	was := r.relay.Client()
	company, err := stranger.Dial(r.t.Context(), r.server.Endpoint, was.Token)
	must(r.t, err)
	r.t.Cleanup(company.Close)
	var nodes []string
	for _, t := range r.plant.tags[len(r.tags):] {
		nodes = append(nodes, t.node())
	}
	must(r.t, company.Subscribe(was.Subscription, nodes...))
	r.company = company
	if company.SameToken {
		r.reused = append(r.reused, sameToken)
	}
	if company.SameSubscription {
		r.reused = append(r.reused, sameSubscription)
	}
}

// checkCompany wants the other client still to get its values, and forgets it. A step of the clock
// may have ended its session, which it doesn't renew.
func (r *trial) checkCompany() {
	if company := r.company; company != nil && r.scene.clock.step == 0 {
		notifications := company.Notifications()
		r.await("the other client still gets its values", func() bool { return company.Notifications() > notifications })
	}
	r.company = nil
}

// follow collects the UNS from its start until the test ends.
func (r *trial) follow() {
	var reading sync.WaitGroup
	reading.Go(func() {
		err := uns.Read(r.t.Context(), r.uplink.Options(), time.Time{}, time.Time{}, func(m uns.Message) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.messages = append(r.messages, m)
			return nil
		})
		if r.t.Context().Err() == nil {
			r.t.Errorf("read the UNS: %v", err)
		}
	})
	r.t.Cleanup(reading.Wait)
}

// await lets the trial go on after a failure, since the checker's findings say more.
func (r *trial) await(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(*convergence); !holds(); time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Errorf("waited %s in vain for this: %s", *convergence, what)
			return
		}
	}
}

// converge waits until the bridge has accounted for all values, stops it, and judges all that it sent.
func (r *trial) converge() outcome {
	r.plant.awaitServer()
	r.await("the bridge accounts for the last values", func() bool { return r.judge().settled() })
	r.bridge.Stop()
	wait.Until(r.t, "the UNS is read", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return int64(len(r.messages)) >= r.uplink.End(0)
	})
	v := r.judge()
	if err := v.checker.Err(); err != nil {
		r.t.Error(err)
	}
	granted, limit := v.granted(), r.scene.limit
	if limit.Queue > 0 && granted.Queue > limit.Queue || granted.Publishing < limit.Publishing {
		r.t.Errorf("the server granted %+v, beyond the scene's limit", granted)
	}
	for _, value := range v.unlogged {
		r.t.Errorf("the server sent %.0f, and its log doesn't have it", value)
	}
	if r.t.Failed() {
		r.t.Log(v.account())
	}
	return v.outcome()
}
