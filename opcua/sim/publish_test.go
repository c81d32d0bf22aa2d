package sim

import (
	"math"
	"testing"
	"time"

	"github.com/gopcua/opcua"
	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/internal/wait"
)

func TestGopcuasClientGetsEveryChangeInOrder(t *testing.T) {
	s := start(t, Options{MaxNotifications: 70})
	arrivals := make(chan *opcua.PublishNotificationData, 100)
	client := must(connect(t, s))
	var sub *opcua.Subscription
	// If gopcua's loop starts late, it takes its first pause after our resume. Another subscription wakes it.
	wait.Until(t, "gopcua publishes", func() bool {
		sub = must(client.Subscribe(t.Context(), &opcua.SubscriptionParameters{Interval: 10 * time.Millisecond}, arrivals))
		return s.Stats().Requests["Publish"] > 0
	})
	must(sub.Monitor(t.Context(), ua.TimestampsToReturnBoth, watch(plant("N"), 1001, nil)))
	countTo(t, s, 1, 1000)
	for want := int64(0); want <= 1000; {
		select {
		case arrival := <-arrivals:
			ok(t, arrival.Error)
			for _, n := range arrival.Value.(*ua.DataChangeNotification).MonitoredItems {
				equal(t, "value", n.Value.Value.Int(), want)
				want++
			}
		case <-time.After(patience):
			t.Fatalf("value %d never came", want)
		}
	}
	wait.Until(t, "all is acknowledged", func() bool { return s.Stats().AcknowledgedValues == 1001 })
}

func TestAFullQueueMarksTheValueNextToTheLoss(t *testing.T) {
	for _, c := range []struct {
		granted       int
		discardOldest bool
		want          []int64
	}{{6, true, []int64{0, 1, 2, 3, 4, 5}}, {3, true, []int64{-3, 4, 5}}, {3, false, []int64{0, 1, -5}}, {1, true, []int64{5}}} {
		s := start(t, Options{MaxQueueSize: c.granted})
		client, item := login(t, s, ""), watch(plant("N"), 100, nil)
		item.RequestedParameters.DiscardOldest = c.discardOldest
		equal(t, "revised size", client.monitor(client.subscribe(), item).RevisedQueueSize, uint32(c.granted))
		countTo(t, s, 1, 5)
		equal(t, "values", client.numbers(), c.want)
		equal(t, "overflows", s.Stats().Overflows, int64(6-c.granted))
	}
}

func TestItemsCanBeModifiedAndDeleted(t *testing.T) {
	s := start(t, Options{})
	c := login(t, s, "")
	sub := c.watchN(10)
	countTo(t, s, 1, 4)
	ask[*ua.ModifyMonitoredItemsResponse](c, &ua.ModifyMonitoredItemsRequest{SubscriptionID: sub, ItemsToModify: []*ua.MonitoredItemModifyRequest{
		{MonitoredItemID: 1, RequestedParameters: watch(nil, 2, nil).RequestedParameters},
	}})
	equal(t, "values", c.numbers(), []int64{-3, 4})
	countTo(t, s, 5, 5)
	ask[*ua.DeleteMonitoredItemsResponse](c, &ua.DeleteMonitoredItemsRequest{SubscriptionID: sub, MonitoredItemIDs: []uint32{1}})
	equal(t, "notifications", len(c.publish().NotificationMessage.NotificationData), 0)
	ask[*ua.DeleteSubscriptionsResponse](c, &ua.DeleteSubscriptionsRequest{SubscriptionIDs: []uint32{sub}})
	_, err := try[*ua.PublishResponse](c, &ua.PublishRequest{})
	fails(t, err, ua.StatusBadNoSubscription)
}

func TestADeadbandFiltersOrIsRefused(t *testing.T) {
	s := start(t, Options{})
	c := login(t, s, "")
	sub := c.subscribe()
	item := watch(plant("N"), 100, &ua.DataChangeFilter{Trigger: ua.DataChangeTriggerStatusValue, DeadbandType: 1, DeadbandValue: 2})
	c.monitor(sub, item)
	countTo(t, s, 1, 7)
	equal(t, "values", c.numbers(), []int64{0, 3, 6})
	s.SetFaults(Faults{RefuseDeadband: true})
	equal(t, "status", c.monitor(sub, item).StatusCode, ua.StatusBadMonitoredItemFilterUnsupported)
}

func TestSamplingSkipsChangesButNeverTheLast(t *testing.T) {
	s := start(t, Options{Sample: true})
	c := login(t, s, "")
	c.watchN(1000)
	countTo(t, s, 1, 500)
	got := c.numbers()
	for got[len(got)-1] != 500 {
		got = append(got, c.numbers()...)
	}
	equal(t, "skipped most", len(got) < 250, true)
}

