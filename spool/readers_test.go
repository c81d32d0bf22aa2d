package spool_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
)

func addReader(t *testing.T, s *spool.Spool) *spool.Reader {
	t.Helper()
	must(t, s.SetReaders(t.Context(), spool.MainReader, "other"))
	return s.Reader("other")
}

func texts(values []spool.Stored) string {
	var all []string
	for _, v := range values {
		all = append(all, string(v.Data))
	}
	return strings.Join(all, " ")
}

func drainCopies(r *spool.Reader) (all []spool.Stored) {
	for {
		copies := r.NextCopies(2, func(spool.Topic) bool { return true })
		if len(copies) == 0 {
			return all
		}
		r.ConfirmCopies(1)
		all = append(all, copies[0])
	}
}

func kindOf(kind spool.Kind) spool.Topic {
	topic := topicOf(100 + int(kind))
	topic.Kind = kind
	return topic
}

func TestAnEvictionIsAGapOnlyForTheReadersThatItPasses(t *testing.T) {
	s := open(t, spooltest.NewDisk(), mebibyte)
	other, ids, got := addReader(t, s), register(s, 10), 0
	for tick := range 100 {
		fill(t, s, ids, tick, tick+1, 2000)
		got += len(drain(t, s))
	}
	equal(t, "the main reader's values and gaps", fmt.Sprint(got, len(s.RecentGaps())), "1000 0")
	left := int64(len(drainOf(t, other)))
	gaps, _ := drainUrgentOf(t, other)
	equal(t, "the other's gaps", len(gaps), 2)
	equal(t, "its values, delivered or announced", left+gaps[0].Values+gaps[1].Values, 1000)
}

func TestADeadSecondReaderNeverStopsARecord(t *testing.T) {
	s := open(t, spooltest.NewDisk(), 0)
	s.SetMaxSize(16 * mebibyte)
	other := addReader(t, s)
	for range 50 {
		commit(t, s, spool.Commit{Messages: []spool.Message{{Source: "line0", Topic: "umh.v1.plant.line0._record.part", Payload: make([]byte, 100<<10)}}})
		drainUrgent(t, s)
	}
	commit(t, s, spool.Commit{})
	gaps, messages := drainUrgentOf(t, other)
	equal(t, "gap", fmt.Sprintln(len(gaps), gaps[0].Location, gaps[0].Cause, gaps[0].Tags), "1 plant.line0 spool_full [part]\n")
	equal(t, "delivered or announced", int64(len(messages))+gaps[0].Values, 50)
	equal(t, "the first that is left", int64(messages[0].Count), gaps[0].Values+1)
	equal(t, "the main reader's gaps", len(s.RecentGaps()), 0)
}

func TestANewBrokerIsToldOfNoSpanThatBeganAtTheOldOne(t *testing.T) {
	s := open(t, spooltest.NewDisk(), 0)
	id, r := register(s, 1)[0], mainReader(s)
	step := func(ms int64, complete spool.Span) {
		commit(t, s, spool.Commit{Cursor: spool.Cursor{Name: "line0", Complete: complete}, Entries: []spool.Entry{{Topic: id, Time: ms, Data: []byte("1")}}})
	}
	passOne := func() {
		_, err := r.Next(t.Context(), 1)
		must(t, err)
		must(t, r.Confirm(t.Context(), spool.Confirmation{Count: 1}))
	}
	step(10, spool.Span{From: 1, Until: 10})
	passOne()
	step(20, spool.Span{From: 1, Until: 20})
	step(30, spool.Span{From: 25, Until: 30})
	must(t, r.Resend(t.Context(), spool.Resend{New: true}))
	passOne()
	equal(t, "complete", r.Complete("line0"), spool.Span{})
}

