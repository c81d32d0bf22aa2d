package audit

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/uabridge/uabridge/uns"
)

// Repeats recognises messages that came before. The zero value is ready for use.
type Repeats struct{ topics map[string]*sequence }

// Seen takes the next message, and reports whether it is a repeat, or a copy of a recent one.
func (r *Repeats) Seen(m uns.Message) bool {
	s := r.topics[m.Topic]
	if s == nil {
		if r.topics == nil {
			r.topics = map[string]*sequence{}
		}
		s = &sequence{}
		r.topics[m.Topic] = s
	}
	v := valueOf(m)
	known := s.knows(v)
	relation, conflict := s.add(v)
	if len(s.holes) > maxHoles {
		s.holes = slices.Delete(s.holes, 0, maxHoles/2)
	}
	return known || relation == repeat && !conflict
}

const (
	maxCurrentBytes = 512 << 20
	topicOverhead   = 1 << 10 // about what is kept for a topic beside its message
	headerOverhead  = 40
)

// Current keeps each topic's current value. The zero value is ready for use.
type Current struct {
	repeats Repeats
	latest  map[string]uns.Message
	bytes   int
}

// Add takes the next message. Each partition's must come in the log's order.
func (c *Current) Add(m uns.Message) error {
	repeated := c.repeats.Seen(m)
	held, ok := c.latest[m.Topic]
	if ok && !replaces(m, held, repeated) {
		return nil
	}
	if ok {
		c.bytes -= footprint(held)
	}
	c.bytes += footprint(m)
	if c.bytes > maxCurrentBytes {
		return fmt.Errorf("the current values take more than %d MiB: choose fewer topics with a pattern", maxCurrentBytes>>20)
	}
	// As it came, a message would keep its whole fetch in memory.
	m.Payload, m.Headers = bytes.Clone(m.Payload), slices.Clone(m.Headers)
	for i := range m.Headers {
		m.Headers[i].Value = bytes.Clone(m.Headers[i].Value)
	}
	if c.latest == nil {
		c.latest = map[string]uns.Message{}
	}
	c.latest[m.Topic] = m
	return nil
}

// replaces goes by the log's order, since a clock that is put right gives a newer value an older timestamp.
func replaces(m, held uns.Message, repeated bool) bool {
	switch {
	case m.Partition != held.Partition: // partitions were added, and they are read in no order
		return m.Time.After(held.Time)
	case hasHeader(m, uns.HeaderCopy):
		return true
	case hasHeader(m, uns.HeaderLate):
		return Timestamp(m.Payload) > Timestamp(held.Payload)
	}
	// Another producer may go back to a payload that it sent before.
	return !repeated || !hasHeader(m, uns.HeaderPosition)
}

func footprint(m uns.Message) int {
	size := topicOverhead + len(m.Topic) + len(m.Payload)
	for _, h := range m.Headers {
		size += headerOverhead + len(h.Key) + len(h.Value)
	}
	return size
}

// Messages returns the current values, ordered by topic.
func (c *Current) Messages() []uns.Message {
	return slices.SortedFunc(maps.Values(c.latest), func(a, b uns.Message) int { return cmp.Compare(a.Topic, b.Topic) })
}
