package spool_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"pgregory.net/rapid"

	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
)

func TestAnyValueComesBackAsItWent(t *testing.T) {
	s := open(t, spooltest.NewDisk(), 0)
	id := s.Register(topicOf(0))
	rapid.Check(t, func(r *rapid.T) {
		ms := rapid.Int64Range(math.MinInt64/2, math.MaxInt64/2).Draw(r, "time")
		data := rapid.OneOf(rapid.String(), rapid.StringMatching(`[0-9.eE+\- ]{0,9}`)).Draw(r, "data")
		e := spool.Entry{Topic: id, Time: ms, Original: ms - rapid.Int64Range(-2, 2).Draw(r, "shift"), Data: []byte(data), Late: rapid.Bool().Draw(r, "late")}
		commit(t, s, spool.Commit{Entries: []spool.Entry{e}})
		got := drain(t, s)
		if len(got) != 1 || got[0].Time != ms || got[0].Original != cmp.Or(e.Original, ms) || got[0].Late != e.Late || string(got[0].Data) != data {
			r.Fatalf("got %+v", got)
		}
	})
}

func TestABacklogKeepsItsHeadersEpochAndOrder(t *testing.T) {
	disk := spooltest.NewDisk()
	s, changed := open(t, disk, 0), topicOf(0)
	changed.Unit = "K"
	old := s.Register(topicOf(0))
	commit(t, s, one(old, 1, "a"))
	must(t, s.Close())

	s = open(t, disk, 0)
	equal(t, "the id of a known topic", s.Register(topicOf(0)), old)
	id := s.Register(changed)
	commit(t, s, spool.Commit{Entries: []spool.Entry{{Topic: id, Time: 2}, {Topic: old, Time: 3}}})
	got := drain(t, s)
	equal(t, "values", len(got), 3)
	for i, want := range []spool.Topic{topicOf(0), changed, topicOf(0)} {
		equal(t, "topic", s.Topic(got[i].Topic), want)
		equal(t, "count", got[i].Count, uint64(i+1))
	}
	equal(t, "an epoch a start", got[0].Epoch != got[1].Epoch && got[1].Epoch == got[2].Epoch, true)
}

func TestNothingIsAcknowledgedOrShownBeforeItsSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := spooltest.NewDisk()
		s := open(t, disk, 0)
		id := s.Register(topicOf(0))
		commit(t, s, one(id, 1, "synced"))
		release := disk.HoldSync()
		defer release()
		c := one(id, 2, "unsynced")
		c.Cursor, c.Messages, c.State = spool.Cursor{Name: "c", Data: []byte("2")}, []spool.Message{{Key: "k"}}, map[string][]byte{"k": {1}}
		returned := make(chan error, 4)
		for _, call := range []func() error{
			func() error { _, err := s.Append(t.Context(), c); return err },
			func() error { _, err := s.Append(t.Context(), spool.Commit{Cursor: c.Cursor}); return err }, // one that changes nothing must wait, too
			func() error { return mainReader(s).WaitUrgent(t.Context()) },
			func() error { _, err := s.State("k"); return err },
		} {
			go func() { returned <- call() }()
			synctest.Wait()
		}
		time.Sleep(time.Second)
		equal(t, "calls that returned", len(returned), 0)
		equal(t, "values shown", len(drain(t, s)), 1)
		equal(t, "cursor", string(s.Cursor("c")), "")
		equal(t, "stalled", s.Stats().Stalled, time.Second)
		release()
		for range cap(returned) {
			must(t, <-returned)
		}
		equal(t, "values shown", len(drain(t, s)), 1)
		equal(t, "cursor", string(s.Cursor("c")), "2")
	})
}

func TestTenSourcesKeepUpOnASlowCard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := spooltest.NewDisk()
		s := open(t, disk, 0)
		ids := register(s, 1000)
		disk.SetSyncDelay(20 * time.Millisecond)
		began := time.Now()
		var sources sync.WaitGroup
		for n := range 10 {
			sources.Go(func() { fill(t, s, ids[n*100:][:100], 0, 10, 8) })
		}
		sources.Wait()
		if took, stats := time.Since(began), s.Stats(); took > time.Second || stats.Stored != 10_000 || stats.Syncs > 30 {
			t.Fatalf("a second's values took %v: %+v", took, stats)
		}
		disk.SetSyncDelay(0)
	})
}

func TestAnIdleSpoolTrimsOnceAndThenWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := spooltest.NewDisk()
		s := open(t, disk, 0)
		c := one(s.Register(topicOf(0)), 1, "a")
		c.Cursor = spool.Cursor{Name: "c", Data: []byte("1")}
		commit(t, s, c)
		time.Sleep(time.Minute)
		equal(t, "age", s.Stats().OldestAge, time.Minute)
		drain(t, s)
		time.Sleep(time.Minute)
		written := disk.Written()
		commit(t, s, spool.Commit{Cursor: c.Cursor})
		time.Sleep(time.Hour)
		equal(t, "bytes written", disk.Written(), written)

		s = open(t, disk.PowerCut(), 0)
		equal(t, "backlog", s.Stats().Backlog, 0)
		equal(t, "cursor", string(s.Cursor("c")), "1")
	})
}

func TestAClockThatJumpsBackChangesNeitherOrderNorGapKeys(t *testing.T) {
	var (
		disk = spooltest.NewDisk()
		last int64
	)
	for _, today := range []time.Duration{1000 * time.Hour, 0} { // each bubble starts in 2000
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(today)
			s := open(t, disk, 0)
			c := one(s.Register(topicOf(0)), start+last, fmt.Sprint(today))
			c.Gaps = []spool.Gap{{Source: "s", Cause: "message_lost"}}
			commit(t, s, c)
			gaps, _ := drainUrgent(t, s)
			if gaps[0].Time <= last || s.Stats().OldestAge < 0 {
				t.Fatalf("a gap at %d follows one at %d; %+v", gaps[0].Time, last, s.Stats())
			}
			last = gaps[0].Time
		})
	}
	got := drain(t, open(t, disk, 0))
	equal(t, "order", string(got[0].Data)+" "+string(got[1].Data), "1000h0m0s 0s")
}

