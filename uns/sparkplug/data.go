package sparkplug

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/uabridge/uabridge/uns"
)

// maxPoints bounds the memory of a message that is being put together.
const maxPoints = 4096

// data publishes a born device's items.
func (n *node) data(d *device, items []item, r *result) {
	room := n.room(d)
	for _, i := range d.items {
		if m := items[i].metric; m != nil {
			m.lastMS = math.MinInt64
		}
	}
	for _, i := range d.items {
		switch it := &items[i]; {
		case it.kind == uns.KindHeartbeat:
			n.queue(d, point{alias: it.metric.alias, ms: it.ms, kind: typeDateTime, value: it.value})
			n.queue(d, point{alias: d.metrics[keyCompleteUntil].alias, ms: it.ms, kind: typeDateTime, value: it.label.until})
		case it.kind == uns.KindQuality:
			n.addQuality(d, it)
		case it.metric.alias == 0, it.isCopy && it.count <= it.metric.shown: // the birth has said it
		case len(it.value)+len(it.labelled().unit)+128 > room:
			r.rejected = append(r.rejected, uns.Rejection{
				Index: i, Reason: fmt.Sprintf("it has %d bytes, and the broker takes messages of %d: raise the broker's limit", len(it.value), n.maxPacket),
			})
		default:
			if n.addValue(d, it) {
				r.historical++
			}
		}
	}
	n.flush(d)
}

func (n *node) addValue(d *device, it *item) (historical bool) {
	m, own := it.metric, it.labelled()
	historical = it.late || it.count <= m.shown || d.stale && m.isTag()
	if !historical {
		m.shown, m.shownStatus = it.count, own.status
	}
	if it.ms < m.lastMS { // its clock went back, and a message is sorted by time
		n.flush(d)
	}
	m.lastMS, d.busyAt = it.ms, n.now
	n.queue(d, point{alias: m.alias, ms: it.ms, kind: m.kind, value: it.value, historical: historical, status: own.status, unit: own.unit})
	return historical
}

// addQuality puts a time without a value into the history. The live quality comes from showPresent:
// a round has a tag's qualities apart from its values, so their order says nothing.
func (n *node) addQuality(d *device, it *item) {
	if it.isCopy || hasValue(it.label.status) {
		return
	}
	for _, m := range d.covered(it.label.name) {
		if m.alias != 0 {
			n.queue(d, point{alias: m.alias, ms: it.ms, kind: m.declared(), historical: true, status: it.label.status})
		}
	}
}

// showPresent publishes each present value or quality that the host lacks, and returns their bytes, at least 1.
func (n *node) showPresent() int {
	before := n.packets.Size()
	for _, d := range n.ordered {
		if d.outdated = false; !d.born || !d.connected {
			continue
		}
		for _, m := range d.metrics {
			p, count := m.presentPoint(n.now.UnixMilli())
			due := count > m.shown || count == m.shown && p.status != m.shownStatus
			if due && m.alias != 0 && m.isTag() && len(p.value) <= n.room(d)/2 {
				m.shown, m.shownStatus = count, p.status
				n.queue(d, p)
			}
		}
		n.flush(d)
	}
	return max(n.packets.Size()-before, 1)
}

func (n *node) queue(d *device, p point) {
	if n.points = append(n.points, p); len(n.points) == maxPoints {
		n.flush(d)
	}
}

// flush publishes the points, in the order of time, which the specification asks for.
func (n *node) flush(d *device) {
	order := n.order[:0]
	for i := range n.points {
		order = append(order, i)
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(n.points[a].ms, n.points[b].ms), a-b) })
	metrics, room := n.payload[:0], min(n.room(d), maxPayload)
	for _, i := range order {
		before := len(metrics)
		if metrics = n.encoder.append(metrics, &n.points[i]); len(metrics) > room && before > 0 {
			n.publish("DDATA", d, metrics[:before])
			metrics = n.encoder.append(n.payload[:0], &n.points[i])
		}
	}
	if len(metrics) > 0 {
		n.publish("DDATA", d, metrics)
	}
	clear(n.points)
	n.points, n.order = n.points[:0], order
}
