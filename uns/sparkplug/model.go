package sparkplug

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/uabridge/uabridge/uns"
)

// The metrics that every device has.
var (
	keyGap           = key{contract: uns.ContractGap}
	keyCompleteFrom  = key{uns.ContractHeartbeat, "complete_from"}
	keyCompleteUntil = key{uns.ContractHeartbeat, "complete_until"}
)

const statusRemoved = "Removed"

// A model is what is known of the devices and their metrics. It does no I/O.
type model struct {
	location string // of the bridge
	devices  map[string]*device
	ordered  []*device // as they became known
}

// A device is a source or a machine.
type device struct {
	id        string
	metrics   map[key]*metric
	qualities map[string]*quality // of the tags that have had one
	byName    []*metric           // the tags among the metrics; nil when it has to be sorted again

	connected   bool
	statusCount uint64 // of the _status that said so
	statusMS    int64

	born, stale bool      // stale: while its source was lost, to take what has waited
	changed     bool      // its birth no longer holds
	outdated    bool      // the host should be shown a present quality or value
	bornAt      time.Time // of its last birth
	busyAt      time.Time // of its last data
	items       []int     // of the round under way
}

type key struct{ contract, name string }

// A metric is a tag, an event, or one of a device's own.
type metric struct {
	key
	device            *device
	kind              datatype // unknown for a tag that has had only a quality
	unit, description string
	newest            uint64 // the count of the value that those two come from
	alias             uint64 // 0 unless the last birth has it
	removed, needed   bool   // a removed tag is in births only while its backlog needs that

	// What the host has as its live value.
	shown       uint64
	shownStatus string

	// For the round under way.
	present *item
	quality *quality
	lastMS  int64
}

// A quality is the newest that is known of a tag. "" is Good.
type quality struct {
	status string
	count  uint64
	ms     int64
}

// An item is a message of a round.
type item struct {
	device *device // nil if Sparkplug has no place for it
	metric *metric // nil for a quality
	label  *label  // nil for a plain value
	ms     int64
	count  uint64
	value  []byte // JSON
	kind   uns.Kind
	late   bool
	isCopy bool
}

// A label has what few items need.
type label struct {
	name         string // of a quality's tag
	status, unit string
	until        []byte // of a heartbeat, whose value is its span's start
}

func (it *item) labelled() label {
	if it.label == nil {
		return label{}
	}
	return *it.label
}

// A list holds items and their bytes.
type list struct {
	items []item
	bytes []byte
	size  int // about what they take in a payload
}

func (l *list) keep(value []byte) []byte {
	if len(value) > cap(l.bytes)-len(l.bytes) {
		l.bytes = make([]byte, 0, max(len(value), min(2*cap(l.bytes)+1024, 256<<10)))
	}
	l.bytes = append(l.bytes, value...)
	return slices.Clip(l.bytes[len(l.bytes)-len(value):])
}

func (l *list) reset() {
	clear(l.items)
	l.items, l.bytes, l.size = l.items[:0], l.bytes[:0], 0
}

// pointSize is about what a number takes in a payload.
const pointSize = 24

// add takes note of what m says about its device and its metric, and appends its item to l.
func (md *model) add(l *list, m *uns.Outgoing) {
	it := item{kind: m.Kind, ms: m.Time, count: m.Count, late: m.Late, isCopy: m.Copy}
	if m.Kind != uns.KindExchange {
		it.device = md.device(m.Topic.Location)
	}
	switch d := it.device; m.Kind {
	case uns.KindExchange:
	case uns.KindHeartbeat:
		var beat uns.Heartbeat
		_ = json.Unmarshal(m.Payload, &beat) // the bridge has just made it
		it.ms, it.metric, it.value = beat.TimestampMS, d.metrics[keyCompleteFrom], jsonTime(beat.CompleteFromMS)
		it.label = &label{until: jsonTime(beat.CompleteUntilMS)}
	case uns.KindGap:
		var gap uns.Gap
		_ = json.Unmarshal(m.Payload, &gap)
		it.ms, it.count, it.metric, it.value = gap.TimestampMS, uint64(gap.TimestampMS), d.metrics[keyGap], l.keep(m.Payload)
	case uns.KindQuality:
		it.label = &label{name: m.Topic.Name, status: plainStatus(text(m.Value))}
		d.noteQuality(&it)
	default:
		if it.value = l.keep(m.Value); m.Payload != nil {
			it.value = l.keep(m.Payload)
		}
		d.noteValue(&it, m)
	}
	l.items, l.size = append(l.items, it), l.size+pointSize+max(len(it.value)-pointSize, 0)
}