func TestNextGivesTheSameUntilConfirmed(t *testing.T) {
	s := open(t, spooltest.NewDisk(), 0)
	ids := register(s, 10)
	fill(t, s, ids, 0, 3, 5)
	first, _ := next(t, s, 15)
	fill(t, s, ids, 3, 4, 5)
	again, span := next(t, s, 100)
	equal(t, "whole batches", len(first), 20)
	equal(t, "the same", reflect.DeepEqual(first, again), true)
	equal(t, "a rejection out of range is refused", mainReader(s).Confirm(t.Context(), spool.Confirmation{Count: span, Rejected: []spool.Rejection{{Index: 20}}}) != nil, true)
	confirm(t, s, span)
	equal(t, "a second Confirm is refused", mainReader(s).Confirm(t.Context(), spool.Confirmation{Count: span}) != nil, true)
	equal(t, "the rest", len(drain(t, s)), 20)
}

func TestCursorsAndStateCanBeForgotten(t *testing.T) {
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	state := map[string][]byte{"a/1": {1}, "a/2": {}, "a/3": {3}, "a0": {4}, "\xff": {5}}
	commit(t, s, spool.Commit{Cursor: spool.Cursor{Name: "c", Data: []byte("1")}, State: state})
	must(t, s.Close())
	s = open(t, disk, 0)
	equal(t, "cursor", string(s.Cursor("c")), "1")
	commit(t, s, spool.Commit{Cursor: spool.Cursor{Name: "c"}, State: map[string][]byte{"a/3": nil}})
	s = open(t, disk.PowerCut(), 0)
	equal(t, "cursor forgotten", s.Cursor("c") == nil, true)
	for prefix, want := range map[string]string{"a/": "a/1[1] a/2[] ", "\xff": "\xff[5] ", "b": ""} {
		got := ""
		must(t, s.EachState(prefix, func(key string, value []byte) error {
			got += fmt.Sprintf("%s%v ", key, value)
			return nil
		}))
		equal(t, "state", got, want)
	}
}

func TestAnUnregisteredTopicRefusesTheWholeCommit(t *testing.T) {
	s := open(t, spooltest.NewDisk(), 0)
	c := one(s.Register(topicOf(0)), 1, "a")
	c.Entries = append(c.Entries, spool.Entry{Topic: math.MaxUint32})
	_, err := s.Append(t.Context(), c)
	equal(t, "refused", err != nil && strings.Contains(err.Error(), "not registered"), true)
	equal(t, "backlog", s.Stats().Backlog, 0)
}

func TestCloseEndsThoseWhoWait(t *testing.T) {
	s := open(t, spooltest.NewDisk(), 0)
	ended := make(chan error)
	go func() { _, err := mainReader(s).Next(context.Background(), 1); ended <- err }()
	must(t, s.Close())
	equal(t, "Next", <-ended, spool.ErrClosed)
	_, err := s.Append(t.Context(), spool.Commit{})
	equal(t, "Append", err, spool.ErrClosed)
}

func TestASecondOpenerIsRefusedAndTheFirstUnharmed(t *testing.T) {
	options := spool.Options{Dir: filepath.Join(t.TempDir(), "data", "spool")}
	s, err := spool.Open(options)
	must(t, err)
	_, err = spool.Open(options)
	equal(t, "locked", errors.Is(err, spool.ErrLocked), true)
	commit(t, s, one(s.Register(topicOf(0)), 1, "a"))
	must(t, s.Close())

	s, err = spool.Open(options)
	must(t, err)
	equal(t, "values", len(drain(t, s)), 1)
	must(t, s.Close())
	must(t, filepath.WalkDir(options.Dir, func(path string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, err := entry.Info()
		must(t, err)
		equal(t, "what others may do with "+path, info.Mode().Perm()&0o077, 0)
		return nil
	}))
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	disk := spooltest.NewDisk()
	must(t, open(t, disk, 0).Close())
	f, err := disk.Create(dir+"/format-3", vfs.WriteCategoryUnspecified)
	must(t, err)
	must(t, f.Close())
	written := disk.Written()
	_, err = spool.Open(spool.Options{Dir: dir, Disk: disk})
	if err == nil || !strings.Contains(err.Error(), "format 3") || !strings.Contains(err.Error(), "newer uabridge") {
		t.Fatalf("got %v", err)
	}
	equal(t, "bytes written", disk.Written(), written)
}

func TestProbeLeavesNothingBehind(t *testing.T) {
	parent := t.TempDir()
	syncTime, free, err := spool.Probe(filepath.Join(parent, "not", "there"))
	must(t, err)
	equal(t, "measured", syncTime > 0 && free > 0, true)
	left, err := os.ReadDir(parent)
	must(t, err)
	equal(t, "files left", len(left), 0)
}

func TestACommitThatFitsAPageOfTheLogWritesOnlyOne(t *testing.T) {
	const page, commits = 4096, 20
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	ids := register(s, 90)
	end := func() int { return logEnd(readFile(t, disk, newest(disk, ".log"))) }
	fill(t, s, ids, 0, 3, 8)
	for tick := range commits {
		before := end()
		fill(t, s, ids, 3+tick, 4+tick, 8)
		equal(t, "the pages of a commit", (end()-1)/page-before/page+1, 1)
	}
}
