package spool_test

import (
	"flag"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
)

var keep = flag.Duration("keep", 5*time.Minute, "how far the benchmarks' reader can go back")

var backlogValues = flag.Int("backlog", 4_000_000, "how many values BenchmarkOpen holds")

// plant makes notifications of 1,000 values: six in ten are noisy numbers, two
// counters, one a Boolean and one a string.
type plant struct {
	s       *spool.Spool
	ids     []spool.TopicID
	numbers [][]byte
	entries []spool.Entry
	made    int
}

func newPlant(s *spool.Spool, topics int) *plant {
	p, rng := &plant{s: s, ids: register(s, topics), entries: make([]spool.Entry, 1000)}, rand.New(rand.NewPCG(1, 2))
	for range 9973 {
		p.numbers = append(p.numbers, strconv.AppendFloat(nil, 20+rng.NormFloat64(), 'g', -1, 64))
	}
	return p
}

func (p *plant) notify(b *testing.B) {
	for i := range p.entries {
		e, tick := &p.entries[i], p.made/len(p.ids)
		e.Topic, e.Time = p.ids[p.made%len(p.ids)], start+int64(tick)*100+int64(i/200)
		switch i % 10 {
		case 0:
			e.Data = strconv.AppendBool(e.Data[:0], tick%2 == 0)
		case 1:
			e.Data = append(e.Data[:0], []string{`"running"`, `"idle"`, `"tool change"`}[(tick+i)%3]...)
		case 2, 3:
			e.Data = strconv.AppendInt(e.Data[:0], int64(123456+tick*i), 10)
		default:
			e.Data = p.numbers[p.made%len(p.numbers)]
		}
		p.made++
	}
	_, err := p.s.Append(b.Context(), spool.Commit{Entries: p.entries, Cursor: spool.Cursor{Name: "line1", Data: []byte(strconv.Itoa(p.made))}})
	must(b, err)
}

func forward(b *testing.B, s *spool.Spool) {
	r := mainReader(s)
	values, err := r.Next(b.Context(), 10_000)
	must(b, err)
	r.Heard(nil)
	must(b, r.Confirm(b.Context(), spool.Confirmation{Count: len(values)}))
}

func openReal(b *testing.B, path string) *spool.Spool {
	s, err := spool.Open(spool.Options{Dir: path, Keep: *keep})
	must(b, err)
	b.Cleanup(func() { must(b, s.Close()) })
	return s
}

// In these benchmarks one operation is one value. Run them with -cpu 1 on a
// tmpfs, so that their time is that of the processor.

func BenchmarkSteady(b *testing.B) {
	for _, topics := range []int{1000, 50_000} {
		b.Run(strconv.Itoa(topics), func(b *testing.B) {
			p := newPlant(openReal(b, b.TempDir()), topics)
			b.ReportAllocs()
			for b.ResetTimer(); p.made < b.N; {
				p.notify(b)
				forward(b, p.s)
			}
		})
	}
}

func BenchmarkFill(b *testing.B) {
	p := newPlant(openReal(b, b.TempDir()), 1000)
	b.ReportAllocs()
	for b.ResetTimer(); p.made < b.N; {
		p.notify(b)
	}
	b.ReportMetric(float64(p.s.Stats().Bytes)/float64(p.made), "held-B/op")
}

func BenchmarkDrain(b *testing.B) {
	p := newPlant(openReal(b, b.TempDir()), 1000)
	for p.made < b.N {
		p.notify(b)
	}
	b.ReportAllocs()
	for b.ResetTimer(); p.s.Stats().Backlog > 0; {
		forward(b, p.s)
	}
}

// BenchmarkWritten counts the bytes written with and without a backlog, which
// drains while intake goes on.
func BenchmarkWritten(b *testing.B) {
	for name, outage := range map[string]float64{"steady": 0, "backlog": 0.9} {
		b.Run(name, func(b *testing.B) {
			disk := spooltest.NewDisk()
			p := newPlant(open(b, disk, 0), 1000)
			for p.made < b.N {
				if p.notify(b); float64(p.made) > outage*float64(b.N) {
					forward(b, p.s)
				}
			}
			must(b, p.s.Close())
			b.ReportMetric(float64(disk.Written())/float64(p.made), "written-B/op")
		})
	}
}

// BenchmarkOpen times a start with a backlog, up to its first commit.
func BenchmarkOpen(b *testing.B) {
	path := b.TempDir()
	p := newPlant(openReal(b, path), 1000)
	for p.made < *backlogValues {
		p.notify(b)
	}
	held := p.s.Stats().Bytes
	for b.Loop() {
		must(b, p.s.Close())
		p.s = openReal(b, path)
		p.notify(b)
	}
	b.ReportMetric(float64(held)/(1<<20), "held-MiB")
}
