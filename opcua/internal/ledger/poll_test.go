package ledger

import (
	"slices"
	"testing"
)

// A polling script reads the item p, beside the subscription if there is one.
type polling struct {
	*script
	poll *Poll
}

func newPolling(s *script, interval int64) polling {
	if s.ledger == nil {
		s.ledger = New(State{}, Moment{serverStart, ourStart, 1})
	}
	p := polling{s, s.ledger.Poll(interval, ourStart)}
	p.read(0, 0)
	s.ledger.Watching(ourStart, nil)
	s.judge()
	return p
}

// read asks after a pause, and gets the answer after a while.
func (p polling) read(pause, takes int64) {
	p.now += pause + takes
	p.poll.Read(Response{PublishMS: serverStart + p.now + p.stepped, Posted: ourStart + p.now - takes, Arrived: ourStart + p.now}, slices.Values([]string{"p"}))
	p.judge()
}

func (p *polling) restart(after int64) {
	p.now += after
	p.ledger = New(storedCopy(p.t, p.ledger.State()), Moment{serverStart + p.now + p.stepped, ourStart + p.now, p.ledger.now.Run + 1})
	p.poll = p.ledger.ResumePoll(p.poll.asked, p.poll.Mark())
}

func TestOnlyAMissedReadIsAGap(t *testing.T) {
	p := newPolling(&script{t: t}, 100)
	p.read(100, 10)
	p.read(170, 10) // late
	p.expect(180)
	p.read(400, 10)
	p.expect(590, "not_polled 180..700 in 520 [p]")
	for range 10 {
		p.read(90, 10)
	}
	p.read(90, 3000) // the server may have looked only at its end
	p.expect(1690, "not_polled 1590..4790 in 3200 [p]")
	if got := p.poll.Interval(); got != 100 {
		t.Errorf("two stalls made the interval %d", got)
	}
}

func TestASlowServersIntervalIsTheRealOneUntilItRecovers(t *testing.T) {
	p := newPolling(&script{t: t}, 100)
	for range 20 {
		p.read(0, 500)
	}
	if got := p.poll.Interval(); got != 550 || len(p.gaps) == 0 || p.complete != 9400 {
		t.Fatalf("interval %d, complete until %d, with %q", got, p.complete, p.gaps)
	}
	p.gaps = nil
	for range 20 {
		p.read(0, 500)
	}
	for range 4 {
		p.read(90, 10)
	}
	p.expect(20_290)
	if got := p.poll.Interval(); got != 100 {
		t.Errorf("the interval stays %d", got)
	}
}

func TestARestartIsAGapOnlyForAPollThatMissesARead(t *testing.T) {
	p := newPolling(&script{t: t}, 10_000)
	p.restart(5000)
	p.judge()
	p.expect(-1000)
	p.read(0, 0)
	p.expect(4000)
	p.restart(25_000)
	p.judge()
	p.expect(4000) // nothing counts before the next read
	p.read(0, 0)
	p.expect(29_000, "not_polled 4000..30000 in 26000 [p]")
}

func TestAStepOfTheClockIsNoMissedRead(t *testing.T) {
	p := newPolling(&script{t: t}, 100)
	p.read(100, 0)
	p.stepped = 3_600_000
	p.read(100, 0)
	p.expect(3_600_100)
	if p.steps != 1 {
		t.Errorf("%d steps", p.steps)
	}
}

func TestSubscribedAndPolledItemsHaveOneMark(t *testing.T) {
	p := newPolling(newScript(t, grant{queue: 100, sampling: 100, publishing: 100, keepAlive: 1000}), 100)
	p.send(1000, "a")
	p.expect(-100) // the poll is overdue
	p.read(0, 0)
	p.expect(800, "not_polled -100..1000 in 1100 [p]")
	for range 5 {
		p.read(100, 0)
	}
	p.expect(800) // and now the subscription is behind
}

func TestReadsThatAreMissedAgainAndAgainAreMergedAndHoldTheMark(t *testing.T) {
	p := newPolling(&script{t: t}, 100)
	for range 200 {
		for range 4 {
			p.read(100, 0)
		}
		p.read(600, 0)
	}
	if len(p.gaps) > burst+5 || !p.ledger.MissingReads() {
		t.Errorf("%d gaps, and a warning: %t", len(p.gaps), p.ledger.MissingReads())
	}
	if open := p.ledger.State().Losses; len(open) != 1 || p.complete > open[0].From.Server-serverStart {
		t.Errorf("complete until %d, with the open gaps %+v", p.complete, open)
	}
}
