package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/uabridge/uabridge/uns"
)

// history is how long the broker keeps messages and the checker remembers those that arrived.
const history = 15 * time.Minute

// arrivals holds the latest payload of each of the line's topics, for the output to quote.
type arrivals struct {
	mu     sync.Mutex
	latest map[string]string
}

func (a *arrivals) note(m uns.Message) {
	// Other clients may publish any number of topics.
	const maxTopics = 1000
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.latest == nil {
		a.latest = map[string]string{}
	}
	if _, known := a.latest[m.Topic]; known || len(a.latest) < maxTopics {
		a.latest[m.Topic] = string(m.Payload)
	}
}

// payload is "" until the topic has a message.
func (a *arrivals) payload(topic string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.latest[topic]
}

// field returns one field of a topic's latest payload.
func (a *arrivals) field(topic, name string) any {
	var fields map[string]any
	_ = json.Unmarshal([]byte(a.payload(topic)), &fields) // no fields, if it isn't JSON
	return fields[name]
}

// watch reads the UNS, as any consumer could, until ctx ends.
func (s *rig) watch(ctx context.Context) error {
	err := uns.Read(ctx, s.broker.Options(), time.Time{}, time.Time{}, func(m uns.Message) error {
		s.checker.Read(m)
		s.arrivals.note(m)
		if cause, ok := strings.CutPrefix(m.Topic, linePrefix+uns.ContractGap+"."); ok {
			s.output.line("The bridge announces a gap in the UNS: %s.", cause)
			s.output.detail("%s", m.Payload)
		}
		var recovered uns.Recovered
		if strings.HasPrefix(m.Topic, linePrefix+uns.ContractRecovered+".") && json.Unmarshal(m.Payload, &recovered) == nil {
			s.output.line("The bridge says in the UNS that it has recovered %s values of that gap.", number(recovered.Values))
		}
		return nil
	})
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("the demo can't read its UNS: %w", err)
}

// forget keeps the broker's and the checker's memory level, until ctx ends.
func (s *rig) forget(ctx context.Context) error {
	const every = time.Minute
	var ends []int64 // of the log, once a minute
	for pause(ctx, every) {
		s.checker.Forget(time.Now().Add(-history))
		if ends = append(ends, s.broker.End(0)); len(ends) > int(history/every) {
			if err := s.broker.Expire(0, ends[0]); err != nil {
				return fmt.Errorf("the demo's broker can't drop old messages: %w", err)
			}
			ends = ends[1:]
		}
	}
	return nil
}
