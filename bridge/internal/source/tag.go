package source

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// tag is what a source knows of one item's key. Source.mu guards it.
type tag struct {
	series
	node   opcua.NodeID
	label  string
	leaves map[string]*series // of a structure, by leafOf's form of their paths
}

// series is a tag or a leaf of one. It starts from the spool's latest values, so it is exact after
// a crash.
type series struct {
	key       string        // CONTRACT.NAME
	topic     spool.TopicID // 0 until it has a value
	known     bool          // it has had a value or a quality
	quality   string
	qualityMS int64
	number    float64 // the last one stored, for a deadband; NaN if there is none
}

func qualityKey(series *series) string { return uns.ContractQuality + "." + tags.Name(series.key) }

func (s *Source) topic(key string, kind spool.Kind) spool.Topic {
	contract, name, _ := strings.Cut(key, ".")
	return spool.Topic{Location: s.location, Source: s.name, Contract: contract, Name: name, Kind: kind}
}

func (s *Source) latest(key string) (ms int64, data []byte, ok bool) {
	contract, name, _ := strings.Cut(key, ".")
	latest, ok := s.spool.Latest(s.location, contract, name)
	return latest.Original, latest.Data, ok
}

func (s *Source) loadSeries(key string) series {
	loaded := series{key: key, quality: good, number: math.NaN()}
	if ms, data, ok := s.latest(qualityKey(&loaded)); ok {
		loaded.known, loaded.quality, loaded.qualityMS = true, strings.Trim(string(data), `"`), ms
	}
	if _, data, ok := s.latest(key); ok {
		loaded.known = true
		text, _ := entry.Split(data, nil)
		if number, err := strconv.ParseFloat(string(text), 64); err == nil {
			loaded.number = number
		}
	}
	return loaded
}

func (s *Source) tagOf(item *opcua.Item) *tag {
	if t, ok := item.Cache.(*tag); ok {
		return t
	}
	t := s.tagByKey(item)
	item.Cache = t
	return t
}

// tagByKey finds or makes an item's tag. A changed node or label brings other headers.
func (s *Source) tagByKey(item *opcua.Item) *tag {
	t := s.tags[item.Key]
	if t == nil {
		t = &tag{series: s.loadSeries(item.Key)}
		s.tags[item.Key] = t
	}
	if t.node != item.Node || t.label != item.Label {
		t.node, t.label, t.topic = item.Node, item.Label, 0
		for _, leaf := range t.leaves {
			leaf.topic = 0
		}
	}
	return t
}

// leafOf finds or makes a structure's leaf. A crowded source doesn't keep a new one.
func (s *Source) leafOf(t *tag, path []string, crowded bool) *series {
	var room [128]byte
	id := room[:0]
	for _, field := range path {
		id = append(binary.AppendUvarint(id, uint64(len(field))), field...)
	}
	if leaf := t.leaves[string(id)]; leaf != nil {
		return leaf
	}
	key := t.key
	for _, field := range path {
		key += "." + uns.Escape(field)
	}
	leaf := s.loadSeries(key)
	if crowded && !leaf.known {
		return &leaf
	}
	if t.leaves == nil {
		t.leaves = map[string]*series{}
	}
	t.leaves[string(id)] = &leaf
	return &leaf
}

// register gives a series its topic. A leaf has the type of its value, and a tag the declared one.
func (s *Source) register(t *tag, series *series, v *opcua.Value) {
	label := tags.ParseLabel(t.label)
	if series != &t.series {
		if label.Type = v.Type; v.Array {
			label.Type += "[]"
		}
	}
	topic := s.topic(series.key, spool.KindValue)
	if v == nil {
		topic.Kind = spool.KindEvent
	}
	topic.Node, topic.Type, topic.Unit = t.node.String(), label.Type, label.Unit
	series.topic = s.spool.Register(topic)
}