func TestANewReaderStartsWithTheCurrentValuesAndClaimsNoMore(t *testing.T) {
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	ids, long := register(s, 3), strings.Repeat("x", 1000)
	c := spool.Commit{Cursor: spool.Cursor{Name: "line0", Complete: spool.Span{From: 1, Until: 15}}, Entries: []spool.Entry{
		{Topic: ids[0], Time: 10, Data: []byte("old")}, {Topic: ids[0], Time: 20, Data: []byte("new")},
		{Topic: ids[2], Time: 10, Data: []byte(long)}, {Topic: s.Register(kindOf(spool.KindEvent)), Time: 10, Data: []byte("event")},
	}}
	commit(t, s, c)
	addReader(t, s)

	s = open(t, disk.PowerCut(), 0)
	other := s.Reader("other")
	equal(t, "backlog", other.Stats().Backlog, 0)
	equal(t, "copies", texts(drainCopies(other)), "new "+long)
	equal(t, "complete", other.Complete("line0"), spool.Span{})
	s.Advance("line0", spool.Span{From: 1, Until: 30})
	equal(t, "complete", other.Complete("line0"), spool.Span{From: 21, Until: 30})
	equal(t, "the main reader's backlog", s.Stats().Backlog, 4)
}

func TestANewReaderClaimsNoValueThatWasAheadOfTheSpan(t *testing.T) {
	now, hour := time.Now().UnixMilli(), time.Hour.Milliseconds()
	for name, c := range map[string]struct {
		before, after spool.Span
		wantFrom      int64
	}{
		"another tag's clock is hours behind": {spool.Span{From: now - 9*hour, Until: now - 8*hour}, spool.Span{From: now - 9*hour, Until: now + 9}, now + 1},
		"the next span has begun":             {spool.Span{From: now - 90, Until: now - 80}, spool.Span{From: now - 50, Until: now + 9}, now + 1},
		"the first span has begun":            {spool.Span{}, spool.Span{From: now - 50, Until: now + 9}, now + 1},
		"the clock is then set years back":    {spool.Span{From: now - 90, Until: now - 80}, spool.Span{From: 10, Until: 20}, 10},
		"the value is years ahead":            {spool.Span{From: 10, Until: 20}, spool.Span{From: 10, Until: 30}, 21},
	} {
		s := open(t, spooltest.NewDisk(), 0)
		first := one(register(s, 1)[0], now, "1")
		first.Cursor = spool.Cursor{Name: "line0", Data: []byte("cursor"), Complete: c.before}
		commit(t, s, first)
		other := addReader(t, s)
		s.Advance("line0", c.after)
		if got := other.Complete("line0"); got != (spool.Span{From: c.wantFrom, Until: c.after.Until}) {
			t.Errorf("%s: got %+v, want it from %d", name, got, c.wantFrom)
		}
	}
}

func TestARemovedReaderHoldsNothingBackAndItsRecordsPassOn(t *testing.T) {
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	removed := mainReader(s)
	c := one(s.Register(topicOf(0)), 1, "a")
	c.Messages, c.Gaps = []spool.Message{{Key: "record"}}, []spool.Gap{{Cause: "message_lost"}}
	commit(t, s, c)
	must(t, s.SetReaders(t.Context(), "other"))
	_, err := removed.Next(t.Context(), 1)
	equal(t, "Next", err, spool.ErrClosed)

	s = open(t, disk.PowerCut(), 0)
	equal(t, "it is gone", mainReader(s), nil)
	gaps, messages := drainUrgentOf(t, s.Reader("other"))
	equal(t, "gaps and messages", fmt.Sprint(len(gaps), len(messages)), "0 1")
	equal(t, "no readers are refused", s.SetReaders(t.Context()) != nil, true)
}

func TestARejectedValueIsRetriedOnlyForItsReader(t *testing.T) {
	s := open(t, spooltest.NewDisk(), 0)
	other, id := addReader(t, s), s.Register(topicOf(0))
	commit(t, s, one(id, 1, "huge"))
	must(t, other.Confirm(t.Context(), spool.Confirmation{Count: len(nextOf(t, other, 1)), Rejected: []spool.Rejection{{}}}))
	equal(t, "set aside", fmt.Sprint(s.Stats().Rejected, other.Stats().Rejected, len(export(t, s))), "0 1 1")
	commit(t, s, one(id, 2, "small"))
	_, err := s.Retry(t.Context())
	must(t, err)
	equal(t, "the main reader's", texts(drain(t, s)), "huge small")
	equal(t, "the other's", texts(drainOf(t, other)), "small huge")
	equal(t, "so that its topic ends on the latest", texts(drainCopies(other)), "small")
	equal(t, "the main reader's copies", len(drainCopies(mainReader(s))), 0)
}

