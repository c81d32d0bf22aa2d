package ingest

import (
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/bridge/internal/shape"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/bridge/naming"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// tag is what ingest knows of one item's key.
type tag struct {
	series
	key      string
	location string
	node     opcua.NodeID
	label    string
	hash     uint64        // of its last sample
	listed   bool          // in the last call of Want
	history  bool          // its gaps are filled from the server's
	style    naming.Style  // of its leaves' names
	shaper   *shape.Shaper // nil if its values stay as they are
	leaves   *leaves       // nil if it has never had one

	// Its timestamps, and how they relate to the server's clock.
	newest, newestAt int64         // the last one, and when the server first sent it
	before           int64         // the last one before the present claim
	lag              int64         // no less than how far they are behind
	changed          time.Duration // the uptime when a change last showed that; 0 if none has
	claim            uint32        // under which newest came
}

// A kind is what a topic's values are in JSON. A Boolean counts as a number, as UMH's historian has it.
type kind uint8

const (
	noKind kind = iota
	numbers
	texts
	objects
)

var kindSuffixes = [...]string{numbers: "--number", texts: "--text", objects: "--object"}

func kindOf(k opcua.Kind) kind {
	switch k {
	case opcua.Text:
		return texts
	case opcua.Object:
		return objects
	}
	return numbers
}

// series is a tag or a leaf of one.
type series struct {
	track
	name      string
	known     bool // it has had a value or a quality
	kind      kind
	quality   string
	qualities *track  // nil until it is needed
	number    float64 // the last one stored, for a deadband or a bit; NaN if there is none
	storedAt  int64   // when the server sent the last one stored, if the tag has a history
	other     *series // for values of another kind, and so on
}

func (in *Ingest) topic(t *tag, name string) spool.Topic {
	_, contract, _ := tags.SplitKey(t.key)
	return spool.Topic{Location: t.location, Source: in.name, Contract: contract, Name: name}
}

func (in *Ingest) qualityTrack(location, name string) *track {
	topic := spool.Topic{Location: location, Source: in.name, Contract: uns.ContractQuality, Name: name, Kind: spool.KindQuality}
	t, _ := in.loadTrack(topic)
	t.topic = in.spool.Register(topic)
	return &t
}

func (in *Ingest) loadSeries(t *tag, name string) series {
	s := series{name: name, quality: good, number: math.NaN()}
	if latest, ok := in.spool.Latest(t.location, uns.ContractQuality, name); ok {
		text, _ := entry.Split(latest.Data, nil)
		s.known, s.quality = true, strings.Trim(string(text), `"`)
	}
	var data []byte
	if s.track, data = in.loadTrack(in.topic(t, name)); len(data) == 0 {
		return s
	}
	s.known = true
	switch text, _ := entry.Split(data, nil); data[0] {
	case '"':
		s.kind = texts
	case '{':
		s.kind = objects
	case 'f':
		s.kind, s.number = numbers, 0
	case 't':
		s.kind, s.number = numbers, 1
	default:
		s.kind = numbers
		if number, err := strconv.ParseFloat(string(text), 64); err == nil {
			s.number = number
		}
	}
	return s
}

// seriesOfKind returns s if its topic has values of that kind, or none yet. Otherwise they get a topic
// of their own: a number that turns to text halts UMH's historian.
func (in *Ingest) seriesOfKind(t *tag, s *series, of opcua.Kind) *series {
	want := kindOf(of)
	if s.kind == noKind {
		s.kind = want
	}
	at := s
	for ; at.kind != want; at = at.other {
		if at.other == nil {
			at.other = new(in.loadSeries(t, s.name+kindSuffixes[want]))
			at.other.kind = want
		}
	}
	return at
}

// tagOf takes the item's node. A wanted tag keeps the label that Want gave it, so that the last values
// of an item that is being replaced have the new shape too, and none of the old shape follows them.
func (in *Ingest) tagOf(item *opcua.Item) *tag {
	if t, ok := item.Cache.(*tag); ok {
		return t
	}
	t := in.tagByKey(item)
	if t.node != item.Node || t.label != item.Label && !t.listed {
		in.relabel(t, item)
	}
	item.Cache = t
	return t
}

// relabel gives a tag other headers, and perhaps another shape.
func (in *Ingest) relabel(t *tag, item *opcua.Item) {
	renews := Renews(t.label, item.Label)
	t.node, t.label, t.history = item.Node, item.Label, tags.HasHistory(item.Label)
	t.shaper, t.style = in.shapers.For(item.Label)
	if t.leaves != nil {
		clear(t.leaves.byPath)
	}
	for _, s := range append(t.allLeaves(), &t.series) {
		for ; s != nil; s = s.other {
			if s.topic = 0; renews {
				s.number = math.NaN() // a deadband doesn't compare across scales
			}
		}
	}
}

// tagByKey finds or makes an item's tag.
func (in *Ingest) tagByKey(item *opcua.Item) *tag {
	t := in.tags[item.Key]
	if t == nil {
		t = &tag{key: item.Key, location: in.locationOf(item.Key), node: item.Node, label: item.Label, history: tags.HasHistory(item.Label)}
		t.series = in.loadSeries(t, tags.Name(item.Key))
		t.newest, t.lag = t.original, in.storedLag(t.key)
		t.shaper, t.style = in.shapers.For(item.Label)
		in.tags[item.Key] = t
	}
	return t
}

func (in *Ingest) locationOf(key string) string {
	return unique.Make(tags.Location(in.settings.Site, in.name, key)).Value()
}

// register gives a series its topic: an event's if v is nil. A tag has its declared type, and a leaf or
// a value of another kind the value's.
func (in *Ingest) register(t *tag, s *series, v *opcua.Value) {
	label, topic := tags.ParseLabel(t.label), in.topic(t, s.name)
	topic.Node, topic.Type, topic.Unit, topic.Description = t.node.String(), label.Type, label.Unit, label.Description
	switch {
	case v == nil:
		topic.Kind = spool.KindEvent
	case s != &t.series && v.Array:
		topic.Type = v.Type + "[]"
	case s != &t.series:
		topic.Type = v.Type
	}
	s.topic = in.spool.Register(topic)
}

// Renews reports whether a tag's current value must go out again when its label changes.
func Renews(before, after string) bool {
	a, b := tags.ParseLabel(before), tags.ParseLabel(after)
	return a.Type != b.Type || a.Unit != b.Unit || a.Description != b.Description || a.Style != b.Style || !reflect.DeepEqual(a.Rules, b.Rules)
}
