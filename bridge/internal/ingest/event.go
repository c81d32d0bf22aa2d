package ingest

import (
	"cmp"
	"encoding/json"
	"strconv"

	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/uns"
)

func isEvents(key string) bool {
	_, contract, _ := tags.SplitKey(key)
	return contract == uns.ContractEvent
}

// addEvent adds an event's whole payload. Its key is its EventId, so its time is never shifted.
func (in *Ingest) addEvent(c *commit, event *opcua.Event) {
	t := in.tagOf(event.Item)
	if t.topic == 0 {
		in.register(t, &t.series, nil)
	}
	ms := cmp.Or(event.Fields[tags.EventTime].MS, event.PublishMS)
	if event.EarliestMS != 0 { // only gaps go by this lag: events of many devices may share the item
		in.setLag(c, t, lagWithin(t.lag, event.EarliestMS-ms, event.PublishMS-ms))
	}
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
	if !t.repeats(c, ms, data) {
		in.append(c, &t.track, ms, ms, data)
	}
}
