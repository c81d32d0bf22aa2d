package deliver

import (
	"encoding/json"
	"iter"
	"slices"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

var kinds = [...]uns.Kind{
	spool.KindValue: uns.KindValue, spool.KindQuality: uns.KindQuality, spool.KindStatus: uns.KindStatus, spool.KindEvent: uns.KindEvent,
}

// SetValue makes m the message of a stored value. It reuses the memory of m's headers.
func SetValue(m *uns.Outgoing, topic *spool.Topic, v *spool.Stored, isCopy bool) {
	m.Topic, m.Kind = uns.Topic{Location: topic.Location, Contract: topic.Contract, Name: topic.Name}, kinds[topic.Kind]
	m.Source, m.Node, m.Type, m.Unit, m.Description = topic.Source, topic.Node, topic.Type, topic.Unit, topic.Description
	m.Time, m.Original, m.Epoch, m.Count, m.Payload = v.Time, v.Original, v.Epoch, v.Count, nil
	if m.Value, m.Headers = entry.Split(v.Data, m.Headers[:0]); topic.Kind == spool.KindEvent { // it is stored whole
		m.Value, m.Payload = nil, m.Value
	}
	if m.Late, m.Copy = v.Late, isCopy; len(m.Headers) > 0 { // neither header may come twice
		m.Headers = slices.DeleteFunc(m.Headers, func(h uns.Header) bool {
			m.Copy = m.Copy || h.Key == uns.HeaderCopy
			return h.Key == uns.HeaderCopy || h.Key == uns.HeaderLate && m.Late
		})
	}
}

// Exchanged returns the message of a record, request, reply or outcome.
func Exchanged(m spool.Message) *uns.Outgoing {
	out := &uns.Outgoing{Kind: uns.KindExchange, Source: m.Source, Payload: m.Payload, Epoch: m.Epoch, Count: m.Count}
	out.Topic.Location, out.Topic.Contract, out.Topic.Name, _ = uns.SplitTopic(m.Topic)
	if m.Key != "" {
		out.Headers = []uns.Header{{Key: uns.HeaderIdempotencyKey, Value: []byte(m.Key)}}
	}
	if m.Station != "" {
		out.Headers = append(out.Headers, uns.Header{Key: uns.HeaderStation, Value: []byte(m.Station)})
	}
	return out
}

// Announcements yields the messages that announce a gap: one, or one for each location that it may concern.
func Announcements(cfg *config.Config, gap spool.Gap) iter.Seq[*uns.Outgoing] {
	return func(yield func(*uns.Outgoing) bool) {
		payload := uns.Gap{TimestampMS: gap.Time, FromMS: gap.From, UntilMS: gap.Until, Cause: gap.Cause, Tags: gap.Tags}
		if gap.Values >= 0 {
			payload.Values = &gap.Values
		}
		text, _ := json.Marshal(payload) // numbers and strings can't fail
		places := []place{{location: gap.Location, source: gap.Source}}
		if gap.Location == "" {
			places = placesOf(cfg, gap.Source)
		}
		for _, at := range places {
			if !yield(&uns.Outgoing{
				Topic: uns.Topic{Location: at.location, Contract: uns.ContractGap, Name: gap.Cause}, Kind: uns.KindGap,
				Source: at.source, Payload: text, Epoch: gap.Epoch, Count: gap.Count,
			}) {
				return
			}
		}
	}
}

// A place is a location, and the source or call that it belongs to.
type place struct {
	location, source string
	call             bool
}

// placesOf returns those of a source or a call, or of all if name is empty.
func placesOf(cfg *config.Config, name string) (places []place) {
	for _, source := range cfg.Sources {
		if name == "" || name == source.Name {
			for _, location := range cfg.Locations(source) {
				places = append(places, place{location: location, source: source.Name})
			}
		}
	}
	if name != "" && places == nil { // a call, or a source that has been removed
		return []place{{location: cfg.Location + "." + name, source: name}}
	}
	for _, call := range cfg.Calls {
		if name == "" {
			places = append(places, place{cfg.Location + "." + call.Name, call.Name, true})
		}
	}
	return places
}
