package subscription

import (
	"context"
	"time"

	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// A server whose responses have no time is asked for it, in milliseconds: after readClockEvery, and
// when its values' timestamps leap by more than leap. If they do so all the time, since its devices'
// clocks differ, it is asked only after readClockAfter.
const readClockEvery, leap, readClockAfter = 10_000, 2000, 1000

// clockReadings say when that was last done, by the steady clock.
type clockReadings struct {
	last, lastForLeap int64
	offset            int64 // of the last value's timestamp from the server's clock
}

// publishMS returns when a message was sent, or for node-opcua, which doesn't say, a time no earlier.
func (s *Stream) publishMS(ctx context.Context, message reader.Message, values []reader.Value) int64 {
	if message.PublishMS > 0 {
		return message.PublishMS
	}
	c, now := &s.readings, steadyMS()
	own := s.nowMS() + c.offset
	if len(values) > 0 && values[len(values)-1].SourceMS != 0 {
		own = values[len(values)-1].SourceMS
	}
	moved := own - s.nowMS() - c.offset
	if max(moved, -moved) > leap && now-c.lastForLeap > readClockAfter {
		c.lastForLeap, c.last = now, 0
	}
	if now-c.last > readClockEvery {
		c.last = now
		s.readClock(ctx)
	}
	c.offset = own - s.nowMS()
	return s.nowMS()
}

// readClock leaves a failure to the Publish requests, which will show it too.
func (s *Stream) readClock(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(2+s.options.Patience)*tick)
	defer cancel()
	asked := steadyMS()
	s.ledger.ReadClock(s.space.CurrentMS(ctx), asked, steadyMS())
}
