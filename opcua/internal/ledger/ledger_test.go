package ledger

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// The server's clock is at serverStart when ours is at ourStart. Scripts count from there.
const serverStart, ourStart = 1_800_000_000_123, 1_700_000_000_000

// A script plays a server with one subscription, whose items are a and b.
type script struct {
	t        *testing.T
	ledger   *Ledger
	sub      *Subscription
	items    map[string]*Item
	grant    grant
	now      int64
	stepped  int64 // how far the server's clock has been set
	gaps     []string
	complete int64
	steps    int
}

type grant struct {
	queue                           uint32
	sampling, publishing, keepAlive int64
}

func newScript(t *testing.T, g grant) *script {
	s := &script{t: t, grant: g}
	s.ledger = New(State{}, Moment{serverStart, ourStart, 1})
	s.watch(s.ledger.Subscribe(ourStart))
	s.ledger.Watching(ourStart, nil)
	return s
}

func (s *script) watch(sub *Subscription) {
	s.sub, s.items = sub, map[string]*Item{}
	sub.Grant(s.grant.publishing, s.grant.keepAlive)
	for _, key := range []string{"a", "b"} {
		s.items[key] = &Item{Queue: s.grant.queue, Sampling: s.grant.sampling}
		sub.Watch(s.items[key])
	}
}

// send lets time pass, and answers a request that has waited all along with a value for each letter.
func (s *script) send(after int64, values string) {
	s.respond(after, values, Response{Posted: ourStart + s.now - 1})
}

// sendLate answers a request as soon as it comes.
func (s *script) sendLate(after int64, values string, more bool) {
	s.respond(after, values, Response{Posted: ourStart + s.now + after, More: more})
}

func (s *script) respond(after int64, values string, r Response) {
	s.now += after
	for _, key := range strings.Split(values, "") {
		s.sub.Value(s.items[key], key)
	}
	r.PublishMS, r.Arrived = serverStart+s.now+s.stepped, ourStart+s.now
	s.sub.Published(r)
	s.judge()
}

func (s *script) judge() {
	verdict, _ := s.ledger.Verdict()
	for _, g := range verdict.Gaps {
		s.gaps = append(s.gaps, fmt.Sprintf("%s %d..%d in %d %v", g.Cause, g.FromMS-serverStart, g.UntilMS-serverStart, g.LengthMS, g.Keys))
	}
	if verdict.CompleteMS != 0 {
		s.complete = verdict.CompleteMS - serverStart
	}
	if verdict.Stepped {
		s.steps++
	}
}

// restart keeps only what is stored, and comes back in another run whose clock has been set so far.
func (s *script) restart(after, ourStep int64) {
	s.now += after
	s.ledger = New(storedCopy(s.t, s.ledger.State()), Moment{serverStart + s.now + s.stepped, ourStart + s.now, s.ledger.now.Run + 1})
	mark := s.sub.Mark()
	mark.Drained.Ours -= ourStep
	s.watch(s.ledger.Resume(mark))
}

func storedCopy(t interface{ Fatal(...any) }, state State) (stored State) {
	text, err := json.Marshal(state)
	if err == nil {
		err = json.Unmarshal(text, &stored)
	}
	if err != nil {
		t.Fatal(err)
	}
	return stored
}

func (s *script) expect(complete int64, gaps ...string) {
	s.t.Helper()
	if s.complete != complete || !slices.Equal(s.gaps, gaps) {
		s.t.Fatalf("complete until %d with %q; want %d with %q", s.complete, s.gaps, complete, gaps)
	}
	s.gaps = nil
}

var (
	smallPLC = grant{queue: 1, sampling: 1000, publishing: 1000, keepAlive: 1000}
	tenDeep  = grant{queue: 10, sampling: 100, publishing: 100, keepAlive: 1000}
)

func TestAQueueOfOneHasNoGapWhileEveryCycleFindsARequest(t *testing.T) {
	s := newScript(t, smallPLC)
	for _, jitter := range []int64{0, 300, -300, 40, -40} {
		s.send(1000+jitter, "ab")
	}
	s.expect(3000)
}

