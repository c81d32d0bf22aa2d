package ledger

import "testing"

// sendUntimed lets time pass, and answers a request of that age without saying when.
func (s *script) sendUntimed(after, age int64, values string) {
	s.now += after
	for _, key := range values {
		s.sub.Value(s.items[string(key)], string(key))
	}
	s.sub.Published(Response{Posted: ourStart + s.now - age, Arrived: ourStart + s.now})
	s.judge()
}

func TestUntimedResponsesThatWereHeldUpProveNothing(t *testing.T) {
	s := newScript(t, smallPLC)
	for range 4 {
		s.sendUntimed(1000, min(s.now+1000, 3000), "a")
	}
	s.expect(2000)

	// The server answered the three waiting requests at 5000, 6000 and 7000, and then had none.
	s.sendUntimed(8000, 10_000, "a")
	s.sendUntimed(0, 9000, "a")
	s.sendUntimed(0, 8000, "a")
	s.expect(2000)
	s.sendUntimed(10, 10, "a")
	s.expect(10_010, "server_overflow 2000..12010 in 10010 [a]")

	s.sendUntimed(1000, 1010, "a")
	s.sendUntimed(1000, 2010, "a")
	s.expect(12_010)
}

func TestTheMarkMovesEvenIfEveryUntimedResponseIsLate(t *testing.T) {
	s := newScript(t, smallPLC)
	for range 9 {
		s.sendUntimed(5000, min(s.now+5000, 15_000), "")
	}
	s.expect(18_000)
}

func TestAReadingOfTheClockShowsAStepThatUntimedResponsesDont(t *testing.T) {
	const hour = 3_600_000
	s := newScript(t, smallPLC)
	s.sendUntimed(1000, 1000, "a")
	s.ledger.ReadClock(serverStart+s.now+hour, ourStart+s.now, ourStart+s.now)
	s.sendUntimed(1000, 2000, "a")
	if s.expect(hour); s.steps != 1 {
		t.Errorf("the verdicts told of %d steps", s.steps)
	}
}
