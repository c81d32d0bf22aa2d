package ledger

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// A model is a server's queues, a link that stalls, and a bridge that is killed. It knows which values
// the queues dropped. It moves in steps of modelStep.
type model struct {
	t      *testing.T
	random *rand.Rand
	grant
	unsampled  bool // every change is queued, and each step may bring one
	collects   bool // it empties all queues into a list, and looks at them again only when that is sent
	perMessage int
	now        int64

	// The server.
	items     []*modelItem
	requests  []int64 // when each waiting one was posted
	due       bool
	collected []*modelItem
	lastSent  int64
	unstored  []message // sent, and not yet taken by the bridge
	dropped   []droppedValue
	stalled   int64   // until when the link carries nothing
	travelled []int64 // requests that the stall holds

	// The bridge.
	ledger *Ledger
	sub    *Subscription
	killed int64 // until when it is down; 0 while it runs
	gaps   []Gap
}

const modelStep = 10

type modelItem struct {
	Item
	key    string
	phase  int64
	chance float64 // of a change, at each sample
	queued []int64
}

type message struct {
	Response
	values []*modelItem
}

type droppedValue struct {
	key string
	ms  int64
}

func pick[T any](r *rand.Rand, among ...T) T { return among[r.IntN(len(among))] }

func newModel(t *testing.T, seed uint64) *model {
	r := rand.New(rand.NewPCG(seed, 0))
	m := &model{t: t, random: r, unsampled: r.IntN(4) == 0, collects: r.IntN(2) == 0, perMessage: pick(r, 5000, 7, 3)}
	m.queue, m.sampling = pick[uint32](r, 1, 2, 10, 2000), pick[int64](r, 100, 200, 1000)
	lasts := m.sampling * int64(m.queue)
	m.publishing = pick(r, min(lasts/2, m.sampling), m.sampling, 1000)
	m.keepAlive = max(min(lasts, 1000)/m.publishing, 1) * m.publishing
	if m.unsampled { // which must be seen first, and can't be in a queue that holds less than a cycle's values
		m.queue = max(m.queue, 10)
		m.publishing = min(m.publishing, m.sampling)
	}
	for i := range 4 {
		m.items = append(m.items, &modelItem{key: fmt.Sprint(i), phase: r.Int64N(m.sampling/modelStep) * modelStep, chance: pick(r, 1, 1, 0.3, 0.02)})
	}
	m.items[0].chance = 1
	m.ledger = New(State{}, Moment{serverStart, ourStart, 1})
	m.watch(m.ledger.Subscribe(ourStart))
	m.ledger.Watching(ourStart, nil)
	return m
}

func (m *model) watch(sub *Subscription) {
	m.sub = sub
	sub.Grant(m.publishing, m.keepAlive)
	for _, item := range m.items {
		item.Item = Item{Queue: m.queue, Sampling: m.sampling}
		sub.Watch(&item.Item)
	}
	m.requests, m.travelled = nil, []int64{m.now, m.now, m.now}
}

func (m *model) sample() {
	for _, item := range m.items {
		if !m.unsampled && m.now%m.sampling != item.phase || m.random.Float64() >= item.chance {
			continue
		}
		item.queued = append(item.queued, serverStart+m.now)
		if len(item.queued) > int(m.queue) {
			m.dropped, item.queued = append(m.dropped, droppedValue{item.key, item.queued[0]}), item.queued[1:]
		}
	}
}

func (m *model) hasValues() bool {
	return len(m.collected) > 0 || slices.ContainsFunc(m.items, func(item *modelItem) bool { return len(item.queued) > 0 })
}

func (m *model) collect() {
	for _, item := range m.items {
		for ; len(item.queued) > 0 && (m.collects || len(m.collected) < m.perMessage); item.queued = item.queued[1:] {
			m.collected = append(m.collected, item)
		}
	}
}

