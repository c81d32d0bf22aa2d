package sparkplug

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/internal/mqttlink"
)

const (
	metricRebirth = "Node Control/Rebirth"
	metricBDSeq   = "bdSeq"
	metricRefused = "Node Info/Refused Write"

	// maxPayload suits the brokers that limit a message without saying so in advance.
	maxPayload = 120 << 10
	// staleLife is how long a device whose source is lost stays born after the last of its backlog.
	staleLife = 2 * time.Second
)

// A node turns items into an edge node's messages. It does no I/O.
type node struct {
	model
	group, id string
	plant     Plant

	born          bool
	deviceBorn    bool // a DBIRTH has been sent
	confirmBirths bool // DBIRTH goes at QoS 1, until the broker has taken one
	bdSeq         uint8
	seq           uint8
	lastAlias     uint64
	refusal       []byte // the last one, as JSON
	maxPacket     int

	// The round under way.
	packets mqttlink.Packets
	encoder encoder
	payload []byte
	points  []point
	order   []int
	now     time.Time
}

// A plan says what a round does besides sending its items.
type plan struct {
	behind   bool // the items have waited, so present values go ahead of them
	mayShow  bool // it is time to show present values, if any are due
	refusals []string
}

// A result says what a round has put into the packets.
type result struct {
	rejected   []uns.Rejection
	historical int
	shownBytes int // 0 unless present values were shown
}

func (n *node) topic(verb string, d *device) string {
	if d == nil {
		return "spBv1.0/" + n.group + "/" + verb + "/" + n.id
	}
	return n.topic(verb, nil) + "/" + d.id
}

// publish adds a message with the next sequence number. metrics are encoded already.
func (n *node) publish(verb string, d *device, metrics []byte) {
	n.payload = appendNumber(appendNumber(metrics, payloadTimestamp, uint64(n.now.UnixMilli())), payloadSeq, uint64(n.seq))
	var flags mqttlink.Flags
	if verb == "DBIRTH" {
		n.deviceBorn = true
		if n.confirmBirths {
			flags = mqttlink.Confirmed
		}
	}
	n.packets.Add([]byte(n.topic(verb, d)), n.payload, nil, flags)
	n.seq++
}

// room is how many bytes of metrics the broker takes in one message.
func (n *node) room(d *device) int { return n.maxPacket - len(n.topic("DBIRTH", d)) - 32 }

func (n *node) death() []byte {
	now := time.Now().UnixMilli()
	bdSeq := point{name: metricBDSeq, ms: now, kind: typeInt64, value: strconv.AppendUint(nil, uint64(n.bdSeq), 10)}
	return new(encoder).append(appendNumber(nil, payloadTimestamp, uint64(now)), &bdSeq)
}

// round encodes births, items and deaths, as each is due.
func (n *node) round(items []item, p plan) (r result, err error) {
	n.now = time.Now()
	n.packets.Reset()
	for i := range items {
		if it := &items[i]; it.device != nil {
			it.device.items = append(it.device.items, i)
		}
	}
	defer func() {
		for _, d := range n.ordered {
			d.items = d.items[:0]
		}
	}()
	show := p.mayShow && (p.behind || slices.ContainsFunc(n.ordered, func(d *device) bool { return d.born && d.outdated }))
	if show || !n.born || slices.ContainsFunc(n.ordered, func(d *device) bool { return d.needsBirth(items) }) {
		n.readPresent(n.plant)
		defer n.forgetPresent()
		if err := n.births(items); err != nil {
			return r, err
		}
	}
	for _, refusal := range p.refusals {
		n.refusal = strconv.AppendQuote(nil, refusal)
		n.publish("NDATA", nil, n.encoder.append(n.payload[:0], &point{alias: 1, ms: n.now.UnixMilli(), kind: typeString, value: n.refusal}))
	}
	if show && p.behind {
		r.shownBytes = n.showPresent()
	}
	for _, d := range n.ordered {
		if d.born && len(d.items) > 0 {
			n.data(d, items, &r)
		}
	}
	if show && !p.behind {
		r.shownBytes = n.showPresent()
	}
	for _, d := range n.ordered {
		if d.needsDeath(n.now) {
			n.deviceDeath(d)
		}
	}
	slices.SortFunc(r.rejected, func(a, b uns.Rejection) int { return a.Index - b.Index })
	return r, nil
}

