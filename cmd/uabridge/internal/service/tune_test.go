package service

import "testing"

func TestTheHeapGetsRoomOnlyWhereItSavesTime(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		name            string
		perSecond, live uint64
		want            int
	}{
		{"before the first collection", 0, 0, 10},
		{"a quiet plant", 1 * mib, 8 * mib, 10},
		{"some garbage", 8 * mib, 8 * mib, 25},
		{"a draining backlog", 200 * mib, 8 * mib, 50},
		{"a browse of many tags", 200 * mib, 80 * mib, 10},
	} {
		if got := growthPercent(c.perSecond, c.live); got != c.want {
			t.Errorf("%s: the heap may grow by %d%%, want %d%%", c.name, got, c.want)
		}
	}
}
