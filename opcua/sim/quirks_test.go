package sim

import (
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"
)

func TestTheOverflowBitCanBeElsewhere(t *testing.T) {
	for mark, want := range map[OverflowMark][]int64{OverflowOnNewest: {1, 2, -3}, OverflowUnmarked: {1, 2, 3}} {
		s := start(t, Options{Overflow: mark})
		c := login(t, s, "")
		c.watchN(3)
		countTo(t, s, 1, 3)
		equal(t, "values", c.numbers(), want)
	}
}

func TestANumberedTokenOpensAnotherClientsSessionAfterARestart(t *testing.T) {
	s := start(t, Options{NumberedTokens: true})
	before := login(t, s, "")
	s.Restart()
	login(t, s, "").watchN(1)
	stale := dial(t, s)
	stale.token = before.token
	ok(t, stale.activate(userToken(""), &ua.SignatureData{}))
	equal(t, "the other's values", stale.numbers(), []int64{0})
}

func TestAKeptSubscriptionSamplesNothingWhileTheServerIsDown(t *testing.T) {
	s := start(t, withUsers(Options{Durable: true, KeepDurable: true}))
	c := login(t, s, "ann")
	sub := c.subscribe()
	c.call(2253, 12749, sub, uint32(1))
	c.monitor(sub, watch(plant("N"), 10, nil))
	s.Stop()
	countTo(t, s, 1, 3)
	ok(t, s.Start())
	c = login(t, s, "ann")
	ask[*ua.TransferSubscriptionsResponse](c, &ua.TransferSubscriptionsRequest{SubscriptionIDs: []uint32{sub}})
	equal(t, "values", c.numbers(), []int64{0, 3})
	equal(t, "the next id", c.subscribe(), sub+1)
}

func TestSourceTimestampsCanHaveAClockOfTheirOwn(t *testing.T) {
	value := login(t, start(t, Options{Faults: Faults{SourceSkew: time.Hour}}), "").value(plant("N"))
	equal(t, "difference", value.SourceTimestamp.Sub(value.ServerTimestamp).Round(time.Minute), time.Hour)
}