func TestPartOfABatchStaysConfirmedOverARestart(t *testing.T) {
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	fill(t, s, register(s, 10), 0, 2, 5)
	values, _ := next(t, s, 100)
	confirm(t, s, 13)
	must(t, s.Close())
	equal(t, "the rest", reflect.DeepEqual(drain(t, open(t, disk, 0)), values[13:]), true)
}

func TestEventsAndStatusesOvertakeABacklogOnceAndInOrder(t *testing.T) {
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	ids, event := register(s, 10), s.Register(kindOf(spool.KindEvent))
	for tick := range 3 {
		fill(t, s, ids, tick*10, tick*10+10, 5)
		commit(t, s, one(event, int64(tick), fmt.Sprint("event", tick)))
	}
	values, _ := next(t, s, 20)
	equal(t, "first", texts(values), "event0 event1 event2")
	confirm(t, s, 2)
	equal(t, "backlog", s.Stats().Backlog, 301)
	must(t, s.Close())

	s = open(t, disk, 0)
	values, count := next(t, s, 20)
	equal(t, "next", texts(values), "event2")
	confirm(t, s, count)
	rest := drain(t, s)
	equal(t, "the rest", fmt.Sprint(len(rest), strings.Contains(texts(rest), "event")), "300 false")
}

func TestAReaderIsCompleteOnlyAsFarAsItHasConfirmed(t *testing.T) {
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	id := s.Register(topicOf(0))
	for _, until := range []int64{10, 20} { // each commit takes two batches
		commit(t, s, spool.Commit{
			Cursor:  spool.Cursor{Name: "line0", Data: []byte("c"), Complete: spool.Span{From: 1, Until: until}},
			Entries: []spool.Entry{{Topic: id, Time: until}, {Topic: id, Time: until - 1}},
		})
	}
	s.Advance("line0", spool.Span{From: 1, Until: 30})
	for _, want := range []int64{0, 10, 10} {
		next(t, s, 1)
		confirm(t, s, 1)
		equal(t, "until", mainReader(s).Complete("line0").Until, want)
	}
	commit(t, s, spool.Commit{State: map[string][]byte{"k": {}}})

	restarted := open(t, disk.PowerCut(), 0)
	equal(t, "after a restart", fmt.Sprint(restarted.Complete("line0"), mainReader(restarted).Complete("line0")), "{1 20} {1 10}")
	drain(t, s)
	equal(t, "with what Advance added", mainReader(s).Complete("line0").Until, 30)
	commit(t, s, spool.Commit{Cursor: spool.Cursor{Name: "line0", Complete: spool.Span{From: 2, Until: 5}}})
	equal(t, "a new span", fmt.Sprint(mainReader(s).Complete("line0"), string(s.Cursor("line0"))), "{2 5}c")
	commit(t, s, spool.Commit{Cursor: spool.Cursor{Name: "line0"}})
	equal(t, "forgotten", mainReader(s).Complete("line0"), spool.Span{})
}

func TestAdvanceWritesOnlyEveryTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := spooltest.NewDisk()
		s := open(t, disk, 0)
		time.Sleep(time.Minute)
		syncs := s.Stats().Syncs
		for second := range int64(3600) {
			s.Advance("line0", spool.Span{From: 1, Until: second + 1})
			mainReader(s).Heard(nil)
			mainReader(s).Complete("line0")
			time.Sleep(time.Second)
		}
		equal(t, "syncs in an hour", s.Stats().Syncs-syncs, 5)
		equal(t, "stored", open(t, disk.PowerCut(), 0).Complete("line0").Until > 2900, true)
		must(t, s.Close())
		equal(t, "stored at Close", open(t, disk, 0).Complete("line0").Until, 3600)
	})
}

