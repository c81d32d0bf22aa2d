package ingest

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func placed(t *track, times ...int64) (got []int64) {
	for _, ms := range times {
		t.place(ms)
		t.stored, t.unsaved, got = 1, false, append(got, t.last)
	}
	return got
}

func TestAValueKeepsItsTimeUnlessThatMayHaveBeenUsed(t *testing.T) {
	const now, hour, year = 1_800_000_000_000, 3_600_000, 365 * 24 * 3_600_000
	for name, c := range map[string]struct{ times, want []int64 }{
		"one millisecond":          {[]int64{0, 0, 0, 1, 5}, []int64{0, 1, 2, 3, 5}},
		"a step back":              {[]int64{0, 20_000, 1000, 2000, 21_000}, []int64{0, 20_000, 20_001, 20_002, 21_000}},
		"years ahead, put right":   {[]int64{0, 9 * year, 9*year + 5, 10, 20}, []int64{0, 9 * year, 9*year + 5, 10, 20}},
		"ahead from the start":     {[]int64{9 * year, 0, 5}, []int64{9 * year, 0, 5}},
		"twice in 2001":            {[]int64{0, -25 * year, -25*year + 9, 7, -25*year + 3, 8}, []int64{0, -25 * year, -25*year + 9, 7, -25*year + 10, 8}},
		"an hour ahead, caught up": {[]int64{0, hour, hour + 9, 5, hour - 1, hour + 2, hour + 20}, []int64{0, hour, hour + 9, 5, hour - 1, hour + 10, hour + 20}},
	} {
		for i := range c.times {
			c.times[i], c.want[i] = c.times[i]+now, c.want[i]+now
		}
		if got := placed(&track{}, c.times...); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestNoMillisecondIsUsedTwiceWhateverTheClockDoes(t *testing.T) {
	for seed := range uint64(300) {
		r, used, ms := rand.New(rand.NewPCG(seed, 0)), map[int64]bool{}, int64(0)
		var tr track
		for range 300 {
			ms += r.Int64N(3)
			if r.IntN(10) == 0 {
				ms = (r.Int64N(7)-3)*2*longJump + r.Int64N(40)
			}
			got := placed(&tr, ms)[0]
			if used[got] || got < ms || len(tr.others) >= maxStretches {
				t.Fatalf("seed %d: %d became %d, with %v", seed, ms, got, tr.others)
			}
			used[got] = true
		}
	}
}
