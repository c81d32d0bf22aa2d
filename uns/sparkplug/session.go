package sparkplug

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/internal/mqttlink"
)

// A cause is who asks for a round.
type cause int

const (
	byBacklog cause = iota
	byUrgent
	byPing
	bySelf
)

const (
	// echoWait is how long a broker gets to hand over a retained STATE, or our own birth.
	echoWait = 2 * time.Second
	// ignoreTime is how long an online STATE with an older timestamp is passed over. Then a new
	// connection shows whether it is the retained one, as after the host's clock was set back.
	ignoreTime = 30 * time.Second
)

// send runs one round, and returns nil once the broker has read it.
func (d *Destination) send(ctx context.Context, items []item, by cause) ([]uns.Rejection, error) {
	if err := d.turn.Take(ctx); err != nil {
		return nil, err
	}
	defer d.turn.Leave()
	conn, err := d.session(ctx)
	if err == nil && by != bySelf {
		err = d.link.SleepUntil(ctx, d.birthAllowed())
	}
	if err != nil {
		return nil, err
	}
	// The news comes before the doubt that goes with it, or a heartbeat could follow a rebirth with an old span.
	p := d.plan(by)
	resend := d.hosts.resend()
	if resend != nil {
		items = nil
	}
	began := time.Now()
	d.mu.Lock()
	r, err := d.node.round(items, p)
	d.mu.Unlock()
	if err != nil {
		conn.Close(true)
		return nil, d.link.Explain(err)
	}
	if r.shownBytes > 0 { // they get a fifth of the time at most
		d.showAfter = began.Add(max(tick, 5*time.Since(began), 5*d.link.Duration(r.shownBytes)))
	}
	messages := d.node.packets.Len()
	if err := d.publish(ctx, conn, by == byPing); err != nil {
		return nil, err
	}
	if by == byBacklog && r.historical > 0 {
		d.historyAfter.Store(new(began.Add(d.pacedTime(r.historical, messages))))
	}
	return r.rejected, resend
}

// pacedTime is the least time for a round of a backlog. It also keeps the sequence number from coming
// round before a host has given up on a missing one: Tahu waits 5 s, and would take the next message with
// that number for it. Many devices, or small messages, need more than that to catch up at all.
func (d *Destination) pacedTime(values, messages int) time.Duration {
	const messageRate = 30
	var pace int
	d.hosts.locked(func() { pace = d.hosts.currentPace() })
	least := time.Duration(values) * time.Second / time.Duration(pace)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.node.maxPacket < maxPayload {
		return least
	}
	return max(least, time.Duration(messages)*time.Second/time.Duration(max(messageRate, 4*len(d.node.ordered))))
}

// birthAllowed keeps a list of tags that is still growing from costing a birth in each round.
func (d *Destination) birthAllowed() (at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, device := range d.node.ordered {
		if next := device.bornAt.Add(tick); d.node.born && device.born && device.changed && next.After(at) {
			at = next
		}
	}
	return at
}

func (d *Destination) plan(by cause) plan {
	var n news
	d.hosts.locked(func() { n, d.hosts.news = d.hosts.news, news{hostLeft: d.hosts.news.hostLeft} })
	p := plan{mayShow: time.Now().After(d.showAfter)}
	p.behind = p.mayShow && by != byUrgent && d.node.plant.Behind() > tick
	d.mu.Lock()
	defer d.mu.Unlock()
	d.node.born = d.node.born && !n.rebirth
	for _, w := range n.writes {
		refusal := d.node.refuse(w)
		d.warn(refusal)
		p.refusals = append(p.refusals, refusal)
	}
	return p
}

// refuse returns the reason, and has the metric's true value shown again, which undoes the write on a screen.
func (n *node) refuse(w write) string {
	name := fmt.Sprintf("%.200q", w.name)
	if i := slices.IndexFunc(n.ordered, func(d *device) bool { return d.id == w.device }); i >= 0 {
		for _, m := range n.ordered[i].metrics {
			if m.alias != 0 && (m.alias == w.alias || w.name != "" && m.title() == w.name) {
				name, m.shownStatus, m.device.outdated = w.device+"/"+m.title(), "written", true
			}
		}
	}
	return "a write to " + name + " is refused: the bridge takes no writes over Sparkplug"
}

// publish sends the round's packets, and a last one whose answer proves that the broker has read them.
func (d *Destination) publish(ctx context.Context, conn *mqttlink.Conn, evenIfEmpty bool) error {
	n := &d.node
	if n.packets.Len() == 0 && !evenIfEmpty {
		return nil
	}
	n.packets.Add([]byte("uabridge/"+n.group+"/"+n.id+"/confirm"), nil, nil, mqttlink.Confirmed)
	outcome, err := conn.Publish(ctx, &n.packets)
	if err == nil && len(outcome.Refused) > 0 && outcome.Refused[0].Index < n.packets.Len()-1 {
		conn.Close(true) // a sequence number is missing
		err = d.link.Explain(outcome.Refused[0])
	}
	if err != nil && !d.permitted && ctx.Err() == nil { // some brokers hang up on a forbidden topic
		err = fmt.Errorf("%w; also check that this user may publish under spBv1.0/%[2]s/ and uabridge/%[2]s/", err, n.group)
	}
	n.packets.Reset()
	if err == nil && !d.permitted {
		err = d.provePermission(ctx, conn)
	}
	if err == nil && n.deviceBorn && !d.devicesPermitted {
		err = d.proveDevicePermission(ctx, conn)
	}
	if err == nil {
		d.hosts.locked(func() { d.hosts.HeardMS = time.Now().UnixMilli() })
	}
	return err
}

