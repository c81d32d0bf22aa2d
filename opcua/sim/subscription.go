package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"
)

type subscription struct {
	id      uint32
	session *session // its owner, which may have ended
	ticker  *time.Timer
	nextRun time.Time

	interval         time.Duration
	keepAliveCount   int
	lifetimeCount    int
	maxNotifications int
	durable          time.Duration
	enabled          bool
	silenced         bool // by TransferSilent

	items    map[uint32]*item
	lastItem uint32
	ready    []*item // those that have something queued
	held     []*item // those with a change that waits for its sampling interval
	clocks   int     // items that monitor the server's time

	quiet      int    // intervals since the last message
	unattended int    // intervals without a Publish request
	due        uint64 // its place in the line for a Publish request; 0 if it needs none

	sequence           uint32 // of the next notification
	sent, acknowledged uint32
	kept               []message // the retransmission queue, oldest first
}

func (s *Server) createSubscription(c *call, r *ua.CreateSubscriptionRequest) ua.Response {
	if exceeds(len(c.session.subscriptions)+1, s.options.MaxSubscriptions) {
		return c.fault(ua.StatusBadTooManySubscriptions)
	}
	s.lastSubscription++
	sub := &subscription{
		id: s.lastSubscription, session: c.session, enabled: r.PublishingEnabled,
		items: map[uint32]*item{}, sequence: cmp.Or(s.options.FirstSequence, 1),
	}
	sub.ticker = time.AfterFunc(time.Hour, func() { s.tick(sub) })
	s.revise(sub, r.RequestedPublishingInterval, r.RequestedMaxKeepAliveCount, r.RequestedLifetimeCount, r.MaxNotificationsPerPublish)
	sub.quiet = sub.keepAliveCount // the first interval ends with a message
	s.subscriptions[sub.id] = sub
	c.session.subscriptions = append(c.session.subscriptions, sub)
	return &ua.CreateSubscriptionResponse{
		ResponseHeader: c.header, SubscriptionID: sub.id, RevisedPublishingInterval: milliseconds(sub.interval),
		RevisedLifetimeCount: uint32(sub.lifetimeCount), RevisedMaxKeepAliveCount: uint32(sub.keepAliveCount),
	}
}

func (s *Server) modifySubscription(c *call, r *ua.ModifySubscriptionRequest) ua.Response {
	sub := c.session.subscription(r.SubscriptionID)
	if sub == nil {
		return c.fault(ua.StatusBadSubscriptionIDInvalid)
	}
	s.revise(sub, r.RequestedPublishingInterval, r.RequestedMaxKeepAliveCount, r.RequestedLifetimeCount, r.MaxNotificationsPerPublish)
	return &ua.ModifySubscriptionResponse{
		ResponseHeader: c.header, RevisedPublishingInterval: milliseconds(sub.interval),
		RevisedLifetimeCount: uint32(sub.lifetimeCount), RevisedMaxKeepAliveCount: uint32(sub.keepAliveCount),
	}
}

// revise grants what it can of a client's wishes, and starts an interval.
func (s *Server) revise(sub *subscription, interval float64, keepAlive, lifetime, notifications uint32) {
	sub.interval = max(duration(interval), s.options.MinPublishingInterval)
	sub.keepAliveCount, sub.lifetimeCount = max(1, count(keepAlive)), count(lifetime)
	longest := sub.intervalsIn(cmp.Or(s.options.MaxLifetime, longestTime))
	sub.keepAliveCount = max(1, min(sub.keepAliveCount, longest/3))
	sub.lifetimeCount = max(3*sub.keepAliveCount, min(sub.lifetimeCount, longest), sub.intervalsIn(sub.durable))
	sub.maxNotifications = limit(notifications, s.options.MaxNotifications)
	sub.nextRun = time.Now().Add(sub.interval)
	sub.ticker.Reset(sub.interval)
}

func (sub *subscription) intervalsIn(d time.Duration) int { return int(min(d/sub.interval, 1<<30)) }

// forSubscriptions runs do on those of the session's subscriptions that ids name.
func (session *session) forSubscriptions(ids []uint32, do func(*subscription)) []ua.StatusCode {
	return each(ids, func(id uint32) ua.StatusCode {
		sub := session.subscription(id)
		if sub == nil {
			return ua.StatusBadSubscriptionIDInvalid
		}
		do(sub)
		return ua.StatusOK
	})
}

func (s *Server) setPublishingMode(c *call, r *ua.SetPublishingModeRequest) ua.Response {
	results := c.session.forSubscriptions(r.SubscriptionIDs, func(sub *subscription) { sub.enabled = r.PublishingEnabled })
	return &ua.SetPublishingModeResponse{ResponseHeader: c.header, Results: results}
}

