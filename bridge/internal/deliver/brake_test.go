package deliver

import (
	"testing"
	"time"
)

func TestTheBrakeRestsOnlyAtANewLowOfALargeBacklog(t *testing.T) {
	const ms = time.Millisecond
	var b brake
	for i, round := range []struct {
		took    time.Duration
		backlog int64
		want    time.Duration
	}{
		{3 * ms, 500_000, 9 * ms},
		{time.Second, 498_000, longestRest},
		{3 * ms, 520_000, 0}, // more came in than went out
		{3 * ms, 499_000, 0},
		{3 * ms, 497_000, 9 * ms},
		{3 * ms, 1000, 0},
		{3 * ms, 0, 0},
		{3 * ms, 900_000, 9 * ms},
	} {
		if got := b.rest(round.took, round.backlog); got != round.want {
			t.Errorf("round %d, with a backlog of %d: a rest of %s, want %s", i, round.backlog, got, round.want)
		}
	}
}