func TestAFullQueueAfterAMissedCycleIsAGapForItsTagAlone(t *testing.T) {
	for name, miss := range map[string]func(*script){
		"the request comes late":     func(s *script) { s.sendLate(1200, "a", false) },
		"it was held up on its way":  func(s *script) { s.send(1600, "a") },
		"the bridge has been killed": func(s *script) { s.restart(1200, 0); s.sendLate(0, "a", false) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, smallPLC)
			s.send(1000, "ab")
			miss(s)
			s.expect(s.now-2000, fmt.Sprintf("server_overflow -1000..%d in %d [a]", s.now, s.now+1000))
		})
	}
}

func TestAQueueThatIsNotFullOrHadNoTimeToFillIsSafe(t *testing.T) {
	s := newScript(t, tenDeep)
	s.sendLate(60_000, strings.Repeat("a", 9), false)
	s.sendLate(1000, strings.Repeat("a", 10), false)
	s.expect(60_800)
}

func TestAQuietTagsChangeIsSafeUntilAKeepAliveIsOverdue(t *testing.T) {
	s := newScript(t, grant{queue: 1, sampling: 100, publishing: 50, keepAlive: 500})
	s.send(500, "")
	s.send(450, "a")
	s.expect(800)
	s.send(600, "a")
	s.expect(1400, "server_overflow 800..1550 in 750 [a]")
}

func TestAServerThatQueuesEveryChangeMakesAnyFullQueueAGapAndShortensTheHold(t *testing.T) {
	s := newScript(t, grant{queue: 1200, sampling: 100, publishing: 100, keepAlive: 1000})
	for range 20 {
		s.send(100, strings.Repeat("a", 15))
	}
	s.expect(1800)
	if fills := s.ledger.Fills(); fills != 8000 {
		t.Errorf("150 values a second fill 1,200 places in %d ms", fills)
	}
	s.restart(20_000, 0)
	s.sendLate(0, strings.Repeat("a", 1200)+"b", false)
	s.expect(21_800, "server_overflow 1800..22000 in 20200 [a]")
}

func TestABurstThatFillsAQueueFasterThanItIsSampledIsAGap(t *testing.T) {
	t.Run("among slow changes", func(t *testing.T) {
		s := newScript(t, tenDeep)
		s.send(1000, "a")
		s.send(500, "a")
		s.send(100, strings.Repeat("a", 10))
		s.expect(1400, "server_overflow 1300..1600 in 300 [a]")
	})
	t.Run("late in the hold", func(t *testing.T) {
		s := newScript(t, grant{queue: 122, sampling: 1000, publishing: 1000, keepAlive: 1000})
		s.send(1000, "a")
		s.restart(110_000, 0)
		s.sendLate(0, strings.Repeat("a", 122), false)
		s.expect(109_000, "server_overflow -1000..111000 in 112000 [a]")
	})
}

func TestTheOverflowBitAddsAGapFromTheLastEmptyQueueWhereverItStands(t *testing.T) {
	s := newScript(t, tenDeep)
	s.send(100, "a")
	s.sendLate(5000, "aa", true)
	s.sub.Overflow(s.items["a"], "a")
	s.sendLate(10, "a", true)
	s.expect(-100)
	s.sendLate(10, "", false)
	s.expect(4920, "server_overflow -100..5120 in 5220 [a]")
}

func TestValuesFromBeforeACrashCountTowardsAFullQueue(t *testing.T) {
	s := newScript(t, tenDeep)
	s.send(100, "a")
	s.sendLate(5000, "aaaaaa", true)
	s.restart(100, 0)
	s.sendLate(0, "aaaa", false)
	s.sendLate(0, "", false)
	s.expect(5000, "server_overflow -100..5200 in 5300 [a]")
}

