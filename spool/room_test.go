package spool_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
)

const mebibyte = 1 << 20

func free(t *testing.T, disk *spooltest.Disk) int64 {
	t.Helper()
	usage, err := disk.GetDiskUsage(dir)
	must(t, err)
	return int64(usage.AvailBytes)
}

func TestTheOldestAreDeletedAtMaxSizeWithATrueGap(t *testing.T) { synctest.Test(t, overfill) }

func overfill(t *testing.T) {
	const ticks = 300
	disk := spooltest.NewDisk()
	s := open(t, disk, 16*mebibyte)
	ids := register(s, 100)
	fill(t, s, ids, 0, 1, 1000)
	_, out := next(t, s, 1)
	for tick := 1; tick < ticks; tick++ {
		fill(t, s, ids, tick, tick+1, 1000)
		synctest.Wait() // logs that wait for a flush take room, the more the slower the machine is
	}
	wait.Until(t, "the files fit", func() bool {
		size := 0
		for _, path := range files(disk, dbDir, "") {
			if info, err := disk.Stat(path); err == nil {
				size += int(info.Size())
			}
		}
		return size < 18*mebibyte
	})
	stats := s.Stats()
	if stats.Backlog < 7000 || stats.Backlog+stats.Evicted != ticks*100 || !strings.Contains(stats.Problem, "are deleted") {
		t.Fatalf("%+v", stats)
	}
	confirm(t, s, out)
	equal(t, "a late Confirm leaves the backlog", s.Stats().Backlog, stats.Backlog)

	s = open(t, disk.PowerCut(), 16*mebibyte)
	values := drain(t, s)
	equal(t, "values", int64(len(values)), stats.Backlog)
	gaps, _ := drainUrgent(t, s)
	equal(t, "gaps", len(gaps), 2)
	for n, g := range gaps {
		equal(t, "gap", fmt.Sprint(g), fmt.Sprint(spool.Gap{
			Location: topicOf(n).Location, Source: topicOf(n).Source, Cause: spool.CauseFull,
			From: start, Until: values[0].Time - 100, Values: stats.Evicted / 2, Time: g.Time, Epoch: g.Epoch, Count: 1,
		}))
	}
}

func TestADrainedBacklogGivesItsSpaceBack(t *testing.T) {
	s := open(t, spooltest.NewDisk(), 0)
	fill(t, s, register(s, 1000), 0, 150, 100)
	equal(t, "held", s.Stats().Bytes > 12*mebibyte, true)
	drain(t, s)
	wait.Until(t, "the space is free", func() bool { return s.Stats().Bytes < 8*mebibyte })
}

func TestTheSpoolStopsGrowingAtTheFloor(t *testing.T) {
	disk := spooltest.NewDisk()
	disk.SetCapacity(32 * mebibyte)
	s := open(t, disk, 0)
	fill(t, s, register(s, 100), 0, 400, 1000)
	if stats := s.Stats(); stats.Evicted == 0 || stats.Backlog < 10_000 || free(t, disk) < mebibyte {
		t.Fatalf("%d bytes free: %+v", free(t, disk), stats)
	}
}

func TestANearlyFullDiskCostsNoBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := spooltest.NewDisk()
		disk.SetCapacity(1024 * mebibyte)
		s := open(t, disk, 0)
		ids := register(s, 100)
		fill(t, s, ids, 0, 150, 1000)
		disk.Fill(free(t, disk) - 60*mebibyte)
		time.Sleep(time.Minute)
		fill(t, s, ids, 150, 170, 1000)
		if stats := s.Stats(); stats.Backlog < 10_000 || stats.Problem == "" {
			t.Fatalf("%+v", stats)
		}
	})
}

func TestAFullDiskHoldsIntakeBackAndHealsUnaided(t *testing.T) {
	disk := spooltest.NewDisk()
	disk.SetCapacity(1024 * mebibyte)
	s := open(t, disk, 0)
	ids := register(s, 10)
	fill(t, s, ids, 0, 10, 10)
	disk.Fill(1024 * mebibyte)
	done := make(chan struct{})
	go func() {
		defer close(done)
		fill(t, s, ids, 10, 11, 20_000) // more than the log has room for already
	}()
	wait.Until(t, "the problem shows", func() bool { return strings.Contains(s.Stats().Problem, "disk is full") })
	equal(t, "drained meanwhile", len(drain(t, s)), 100)
	equal(t, "cursor", string(s.Cursor("tick")), "9")
	disk.Fill(0)
	<-done
	must(t, s.Err())
	equal(t, "values after", len(drain(t, s)), 10)
	wait.Until(t, "the problem ends", func() bool { return s.Stats().Problem == "" })
}

func TestTheBallastLetsASpoolStartAndDrainOnAFullDisk(t *testing.T) {
	disk := spooltest.NewDisk()
	disk.SetCapacity(1024 * mebibyte)
	s := open(t, disk, 0)
	ids := register(s, 10)
	fill(t, s, ids, 0, 10, 10)
	must(t, s.Close())
	disk.Fill(free(t, disk))

	s = open(t, disk, 0)
	equal(t, "values", len(drain(t, s)), 100)
	commit(t, s, spool.Commit{Messages: []spool.Message{{Key: "a record still fits"}}})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := s.Append(ctx, one(ids[0], 1, "a value doesn't"))
	equal(t, "error", err, context.DeadlineExceeded)
	disk.Fill(0)
	commit(t, s, one(ids[0], 2, "now it does"))
	equal(t, "values", len(drain(t, s)), 1)
}

