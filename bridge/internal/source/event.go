package source

import (
	"cmp"
	"encoding/json"
	"strconv"

	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/opcua"
)

// addEvent adds an event's whole payload. Its key is its EventId, so its time is never shifted.
func (s *Source) addEvent(c *commit, event *opcua.Event) {
	t := s.tagOf(event.Item)
	if t.topic == 0 {
		s.register(t, &t.series, nil)
	}
	ms := cmp.Or(event.Fields[tags.EventTime].MS, event.PublishMS)
	data := strconv.AppendInt([]byte(`{"timestamp_ms":`), ms, 10)
	for i, field := range event.Fields {
		if string(field.JSON) != "null" {
			name, _ := json.Marshal(event.Item.Fields[i]) // a string can't fail
			data = append(append(append(append(data, ','), name...), ':'), field.JSON...)
		}
	}
	data = append(data, '}')
	if id := event.Fields[tags.EventID].JSON; string(id) != "null" {
		data = entry.AppendExtra(data, entry.Key, []byte("["+string(id)+"]"))
	}
	s.add(c, t.topic, ms, data, true)
}