func plainStatus(status []byte) string {
	if string(status) == "Good" {
		return ""
	}
	return string(status)
}

func jsonTime(ms *int64) []byte {
	if ms == nil {
		return nil
	}
	return strconv.AppendQuote(nil, time.UnixMilli(*ms).UTC().Format(time.RFC3339Nano))
}

func (md *model) device(location string) *device {
	d := md.devices[location]
	if d == nil {
		d = &device{id: strings.TrimPrefix(location, md.location+"."), metrics: map[key]*metric{}, qualities: map[string]*quality{}}
		d.metric(keyGap).kind = typeString
		d.metric(keyCompleteFrom).kind, d.metric(keyCompleteUntil).kind = typeDateTime, typeDateTime
		md.devices[location], md.ordered = d, append(md.ordered, d)
	}
	return d
}

func (d *device) metric(k key) *metric {
	m := d.metrics[k]
	if m == nil {
		m = &metric{key: k, device: d}
		d.metrics[k], d.byName, d.changed = m, nil, true
	}
	return m
}

func (d *device) noteValue(it *item, from *uns.Outgoing) {
	m := d.metric(key{from.Topic.Contract, from.Topic.Name})
	if kind := typeFor(m.kind, from.Type, it.value); kind != m.kind {
		m.kind, d.changed = kind, true
	}
	if !it.late && it.count > m.newest {
		d.changed = d.changed || m.unit != from.Unit || m.description != from.Description
		m.newest, m.unit, m.description = it.count, from.Unit, from.Description
	}
	if from.Kind == uns.KindStatus && !it.late && it.count > d.statusCount {
		d.connected, d.statusCount, d.statusMS = string(it.value) == "true", it.count, it.ms
	}
	var own label
	if from.Unit != m.unit {
		own.unit = from.Unit
	}
	for _, h := range from.Headers {
		if h.Key == "_status" {
			own.status = plainStatus(h.Value)
		}
	}
	if it.metric = m; own.unit != "" || own.status != "" {
		it.label = &label{unit: own.unit, status: own.status}
	}
}

func (d *device) noteQuality(it *item) {
	q := d.qualities[it.label.name]
	if !it.late && (q == nil || it.count > q.count) {
		d.qualities[it.label.name], d.outdated = &quality{it.label.status, it.count, it.ms}, true
	}
}

// covered returns the metrics that a quality is for: the tag of that name, or else a structure's leaves.
func (d *device) covered(name string) []*metric {
	if d.byName == nil {
		d.byName = slices.DeleteFunc(slices.Collect(maps.Values(d.metrics)), func(m *metric) bool { return !m.isTag() })
		slices.SortFunc(d.byName, func(a, b *metric) int {
			return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.contract, b.contract))
		})
	}
	at := func(name string) int {
		i, _ := slices.BinarySearchFunc(d.byName, name, func(m *metric, name string) int { return cmp.Compare(m.name, name) })
		return i
	}
	if own := d.byName[at(name):at(name+"\x00")]; len(own) > 0 {
		return own
	}
	return d.byName[at(name+"."):at(name+"/")]
}

func (m *metric) isTag() bool {
	switch m.contract {
	case uns.ContractGap, uns.ContractHeartbeat, uns.ContractStatus, uns.ContractEvent, uns.ContractRecovered:
		return false
	}
	return true
}

// title is the metric's name: its topic's end with / for each dot, and without _raw where that is unambiguous.
func (m *metric) title() string {
	name := strings.ReplaceAll(m.name, ".", "/")
	switch {
	case name == "":
		return m.contract
	case m.contract == uns.ContractRaw && name[0] != '_':
		return name
	}
	return m.contract + "/" + name
}