// needsBirth reports whether the device should be alive, and its last birth, if any, doesn't hold.
func (d *device) needsBirth(items []item) bool {
	hasData := false
	for _, i := range d.items {
		it := &items[i]
		if it.isCopy || it.kind == uns.KindHeartbeat || it.kind == uns.KindStatus || it.labelled().status == statusRemoved {
			continue
		}
		if hasData = true; it.metric != nil && it.metric.removed && !it.metric.needed {
			it.metric.needed, d.changed = true, true
		}
	}
	return (hasData || d.connected) && (!d.born || d.changed || d.stale && d.connected)
}

func (d *device) needsDeath(now time.Time) bool {
	return d.born && !d.connected && (!d.stale || now.Sub(d.busyAt) >= staleLife)
}

func (n *node) births(items []item) error {
	if !n.born {
		n.nodeBirth()
	}
	for _, d := range n.ordered {
		if !d.needsBirth(items) {
			continue
		}
		if d.born {
			n.deviceDeath(d)
		}
		if err := n.deviceBirth(d); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) nodeBirth() {
	now, metrics := n.now.UnixMilli(), n.payload[:0]
	for _, p := range []point{
		{name: metricBDSeq, ms: now, kind: typeInt64, value: strconv.AppendUint(nil, uint64(n.bdSeq), 10)},
		{name: metricRebirth, ms: now, kind: typeBoolean, value: []byte("false")},
		{name: metricRefused, alias: 1, ms: now, kind: typeString, value: n.refusal, readOnly: true},
	} {
		metrics = n.encoder.append(metrics, &p)
	}
	n.born, n.seq, n.lastAlias = true, 0, 1
	for _, d := range n.ordered {
		d.born = false
	}
	n.publish("NBIRTH", nil, metrics)
}

// deviceBirth gives new aliases each time: Tahu refuses one that it has seen since the node's birth.
func (n *node) deviceBirth(d *device) error {
	var declared []*metric
	for _, m := range d.metrics {
		if m.alias = 0; !m.removed || m.needed {
			p, _ := m.presentPoint(n.now.UnixMilli())
			m.lastMS, declared = p.ms, append(declared, m)
		}
	}
	slices.SortFunc(declared, func(a, b *metric) int { // the specification wants them in the order of time
		return cmp.Or(cmp.Compare(a.lastMS, b.lastMS), cmp.Compare(a.name, b.name), cmp.Compare(a.contract, b.contract))
	})
	metrics, room := n.payload[:0], n.room(d)
	for _, m := range declared {
		n.lastAlias++
		m.alias = n.lastAlias
		p, count := m.presentPoint(n.now.UnixMilli())
		m.shown, m.shownStatus = max(m.shown, count), p.status
		p.name, p.unit, p.description, p.readOnly = m.title(), m.unit, m.description, true
		if len(p.value) > room/2 { // it must not keep the device from being born
			p.value = nil
		}
		metrics = n.encoder.append(metrics, &p)
	}
	if len(metrics) > room {
		return fmt.Errorf("the birth of the device %s has %d bytes, and the broker takes %d: raise its limit, or choose fewer tags with include",
			d.id, len(metrics), n.maxPacket)
	}
	d.born, d.stale, d.changed, d.outdated, d.bornAt, d.busyAt = true, !d.connected, false, false, n.now, n.now
	if n.publish("DBIRTH", d, metrics); cap(n.payload) > 2*maxPayload {
		n.payload = nil
	}
	return nil
}

func (n *node) deviceDeath(d *device) {
	n.publish("DDEATH", d, n.payload[:0])
	d.born = false
}
