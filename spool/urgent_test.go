package spool_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
)

func overflow(from, until int64, tags ...string) spool.Commit {
	return spool.Commit{Gaps: []spool.Gap{{Source: "s", Cause: "server_overflow", From: from, Until: until, Values: 1, Tags: tags}}}
}

func nextUrgent(t *testing.T, s *spool.Spool) spool.Urgent {
	t.Helper()
	u, err := mainReader(s).NextUrgent(patient(t))
	must(t, err)
	return u
}

func TestGapsMergeUntilSentAndNeverAfter(t *testing.T) {
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	for _, c := range []spool.Commit{overflow(1, 10, "b"), overflow(11, 20, "a"), overflow(30, 40)} {
		commit(t, s, c)
	}
	sent := nextUrgent(t, s).Gaps
	equal(t, "gaps", len(sent), 2)
	equal(t, "merged", fmt.Sprint(sent[0].From, sent[0].Until, sent[0].Values, sent[0].Tags), "1 20 2 [a b]")
	equal(t, "times rise", sent[0].Time > 0 && sent[1].Time > sent[0].Time, true)

	s = open(t, disk.PowerCut(), 0)
	commit(t, s, overflow(15, 35, "c"))
	gaps, _ := drainUrgent(t, s)
	equal(t, "gaps", len(gaps), 3)
	equal(t, "sent again unchanged", reflect.DeepEqual(gaps[:2], sent), true)
	equal(t, "times rise", gaps[2].Time > gaps[1].Time, true)
}

func TestGapsStayBoundedInALongOutage(t *testing.T) {
	s := open(t, spooltest.NewDisk(), 0)
	for n := range int64(1500) {
		commit(t, s, overflow(n*10, n*10+1, fmt.Sprint("tag", n)))
	}
	gaps, _ := drainUrgent(t, s)
	equal(t, "gaps", len(gaps), 32)
	equal(t, "the last is for all tags", gaps[31].Tags == nil, true)
	for n := range int64(1500) {
		equal(t, "covered", covered(gaps, "s", n*10+1), true)
	}
}

func TestTheLastHundredGapsOutliveARestart(t *testing.T) {
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	for n := range int64(120) {
		commit(t, s, overflow(n, n))
		drainUrgent(t, s)
	}
	s = open(t, disk.PowerCut(), 0)
	recent := s.RecentGaps()
	equal(t, "recent", fmt.Sprint(len(recent), recent[0].From, recent[99].From), "100 20 119")
	equal(t, "unsent", s.Stats().UrgentBacklog, 0)
}

func TestAFullUrgentQueueRefusesAndIsNeverEvicted(t *testing.T) {
	s := open(t, spooltest.NewDisk(), 1<<20)
	ids := register(s, 20)
	message := spool.Message{Source: "s", Topic: "t", Key: "k", Payload: make([]byte, 100<<10)}
	for range 10 {
		commit(t, s, spool.Commit{Messages: []spool.Message{message}})
	}
	c := one(ids[0], 1, "a")
	c.Messages = []spool.Message{message}
	_, err := s.Append(t.Context(), c)
	equal(t, "error", err, spool.ErrFull)
	equal(t, "backlog", s.Stats().Backlog, 0)

	fill(t, s, ids, 0, 100, 500)
	equal(t, "values were evicted", s.Stats().Evicted > 0, true)
	_, messages := drainUrgent(t, s)
	equal(t, "messages", len(messages), 10)
	for n, got := range messages {
		message.Epoch, message.Count = messages[0].Epoch, uint64(n+1)
		equal(t, "message", reflect.DeepEqual(got, message), true)
	}
	commit(t, s, c)
}

func TestARejectedGapGoesAgainForAllTags(t *testing.T) {
	s := open(t, spooltest.NewDisk(), 0)
	commit(t, s, spool.Commit{Gaps: []spool.Gap{{Source: "s", Cause: "server_overflow", From: 1, Until: 2, Tags: []string{"a"}}}})
	confirmUrgent(t, mainReader(s), nextUrgent(t, s), spool.Rejection{Reason: "too large"})
	gaps, _ := drainUrgent(t, s)
	equal(t, "gaps", len(gaps), 1)
	equal(t, "its span and tags", fmt.Sprint(gaps[0].From, gaps[0].Until, gaps[0].Tags), "1 2 []")
}