func TestMessagesAndGapsAreNumberedByTopicOverRestarts(t *testing.T) {
	disk, got := spooltest.NewDisk(), ""
	for range 2 {
		s := open(t, disk, 0)
		commit(t, s, spool.Commit{
			Messages: []spool.Message{{Topic: "a"}, {Topic: "b"}, {Topic: "a"}},
			Gaps:     []spool.Gap{{Location: "x", Cause: "c"}, {Location: "y", Cause: "c"}},
		})
		gaps, messages := drainUrgent(t, s)
		got += fmt.Sprintln(gaps[0].Count, gaps[1].Count, messages[0].Count, messages[1].Count, messages[2].Count)
		disk = disk.PowerCut()
	}
	equal(t, "counts", got, "1 1 1 1 2\n2 2 3 2 4\n")
}

func TestALateValueIsNotTheLatestAndIsFollowedByACopy(t *testing.T) {
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	ids := register(s, 2)
	commit(t, s, spool.Commit{Entries: []spool.Entry{{Topic: ids[0], Time: 9, Data: []byte("current")}, {Topic: ids[1], Time: 9, Data: []byte("other")}}})
	commit(t, s, spool.Commit{Entries: []spool.Entry{{Topic: ids[0], Time: 5, Data: []byte("late"), Late: true}}})
	equal(t, "copies ahead of the backlog", len(drainCopies(mainReader(s))), 0)
	values := drain(t, s)
	equal(t, "the copy", reflect.DeepEqual(drainCopies(mainReader(s)), values[:1]), true)
	latest, _ := latestOf(open(t, disk.PowerCut(), 0), 0)
	equal(t, "latest", reflect.DeepEqual(latest, spool.Latest{Stored: values[0]}), true)
}

func TestAnEvictedConstantAndThenEveryDayAllAreCopied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, spooltest.NewDisk(), mebibyte)
		r, ids := mainReader(s), register(s, 3)
		commit(t, s, one(ids[2], 1, "delivered"))
		drain(t, s)
		commit(t, s, one(ids[0], 1, "evicted"))
		fill(t, s, ids[1:2], 0, 90, 50<<10)
		commit(t, s, one(ids[1], start+9000, "changing"))
		drain(t, s)
		equal(t, "after the eviction", texts(drainCopies(r)), "evicted")
		for _, want := range []string{"", "evicted changing delivered", ""} {
			time.Sleep(13 * time.Hour)
			r.CopyEvery(24 * time.Hour)
			equal(t, "copies", texts(drainCopies(r)), want)
		}
	})
}

func TestLongLatestValuesLeaveMemoryAndStayWhole(t *testing.T) {
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	ids := register(s, 20)
	value := func(n int) string { return strings.Repeat(fmt.Sprint(n%10), mebibyte) }
	for n, id := range ids {
		commit(t, s, one(id, 1, value(n)))
	}
	held := 0
	s.EachLatest(func(_ spool.Topic, latest spool.Latest) bool {
		held += len(latest.Data)
		return true
	})
	equal(t, "at most 12 MiB are in memory", held <= 12*mebibyte, true)
	for _, s := range []*spool.Spool{s, open(t, disk.PowerCut(), 0)} {
		for n := range slices.Values([]int{0, 19}) {
			latest, _ := latestOf(s, n)
			equal(t, "whole", !latest.Partial && string(latest.Data) == value(n), true)
		}
	}
}

func TestTheRoomIsCountedInValuesOfTheirRealSize(t *testing.T) {
	for _, size := range []int{100, 1000} {
		s := open(t, spooltest.NewDisk(), 16*mebibyte)
		ids := register(s, 20_000/size*5)
		fill(t, s, ids, 0, 3, size)
		stats := s.Stats()
		promised, tick := float64(stats.RoomBytes)/stats.BytesPerValue, 3
		for ; s.Stats().Evicted == 0; tick++ {
			fill(t, s, ids, tick, tick+1, size)
		}
		if held := float64((tick - 3) * len(ids)); promised > 1.6*held || promised < held/1.6 {
			t.Errorf("room for %.0f values of %d bytes held %.0f", promised, size, held)
		}
	}
}
