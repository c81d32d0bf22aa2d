package kafka

import (
	"time"

	"github.com/uabridge/uabridge/uns/internal/cluster"
	"github.com/uabridge/uabridge/uns/internal/wire"
)

// Bytes of messages in one request, before compression.
const (
	maxRequest   = 1 << 20
	firstRequest = 64 << 10 // while nothing is known of the link
	minRequest   = 4 << 10  // what slowness shrinks a request to; a refusal goes down to one message
)

// uplink learns how much the way to the broker takes at once, and how long to wait for it.
// The kernel or a tunnel accepts a request long before a thin link has carried it, so all we see
// of slowness is a late answer. It does no I/O.
type uplink struct {
	carried  int     // the size that the link carries in good time
	accepted int     // the size that the broker seems to take
	ceiling  int     // of both
	slow     bool    // the last answer took long
	rate     float64 // bytes a second that the link is trusted to carry; 0 until it was slow
}

func newUplink(maxRate int64) uplink {
	ceiling := maxRequest
	if maxRate > 0 { // about a second's worth after compression
		ceiling = int(min(max(maxRate, minRequest), maxRequest/8) * 8)
	}
	return uplink{carried: min(firstRequest, ceiling), accepted: ceiling, ceiling: ceiling}
}

// goodTime is how long a request should take: several round trips of a bad link, since each request
// wastes one, and little of the time between two drops, since each drop wastes a request.
func goodTime() time.Duration { return cluster.Patience / 5 }

// limit is the size of the next request.
func (u *uplink) limit() int { return min(u.carried, u.accepted) }

// patience is how long the answer to a request of that many compressed bytes may take.
func (u *uplink) patience(compressed int) time.Duration {
	if u.rate == 0 {
		return cluster.Patience
	}
	return cluster.Patience + time.Duration(float64(compressed)/u.rate*float64(time.Second))
}

// answered takes note of a request that was answered after took.
func (u *uplink) answered(size, compressed int, took time.Duration) {
	u.slow = took > goodTime()/10
	u.accepted = min(u.accepted+u.accepted/8+1, u.ceiling)
	fits := int(min(float64(size)*goodTime().Seconds()/max(took, time.Microsecond).Seconds(), float64(u.ceiling)))
	if took > goodTime() {
		u.carried, u.rate = min(u.carried, max(fits, minRequest)), trustedRate(compressed, took)
		return
	}
	u.carried = max(u.carried, min(fits, 4*u.carried))
	if u.rate > 0 {
		u.rate = max(u.rate, trustedRate(compressed, took))
	}
}

// failed takes note of a request that was still unanswered after took. A drop within goodTime says
// nothing of its size, unless it was the first on its connection: the link may never last longer.
func (u *uplink) failed(size, compressed int, took time.Duration, first bool) {
	switch {
	case took > goodTime():
		fits := int(float64(size) * goodTime().Seconds() / took.Seconds())
		u.carried, u.rate = min(u.carried, max(fits/2, minRequest)), trustedRate(compressed, took)
	case first && took > goodTime()/10:
		u.carried = min(u.carried, max(size/2, minRequest))
	}
}

func trustedRate(compressed int, took time.Duration) float64 {
	return max(float64(compressed)/max(took, time.Microsecond).Seconds()/4, wire.Slowest)
}

// refused takes note that the broker won't take size bytes of messages as one batch. Halving finds
// both the one message that is to blame and a max.message.bytes that is below our limit.
func (u *uplink) refused(size int) { u.accepted = min(u.accepted, size/2) }