func (m *model) publish() {
	for m.due && len(m.requests) > 0 {
		sent := message{Response: Response{PublishMS: serverStart + m.now, Posted: ourStart + m.requests[0]}}
		if len(m.collected) == 0 {
			m.collect()
		}
		n := min(len(m.collected), m.perMessage)
		sent.values, m.collected = m.collected[:n], m.collected[n:]
		sent.More = len(m.collected) > 0 || !m.collects && m.hasValues()
		m.requests, m.unstored, m.due, m.lastSent = m.requests[1:], append(m.unstored, sent), sent.More, m.now
	}
}

// take gives the bridge the oldest message, and checks that the verdict claims no dropped value.
func (m *model) take(republished bool) {
	sent := m.unstored[0]
	m.unstored, sent.Arrived = m.unstored[1:], ourStart+m.now
	for _, item := range sent.values {
		m.sub.Value(&item.Item, item.key)
	}
	if republished {
		m.sub.Republished(sent.PublishMS, sent.Arrived)
	} else {
		m.sub.Published(sent.Response)
		m.travelled = append(m.travelled, m.now)
	}
	verdict, _ := m.ledger.Verdict()
	m.gaps = append(m.gaps, verdict.Gaps...)
	for len(m.dropped) > 0 && m.dropped[0].ms <= verdict.CompleteMS {
		lost := m.dropped[0]
		if !slices.ContainsFunc(m.gaps, func(g Gap) bool {
			return g.FromMS <= lost.ms && lost.ms <= g.UntilMS && slices.Contains(g.Keys, lost.key)
		}) {
			m.t.Fatalf("%+v: at %d, item %s lost its value of %d in silence", m.grant, m.now, lost.key, lost.ms-serverStart)
		}
		m.dropped = m.dropped[1:]
	}
}

// run goes on for a while, with a fault of up to longest about every eight seconds.
func (m *model) run(length, longest int64) {
	for end := m.now + length; m.now < end; {
		m.now += modelStep
		m.sample()
		m.due = m.due || m.now%m.publishing == 0 && (m.hasValues() || m.now-m.lastSent >= m.keepAlive)
		m.publish()
		if m.killed != 0 && m.now >= m.killed {
			m.killed = 0
			m.ledger = New(storedCopy(m.t, m.ledger.State()), Moment{serverStart + m.now, ourStart + m.now, m.ledger.now.Run + 1})
			m.watch(m.ledger.Resume(m.sub.Mark()))
			for len(m.unstored) > 0 {
				m.take(true)
			}
		}
		for m.killed == 0 && m.now >= m.stalled && len(m.unstored)+len(m.travelled) > 0 {
			m.requests, m.travelled = append(m.requests, m.travelled...), nil
			m.publish()
			if len(m.unstored) > 0 {
				m.take(false)
			}
			if longest > 0 && m.random.IntN(int(8000/m.publishing)) == 0 {
				*pick(m.random, &m.stalled, &m.killed) = m.now + m.random.Int64N(longest) + 1
			}
		}
	}
}

func TestNoValueThatAQueueDropsIsCalledCompleteWithoutAGap(t *testing.T) {
	for seed := range uint64(400) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newModel(t, seed)
			m.run(3000, 0)
			if sufficed := !m.unsampled && m.sampling*int64(m.queue) >= m.publishing; sufficed && m.gaps != nil {
				t.Fatalf("%+v: gaps without a fault: %v", m.grant, m.gaps)
			}
			m.run(60_000, pick[int64](m.random, 300, 2000, 15_000))
			healed := serverStart + m.now
			m.run(100_000, 0)
			if len(m.dropped) > 0 && m.dropped[0].ms < healed {
				t.Fatalf("%+v: the mark never passed %d", m.grant, m.dropped[0].ms-serverStart)
			}
			if m.queue == 2000 && !m.unsampled && m.gaps != nil {
				t.Fatalf("%+v: ample queues gave %v", m.grant, m.gaps)
			}
		})
	}
}
