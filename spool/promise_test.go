package spool_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
)

var seeds = flag.Int("seeds", 6, "how many seeds the model test runs")

// check holds a spool that came up after a cut to the promise.
func (m *model) check(s *spool.Spool, p past) {
	t := m.t
	commits, _ := strconv.Atoi(string(s.Cursor("commit")))
	if commits < p.acked || commits > p.tried {
		t.Fatalf("the cursor is at commit %d, but %d were acknowledged and %d tried", commits, p.acked, p.tried)
	}
	state, err := s.State("commit")
	must(t, err)
	equal(t, "state", string(state), string(s.Cursor("commit")))
	equal(t, "complete until", s.Complete("commit").Until, int64(commits))
	latest, _ := m.latest(commits)
	for n := range modelTopics {
		got, _ := latestOf(s, n)
		equal(t, "latest", toModel(s.Topic(got.Topic), got.Stored), latest[topicOf(n).Name])
	}
	for _, name := range modelReaders {
		m.checkReader(s.Reader(name), p.brokers[name], commits)
	}
}

func (m *model) checkReader(r *spool.Reader, b modelBroker, commits int) {
	t := m.t
	h := m.holdings(r, b)
	complete := int(r.Complete("commit").Until)
	forgot := slices.ContainsFunc(h.gaps, func(g spool.Gap) bool { return g.Cause == spool.CauseBrokerLost })
	missing := map[string]int64{}
	for n, values := range m.commits[:commits] {
		if !slices.Contains(h.messages, strconv.Itoa(n+1)) {
			t.Fatalf("the message of commit %d is lost", n+1)
		}
		for _, v := range values {
			if n < complete && !h.delivered[v.valueKey] && !covered(h.gaps, v.source, v.time) {
				t.Fatalf("complete until commit %d, but the broker lacks %v of commit %d", complete, v.valueKey, n+1)
			}
			if got, ok := h.have[v.valueKey]; ok {
				equal(t, "value", got, v)
				delete(h.have, v.valueKey)
			} else if missing[v.source]++; !covered(h.gaps, v.source, v.time) {
				t.Fatalf("%v is lost, and no gap says so", v.valueKey)
			}
		}
	}
	equal(t, "values seen, but never durable", len(h.have), 0)
	for _, g := range h.gaps {
		if g.Cause == spool.CauseDamaged {
			t.Fatalf("false alarm: %+v", g)
		}
		missing[g.Source] -= g.Values
	}
	for source, count := range missing {
		if count > 0 && !forgot { // that gap has no count
			t.Fatalf("%s lost %d values more than its gaps count", source, count)
		}
	}
}

// holdings are what a broker and its reader have between them.
type holdings struct {
	have      map[valueKey]modelValue
	delivered map[valueKey]bool
	gaps      []spool.Gap
	messages  []string
}

func (m *model) holdings(r *spool.Reader, b modelBroker) holdings {
	h := holdings{have: map[valueKey]modelValue{}, delivered: map[valueKey]bool{}, messages: slices.Clone(b.messages)}
	addGap := func(g spool.Gap) {
		for _, old := range h.gaps {
			if g.Time != 0 && old.Time == g.Time {
				equal(m.t, "a gap's copies are alike", reflect.DeepEqual(old, g), true)
				return
			}
		}
		h.gaps = append(h.gaps, g)
	}
	for _, g := range b.gaps {
		addGap(g)
	}
	for _, v := range b.values {
		h.have[v.valueKey], h.delivered[v.valueKey] = v, true
	}
	backlog, counts := int64(0), map[string]uint64{}
	must(m.t, r.Export(func(e spool.Exported) error {
		switch {
		case e.Gap != nil:
			addGap(*e.Gap)
		case e.Message != nil:
			h.messages = append(h.messages, e.Message.Key)
		case e.Value != nil && !e.Rejected:
			if last := counts[e.Topic.Name]; last != 0 {
				equal(m.t, "the next count", e.Value.Count, last+1)
			}
			v := toModel(e.Topic, *e.Value)
			h.have[v.valueKey], counts[v.name], backlog = v, v.count, backlog+1
		}
		return nil
	}))
	equal(m.t, "backlog", r.Stats().Backlog, backlog)
	newest := map[string]uint64{}
	for _, v := range b.values {
		if v.count > newest[v.name] {
			newest[v.name] = v.count
		} else if first := slices.Index(b.values, v); b.values[first].count < newest[v.name] && !h.inOrder(b.values[:first], v) {
			m.t.Fatalf("%v first came after a newer value of its topic", v.valueKey)
		}
	}
	return h
}

// inOrder allows only a value inside a gap to follow newer ones.
func (h holdings) inOrder(before []modelValue, v modelValue) bool {
	newer := slices.ContainsFunc(before, func(old modelValue) bool { return old.name == v.name && old.count > v.count })
	return !newer || covered(h.gaps, v.source, v.time)
}

func TestThePromiseHoldsAfterAPowerCutAtEveryWrite(t *testing.T) {
	t.Parallel()
	type cut struct {
		disk *spooltest.Disk
		past past
	}
	var (
		m      = newModel(t, rand.New(rand.NewPCG(1, 1)), modelSize)
		disk   = spooltest.NewDisk()
		cuts   []cut
		serial atomic.Uint64
	)
	disk.SetHook(func(operation, _ string) error {
		if operation != "read" && operation != "open" {
			n := serial.Add(1)
			survivor, p := m.cut(disk, []int{0, 50, 100}[n%3], n)
			m.locked(func() { cuts = append(cuts, cut{survivor, p}) })
		}
		return nil
	})
	checkCuts := func() {
		var due []cut
		m.locked(func() { due, cuts = cuts, nil })
		for _, c := range due {
			s := m.open(c.disk)
			m.check(s, c.past)
			must(t, s.Close())
		}
	}
	m.attach(disk)
	for n := range 90 {
		m.step(n)
		checkCuts()
	}
	stats := m.s.Stats()
	must(t, m.s.Close())
	checkCuts()
	if stats.Evicted == 0 || stats.Confirmed == 0 || len(m.brokers[spool.MainReader].gaps) == 0 {
		t.Fatalf("the run is too tame: %+v", stats)
	}
	t.Logf("%d power cuts", serial.Load())
}

func TestThePromiseHoldsInSeededRuns(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newModel(t, rand.New(rand.NewPCG(seed, 0)), []int64{modelSize, 0}[seed%2])
			disk := spooltest.NewDisk()
			m.attach(disk)
			for n := range 300 {
				if m.step(n); m.rng.IntN(25) > 0 {
					continue
				}
				if m.rng.IntN(3) == 0 {
					must(t, m.s.Close())
				}
				survivor, p := m.cut(disk, m.rng.IntN(101), seed)
				must(t, m.s.Close())
				disk = survivor
				m.attach(disk)
				m.check(m.s, p)
			}
			for _, name := range modelReaders {
				for r := m.s.Reader(name); r.Stats().Backlog+r.Stats().UrgentBacklog > 0; {
					m.deliver(name, 0)
					m.deliverUrgent(name)
				}
				gaps := m.brokers[name].gaps
				if m.size == 0 && slices.ContainsFunc(gaps, func(g spool.Gap) bool { return g.Cause != spool.CauseRejected }) {
					t.Fatalf("gaps without a cause for them: %+v", gaps)
				}
			}
			_, p := m.cut(disk, 0, 0)
			m.check(m.s, p)
		})
	}
}
