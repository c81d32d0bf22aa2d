package sparkplug

import (
	"cmp"

	"github.com/uabridge/uabridge/uns"
)

// readPresent gives each metric its present value and quality, until forgetPresent.
func (md *model) readPresent(plant Plant) {
	var present list
	plant.Current(func(m *uns.Outgoing) { md.add(&present, m) })
	for i := range present.items {
		if it := &present.items[i]; it.metric != nil {
			it.metric.present = it
		}
	}
	for _, d := range md.ordered {
		d.applyQualities()
	}
}

func (md *model) forgetPresent() {
	for _, d := range md.ordered {
		for _, m := range d.metrics {
			m.present, m.quality = nil, nil
		}
	}
}

func (d *device) applyQualities() {
	var valueless []string
	for name, q := range d.qualities {
		covered := d.covered(name)
		if len(covered) == 0 && q.status != "" && q.status != statusRemoved {
			valueless = append(valueless, name)
		}
		for _, m := range covered {
			m.takeQuality(name, q)
		}
	}
	// A tag that has had only a quality stands under _raw, with no type, until its values show where it belongs.
	for _, name := range valueless {
		d.metric(key{uns.ContractRaw, name}).quality = d.qualities[name]
	}
	for k, m := range d.metrics {
		if m.kind == typeUnknown && (m.quality == nil || m.quality.status == "") {
			delete(d.metrics, k)
			d.byName, d.changed = nil, true
		} else if removed := m.quality != nil && m.quality.status == statusRemoved; removed != m.removed {
			m.removed, m.needed, d.changed = removed, false, true
		}
	}
}

// takeQuality lets what isn't Good prevail, since a leaf has its own quality and its structure's.
// A leaf with a later value than its structure's quality is a tag of its own.
func (m *metric) takeQuality(name string, q *quality) {
	switch {
	case name != m.name && m.present != nil && m.present.ms > q.ms:
	case m.quality == nil, m.quality.status == "" && (q.status != "" || q.ms > m.quality.ms), q.status != "" && q.ms > m.quality.ms:
		m.quality = q
	}
}

// presentPoint returns what the host should have as the metric's live value, and the count of that value.
func (m *metric) presentPoint(now int64) (p point, count uint64) {
	p = point{alias: m.alias, kind: m.declared(), ms: now}
	if it := m.present; it != nil {
		p.ms, p.value, p.status, count = it.ms, it.value, it.labelled().status, it.count
	}
	if q := m.quality; q != nil {
		// A value that comes back unchanged has its old timestamp, which a host would take for outdated.
		if p.status = cmp.Or(q.status, p.status); m.present == nil || q.ms > p.ms {
			p.ms = q.ms
		}
	}
	if !m.device.connected && m.isTag() {
		p.ms, p.status = cmp.Or(m.device.statusMS, now), statusLost
	}
	if !hasValue(p.status) {
		p.value = nil
	}
	return p, count
}

// declared is the metric's type in a birth.
func (m *metric) declared() datatype { return cmp.Or(m.kind, typeDouble) }
