package station

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Counters are the nodes that are UInt16 in a station that counts its messages.
var Counters = []string{"Ask", "AskAck", "ReplyReady", "Finished", "FinishedAck"}

// Counting returns a machine like On's, for a PLC whose Counters are UInt16.
func Counting(plc PLC) *Station {
	s := On(plc)
	s.counts = true
	return s
}

// send gives a message the next number, and returns that once it is confirmed. The fields are then
// the machine's again, and it clears the part.
func (s *Station) send(ctx context.Context, trigger, confirm string, fields ...level) (uint16, error) {
	shown, err := s.plc.Get("Station." + trigger)
	last, ok := shown.(uint16)
	if err != nil || !ok {
		return 0, errors.Join(fmt.Errorf("%s is %v", trigger, shown), err)
	}
	if err := s.await(ctx, level{confirm, last}); err != nil {
		return 0, fmt.Errorf("%s %d isn't confirmed: %w", trigger, last, err)
	}
	number := last + 1 + uint16(s.Skip.Swap(0)) //nolint:gosec // it wraps as a PLC's does
	if err := s.set(append(fields, level{"Station", int32(Number)}, level{trigger, number})...); err != nil {
		return 0, err
	}
	if err := s.await(ctx, level{confirm, number}); err != nil {
		return 0, err
	}
	return number, s.set(level{"Part", ""})
}

// askCounting goes by the numbers alone, and takes a wrong echo for the bridge's fault.
func (s *Station) askCounting(ctx context.Context, part string) (answer Answer, err error) {
	began := time.Now()
	number, err := s.send(ctx, "Ask", "AskAck", level{"Part", part})
	if err == nil {
		err = s.await(ctx, level{"ReplyReady", number})
	}
	if err != nil {
		return answer, err
	}
	answer.Took = time.Since(began)
	if echo, err := s.plc.Get("Station.ReplyPart"); err != nil || echo != part {
		return answer, errors.Join(fmt.Errorf("the reply to number %d is for %v, and not for %s", number, echo, part), err)
	}
	answer.Approved, err = s.shows(level{"Approved", true})
	return answer, err
}
