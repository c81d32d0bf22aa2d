package call

import (
	"fmt"
	"time"

	"github.com/uabridge/uabridge/uns"
)

// history is what a call remembers of a delivery's key.
type history struct {
	known *keyState // of the same station
	rival string    // the location of another station that has sent this key
}

func (c *Call) keyName(topic, key string) string { return keyPrefix + c.Name + "/" + topic + "/" + key }
func (c *Call) senderName(d delivery) string     { return senderPrefix + c.Name + "/" + Lane(d.Message) }

// recall takes two locations for one station if their messages say so, or if the call no longer
// reads the first.
func (c *Call) recall(d delivery) (h history, err error) {
	var first keyState
	if err := c.flow.Load(c.senderName(d), &first); err != nil {
		return h, err
	}
	if err := c.flow.Load(c.keyName(d.Topic, d.key), &h.known); err != nil {
		return h, err
	}
	switch {
	case first.Topic == "" || first.Topic == d.Topic:
	case first.Station != "" && first.Station == string(d.Header(uns.HeaderStation)):
		h.known = nil
		err = c.flow.Load(c.keyName(first.Topic, d.key), &h.known)
	case c.Match(first.Topic):
		h.rival, _, _, _ = uns.SplitTopic(first.Topic)
	}
	return h, err
}

// statesOf returns what to store so that the key's lifetime begins anew with d. A key from before
// stations were told apart has no Content, and is no station's.
func (c *Call) statesOf(d delivery, keep *keyState, h history) map[string]keyState {
	if keep == nil {
		return nil
	}
	latest := *keep
	latest.MS = time.Now().UnixMilli()
	if d.Partition != latest.Partition || d.Offset > latest.Offset { // a retry is an old message
		latest.Partition, latest.Offset = d.Partition, d.Offset
	}
	states := map[string]keyState{c.keyName(d.Topic, d.key): latest}
	if h.rival == "" && latest.Content != "" && (d.isRequest() || d.contract == uns.ContractRecord) {
		states[c.senderName(d)] = keyState{
			Partition: latest.Partition, Offset: latest.Offset, MS: latest.MS,
			Topic: d.Topic, Station: string(d.Header(uns.HeaderStation)),
		}
	}
	return states
}

func sharedKey(d delivery, rival string) string {
	return fmt.Sprintf("%s has sent %s before %s, and an MES that goes by the key can't tell them apart. "+
		"Add `station: {value: $location}` to the fields of %s, and station to its key", rival, d.key, d.location, d.name)
}
