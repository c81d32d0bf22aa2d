package audit

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/uabridge/uabridge/uns"
)

func (l log) recovered(until, values int64, after time.Duration) log {
	sent := noon.Add(after)
	payload, _ := json.Marshal(uns.Recovered{TimestampMS: sent.UnixMilli(), UntilMS: until, Cause: "server_overflow", Values: values})
	return append(l, uns.Message{Topic: line1 + "_recovered.server_overflow", Payload: payload, Time: sent})
}

func TestWhatWasRecoveredForTheRangesGapsIsListedOnceAndTheGapStands(t *testing.T) {
	s := log{}.values(1, 1).gap("server_overflow", 11, 19, nil).values(1, 2).
		values(1, 3).saying(15, "7").with(1, uns.HeaderLate).with(1, uns.HeaderBackfilled).values(1, 2).with(1, uns.HeaderCopy).
		recovered(19, 1, 0).recovered(19, 1, 0).recovered(19, 20, time.Hour).recovered(5000, 300, time.Hour).audit(t).Sources[0]
	if len(s.Recovered) != 2 || s.Recovered[0].Values+s.Recovered[1].Values != 21 || s.State != Announced {
		t.Errorf("got %+v", s)
	}
}