func TestCloseDoesNotWaitForAFullDisk(t *testing.T) {
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	fill(t, s, register(s, 1), 0, 1, 10)
	drain(t, s)
	disk.SetHook(func(operation, _ string) error { // On a file system that copies on write, overwriting takes room too.
		if operation == "write" {
			return syscall.ENOSPC
		}
		return nil
	})
	equal(t, "the final trim had no room", errors.Is(s.Close(), syscall.ENOSPC), true)
	disk.SetHook(nil)
	equal(t, "the value comes again", len(drain(t, open(t, disk, 0))), 1)
}

func TestAFailingDiskAcknowledgesNothingAndTheNextOpenWorks(t *testing.T) {
	for working := int64(0); working < 130; working += 3 {
		var (
			disk  = spooltest.NewDisk()
			done  atomic.Int64
			acked int
		)
		disk.SetHook(func(operation, _ string) error {
			if (operation == "write" || operation == "sync" || operation == "create") && done.Add(1) > working {
				return syscall.EIO
			}
			return nil
		})
		s, err := spool.Open(spool.Options{Dir: dir, Disk: disk})
		for err == nil {
			if _, err = s.Append(patient(t), one(s.Register(topicOf(0)), int64(acked), strings.Repeat("x", 30<<10))); err == nil {
				acked++
			}
		}
		equal(t, "the error names the cause", errors.Is(err, syscall.EIO), true)
		if s != nil {
			<-s.Failed()
			equal(t, "Err and Close", errors.Is(s.Err(), syscall.EIO) && errors.Is(s.Close(), syscall.EIO), true)
		}
		disk.SetHook(nil)
		for _, after := range []*spooltest.Disk{disk.PowerCut(), disk} {
			s = open(t, after, 0)
			if got := len(drain(t, s)); got < acked || got > acked+1 || s.Stats().UrgentBacklog > 0 {
				t.Fatalf("after %d operations: %d values of %d acknowledged; %+v", working, got, acked, s.RecentGaps())
			}
			must(t, s.Close())
		}
	}
}

func TestEverythingAtOnceKeepsEachTopicInOrder(t *testing.T) {
	const sources, ticks = 4, 150
	s := open(t, spooltest.NewDisk(), mebibyte)
	ids := register(s, sources*10)
	var group sync.WaitGroup
	for n := range sources {
		group.Go(func() { fill(t, s, ids[n*10:][:10], 0, ticks, 1000) })
	}
	group.Go(func() {
		for s.Stats().Stored < sources*ticks*10 {
			export(t, s)
		}
	})
	last, got, announced := map[spool.TopicID]uint64{}, 0, 0
	for stats := s.Stats(); stats.Stored < sources*ticks*10 || stats.Backlog+stats.UrgentBacklog > 0; stats = s.Stats() {
		gaps, _ := drainUrgent(t, s)
		for _, g := range gaps {
			announced += int(g.Values)
		}
		if s.Stats().Backlog == 0 {
			time.Sleep(time.Millisecond)
			continue
		}
		values, span := next(t, s, 10)
		for _, v := range values {
			equal(t, "count "+strconv.FormatUint(v.Count, 10)+" rises", v.Count > last[v.Topic], true)
			last[v.Topic], got = v.Count, got+1
		}
		confirm(t, s, span)
	}
	group.Wait()
	equal(t, "delivered or announced", got+announced >= sources*ticks*10, true)
	equal(t, "counted once", s.Stats().Confirmed+s.Stats().Evicted, sources*ticks*10)
}

// A crash would bring the evicted values back, behind newer ones already sent.
func TestTheReaderWaitsUntilAnEvictionIsSynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := spooltest.NewDisk()
		s := open(t, disk, 64<<10)
		ids := register(s, 40)
		fill(t, s, ids, 0, 1, 1000)
		fill(t, s, ids, 1, 3, 500)
		fill(t, s, ids[:1], 3, 4, 200<<10)
		evicted := s.Stats().Evicted
		release := disk.HoldSync()
		defer release()
		go fill(t, s, ids, 4, 5, 10)
		synctest.Wait()
		equal(t, "evicting", s.Stats().Evicted > evicted && s.Stats().Backlog > 0, true)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := mainReader(s).Next(ctx, 1)
		equal(t, "Next", err, context.DeadlineExceeded)
		release()
		synctest.Wait()
	})
}

// A sync that changes a file's size also commits the file system's journal, which wears flash out.
func TestSmallCommitsRarelyChangeTheSizeOfANewLog(t *testing.T) {
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	ids, sizes := register(s, 10), map[int]bool{}
	for tick := range 200 {
		fill(t, s, ids, tick, tick+1, 10)
		sizes[len(readFile(t, disk, newest(disk, ".log")))] = true
	}
	equal(t, "sizes", len(sizes), 1)
}