func TestAnItemThatHasRunOverBeforeACrashTakesNoOtherIntoItsGap(t *testing.T) {
	s := newScript(t, tenDeep)
	s.send(100, "a")
	s.sendLate(5000, strings.Repeat("a", 10), true)
	s.restart(100, 0)
	s.sendLate(0, "b", false)
	s.sendLate(0, "", false)
	s.expect(5000, "server_overflow -100..5200 in 5300 [a]")
}

func TestRepublishedValuesCountTowardsAFullQueueOnlyIfItHadTheTimeToFill(t *testing.T) {
	for name, c := range map[string]struct {
		publishMS, stepped int64
		gaps               int
	}{
		"sent in time":            {serverStart + 700, 0, 0},
		"sent late":               {serverStart + 1300, 0, 1},
		"sent at an unknown time": {0, 0, 1},
		"sent late, after a step": {serverStart + 1300 - 900, -900, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, tenDeep)
			s.send(100, "a")
			s.stepped = c.stepped
			s.restart(1300, 0)
			for range 6 {
				s.sub.Value(s.items["a"], "a")
			}
			s.sub.Republished(c.publishMS, ourStart+s.now)
			s.sendLate(0, strings.Repeat("a", 7), false)
			s.sendLate(0, "", false)
			if len(s.gaps) != c.gaps {
				t.Errorf("gaps: %q", s.gaps)
			}
		})
	}
}

func TestASlowedItemIsJudgedByItsOldIntervalUntilItsQueueIsEmptied(t *testing.T) {
	for name, c := range map[string]struct {
		grant
		slowed int64
		gaps   []string
	}{
		"every change":       {grant{1, 0, 1000, 1000}, 1000, []string{"server_overflow -2000..1000 in 3000 [a]"}},
		"a queue that fills": {grant{3, 10, 1000, 1000}, 500, []string{"server_overflow -1500..1000 in 2500 [a]"}},
		"one that doesn't":   {grant{3, 100, 1000, 1000}, 500, nil},
		"a queue of one":     {grant{1, 10, 1000, 1000}, 1000, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, c.grant)
			a := s.items["a"]
			s.sub.Slow(a, ourStart+50, 0)
			a.Sampling = c.slowed
			s.sub.Watch(a)
			for range 5 {
				s.send(1000, strings.Repeat("a", int(c.queue)))
			}
			s.expect(4000-c.slowed, c.gaps...)
		})
	}
}

func TestAResponseThatWasWaitingDoesntEndASlowedItemsOldInterval(t *testing.T) {
	s := newScript(t, grant{1, 0, 1000, 1000})
	a := s.items["a"]
	s.sub.Slow(a, ourStart+1100, 1)
	a.Sampling = 1000
	s.send(1200, "")
	s.send(800, "a")
	s.send(1000, "a")
	s.expect(2000, "server_overflow -800..2000 in 2800 [a]")
}

func TestTheRestOfACycleThatWasHeldUpProvesNothingOfTheTimeSince(t *testing.T) {
	s := newScript(t, tenDeep)
	s.send(100, "ab")
	s.sendLate(100, "a", true)
	s.sendLate(5000, "b", false)
	s.expect(0)
	s.sendLate(10, strings.Repeat("a", 10), false)
	s.expect(5010, "server_overflow 0..5210 in 5210 [a]")
}

func TestANotificationThatIsStoredInPartsMovesTheMark(t *testing.T) {
	s := newScript(t, tenDeep)
	s.sub.Value(s.items["a"], "a")
	s.sub.Part(ourStart + 100)
	s.send(100, "b")
	s.expect(-100)
	s.sub.Part(ourStart + 200)
	s.send(100, "b")
	s.expect(0)
}

func TestASteadyOverflowGivesOneGapAtOnceAndThenOneAMinute(t *testing.T) {
	s := newScript(t, grant{queue: 1, sampling: 100, publishing: 1000, keepAlive: 1000})
	s.send(1000, "a")
	s.expect(-100, "server_overflow -1100..1000 in 2100 [a]")
	for range 58 {
		s.send(1000, "a")
	}
	s.expect(-100)
	if !s.ledger.Overflowing() {
		t.Error("the report wouldn't say so")
	}
	s.restart(0, 0) // the gap that was being merged is stored
	s.sendLate(1000, "b", false)
	s.expect(58_900, "server_overflow -100..60000 in 60100 [a b]")
}

