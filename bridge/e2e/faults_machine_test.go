package e2e

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/internal/stranger"
	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
)

// A machineKind is what a server grants.
type machineKind struct {
	name     string
	options  sim.Options
	weakness string // the cause of a gap that any interruption may bring
}

var machineUsers = map[string]string{"operator": "s3cret"}

// Only a server with a user can transfer: OPC UA forbids it for an anonymous one without security.
var machineKinds = []machineKind{
	{name: "anonymous"},
	{name: "with a user", options: sim.Options{Users: machineUsers, PlainPasswords: true}},
	{name: "secured", options: sim.Options{Users: machineUsers, Security: []string{"Basic256Sha256/SignAndEncrypt"}}},
	{name: "durable", options: sim.Options{Users: machineUsers, PlainPasswords: true, Durable: true}},
	{name: "numbered tokens", options: sim.Options{NumberedTokens: true}},
	{name: "small messages", options: sim.Options{MaxNotifications: 10, MaxPublishRequests: 2}},
	{name: "no reactivation", options: sim.Options{
		Users: machineUsers, PlainPasswords: true, Faults: sim.Faults{RefuseReactivation: true},
	}},
	{name: "no resuming", weakness: "subscription_lost", options: sim.Options{
		Faults: sim.Faults{RefuseReactivation: true, Transfer: sim.TransferUnsupported},
	}},
	{name: "no retransmission", weakness: "message_lost", options: sim.Options{Faults: sim.Faults{NoRetransmission: true}}},
	{name: "short queues", weakness: "server_overflow", options: sim.Options{MaxQueueSize: 5}},
	{name: "short queues, unmarked", weakness: "server_overflow", options: sim.Options{MaxQueueSize: 5, Overflow: sim.OverflowUnmarked}},
	{name: "short queues, no time", weakness: "server_overflow", options: sim.Options{
		MaxQueueSize: 5, Overflow: sim.OverflowUnmarked, Faults: sim.Faults{NoPublishTime: true},
	}},
	{name: "short queues, marked last", weakness: "server_overflow", options: sim.Options{MaxQueueSize: 5, Overflow: sim.OverflowOnNewest}},
}

// A machine is a plant of the fault run, with its two cables and a record of when the bridge kept up.
type machine struct {
	*plant
	kind     machineKind
	unsteady bool         // it restarts, and drops subscriptions
	bulky    bool         // it makes enough for the spool to evict
	cable    *cable.Cable // at the server
	plug     *cable.Cable // at the box, dead while that is down

	mu     sync.Mutex
	count  int         // of acknowledgements, at the last step
	acks   []time.Time // the steps at which there were new ones
	losses []lossWindow
}

// A lossWindow is a fault that may cause a gap. It is measured in acknowledgements, not in time,
// so that it is narrow and yet holds on an overloaded machine.
type lossWindow struct {
	cause      string
	from, till int // indexes of machine.acks; a negative one is the start of time
}

const (
	machineTags = 4
	acksBefore  = 10 // more than can be under way
	acksAfter   = 20 // more than it takes to subscribe anew
)

func newMachine(t testing.TB, name string, random *rand.Rand) *machine {
	m := &machine{kind: machineKinds[random.IntN(len(machineKinds))], unsteady: random.IntN(3) == 0, bulky: random.IntN(4) == 0}
	options := m.kind.options
	if !m.unsteady && m.kind.weakness == "" && random.IntN(2) == 0 {
		options.FirstSequence = math.MaxUint32 - random.Uint32N(60)
	}
	m.plant = startPlant(t, name, options, machineTags, func(tag, n int) any {
		if tag == 0 && m.bulky {
			return strings.Repeat(fmt.Sprintf("%7d ", n), 4<<10)
		}
		return float64(n*machineTags + tag) // so that one under a wrong topic shows
	})
	m.checker.ForbidOtherValues()
	_, err := m.Add(sim.Node{ID: "Other", Value: -1.0})
	must(t, err)
	m.cable = layCable(t, m.Addr())
	m.plug = layCable(t, m.cable.Addr())
	return m
}

func (m *machine) source() string {
	if m.kind.options.Users == nil {
		return siteSource(m.name, m.plug.Addr())
	}
	security := "security: none"
	if own, _ := m.Certificate(); m.kind.options.Security != nil {
		security = fingerprintKey(own)
	}
	return siteSource(m.name, m.plug.Addr(), "username: operator", "password: s3cret", security)
}

// bringCompany gives another client the first token and subscription id of a server that is open to it.
func (m *machine) bringCompany() {
	if m.kind.options.Users != nil {
		return
	}
	company, err := stranger.Dial(m.t.Context(), m.Endpoint(), nil)
	must(m.t, err)
	m.t.Cleanup(company.Close)
	must(m.t, company.Park(slices.Repeat([]string{"Other"}, machineTags)...))
}

func (m *machine) noteAcknowledgements() {
	count := m.Stats().Acknowledgements
	m.mu.Lock()
	defer m.mu.Unlock()
	if count > m.count {
		m.count, m.acks = count, append(m.acks, time.Now())
	}
}

func (m *machine) ackCount() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.acks)
}

// awaitRecovery waits until the bridge has kept up for a while.
func (m *machine) awaitRecovery() {
	m.t.Helper()
	want := m.ackCount() + acksAfter
	wait.Until(m.t, m.name+" is collected again", func() bool { return m.ackCount() > want })
}

// mayLose allows a gap from shortly before now until shortly after the bridge has recovered from end.
func (m *machine) mayLose(cause string) (end func()) {
	from := m.ackCount() - acksBefore
	return func() { m.addWindow(cause, from) }
}

// mayHaveEvicted allows the backlog to have been deleted, however old it was.
func (m *machine) mayHaveEvicted() { m.addWindow("spool_full", -1) }

func (m *machine) addWindow(cause string, from int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.losses = append(m.losses, lossWindow{cause, from, len(m.acks) + acksAfter})
}

// allowLosses tells the checker the windows' times, once the machine has recovered.
func (m *machine) allowLosses(brokerForgot time.Time) {
	const sampling = 200 * time.Millisecond // a gap begins that much before the last notification
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, window := range m.losses {
		var from time.Time
		if window.from >= 0 {
			from = m.acks[window.from].Add(-sampling)
		}
		m.checker.Allow(window.cause, from, m.acks[window.till])
	}
	// What the broker forgot is sent again, unless the spool has needed its room.
	evicted := slices.ContainsFunc(m.losses, func(window lossWindow) bool { return window.cause == "spool_full" })
	if evicted && !brokerForgot.IsZero() {
		m.checker.Allow("broker_lost", time.Time{}, brokerForgot)
	}
	// A starved machine is a fault too: it shows as a time without acknowledgements.
	for i := 1; i < len(m.acks) && m.kind.weakness == "server_overflow"; i++ {
		if m.acks[i].Sub(m.acks[i-1]) > 3*plantStep {
			last := min(i+acksAfter, len(m.acks)-1)
			toCome := time.Duration(i+acksAfter-last) * plantStep // if it starved just before the end
			m.checker.Allow(m.kind.weakness, m.acks[max(i-acksBefore, 0)].Add(-sampling), m.acks[last].Add(toCome))
		}
	}
}
