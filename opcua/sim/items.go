package sim

import (
	"math"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/sim/internal/wire"
)

const (
	overflowBits      = 0x0480
	defaultEventQueue = 1000
)

// An item is a monitored item. It is in its subscription's ready list while its
// queue isn't empty.
type item struct {
	queue []wire.DataValue // oldest first; for events, each Value is the encoded field list
	last  wire.DataValue   // the latest one queued
	sub   *subscription
	node  *node
	settings

	id         uint32
	reporting  bool
	held       bool
	nextSample time.Time
}

// settings are the revised parameters of an item.
type settings struct {
	handle        uint32
	timestamps    ua.TimestampsToReturn
	trigger       ua.DataChangeTrigger
	discardOldest bool
	size          int
	interval      time.Duration
	deadband      float64
	fields        []string // the select clauses; nil unless it monitors events
}

func (s *Server) itemsOf(c *call, subscriptionID uint32, operations int) (*subscription, ua.Response) {
	sub := c.session.subscription(subscriptionID)
	if sub == nil {
		return nil, c.fault(ua.StatusBadSubscriptionIDInvalid)
	}
	return sub, c.refuseCount(operations, s.options.MaxItemsPerCall)
}

func (s *Server) createItems(c *call, r *ua.CreateMonitoredItemsRequest) ua.Response {
	sub, fault := s.itemsOf(c, r.SubscriptionID, len(r.ItemsToCreate))
	if fault != nil {
		return fault
	}
	return &ua.CreateMonitoredItemsResponse{ResponseHeader: c.header, Results: each(r.ItemsToCreate, func(wish *ua.MonitoredItemCreateRequest) *ua.MonitoredItemCreateResult {
		it, status := s.createItem(sub, wish, r.TimestampsToReturn)
		if status != ua.StatusOK {
			return &ua.MonitoredItemCreateResult{StatusCode: status}
		}
		return &ua.MonitoredItemCreateResult{MonitoredItemID: it.id, RevisedSamplingInterval: milliseconds(it.interval), RevisedQueueSize: uint32(it.size)}
	})}
}

func (s *Server) createItem(sub *subscription, wish *ua.MonitoredItemCreateRequest, timestamps ua.TimestampsToReturn) (*item, ua.StatusCode) {
	n, attribute := s.lookup(wish.ItemToMonitor.NodeID), wish.ItemToMonitor.AttributeID
	switch {
	case n == nil:
		return nil, ua.StatusBadNodeIDUnknown
	case (n.class != ua.NodeClassVariable || attribute != ua.AttributeIDValue) && (n.class != ua.NodeClassObject || attribute != ua.AttributeIDEventNotifier):
		return nil, ua.StatusBadAttributeIDInvalid
	case wish.ItemToMonitor.IndexRange != "":
		return nil, ua.StatusBadIndexRangeInvalid
	case exceeds(s.items+1, s.options.MaxItems) || exceeds(len(sub.items)+1, s.options.MaxItemsPerSubscription):
		return nil, ua.StatusBadTooManyMonitoredItems
	}
	it := &item{sub: sub, node: n, reporting: wish.MonitoringMode == ua.MonitoringModeReporting && !s.faults.Mute}
	if status := s.configure(it, wish.RequestedParameters, timestamps); status != ua.StatusOK {
		return nil, status
	}
	if s.tellsTime(n) {
		sub.clocks++
		s.updateStatus()
	}
	sub.lastItem++
	it.id = sub.lastItem
	sub.items[it.id], n.items = it, append(n.items, it)
	s.items++
	if it.fields == nil {
		s.enqueue(it, n.value)
	}
	return it, ua.StatusOK
}

// configure revises a client's wishes, and changes nothing if it refuses them.
func (s *Server) configure(it *item, wish *ua.MonitoringParameters, timestamps ua.TimestampsToReturn) ua.StatusCode {
	revised := settings{
		handle: wish.ClientHandle, timestamps: timestamps, trigger: ua.DataChangeTriggerStatusValue, discardOldest: wish.DiscardOldest,
		size: max(1, count(wish.QueueSize)), interval: duration(wish.SamplingInterval),
	}
	if wish.SamplingInterval < 0 {
		revised.interval = it.sub.interval
	}
	revised.interval = max(revised.interval, s.options.MinSamplingInterval)
	var status ua.StatusCode
	if it.node.class == ua.NodeClassObject {
		revised.interval = 0
		if wish.QueueSize == 0 {
			revised.size = defaultEventQueue
		}
		revised.fields, status = selectClauses(wish.Filter.Value)
	} else {
		status = s.setFilter(&revised, it.node, wish.Filter.Value)
	}
	if status == ua.StatusOK {
		revised.size = capped(revised.size, s.options.MaxQueueSize)
		it.settings = revised
	}
	return status
}

