package kafka

import (
	"testing"
	"time"
)

func TestRequestsComeToFitTheLink(t *testing.T) {
	t.Parallel()
	const ratio = 10 // of compression
	u := newUplink(0)
	for _, link := range []struct {
		rate      int
		roundTrip time.Duration
	}{{8000, 600 * time.Millisecond}, {1e8, time.Millisecond}, {1000, time.Second}, {20_000, 50 * time.Millisecond}} {
		var took time.Duration
		for range 12 {
			size := u.limit()
			took = link.roundTrip + time.Duration(size/ratio)*time.Second/time.Duration(link.rate)
			if lasts := 12 * time.Second; took > lasts {
				u.failed(size, size/ratio, lasts, true)
			} else {
				u.answered(size, size/ratio, took)
			}
		}
		if took > 4*time.Second || took < 2*time.Second && u.limit() < maxRequest {
			t.Errorf("at %+v, a request of %d bytes takes %v", link, u.limit(), took)
		}
	}
}