func TestSequenceNumbersWrapAndKeepAlivesNameTheNext(t *testing.T) {
	s := start(t, Options{FirstSequence: math.MaxUint32, MaxNotifications: 2})
	c := login(t, s, "")
	sub := c.watchN(10)
	countTo(t, s, 1, 2)
	first, second := c.notification(), c.notification()
	equal(t, "more", []bool{first.MoreNotifications, second.MoreNotifications}, []bool{true, false})
	equal(t, "available", second.AvailableSequenceNumbers, []uint32{math.MaxUint32, 1})
	alive := c.publish(&ua.SubscriptionAcknowledgement{SubscriptionID: sub, SequenceNumber: 1}, &ua.SubscriptionAcknowledgement{SubscriptionID: sub, SequenceNumber: 9})
	equal(t, "results", alive.Results, []ua.StatusCode{ua.StatusOK, ua.StatusBadSequenceNumberUnknown})
	equal(t, "next", alive.NotificationMessage.SequenceNumber, 2)
	equal(t, "unacknowledged", s.Stats().Subscriptions[0].Unacknowledged, []uint32{math.MaxUint32})
}

func TestADroppedNotificationCanBeRepublishedWhileItIsKept(t *testing.T) {
	s := start(t, Options{MaxNotifications: 1, RetransmissionQueue: 2})
	c := login(t, s, "")
	sub := c.watchN(10)
	countTo(t, s, 1, 1)
	s.DropNotifications(1)
	equal(t, "first to arrive", c.notification().NotificationMessage.SequenceNumber, 2)
	equal(t, "republished", numbersIn(must(c.republish(sub, 1)).NotificationMessage), []int64{0})
	countTo(t, s, 2, 2)
	c.notification()
	_, err := c.republish(sub, 1)
	fails(t, err, ua.StatusBadMessageNotAvailable)

	for fault, want := range map[RepublishFault]error{RepublishServiceFault: ua.StatusBadMessageNotAvailable, RepublishBadResult: ua.StatusBadMessageNotAvailable, RepublishEmpty: nil} {
		s.SetFaults(Faults{Republish: fault})
		r, err := c.republish(sub, 3)
		fails(t, err, want)
		equal(t, "is a fault", r == nil, fault == RepublishServiceFault)
		equal(t, "has no data", r == nil || len(r.NotificationMessage.NotificationData) == 0, true)
	}
	s.SetFaults(Faults{NoRetransmission: true})
	countTo(t, s, 3, 3)
	equal(t, "available", c.notification().AvailableSequenceNumbers, []uint32{2, 3})
}

func TestASessionOutlivesItsConnection(t *testing.T) {
	s := start(t, Options{})
	first := login(t, s, "")
	sub := first.watchN(10)
	first.notification()
	ok(t, first.conn.Close())
	countTo(t, s, 1, 2)

	second := dial(t, s)
	second.token = first.token
	s.SetFaults(Faults{RefuseReactivation: true})
	fails(t, second.activate(userToken(""), &ua.SignatureData{}), ua.StatusBadSecureChannelIDInvalid)
	s.SetFaults(Faults{})
	ok(t, second.activate(userToken(""), &ua.SignatureData{}))
	equal(t, "republished", numbersIn(must(second.republish(sub, 1)).NotificationMessage), []int64{0})
	equal(t, "queued meanwhile", second.numbers(), []int64{1, 2})
}

func TestSessionsAreLimitedAndTimeOut(t *testing.T) {
	s := start(t, Options{MaxSessions: 1})
	c := login(t, s, "")
	fails(t, dial(t, s).create(time.Hour, nil), ua.StatusBadTooManySessions)
	ask[*ua.CloseSessionResponse](c, &ua.CloseSessionRequest{})
	ok(t, c.create(20*time.Millisecond, nil))
	wait.Until(t, "the session times out", func() bool { return s.Stats().Sessions == 0 })
	fails(t, c.activate(userToken(""), &ua.SignatureData{}), ua.StatusBadSessionIDInvalid)
}

func (c *client) transfer(sub uint32) (*ua.TransferResult, error) {
	r, err := try[*ua.TransferSubscriptionsResponse](c, &ua.TransferSubscriptionsRequest{SubscriptionIDs: []uint32{sub}})
	if err != nil {
		return nil, err
	}
	return r.Results[0], nil
}

func (c *client) statusChange() ua.StatusCode {
	return c.notification().NotificationMessage.NotificationData[0].Value.(*ua.StatusChangeNotification).Status
}

func TestOnlyTheSameUserInheritsASubscription(t *testing.T) {
	s := start(t, withUsers(Options{}))
	first := login(t, s, "ann")
	sub := first.watchN(10)
	first.notification()
	countTo(t, s, 1, 2)
	equal(t, "another user", must(login(t, s, "bob").transfer(sub)).StatusCode, ua.StatusBadUserAccessDenied)
	equal(t, "anonymous and unsigned", must(login(t, s, "").transfer(login(t, s, "").subscribe())).StatusCode, ua.StatusBadUserAccessDenied)

	second := login(t, s, "ann")
	equal(t, "available", must(second.transfer(sub)).AvailableSequenceNumbers, []uint32{1})
	equal(t, "old session hears", first.statusChange(), ua.StatusGoodSubscriptionTransferred)
	s.ExpireSessions()
	third := login(t, s, "ann")
	equal(t, "from an ended session", must(third.transfer(sub)).StatusCode, ua.StatusOK)
	equal(t, "queued meanwhile", third.numbers(), []int64{1, 2})
}

