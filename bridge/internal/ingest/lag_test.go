package ingest

import "testing"

func TestASlightLeadWidensAGapOnlySlightly(t *testing.T) {
	for lag, want := range map[int64]int64{0: 0, -3: 2006, -3_600_000: 3_605_000, 3_600_000: -3_595_000} {
		if got := latestOwn(0, lag); got != want {
			t.Errorf("with a lag of %d: got %d, want %d", lag, got, want)
		}
	}
}