func TestAHoleHoldsTheMarkUntilItsGapIsOut(t *testing.T) {
	s := newScript(t, tenDeep)
	s.send(100, "a")
	s.sub.Hole()
	s.sendLate(300, "a", true)
	s.expect(-100)
	s.sendLate(0, "a", false)
	s.expect(200, "message_lost -100..400 in 500 []")
}

func TestALostSubscriptionIsAGapAsLongAsTheOutageWhateverTheClocksDid(t *testing.T) {
	const year = 365 * 24 * 3600 * 1000
	for name, c := range map[string]struct{ server, ours, length int64 }{
		"neither was set":                {0, 0, 30_200},
		"the server's went back years":   {-25 * year, 0, 30_200},
		"the server's went back a while": {-20_000, 0, 30_200},
		"the server's went ahead years":  {25 * year, 0, 30_200},
		"ours went back years":           {0, -56 * year, 30_200},
		"ours stood still":               {0, -30_000, 30_200},
		"both went back":                 {-25 * year, -56 * year, unknownAbsence},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, tenDeep)
			s.send(100, "a")
			s.stepped = c.server
			s.restart(30_000, c.ours)
			s.ledger.Lose(s.sub)
			s.watch(s.ledger.Subscribe(ourStart + s.now))
			s.send(0, "ab")
			s.expect(-100)
			s.ledger.Watching(ourStart+s.now, nil)
			s.judge()
			s.expect(29_900+c.server, fmt.Sprintf("subscription_lost -100..%d in %d []", 30_100+c.server, c.length))
			if want := min(c.server*c.server, 1) != 0; (s.steps == 1) != want {
				t.Errorf("%d steps", s.steps)
			}
		})
	}
}

func TestAStepOfTheServersClockIsNoGapAndAStallIsNoStep(t *testing.T) {
	s := newScript(t, smallPLC)
	for _, step := range []int64{0, 3_600_000, 0, -20_000} {
		s.stepped = step
		s.send(1000, "a")
	}
	s.expect(4000 - 20_000 - 2000)
	s.sub.Published(Response{PublishMS: serverStart + 5000 - 20_000, Posted: ourStart + 3000, Arrived: ourStart + 15_000})
	s.judge()
	if s.steps != 3 {
		t.Errorf("%d steps", s.steps)
	}
}

func TestAMissingItemHoldsTheMarkAndGetsAGapEveryTenMinutesAndOnItsReturn(t *testing.T) {
	s := newScript(t, tenDeep)
	s.send(1000, "ab")
	s.ledger.Miss(s.sub, s.items["b"], "b")
	s.ledger.Watching(ourStart+s.now, []string{"b"})
	for range 599 {
		s.send(1000, "a")
	}
	s.expect(800)
	s.send(1000, "a")
	s.expect(600_800, "subscription_lost 800..601000 in 600200 [b]")
	s.send(1000, "ab")
	s.ledger.Watching(ourStart+s.now, nil)
	s.judge()
	s.expect(601_800, "subscription_lost 601000..602000 in 1000 [b]")
}

func TestAMarkFromBeforeAStepOfTheClockWaits(t *testing.T) {
	s := newScript(t, smallPLC)
	s.send(1000, "a")
	s.sendLate(1200, "a", false)
	s.sendLate(1200, "a", false) // its gap waits to be merged, and holds the mark
	s.stepped, s.complete = -20_000, 0
	s.send(1000, "")
	if s.complete != 0 {
		t.Fatalf("complete until %d, by a clock that now shows %d", s.complete, s.now+s.stepped)
	}
	for range 4 {
		s.send(1000, "")
	}
	if want := s.now + s.stepped - 2000; s.complete != want || s.steps != 1 {
		t.Errorf("complete until %d after %d steps; want %d after one", s.complete, s.steps, want)
	}
}