func TestTransferFaults(t *testing.T) {
	s := start(t, withUsers(Options{Faults: Faults{Transfer: TransferUnsupported}}))
	sub, c := login(t, s, "ann").watchN(10), login(t, s, "ann")
	_, err := c.transfer(sub)
	fails(t, err, ua.StatusBadServiceUnsupported)

	s.SetFaults(Faults{Transfer: TransferSilent})
	equal(t, "status", must(c.transfer(sub)).StatusCode, ua.StatusOK)
	other := c.subscribe()
	for range 5 {
		equal(t, "who publishes", c.publish().SubscriptionID, other)
	}

	s.SetFaults(Faults{Transfer: TransferHangsUp})
	_, err = c.transfer(sub)
	equal(t, "failed", err != nil, true)
	equal(t, "connections", s.Stats().OpenConnections, 1)
}

func TestAnUnattendedSubscriptionExpiresUnlessDurable(t *testing.T) {
	s := start(t, Options{Durable: true, MaxLifetime: time.Second})
	c := login(t, s, "")
	durable := c.subscribe()
	equal(t, "hours", c.call(2253, 12749, durable, uint32(2)).OutputArguments[0].Uint(), 2)
	c.subscribe()
	wait.Until(t, "one expires", func() bool { return len(s.Stats().Subscriptions) == 1 })
	equal(t, "lifetime of the other", s.Stats().Subscriptions[0].Lifetime, 2*time.Hour)
	equal(t, "status", c.statusChange(), ua.StatusBadTimeout)
}

func TestARestartForgetsClientsAndReusesIDs(t *testing.T) {
	s := start(t, Options{})
	startTime := ua.NewNumericNodeID(0, 2257)
	for _, restart := range []func(){s.Restart, func() { s.Stop(); ok(t, s.Start()) }} {
		s.Restart()
		before, address := login(t, s, ""), s.Addr()
		sub, started := before.subscribe(), before.value(startTime).Value.Time()
		restart()
		stale := dial(t, s)
		stale.token = before.token
		fails(t, stale.activate(userToken(""), &ua.SignatureData{}), ua.StatusBadSessionIDInvalid)
		after := login(t, s, "")
		equal(t, "address", s.Addr(), address)
		equal(t, "subscription id", after.subscribe(), sub)
		equal(t, "started later", after.value(startTime).Value.Time().After(started), true)
	}
}

func TestItemLimitsHoldWhetherAdvertisedOrNot(t *testing.T) {
	for hidden, advertised := range map[bool]uint64{false: 2, true: 0} {
		s := start(t, Options{MaxItemsPerCall: 2, MaxItems: 1, HideLimits: hidden})
		c, item := login(t, s, ""), watch(plant("N"), 1, nil)
		sub := c.subscribe()
		equal(t, "advertised", c.value(ua.NewNumericNodeID(0, 11714)).Value.Uint(), advertised)
		_, err := try[*ua.CreateMonitoredItemsResponse](c, monitorRequest(sub, item, item, item))
		fails(t, err, ua.StatusBadTooManyOperations)
		results := ask[*ua.CreateMonitoredItemsResponse](c, monitorRequest(sub, item, item)).Results
		equal(t, "results", []ua.StatusCode{results[0].StatusCode, results[1].StatusCode}, []ua.StatusCode{ua.StatusOK, ua.StatusBadTooManyMonitoredItems})
	}
}

// BenchmarkPublish measures a value's way from SetMany into a message, among 50,000 tags.
func BenchmarkPublish(b *testing.B) {
	const tags = 50_000
	s := start(b, Options{})
	c := login(b, s, "")
	id := c.subscribe()
	variables, values, items := make([]*Variable, tags), make([]any, tags), make([]*ua.MonitoredItemCreateRequest, tags)
	for i := range variables {
		node := ua.NewNumericNodeID(2, uint32(i))
		variables[i], items[i] = must(s.Add(Node{ID: node.String(), Value: 0.0})), watch(node, 10, nil)
	}
	ask[*ua.CreateMonitoredItemsResponse](c, monitorRequest(id, items...))
	for round := 1.0; b.Loop(); round++ {
		for i := range values {
			values[i] = round + float64(i)
		}
		ok(b, s.SetMany(variables, values, time.Time{}))
		s.mu.Lock()
		for sub := s.subscriptions[id]; sub.hasNotifications(); {
			s.drain(sub)
		}
		s.mu.Unlock()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/tags, "ns/value")
}