func (s *Server) deleteSubscriptions(c *call, r *ua.DeleteSubscriptionsRequest) ua.Response {
	results := c.session.forSubscriptions(r.SubscriptionIDs, s.deleteSubscription)
	s.dispatch(c.session)
	return &ua.DeleteSubscriptionsResponse{ResponseHeader: c.header, Results: results}
}

func (s *Server) deleteSubscription(sub *subscription) {
	sub.ticker.Stop()
	for _, it := range sub.items {
		s.deleteItem(it)
	}
	sub.leaveSession()
	delete(s.subscriptions, sub.id)
}

func (sub *subscription) leaveSession() {
	sub.session.subscriptions = slices.DeleteFunc(sub.session.subscriptions, func(other *subscription) bool { return other == sub })
}

// ExpireSubscriptions ends every subscription as its lifetime would: its
// session gets a StatusChangeNotification with BadTimeout.
func (s *Server) ExpireSubscriptions() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sub := range s.subscriptions {
		s.expire(sub)
	}
}

func (s *Server) expire(sub *subscription) {
	s.deleteSubscription(sub)
	s.sendStatusChange(sub, ua.StatusBadTimeout)
}

func (s *Server) transferSubscriptions(c *call, r *ua.TransferSubscriptionsRequest) ua.Response {
	if s.faults.Transfer == TransferUnsupported {
		return c.fault(ua.StatusBadServiceUnsupported)
	}
	if s.faults.Transfer == TransferHangsUp {
		s.disconnect(c.conn)
		return nil
	}
	return &ua.TransferSubscriptionsResponse{ResponseHeader: c.header, Results: each(r.SubscriptionIDs, func(id uint32) *ua.TransferResult {
		sub := s.subscriptions[id]
		switch {
		case sub == nil:
			return &ua.TransferResult{StatusCode: ua.StatusBadSubscriptionIDInvalid}
		case sub.session == c.session:
			return &ua.TransferResult{StatusCode: ua.StatusBadNothingToDo}
		case !c.session.mayInherit(sub.session):
			return &ua.TransferResult{StatusCode: ua.StatusBadUserAccessDenied}
		case exceeds(len(c.session.subscriptions)+1, s.options.MaxSubscriptions):
			return &ua.TransferResult{StatusCode: ua.StatusBadTooManySubscriptions}
		}
		s.transfer(sub, c.session, r.SendInitialValues)
		return &ua.TransferResult{AvailableSequenceNumbers: sub.available()}
	})}
}

// mayInherit is Part 4's rule: the same user, and for an anonymous one the
// same application on a signed channel.
func (session *session) mayInherit(from *session) bool {
	return session.user == from.user && (session.user != anonymous ||
		session.application == from.application && session.conn.Security.Client != nil && from.conn.Security.Client != nil)
}

func (s *Server) transfer(sub *subscription, to *session, initialValues bool) {
	s.stats.Transfers++
	sub.leaveSession()
	s.sendStatusChange(sub, ua.StatusGoodSubscriptionTransferred)
	sub.session, sub.unattended, sub.silenced = to, 0, s.faults.Transfer == TransferSilent
	to.subscriptions = append(to.subscriptions, sub)
	for _, it := range sub.items {
		if initialValues && it.fields == nil && it.reporting && len(it.queue) == 0 {
			s.enqueue(it, it.last)
		}
	}
}

// tick ends a publishing interval.
func (s *Server) tick(sub *subscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.subscriptions[sub.id] != sub || now.Before(sub.nextRun) {
		return
	}
	passed := 1 + sub.intervalsIn(now.Sub(sub.nextRun)) // more than one on a busy machine
	sub.nextRun = sub.nextRun.Add(time.Duration(passed) * sub.interval)
	sub.ticker.Reset(sub.nextRun.Sub(now))

	if sub.unattended += passed; len(sub.session.waiting) > 0 {
		sub.unattended = 0
	}
	if sub.unattended > sub.lifetimeCount {
		s.expire(sub)
		return
	}
	if sub.clocks > 0 {
		s.updateStatus()
	}
	s.sampleHeld(sub)
	sub.quiet = min(sub.quiet+passed, sub.keepAliveCount)
	if sub.due == 0 && !sub.silenced && (sub.hasNotifications() || sub.quiet == sub.keepAliveCount) {
		sub.due = s.next()
	}
	s.dispatch(sub.session)
}

func (sub *subscription) hasNotifications() bool {
	for len(sub.ready) > 0 && len(sub.ready[0].queue) == 0 { // deleted meanwhile
		sub.ready = sub.ready[1:]
	}
	return sub.enabled && len(sub.ready) > 0
}
