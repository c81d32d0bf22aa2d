package spool_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
)

const (
	dir   = "/data/spool"
	dbDir = dir + "/db"
	start = int64(1_700_000_000_000)
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// patient turns a hang into a failure.
func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func open(t testing.TB, disk *spooltest.Disk, maxSize int64) *spool.Spool {
	t.Helper()
	s, err := spool.Open(spool.Options{Dir: dir, Disk: disk, MaxSize: maxSize})
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func topicOf(n int) spool.Topic {
	source := fmt.Sprint("line", n%2)
	return spool.Topic{Location: "plant." + source, Source: source, Contract: "_raw", Name: fmt.Sprint("tag", n), Node: fmt.Sprint("i=", n)}
}

func register(s *spool.Spool, count int) []spool.TopicID {
	ids := make([]spool.TopicID, count)
	for n := range ids {
		ids[n] = s.Register(topicOf(n))
	}
	return ids
}

func commit(t testing.TB, s *spool.Spool, c spool.Commit) spool.Result {
	t.Helper()
	result, err := s.Append(patient(t), c)
	must(t, err)
	return result
}

func one(id spool.TopicID, ms int64, data string) spool.Commit {
	return spool.Commit{Entries: []spool.Entry{{Topic: id, Time: ms, Data: []byte(data)}}}
}

// noise is text that doesn't compress.
func noise(rng *rand.Rand, size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(' ' + rng.IntN(95))
	}
	return data
}

// fill appends a value of each topic for each tick in [from, to).
func fill(t testing.TB, s *spool.Spool, ids []spool.TopicID, from, to, size int) {
	t.Helper()
	rng := rand.New(rand.NewPCG(uint64(from), 0))
	for tick := from; tick < to; tick++ {
		c := spool.Commit{Cursor: spool.Cursor{Name: "tick", Data: []byte(strconv.Itoa(tick))}}
		for _, id := range ids {
			c.Entries = append(c.Entries, spool.Entry{Topic: id, Time: start + int64(tick)*100, Data: noise(rng, size)})
		}
		commit(t, s, c)
	}
}

func mainReader(s *spool.Spool) *spool.Reader { return s.Reader(spool.MainReader) }

func latestOf(s *spool.Spool, n int) (spool.Latest, bool) {
	return s.Latest(topicOf(n).Location, "_raw", topicOf(n).Name)
}

func nextOf(t testing.TB, r *spool.Reader, limit int) []spool.Stored {
	t.Helper()
	values, err := r.Next(patient(t), limit)
	must(t, err)
	values = slices.Clone(values)
	for i := range values {
		values[i].Data = slices.Clone(values[i].Data)
	}
	return values
}

func next(t testing.TB, s *spool.Spool, limit int) (values []spool.Stored, count int) {
	t.Helper()
	values = nextOf(t, mainReader(s), limit)
	return values, len(values)
}

func confirm(t testing.TB, s *spool.Spool, count int, rejected ...spool.Rejection) {
	t.Helper()
	must(t, mainReader(s).Confirm(patient(t), spool.Confirmation{Count: count, Rejected: rejected}))
}

func drain(t testing.TB, s *spool.Spool) []spool.Stored {
	t.Helper()
	return drainOf(t, mainReader(s))
}

func drainOf(t testing.TB, r *spool.Reader) (all []spool.Stored) {
	t.Helper()
	for r.Stats().Backlog > 0 {
		values := nextOf(t, r, 5000)
		must(t, r.Confirm(patient(t), spool.Confirmation{Count: len(values)}))
		all = append(all, values...)
	}
	return all
}

func confirmUrgent(t testing.TB, r *spool.Reader, u spool.Urgent, rejected ...spool.Rejection) {
	t.Helper()
	must(t, r.ConfirmUrgent(patient(t), spool.Confirmation{Count: len(u.Gaps) + len(u.Messages), Rejected: rejected}))
}

func drainUrgent(t testing.TB, s *spool.Spool) (gaps []spool.Gap, messages []spool.Message) {
	t.Helper()
	return drainUrgentOf(t, mainReader(s))
}

func drainUrgentOf(t testing.TB, r *spool.Reader) (gaps []spool.Gap, messages []spool.Message) {
	t.Helper()
	for r.Stats().UrgentBacklog > 0 {
		u, err := r.NextUrgent(patient(t))
		must(t, err)
		confirmUrgent(t, r, u)
		gaps, messages = append(gaps, u.Gaps...), append(messages, u.Messages...)
	}
	return gaps, messages
}

func export(t testing.TB, s *spool.Spool) (all []spool.Exported) {
	t.Helper()
	must(t, s.Export(func(e spool.Exported) error {
		all = append(all, e)
		return nil
	}))
	return all
}

func covered(gaps []spool.Gap, source string, ms int64) bool {
	return slices.ContainsFunc(gaps, func(g spool.Gap) bool {
		return (g.Source == source || g.Source == "") && g.From <= ms && ms <= g.Until
	})
}

// files returns the paths in a folder whose names contain part, sorted.
func files(disk *spooltest.Disk, folder, part string) (paths []string) {
	names, _ := disk.List(folder)
	for _, name := range names {
		if strings.Contains(name, part) {
			paths = append(paths, folder+"/"+name)
		}
	}
	slices.Sort(paths)
	return paths
}

func readFile(t testing.TB, disk *spooltest.Disk, path string) []byte {
	t.Helper()
	f, err := disk.Open(path)
	must(t, err)
	data, err := io.ReadAll(f)
	must(t, err)
	must(t, f.Close())
	return data
}

// overwrite changes a file in place, as decay does.
func overwrite(t testing.TB, disk *spooltest.Disk, path string, offset int, data []byte) {
	t.Helper()
	f, err := disk.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	must(t, err)
	_, err = f.WriteAt(data, int64(offset))
	must(t, err)
	must(t, f.Sync())
	must(t, f.Close())
}

// flip inverts one bit, and returns the damaged file.
func flip(t testing.TB, disk *spooltest.Disk, path string, offset int) []byte {
	t.Helper()
	data := readFile(t, disk, path)
	data[offset] ^= 1 << (offset % 8)
	overwrite(t, disk, path, offset, data[offset:offset+1])
	return data
}