func (s *Server) setFilter(revised *settings, n *node, wish any) ua.StatusCode {
	filter, ok := wish.(*ua.DataChangeFilter)
	switch {
	case wish == nil:
		return ua.StatusOK
	case !ok:
		return ua.StatusBadFilterNotAllowed
	}
	revised.trigger = filter.Trigger
	switch kind, builtin := ua.DeadbandType(filter.DeadbandType), s.encodedAs(n.dataType); {
	case kind == ua.DeadbandTypeNone:
	case kind != ua.DeadbandTypeAbsolute || s.faults.RefuseDeadband:
		return ua.StatusBadMonitoredItemFilterUnsupported
	case builtin < ua.TypeIDSByte || builtin > ua.TypeIDDouble:
		return ua.StatusBadFilterNotAllowed
	case filter.DeadbandValue < 0:
		return ua.StatusBadDeadbandFilterInvalid
	default:
		revised.deadband = filter.DeadbandValue
	}
	return ua.StatusOK
}

func (s *Server) modifyItems(c *call, r *ua.ModifyMonitoredItemsRequest) ua.Response {
	sub, fault := s.itemsOf(c, r.SubscriptionID, len(r.ItemsToModify))
	if fault != nil {
		return fault
	}
	return &ua.ModifyMonitoredItemsResponse{ResponseHeader: c.header, Results: each(r.ItemsToModify, func(wish *ua.MonitoredItemModifyRequest) *ua.MonitoredItemModifyResult {
		it := sub.items[wish.MonitoredItemID]
		if it == nil {
			return &ua.MonitoredItemModifyResult{StatusCode: ua.StatusBadMonitoredItemIDInvalid}
		}
		status := s.configure(it, wish.RequestedParameters, r.TimestampsToReturn)
		queued := it.queue
		it.queue = nil
		for _, d := range queued { // the queue may have shrunk
			s.push(it, d)
		}
		return &ua.MonitoredItemModifyResult{StatusCode: status, RevisedSamplingInterval: milliseconds(it.interval), RevisedQueueSize: uint32(it.size)}
	})}
}

func (s *Server) deleteItems(c *call, r *ua.DeleteMonitoredItemsRequest) ua.Response {
	sub, fault := s.itemsOf(c, r.SubscriptionID, len(r.MonitoredItemIDs))
	if fault != nil {
		return fault
	}
	return &ua.DeleteMonitoredItemsResponse{ResponseHeader: c.header, Results: each(r.MonitoredItemIDs, func(id uint32) ua.StatusCode {
		if sub.items[id] == nil {
			return ua.StatusBadMonitoredItemIDInvalid
		}
		s.deleteItem(sub.items[id])
		return ua.StatusOK
	})}
}

func (s *Server) deleteItem(it *item) {
	it.node.items = slices.DeleteFunc(it.node.items, func(other *item) bool { return other == it })
	it.queue, it.reporting = nil, false
	delete(it.sub.items, it.id)
	s.items--
	if s.tellsTime(it.node) {
		it.sub.clocks--
	}
}

// sample looks at an item's variable, which may have changed.
func (s *Server) sample(it *item) {
	if s.listener == nil || !it.changed() {
		return
	}
	if s.options.Sample && it.interval > 0 {
		now := time.Now()
		if now.Before(it.nextSample) {
			if !it.held {
				it.held, it.sub.held = true, append(it.sub.held, it)
			}
			return
		}
		// Keeping to the grid lets a late change be followed by a punctual one.
		if it.nextSample = it.nextSample.Add(it.interval); it.nextSample.Before(now) {
			it.nextSample = now.Add(it.interval / 2)
		}
	}
	s.enqueue(it, it.node.value)
}

func (s *Server) sampleHeld(sub *subscription) {
	held := sub.held
	sub.held = nil
	for _, it := range held {
		it.held = false
		s.sample(it)
	}
}

// changed reports whether the variable's value passes the item's filter.
func (it *item) changed() bool {
	now, last := &it.node.value, &it.last
	if now.Status != last.Status || it.trigger == ua.DataChangeTriggerStatus {
		return now.Status != last.Status
	}
	if it.deadband > 0 {
		a, numeric := now.Value.Number()
		if b, wasNumeric := last.Value.Number(); numeric && wasNumeric && math.Abs(a-b) <= it.deadband {
			return false
		}
	}
	return now.Value != last.Value || it.trigger == ua.DataChangeTriggerStatusValueTimestamp && now.Source != last.Source
}

func (s *Server) enqueue(it *item, d wire.DataValue) {
	if !it.reporting {
		return
	}
	if len(it.queue) == 0 {
		it.sub.ready = append(it.sub.ready, it)
	}
	it.last = d
	s.push(it, d)
}

// push adds to a queue, which overflows as Part 4 says under "Queue parameters".
func (s *Server) push(it *item, d wire.DataValue) {
	switch newest := len(it.queue) - 1; {
	case it.fields != nil:
		s.pushEvent(it, d)
		return
	case len(it.queue) < it.size:
		it.queue = append(it.queue, d)
		return
	case it.size == 1:
		it.queue[0] = d
	case it.discardOldest:
		it.queue = append(it.queue[1:], d)
		switch s.options.Overflow {
		case OverflowOnOldest:
			it.queue[0].Status |= overflowBits
		case OverflowOnNewest:
			it.queue[newest].Status |= overflowBits
		}
	default:
		it.queue[newest] = d
		it.queue[newest].Status |= overflowBits
	}
	s.stats.Overflows++
}
