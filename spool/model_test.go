package spool_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
)

const (
	modelTopics = 12
	// modelSize is so small that a few dozen commits bring an eviction.
	modelSize = 128 << 10
)

var modelReaders = []string{spool.MainReader, "second", "third"}

type valueKey struct {
	name  string
	count uint64
}

type modelValue struct {
	valueKey
	source         string
	time, original int64
	data           string
	late           bool
}

// modelTopic makes the last two topics overtake.
func modelTopic(n int) spool.Topic {
	topic := topicOf(n)
	if n >= modelTopics-2 {
		topic.Kind = spool.KindStatus
	}
	return topic
}

// model plays the plant and the brokers, and knows what the promise demands.
// Commit n carries n as its cursor, its state and its message, and is complete until n.
type model struct {
	t    *testing.T
	rng  *rand.Rand
	size int64
	s    *spool.Spool
	ids  []spool.TopicID
	tick int64

	mu      sync.Mutex
	commits [][]modelValue // those tried
	acked   int
	brokers map[string]modelBroker
}

// A modelBroker's slices only grow, so a copy is what it had at that moment.
type modelBroker struct {
	values   []modelValue
	gaps     []spool.Gap
	messages []string
}

// past is what the model knew at some moment.
type past struct {
	acked, tried int
	brokers      map[string]modelBroker
}

func newModel(t *testing.T, rng *rand.Rand, size int64) *model {
	return &model{t: t, rng: rng, size: size, brokers: map[string]modelBroker{}}
}

func (m *model) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *model) receive(reader string, add func(*modelBroker)) {
	m.locked(func() {
		b := m.brokers[reader]
		add(&b)
		m.brokers[reader] = b
	})
}

// cut returns what survives a power cut now. It is called from the disk's hook.
func (m *model) cut(disk *spooltest.Disk, percent int, seed uint64) (*spooltest.Disk, past) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := past{m.acked, len(m.commits), map[string]modelBroker{}}
	for name, b := range m.brokers {
		p.brokers[name] = b
	}
	return disk.TornPowerCut(percent, seed), p
}

func (m *model) open(disk *spooltest.Disk) *spool.Spool {
	s, err := spool.Open(spool.Options{Dir: dir, Disk: disk, MaxSize: m.size, Keep: time.Minute})
	must(m.t, err)
	must(m.t, s.SetReaders(patient(m.t), modelReaders...))
	return s
}

func (m *model) attach(disk *spooltest.Disk) {
	s := m.open(disk)
	m.t.Cleanup(func() { _ = s.Close() })
	m.s, m.ids = s, nil
	for n := range modelTopics {
		m.ids = append(m.ids, s.Register(modelTopic(n)))
	}
}

func (m *model) latest(commits int) (latest map[string]modelValue, counts map[string]uint64) {
	latest, counts = map[string]modelValue{}, map[string]uint64{}
	for _, values := range m.commits[:commits] {
		for _, v := range values {
			if counts[v.name] = v.count; !v.late {
				latest[v.name] = v
			}
		}
	}
	return latest, counts
}

func (m *model) append() {
	number := []byte(strconv.Itoa(len(m.commits) + 1))
	c := spool.Commit{
		Cursor:   spool.Cursor{Name: "commit", Data: number, Complete: spool.Span{From: 1, Until: int64(len(m.commits) + 1)}},
		State:    map[string][]byte{"commit": number},
		Messages: []spool.Message{{Source: "line0", Key: string(number)}},
	}
	latest, counts := m.latest(len(m.commits))
	var values []modelValue
	for range m.rng.IntN(40) {
		n := m.rng.IntN(modelTopics)
		topic := modelTopic(n)
		last := latest[topic.Name]
		m.tick += 10
		counts[topic.Name]++
		v := modelValue{valueKey{topic.Name, counts[topic.Name]}, topic.Source, start + m.tick, start + m.tick, string(noise(m.rng, 1+m.rng.IntN(600))), false}
		switch kind := m.rng.IntN(10); {
		case last.count == 0:
		case kind == 0:
			v.original, v.time, v.late = last.time-5, last.time-5, true
		case kind == 1:
			v.original, v.time, v.data = last.original, last.time+1, last.data+"0"
		case kind == 2:
			v.original, v.time = last.original-3, last.original-3
		case kind == 3:
			v.data = fmt.Sprint(m.rng.NormFloat64())
		}
		c.Entries = append(c.Entries, spool.Entry{Topic: m.ids[n], Time: v.time, Original: v.original, Data: []byte(v.data), Late: v.late})
		if values = append(values, v); !v.late {
			latest[topic.Name] = v
		}
	}
	m.locked(func() { m.commits = append(m.commits, values) })
	commit(m.t, m.s, c)
	m.locked(func() { m.acked = len(m.commits) })
}

func toModel(topic spool.Topic, v spool.Stored) modelValue {
	return modelValue{valueKey{topic.Name, v.Count}, topic.Source, v.Time, v.Original, string(v.Data), v.Late}
}

// part is often all of n, and otherwise some of it.
func (m *model) part(n int) int { return min(n, m.rng.IntN(2*n+1)) }

// deliver sends a round, or a part. Commits in between may evict it while it is out.
func (m *model) deliver(reader string, between int) {
	r := m.s.Reader(reader)
	if r.Stats().Backlog == 0 {
		return
	}
	values := nextOf(m.t, r, 1+m.rng.IntN(100))
	for range between {
		m.append()
	}
	c := spool.Confirmation{Count: m.part(len(values))}
	for i, v := range values[:c.Count] {
		if m.rng.IntN(200) == 0 {
			c.Rejected = append(c.Rejected, spool.Rejection{Index: i, Reason: "too large"})
			continue
		}
		m.receive(reader, func(b *modelBroker) { b.values = append(b.values, toModel(m.s.Topic(v.Topic), v)) })
	}
	r.Heard(nil)
	must(m.t, r.Confirm(patient(m.t), c))
}

func (m *model) deliverUrgent(reader string) {
	r := m.s.Reader(reader)
	u, err := r.NextUrgent(patient(m.t))
	must(m.t, err)
	count := m.part(len(u.Gaps) + len(u.Messages))
	m.receive(reader, func(b *modelBroker) {
		b.gaps = append(b.gaps, u.Gaps[:min(count, len(u.Gaps))]...)
		for _, message := range u.Messages[:max(count-len(u.Gaps), 0)] {
			b.messages = append(b.messages, message.Key)
		}
	})
	must(m.t, r.ConfirmUrgent(patient(m.t), spool.Confirmation{Count: count}))
}

// forget has a broker lose all that it had, once the spool knows.
func (m *model) forget(reader string) {
	must(m.t, m.s.Reader(reader).Resend(patient(m.t), spool.Resend{Lost: true}))
	m.receive(reader, func(b *modelBroker) { *b = modelBroker{} })
}

// step does one random thing. The first broker is away in every other stretch, and the last in most.
func (m *model) step(n int) {
	which := m.rng.IntN(len(modelReaders))
	reader, away := modelReaders[which], []bool{n/30%2 == 1, false, n/20%3 > 0}[which]
	switch kind := m.rng.IntN(50); {
	case kind < 10 || away:
		m.append()
	case kind < 35:
		m.deliver(reader, 0)
	case kind < 39:
		m.deliver(reader, 4)
	case kind < 40 && which == 1:
		m.forget(reader)
	default:
		m.deliverUrgent(reader)
	}
}
