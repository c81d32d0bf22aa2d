package journal

import (
	"time"

	"github.com/uabridge/uabridge/bridge/status"
)

// pending is a message whose flow isn't done with it.
type pending struct {
	topic, key string
	sinceMS    int64
}

// Pend counts a message as pending until the returned function is called.
func (f *Flow) Pend(topic, key string, since time.Time) (done func()) {
	p := &pending{topic, key, since.UnixMilli()}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending[p] = true
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.pending, p)
	}
}

// SetPending is Pend for a flow that has one message at a time. A time of 0 says that it has none.
func (f *Flow) SetPending(topic, key string, sinceMS int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.only = pending{topic, key, sinceMS}
	if f.pending[&f.only] = true; sinceMS == 0 {
		delete(f.pending, &f.only)
	}
}

// countPending needs mu. A request for which both its machine and a call wait counts once in all.
func (j *Journal) countPending(s *status.Exchange, nowMS int64) {
	all := map[pending]bool{}
	for i, f := range j.flows {
		flow := &s.Flows[i]
		for p := range f.pending {
			all[pending{topic: p.topic, key: p.key}] = true
			flow.Pending++
			if age := float64(max(nowMS-p.sinceMS, 0)) / 1000; age >= flow.PendingSeconds {
				flow.PendingSeconds, flow.PendingKey = age, p.key
			}
		}
		s.PendingSeconds = max(s.PendingSeconds, flow.PendingSeconds)
	}
	s.Pending = len(all)
}
