package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

const (
	// maxAside is as much of a payload as is set aside: all of one that a broker takes by default.
	maxAside = 2 << 20
	// maxNamed is how many of a flow's set-aside messages with one result the status names.
	maxNamed = 5
)

// Aside is a message that a flow has set aside. Among the spool's unreadable bytes it is a line of
// JSON, then its payload.
type Aside struct {
	Bytes     int    `json:"bytes"` // of the whole payload
	Key       string `json:"idempotency_key"`
	Offset    int64  `json:"offset"`
	Partition int32  `json:"partition"`
	Topic     string `json:"topic"`
	Station   string `json:"station,omitempty"`
	Cause
	Reason  string `json:"reason,omitempty"`
	Payload []byte `json:"-"`
}

// Cause says which flow set a message aside, and with which result. A spool of format 1 has none.
type Cause struct {
	Kind   string `json:"kind,omitempty"`
	Source string `json:"source,omitempty"`
	Name   string `json:"name,omitempty"`
	Result string `json:"result,omitempty"`
}

// Encode is the inverse of ParseAside.
func (a Aside) Encode() []byte { return slices.Concat(Encode(a), []byte{'\n'}, a.Payload) }

// ParseAside reports false for other unreadable bytes, such as a server's notification.
func ParseAside(data []byte) (a Aside, ok bool) {
	line, payload, _ := bytes.Cut(data, []byte{'\n'})
	if json.Unmarshal(line, &a) != nil || a.Topic == "" {
		return Aside{}, false
	}
	a.Payload = payload
	return a, true
}

// Message returns as much of the message as was kept.
func (a Aside) Message() uns.Message {
	return uns.Message{
		Topic: a.Topic, Payload: a.Payload, Partition: a.Partition, Offset: a.Offset, Time: time.Now(),
		Headers: []uns.Header{{Key: uns.HeaderIdempotencyKey, Value: []byte(a.Key)}, {Key: uns.HeaderStation, Value: []byte(a.Station)}},
	}
}

// SetAside keeps a message that can't be read, and announces it.
func (f *Flow) SetAside(ctx context.Context, m uns.Message, cause error) error {
	return f.Keep(ctx, m, Outcome{Result: Unreadable, Topic: m.Topic, Detail: cause.Error()}, spool.Commit{})
}

// Keep sets m aside and announces its outcome, in one commit with c.
func (f *Flow) Keep(ctx context.Context, m uns.Message, o Outcome, c spool.Commit) error {
	key := m.Header(uns.HeaderIdempotencyKey)
	c.Unreadable = [][]byte{Aside{
		Bytes: len(m.Payload), Payload: m.Payload[:min(len(m.Payload), maxAside)], Key: string(key[:min(len(key), maxAside)]),
		Topic: m.Topic, Partition: m.Partition, Offset: m.Offset, Station: fmt.Sprintf("%.64s", m.Header(uns.HeaderStation)),
		Cause: Cause{f.state.Kind, f.state.Source, f.state.Name, o.Result}, Reason: o.Detail,
	}.Encode()}
	if o.Result == Unreadable {
		o.Detail = "the message is set aside (see uabridge spool export): " + o.Detail
	}
	if err := f.announce(ctx, o, c); err != nil {
		return err
	}
	f.CountAside()
	f.Note(o)
	return nil
}

// asideCount sums up the spool's unreadable items for the status.
type asideCount struct {
	mu     sync.Mutex
	last   uint64 // the number of the last item that was counted
	items  int64  // ours or not
	causes []Cause
	groups map[Cause]status.SetAside
}

// CountAside brings the status in line with what the spool has set aside. It reads only what is
// new, unless something was removed.
func (j *Journal) CountAside() {
	c := &j.aside
	c.mu.Lock()
	defer c.mu.Unlock()
	err := j.Spool.EachUnreadable(c.last, c.add)
	if err == nil && c.items > j.Spool.Stats().Unreadable {
		c.last, c.items, c.causes, c.groups = 0, 0, nil, nil
		err = j.Spool.EachUnreadable(0, c.add)
	}
	if err != nil {
		return // the spool reports its own failure
	}
	groups := make([]status.SetAside, len(c.causes))
	for i, cause := range c.causes {
		groups[i] = c.groups[cause]
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.setAside = groups
}

func (c *asideCount) add(number uint64, ms int64, data []byte) error {
	c.last, c.items = number, c.items+1
	a, ours := ParseAside(data)
	if !ours {
		return nil
	}
	if c.groups == nil {
		c.groups = map[Cause]status.SetAside{}
	}
	g, known := c.groups[a.Cause]
	if !known {
		g, c.causes = status.SetAside{Kind: a.Kind, Source: a.Source, Name: a.Name, Result: a.Result}, append(c.causes, a.Cause)
	}
	g.Count++
	named := status.AsideMessage{MS: ms, Topic: fmt.Sprintf("%.300s", a.Topic), Key: fmt.Sprintf("%.200s", a.Key), Reason: a.Reason}
	g.Latest = slices.Concat(g.Latest[max(len(g.Latest)-maxNamed+1, 0):], []status.AsideMessage{named}) // a status may hold the old one
	c.groups[a.Cause] = g
	return nil
}
