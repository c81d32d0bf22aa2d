package sparkplug

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uabridge/uabridge/internal/turn"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/internal/mqttlink"
	"github.com/uabridge/uabridge/uns/mqtt"
)

// Options describe an edge node.
type Options struct {
	Broker      mqtt.Options
	Group, Node string
	PrimaryHost string // "" for none
	Location    string // of the bridge; a device's id is the rest of its own
	Plant       Plant
}

// A Plant has the present, which births need, and which goes ahead of a backlog.
type Plant interface {
	// Current visits each topic's latest value, quality, status and event. m lasts for that call.
	Current(visit func(m *uns.Outgoing))
	// Behind returns for how long the oldest value has waited that isn't confirmed.
	Behind() time.Duration
}

// tick is the least time between two showings of present values, and between two births of a device.
const tick = time.Second

// Destination is an edge node. Unlike other destinations it also acts by itself once it is
// connected, since a host's commands can't wait for the next Send.
type Destination struct {
	link  *mqttlink.Link
	hosts hosts
	conn  atomic.Pointer[mqttlink.Conn]
	start sync.Once

	// turn is held for a whole round, and guards these.
	turn             turn.Turn
	permitted        bool      // the broker is known to let this user publish under spBv1.0/
	devicesPermitted bool      // and on the devices' topics, which are a level deeper
	showAfter        time.Time // of present values
	wentBackAt       time.Time // for no other reason than a new connection

	mu   sync.Mutex // Add needs it too, so it is never held during I/O
	node node

	historyAfter atomic.Pointer[time.Time] // the pace allows more of a backlog
	loggedAt     atomic.Int64
}

// New returns a Destination that connects when it has to.
func New(o Options) *Destination {
	d := &Destination{link: mqttlink.New(o.Broker), turn: turn.New()}
	d.hosts.wake, d.hosts.pace = make(chan struct{}, 1), slowestPace
	d.hosts.to = o.Broker.Address + "/" + o.Group + "/" + o.Node
	if o.PrimaryHost != "" {
		d.hosts.primary = stateTopic(o.PrimaryHost)
	}
	d.node = node{model: model{location: o.Location, devices: map[string]*device{}}, group: o.Group, id: o.Node, plant: o.Plant}
	d.historyAfter.Store(new(time.Time))
	return d
}

// Resume is part of uns.Destination.
func (d *Destination) Resume(state []byte) { d.hosts.resume(state) }

// State is part of uns.Destination.
func (d *Destination) State() []byte { return d.hosts.state() }

// NewBatch is part of uns.Destination.
func (d *Destination) NewBatch(urgent bool) uns.Batch { return &batch{to: d, urgent: urgent} }

// Condition is part of uns.Destination.
func (d *Destination) Condition() uns.Condition { return uns.Condition{SentBytes: d.link.SentBytes()} }

// Ping returns nil if the broker answers, and the primary host is online.
func (d *Destination) Ping(ctx context.Context) error {
	_, err := d.send(ctx, nil, byPing)
	return err
}

// Close publishes the node's death, if the broker listens within a second.
func (d *Destination) Close() {
	defer d.link.Close()
	ctx, cancel := context.WithTimeout(d.link.Life, time.Second)
	defer cancel()
	if d.turn.Take(ctx) == nil {
		defer d.turn.Leave()
		_ = d.die(ctx) // otherwise the will says it
		d.link.Close()
	}
}

type batch struct {
	to     *Destination
	urgent bool
	list
}

func (b *batch) Room() int { return max((b.to.link.RoundBytes()-b.size+pointSize-1)/pointSize, 0) }

func (b *batch) Add(m *uns.Outgoing) {
	b.to.mu.Lock()
	defer b.to.mu.Unlock()
	b.to.node.add(&b.list, m)
}

func (b *batch) Send(ctx context.Context) (uns.Receipt, error) {
	defer b.reset()
	d, by := b.to, byUrgent
	if !b.urgent {
		by = byBacklog
		if err := d.link.SleepUntil(ctx, *d.historyAfter.Load()); err != nil {
			return uns.Receipt{}, err
		}
		if err := d.link.Rest(ctx); err != nil {
			return uns.Receipt{}, err
		}
	}
	rejected, err := d.send(ctx, b.items, by)
	if err != nil {
		return uns.Receipt{}, err
	}
	return uns.Receipt{Done: len(b.items), Rejected: rejected}, nil
}

// serve runs the rounds that nobody else asks for: births, deaths, refusals and present qualities.
// Their errors come again in the next Send or Ping.
func (d *Destination) serve() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-d.link.Life.Done():
			return
		case <-d.hosts.wake:
		case <-ticker.C:
		}
		if d.conn.Load().Err() == nil {
			_, _ = d.send(d.link.Life, nil, bySelf)
		}
	}
}

// warn logs once a minute at most, since a host decides how often it happens.
func (d *Destination) warn(problem string) {
	if now, last := time.Now().Unix(), d.loggedAt.Load(); (now >= last+60 || now < last) && d.loggedAt.CompareAndSwap(last, now) {
		d.link.Log.Warn().Msg(problem)
	}
}
