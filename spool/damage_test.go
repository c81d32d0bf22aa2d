package spool_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
)

const (
	damageTopics = 50
	tableTicks   = 60 // these are in a table,
	damageTicks  = 90 // and the rest in the write-ahead log
	damageValues = damageTopics * damageTicks
)

// victim returns the disk of a killed process with a backlog.
func victim(t *testing.T) *spooltest.Disk {
	t.Helper()
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	fill(t, s, register(s, damageTopics), 0, tableTicks, 20)
	must(t, s.Close())
	s = open(t, disk, 0)
	fill(t, s, register(s, damageTopics), tableTicks, damageTicks, 20)
	return disk.TornPowerCut(100, 0)
}

func newest(disk *spooltest.Disk, part string) string {
	paths := slices.DeleteFunc(files(disk, dbDir, part), func(path string) bool { return strings.Contains(path, "marker") })
	return paths[len(paths)-1]
}

// logEnd returns where a log's chunks end, and the zeros that were written ahead of them begin.
func logEnd(data []byte) (end int) {
	const header, block = 19, 32 << 10
	for at := 0; at+header <= len(data) && data[at+6] != 0; {
		end = at + header + int(data[at+4]) + int(data[at+5])<<8
		if at = end; block-at%block < header {
			at += block - at%block
		}
	}
	return end
}

// table returns the largest table that does, or doesn't, hold the topics.
func table(t *testing.T, disk *spooltest.Disk, topics bool) (path string, size int) {
	t.Helper()
	for _, candidate := range files(disk, dbDir, ".sst") {
		if data := readFile(t, disk, candidate); len(data) > size && bytes.Contains(data, []byte("plant.line")) == topics {
			path, size = candidate, len(data)
		}
	}
	return path, size
}

// survivors counts the victim's values, and demands a gap for each of the rest.
// The spool must also go on working, and announce nothing twice.
func survivors(t *testing.T, disk *spooltest.Disk, s *spool.Spool) (count int, gaps []spool.Gap) {
	t.Helper()
	commit(t, s, one(s.Register(topicOf(damageTopics)), start, "new"))
	type key struct {
		name string
		ms   int64
	}
	have := map[key]bool{}
	for _, v := range drain(t, s) {
		have[key{s.Topic(v.Topic).Name, v.Time}] = true
	}
	equal(t, "the new value arrives", have[key{topicOf(damageTopics).Name, start}], true)
	gaps, _ = drainUrgent(t, s)
	for n := range damageValues {
		topic, ms := topicOf(n%damageTopics), start+int64(n/damageTopics)*100
		if !have[key{topic.Name, ms}] && !covered(gaps, topic.Source, ms) {
			t.Fatalf("%s at %d is lost, and no gap says so: %+v", topic.Name, ms, gaps)
		}
	}
	for _, g := range gaps {
		equal(t, "cause", g.Cause, spool.CauseDamaged)
	}
	must(t, s.Close())
	s = open(t, disk, 0)
	equal(t, "left to send after a restart", s.Stats().Backlog+s.Stats().UrgentBacklog, 0)
	must(t, s.Close())
	return len(have) - 1, gaps
}

func keptAside(t *testing.T, disk *spooltest.Disk, damaged []byte) {
	t.Helper()
	kept := slices.ContainsFunc(files(disk, dir+"/damaged", "."), func(path string) bool {
		return bytes.Equal(readFile(t, disk, path), damaged)
	})
	equal(t, "the damaged file is kept", kept, true)
}

func TestAFlippedBitInTheNewestLogCostsOneCommitAndIsAnnounced(t *testing.T) {
	original := victim(t)
	path := newest(original, ".log")
	size := logEnd(readFile(t, original, path))
	for _, offset := range []int{0, 4, 6, 7, 100, size / 3, 32 << 10, 32<<10 + 8, size - 3000, size - 1} {
		t.Run(fmt.Sprint("at ", offset), func(t *testing.T) {
			disk := original.PowerCut()
			damaged := flip(t, disk, path, offset)
			count, gaps := survivors(t, disk, open(t, disk, 0))
			equal(t, "survivors", count, damageValues-damageTopics)
			equal(t, "gaps, one a source", len(gaps), 2)
			keptAside(t, disk, damaged)
		})
	}
}

