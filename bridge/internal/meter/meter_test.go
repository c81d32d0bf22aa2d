package meter

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestARateEndsWithItsFlowButNotBetweenSlowCounts(t *testing.T) {
	for pause, stopped := range map[time.Duration]time.Duration{100 * time.Millisecond: 3 * time.Second, 5 * time.Second: 8 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var m Meter
			for i := range 200 {
				m.Add(10)
				time.Sleep(pause)
				if _, rate := m.Read(); rate == 0 && i > 2 {
					t.Fatalf("with pauses of %s, the rate is 0 after count %d", pause, i)
				}
			}
			time.Sleep(stopped)
			if _, rate := m.Read(); rate != 0 {
				t.Errorf("with pauses of %s, the rate is still %v", pause, rate)
			}
		})
	}
}