// provePermission finds out whether the first birth was taken, since Mosquitto drops a forbidden
// message at QoS 0 without a word. A user who may not read it back asks with a death, at QoS 1.
func (d *Destination) provePermission(ctx context.Context, conn *mqttlink.Conn) error {
	if d.permitted = d.await(ctx, conn, &d.hosts.birthSeen); d.permitted {
		return nil
	}
	if err := d.die(ctx); err != nil {
		return err
	}
	d.permitted, d.node.confirmBirths = true, true
	return d.link.Explain(errors.New("connecting again, now that it is clear that this user may publish"))
}

// proveDevicePermission does the same for the first DBIRTH. If that doesn't come back, the next one goes
// at QoS 1, which gets an answer.
func (d *Destination) proveDevicePermission(ctx context.Context, conn *mqttlink.Conn) error {
	d.devicesPermitted = d.node.confirmBirths || d.await(ctx, conn, &d.hosts.deviceBirthSeen)
	d.node.confirmBirths = !d.devicesPermitted
	if d.devicesPermitted {
		return nil
	}
	conn.Close(true)
	return d.link.Explain(errors.New("connecting again, to ask whether this user may publish for devices"))
}

// await reports whether one of the hosts' flags is set within echoWait.
func (d *Destination) await(ctx context.Context, conn *mqttlink.Conn, flag *bool) (set bool) {
	for deadline := time.Now().Add(echoWait); ; time.Sleep(2 * time.Millisecond) {
		d.hosts.locked(func() { set = *flag })
		if set || time.Now().After(deadline) || ctx.Err() != nil || conn.Err() != nil {
			return set
		}
	}
}

// die publishes the node's death if it is born, and hangs up.
func (d *Destination) die(ctx context.Context) error {
	conn := d.conn.Load()
	if conn == nil {
		return nil
	}
	defer conn.Close(true) // the specification wants the will as well
	if !d.node.born {
		return conn.Err()
	}
	var death mqttlink.Packets
	death.Add([]byte(d.node.topic("NDEATH", nil)), d.node.death(), nil, mqttlink.Confirmed)
	outcome, err := conn.Publish(ctx, &death)
	if err == nil && len(outcome.Refused) > 0 {
		return d.link.Explain(outcome.Refused[0])
	}
	return err
}

// session returns a connection on which the node may publish.
func (d *Destination) session(ctx context.Context) (*mqttlink.Conn, error) {
	h, again, online := &d.hosts, false, false
	h.locked(func() { again = h.news.hostLeft || !h.ignoredAt.IsZero() && time.Since(h.ignoredAt) > ignoreTime })
	if again {
		_ = d.die(ctx) // otherwise the will says it
	}
	conn := d.conn.Load()
	if conn == nil || conn.Err() != nil {
		var err error
		if conn, err = d.connect(ctx); err != nil {
			return nil, err
		}
	}
	if h.locked(func() { online = h.online }); h.primary != "" && !online {
		return nil, d.link.Explain(fmt.Errorf("the primary host %q is offline: start it, or check primary_host",
			strings.TrimPrefix(h.primary, stateTopic(""))))
	}
	return conn, nil
}

func (d *Destination) connect(ctx context.Context) (*mqttlink.Conn, error) {
	n, h := &d.node, &d.hosts
	conn, err := d.link.Connect(ctx, mqttlink.Session{
		Receive: func(p *packets.Publish) { h.receive(p, d.warn) },
		Will: func() (string, []byte) {
			n.bdSeq = h.connecting()
			return n.topic("NDEATH", nil), n.death()
		},
	})
	if err != nil {
		return nil, err
	}
	if err := d.subscribe(ctx, conn); err != nil {
		conn.Close(true)
		return nil, err
	}
	// A link that drops more often than this would otherwise never get past the same values.
	if d.conn.Load() != nil && time.Since(d.wentBackAt) > time.Minute {
		d.wentBackAt = time.Now()
		h.locked(func() { h.doubt(afterReconnect) })
	}
	n.born, n.deviceBorn, n.maxPacket = false, false, conn.MaxPacket
	d.conn.Store(conn)
	d.start.Do(func() { go d.serve() })
	return conn, nil
}

func (d *Destination) subscribe(ctx context.Context, conn *mqttlink.Conn) error {
	n, h := &d.node, &d.hosts
	for _, filter := range []string{n.topic("NCMD", nil), n.topic("DCMD", nil) + "/#", h.primary} {
		if filter == "" {
			continue
		}
		if err := conn.Subscribe(ctx, filter, 1); err != nil {
			return err
		}
	}
	if !d.permitted {
		_ = conn.Subscribe(ctx, n.topic("NBIRTH", nil), 0) // provePermission can do without
	}
	if !d.devicesPermitted {
		_ = conn.Subscribe(ctx, n.topic("DBIRTH", nil)+"/+", 0)
	}
	if h.primary != "" {
		d.await(ctx, conn, &h.stateSeen)
	}
	return conn.Err()
}
