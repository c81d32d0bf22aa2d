package subscription

import (
	"context"
	"time"

	"github.com/uabridge/uabridge/opcua/internal/ledger"
	"github.com/uabridge/uabridge/opcua/internal/reader"
	"github.com/uabridge/uabridge/opcua/internal/space"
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
	if max(moved, -moved) > leap {
		c.noteLeap(now)
	}
	if now-c.last > readClockEvery {
		c.last = now
		s.readClock(ctx)
	}
	c.offset = own - s.nowMS()
	return s.nowMS()
}

func (c *clockReadings) noteLeap(now int64) {
	if now-c.lastForLeap > readClockAfter {
		c.lastForLeap, c.last = now, 0
	}
}

// timesOf returns a read's times for the ledger. Few clients look at the time in a response's header, so
// it counts only if it is near the server's clock, or near a changed value's server timestamp: for a second
// after asyncua's clock is set, it still tells the old time when asked.
func (s *Stream) timesOf(ctx context.Context, read *space.Reading, posted, arrived int64, changed []reader.Value) ledger.Response {
	times := ledger.Response{Posted: posted, Arrived: arrived}
	agrees := func() bool {
		if changed != nil && read.SentMS != 0 && max(read.SentMS-changed[0].ServerMS, changed[0].ServerMS-read.SentMS) < leap {
			return true
		}
		return read.SentMS > s.ledger.ServerMS(posted)-leap && read.SentMS < s.ledger.ServerMS(arrived)+leap
	}
	if !agrees() {
		if read.SentMS != 0 {
			s.readings.noteLeap(steadyMS())
		}
		s.publishMS(ctx, reader.Message{}, changed)
	}
	if agrees() {
		times.PublishMS = read.SentMS
	}
	return times
}

// readClock leaves a failure to the Publish requests, which will show it too.
func (s *Stream) readClock(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(2+s.options.Patience)*tick)
	defer cancel()
	asked := steadyMS()
	s.ledger.ReadClock(s.space.CurrentMS(ctx), asked, steadyMS())
}