func TestALogThatLostSyncedCommitsAtItsEndIsAnnounced(t *testing.T) {
	disk := victim(t)
	path := newest(disk, ".log")
	size := logEnd(readFile(t, disk, path))
	overwrite(t, disk, path, size/2, make([]byte, size-size/2))
	count, _ := survivors(t, disk, open(t, disk, 0))
	if count <= tableTicks*damageTopics || count >= damageValues {
		t.Fatalf("%d values survived", count)
	}
}

func TestATornLastWriteIsNoLoss(t *testing.T) {
	disk := victim(t)
	path := newest(disk, ".log")
	data := readFile(t, disk, path)
	overwrite(t, disk, path, logEnd(data), data[:700]) // the start of a record
	count, gaps := survivors(t, disk, open(t, disk, 0))
	equal(t, "survivors", count, damageValues)
	equal(t, "gaps", len(gaps), 0)
	equal(t, "files aside", len(files(disk, dir, "damaged")), 0)
}

func TestAFlippedBitInATableCostsOneBlockAndIsAnnounced(t *testing.T) {
	for _, running := range []bool{false, true} {
		t.Run(fmt.Sprint("while running: ", running), func(t *testing.T) {
			disk := victim(t)
			if running { // with a checkpoint, Open doesn't read the log
				s := open(t, disk, 0)
				commit(t, s, one(s.Register(topicOf(0)), start-1, strings.Repeat("x", 2<<20)))
				_, span := next(t, s, 1)
				must(t, s.Close())
				equal(t, "span", span, damageTopics)
			}
			path, size := table(t, disk, false)
			var s *spool.Spool
			if running {
				s = open(t, disk, 0)
			}
			damaged := flip(t, disk, path, size/2)
			if !running {
				s = open(t, disk, 0)
			}
			count, gaps := survivors(t, disk, s)
			if count < damageValues-600 || count >= damageValues || len(gaps) != 2 {
				t.Fatalf("%d of %d values survived, with gaps %+v", count, damageValues, gaps)
			}
			keptAside(t, disk, damaged)
		})
	}
}

func TestDamageThatACompactionMeetsIsRepairedFromMemory(t *testing.T) {
	disk := victim(t)
	s := open(t, disk, 0)
	n := 100
	grow := func() { // by a topic and half a memtable
		commit(t, s, one(s.Register(topicOf(n)), start, strings.Repeat("x", 900<<10)))
		n++
	}
	// Tables that Open has read may be cached, so the damage must reach newer ones too.
	for before := len(files(disk, dbDir, ".sst")); len(files(disk, dbDir, ".sst")) < before+6; {
		grow()
	}
	for _, path := range files(disk, dbDir, ".sst") {
		if size := len(readFile(t, disk, path)); size < 10<<10 { // marks and topics
			overwrite(t, disk, path, 0, make([]byte, size))
		}
	}
	for len(s.RecentGaps()) == 0 {
		equal(t, "found in time", n < 400, true)
		grow()
	}
	must(t, s.Close())
	s = open(t, disk, 0)
	equal(t, "the first topic", s.Topic(1), topicOf(0))
	values, _ := next(t, s, damageValues)
	equal(t, "values", len(values), damageValues)
}

func TestABadSectorIsDamageAndNotAFailure(t *testing.T) {
	disk := victim(t)
	path, _ := table(t, disk, false)
	var (
		mu       sync.Mutex
		replaced bool
	)
	disk.SetHook(func(operation, at string) error {
		mu.Lock()
		defer mu.Unlock()
		replaced = replaced || operation == "rename" && at == path
		if operation == "read" && at == path && !replaced {
			return syscall.EIO
		}
		return nil
	})
	count, _ := survivors(t, disk, open(t, disk, 0))
	if count == 0 || count == damageValues {
		t.Fatalf("%d values survived", count)
	}
}