func TestRejectedMessagesAndGapsAreSetAsideAndRetried(t *testing.T) {
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	c := overflow(1, 2)
	c.Messages = []spool.Message{{Source: "s", Topic: "s._record.part", Key: "bad"}}
	bad := commit(t, s, c).Ticket
	good := commit(t, s, spool.Commit{Messages: []spool.Message{{Key: "good"}}}).Ticket
	outcome := make(chan error, 1)
	go func() { outcome <- s.WaitSent(t.Context(), good) }()
	u := nextUrgent(t, s)
	equal(t, "sent before the broker said so", len(outcome), 0)
	confirmUrgent(t, mainReader(s), u, spool.Rejection{Index: 0, Reason: "invalid"}, spool.Rejection{Index: 1, Reason: "too large"})
	must(t, <-outcome)
	equal(t, "rejected", errors.Is(s.WaitSent(t.Context(), bad), spool.ErrRejected), true)

	s = open(t, disk.PowerCut(), 0)
	gaps, messages := drainUrgent(t, s)
	equal(t, "announced", fmt.Sprintln(len(gaps), len(messages), gaps[0].Cause, gaps[0].Tags), "1 0 rejected [part]\n")
	equal(t, "set aside", s.Stats().Rejected, 2)
	count, err := s.Retry(t.Context())
	must(t, err)
	equal(t, "retried", count, 2)
	gaps, messages = drainUrgent(t, s)
	equal(t, "the same gap", reflect.DeepEqual(gaps, u.Gaps), true)
	equal(t, "the same message", reflect.DeepEqual(messages, u.Messages[:1]), true)
}

func TestARejectedValueIsSetAsideAndItsNeighboursPass(t *testing.T) {
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	id := s.Register(topicOf(0))
	for n, data := range []string{"a", "huge", "c"} {
		commit(t, s, spool.Commit{Entries: []spool.Entry{{Topic: id, Time: 5 + int64(n), Original: 5, Data: []byte(data)}}})
	}
	values, span := next(t, s, 10)
	confirm(t, s, span, spool.Rejection{Index: 1, Reason: "too large"})
	equal(t, "confirmed", s.Stats().Confirmed, 2)

	disk = disk.PowerCut()
	s = open(t, disk, 0)
	all := export(t, s)
	equal(t, "exported", len(all), 2)
	equal(t, "gap", fmt.Sprint(*all[0].Gap), "{plant.line0 line0 rejected 6 6 1 [tag0] 0 0 0}")
	equal(t, "aside", fmt.Sprintln(all[1].Rejected, all[1].Reason, all[1].Topic.Name), "true too large tag0\n")
	count, err := s.Retry(t.Context())
	must(t, err)
	equal(t, "retried", count, 1)

	s = open(t, disk.PowerCut(), 0)
	equal(t, "back unchanged", reflect.DeepEqual(drain(t, s), values[1:2]), true)
	latest, _ := latestOf(s, 0)
	equal(t, "latest", string(latest.Data), "c")
	equal(t, "set aside", s.Stats().Rejected, 0)
}

func TestWhatIsSetAsideIsBoundedAndItsLossCounted(t *testing.T) {
	s := open(t, spooltest.NewDisk(), 16<<20)
	ids := register(s, 1)
	for n := range 30 {
		fill(t, s, ids, n, n+1, 100<<10)
		_, span := next(t, s, 1)
		confirm(t, s, span, spool.Rejection{Index: 0})
		commit(t, s, spool.Commit{Unreadable: [][]byte{make([]byte, 100<<10)}})
	}
	commit(t, s, spool.Commit{})
	stats := s.Stats()
	if stats.Rejected > 20 || stats.Unreadable > 10 || stats.Rejected+stats.Unreadable+stats.Discarded != 60 {
		t.Fatalf("%+v", stats)
	}
	gaps, _ := drainUrgent(t, s)
	gone := gaps[slices.IndexFunc(gaps, func(g spool.Gap) bool { return g.Cause == spool.CauseFull })]
	equal(t, "announced as gone for good", gone.Values, 30-stats.Rejected)
	equal(t, "exported", int64(len(export(t, s))), stats.Rejected+stats.Unreadable)
}

func TestWhatIsSetAsideCanBeRemovedOneByOneOrAllAtOnce(t *testing.T) {
	disk := spooltest.NewDisk()
	s := open(t, disk, 0)
	c := one(s.Register(topicOf(0)), 1, "huge")
	c.Unreadable = [][]byte{[]byte("a"), []byte("b"), []byte("c"), []byte("d")}
	commit(t, s, c)
	_, count := next(t, s, 1)
	confirm(t, s, count, spool.Rejection{})
	must(t, s.RemoveUnreadable(t.Context(), 4, 2, 9))
	left := ""
	must(t, s.EachUnreadable(0, func(number uint64, _ int64, data []byte) error {
		left += fmt.Sprint(number, string(data))
		return nil
	}))
	equal(t, "left", left, "1a3c")
	cleared, err := s.Clear(t.Context())
	must(t, err)
	equal(t, "cleared", cleared, 3)
	stats := open(t, disk.PowerCut(), 0).Stats()
	equal(t, "set aside", stats.Rejected+stats.Unreadable, 0)
}
