package spool_test

import (
	"fmt"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
)

const keep5 = 5 * time.Minute

func openKeeping(t *testing.T, disk *spooltest.Disk, maxSize int64) *spool.Spool {
	t.Helper()
	s, err := spool.Open(spool.Options{Dir: dir, Disk: disk, MaxSize: maxSize, Keep: keep5})
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// deliverFor stores and confirms a value and a record each second, timed by the clock.
func deliverFor(t *testing.T, s *spool.Spool, d time.Duration, size int) {
	t.Helper()
	id := s.Register(topicOf(0))
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second) {
		now := time.Now().UnixMilli()
		c := one(id, now, fmt.Sprintf("%*d", size, now))
		c.Cursor = spool.Cursor{Name: "line0", Complete: spool.Span{From: 1, Until: now}}
		c.Messages = []spool.Message{{Topic: "record", Key: fmt.Sprint(now)}}
		commit(t, s, c)
		mainReader(s).Heard([]byte(fmt.Sprint(now)))
		drain(t, s)
		drainUrgent(t, s)
	}
}

func TestAReaderGoesBackFiveMinutesAfterAnyOutageAndARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := spooltest.NewDisk()
		s := openKeeping(t, disk, 0)
		deliverFor(t, s, 8*time.Minute, 1)
		commit(t, s, overflow(1, 2))
		sent, _ := drainUrgent(t, s)
		since, state := time.Now().Add(-4*time.Minute).UnixMilli(), mainReader(s).State()
		time.Sleep(48 * time.Hour)
		mainReader(s).Heard(nil)
		time.Sleep(time.Minute)

		s = openKeeping(t, disk.PowerCut(), 0)
		r := mainReader(s)
		equal(t, "the destination's state", string(r.State()), string(state))
		must(t, r.Resend(t.Context(), spool.Resend{Lost: true, Since: since}))
		equal(t, "complete", r.Complete("line0"), spool.Span{})
		gaps, messages := drainUrgent(t, s)
		values := drain(t, s)
		if early := since - values[0].Time; early < 0 || early > 21_000 || len(values) != 240+int(early/1000) || len(messages) != len(values) {
			t.Fatalf("%d values and %d records, from %d ms before what was lost", len(values), len(messages), early)
		}
		equal(t, "the gap comes again, and no other", reflect.DeepEqual(gaps, sent), true)
		equal(t, "complete", r.Complete("line0").Until, values[len(values)-1].Time)
	})
}

func TestWhatABrokerLostAndTheSpoolNoLongerHasIsAGap(t *testing.T) {
	for name, c := range map[string]struct {
		maxSize int64
		size    int
		lost    time.Duration
	}{
		"it is too old":      {lost: 9 * time.Minute, size: 1},
		"there was no room":  {lost: 3 * time.Minute, size: 4 << 10, maxSize: 256 << 10},
		"it has lost it all": {lost: time.Hour, size: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				s, began := openKeeping(t, spooltest.NewDisk(), c.maxSize), time.Now().UnixMilli()
				deliverFor(t, s, 15*time.Minute, c.size)
				equal(t, "evicted", s.Stats().Evicted, 0)
				since := max(time.Now().Add(-c.lost).UnixMilli(), began)
				must(t, mainReader(s).Resend(t.Context(), spool.Resend{Lost: true, Since: since}))
				gaps, messages := drainUrgent(t, s)
				again := time.Now().UnixMilli()
				if values := drain(t, s); len(values) > 0 {
					again = max(values[0].Time, again-int64(len(messages))*1000)
				}
				equal(t, "gaps", len(gaps) == 1 && gaps[0].Cause == spool.CauseBrokerLost, true)
				if g := gaps[0]; g.From > since || g.From < since-120_000 || g.Until < again-1000 || g.Until > again+21_000 {
					t.Fatalf("lost since %d, sent again from %d: %+v", since, again, g)
				}
				equal(t, "the current value", len(drainCopies(mainReader(s))) > 0 || again < time.Now().UnixMilli(), true)
			})
		})
	}
}

func TestWhatIsKeptForGoingBackIsFreedWhileTheBrokerAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := spooltest.NewDisk()
		s := openKeeping(t, disk, 0)
		fill(t, s, register(s, 100), 0, 150, 1000)
		room := s.Stats().RoomBytes
		drain(t, s)
		time.Sleep(time.Hour)
		equal(t, "kept", s.Stats().Bytes > 12*mebibyte, true)
		equal(t, "but counted as room", s.Stats().RoomBytes > room+8*mebibyte, true)
		heartbeats := func() {
			for range 14 {
				mainReader(s).Heard(nil)
				time.Sleep(30 * time.Second)
			}
		}
		heartbeats()
		equal(t, "freed", s.Stats().Bytes < 8*mebibyte, true)
		written := disk.Written()
		heartbeats()
		equal(t, "written since", disk.Written(), written)
	})
}

func TestADoubtGoesBackWithoutAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openKeeping(t, spooltest.NewDisk(), 0)
		deliverFor(t, s, 7*time.Minute, 1)
		must(t, mainReader(s).Resend(t.Context(), spool.Resend{Doubted: true}))
		gaps, messages := drainUrgent(t, s)
		equal(t, "gaps, and five minutes of records", fmt.Sprint(len(gaps), len(messages) >= 300), "0 true")
	})
}