func TestADamagedManifestLosesNothing(t *testing.T) {
	original := victim(t)
	path := newest(original, "MANIFEST-")
	size := len(readFile(t, original, path))
	for _, offset := range []int{0, 20, size / 2, size - 1} {
		disk := original.PowerCut()
		flip(t, disk, path, offset)
		s := open(t, disk, 0)
		equal(t, "cursor", string(s.Cursor("tick")), fmt.Sprint(damageTicks-1))
		count, gaps := survivors(t, disk, s)
		equal(t, "survivors", count, damageValues)
		equal(t, "gaps", len(gaps), 0)
		equal(t, "folders aside", len(files(disk, dir+"/damaged", "db")), 1)
	}
}

func TestValuesWithoutTheirTopicsAreKeptAndAnnouncedForEverySource(t *testing.T) {
	disk := victim(t)
	path, size := table(t, disk, true)
	overwrite(t, disk, path, 0, make([]byte, size))
	count, gaps := survivors(t, disk, open(t, disk, 0))
	equal(t, "survivors", count, 0)
	equal(t, "source", gaps[0].Source, "")
	lines := 0
	for _, e := range export(t, open(t, disk, 0)) {
		lines += bytes.Count(e.Unreadable, []byte("\n"))
	}
	equal(t, "values kept aside", lines, damageValues)
}

func TestAnyFileCanBeDamagedOrMissing(t *testing.T) {
	original := victim(t)
	for _, path := range slices.Concat(files(original, dbDir, ""), []string{dir + "/witness", dir + "/format-2"}) {
		size := len(readFile(t, original, path))
		for _, offset := range []int{-1, 0, size / 2, size - 300, size - 50, size - 10, size - 1} {
			if offset >= size || offset < -1 {
				continue
			}
			t.Run(fmt.Sprint(path, " at ", offset), func(t *testing.T) {
				disk := original.PowerCut()
				if offset < 0 {
					must(t, disk.Remove(path))
				} else {
					flip(t, disk, path, offset)
				}
				survivors(t, disk, open(t, disk, 0))
			})
		}
	}
}

func TestATableThatVanishesWithTheManifestIsAnnounced(t *testing.T) {
	disk := victim(t)
	path, _ := table(t, disk, false)
	must(t, disk.Remove(path))
	flip(t, disk, newest(disk, "MANIFEST-"), 20)
	count, _ := survivors(t, disk, open(t, disk, 0))
	if count == damageValues {
		t.Fatal("nothing was lost")
	}
}

func TestAPowerCutWhileRepairingLosesNoMoreAndStillAnnounces(t *testing.T) {
	for _, part := range []string{".log", "MANIFEST-", ".sst"} {
		t.Run(part, func(t *testing.T) {
			disk := victim(t)
			path := newest(disk, part)
			if part == ".sst" {
				path, _ = table(t, disk, false)
			}
			size := len(readFile(t, disk, path))
			if part == ".log" {
				size = logEnd(readFile(t, disk, path))
			}
			flip(t, disk, path, size/2)
			var (
				mu   sync.Mutex
				cuts []*spooltest.Disk
			)
			disk.SetHook(func(operation, _ string) error {
				if operation == "sync" {
					mu.Lock()
					defer mu.Unlock()
					cuts = append(cuts, disk.TornPowerCut(len(cuts)%2*50, uint64(len(cuts))))
				}
				return nil
			})
			s := open(t, disk, 0)
			export(t, s)
			disk.SetHook(nil)
			want, _ := survivors(t, disk, s)
			for _, cut := range cuts {
				count, _ := survivors(t, cut, open(t, cut, 0))
				equal(t, "survivors", count, want)
			}
		})
	}
}
