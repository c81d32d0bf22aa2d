package subscription

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"
)

const (
	maxPerCall = 1000  // items in one request
	maxQueue   = 65535 // values that we ask a server to queue for one item
	eventQueue = 5000
)

// subscribe creates a subscription and stores it, with a cursor of its own.
func (s *Stream) subscribe(ctx context.Context) (*subscription, error) {
	// A keep-alive in every cycle shows a late one. fit asks for fewer where the queues allow it; it
	// can't be the other way round, since asyncua never changes a subscription.
	wish, asked := pace{s.plan.publishing, s.plan.publishing}, steadyMS()
	keepAlive, lifetime := wish.counts(s.options.Hold)
	response, err := call[*ua.CreateSubscriptionResponse](ctx, s, &ua.CreateSubscriptionRequest{
		RequestedPublishingInterval: milliseconds(s.plan.publishing),
		RequestedMaxKeepAliveCount:  keepAlive,
		RequestedLifetimeCount:      lifetime,
		MaxNotificationsPerPublish:  maxPerPublish,
		PublishingEnabled:           true,
	})
	if err != nil {
		return nil, fmt.Errorf("create a subscription: %w", err)
	}
	s.state.Serial++
	sub := &subscription{Serial: s.state.Serial, ID: response.SubscriptionID, Hold: s.options.Hold, asked: wish, ledger: s.ledger.Subscribe(asked)}
	sub.grant(response.RevisedPublishingInterval, response.RevisedMaxKeepAliveCount, response.RevisedLifetimeCount)
	hours := uint32(math.Ceil(s.options.Hold.Hours()))
	granted, err := s.method(ctx, id.Server, id.Server_SetSubscriptionDurable, sub.ID, max(hours, 1))
	if err != nil {
		return nil, err
	}
	if len(granted) == 1 && granted[0] != nil {
		if hours, ok := granted[0].Value().(uint32); ok && hours > 0 {
			sub.Durable, sub.Lifetime = true, revised(float64(hours)*milliseconds(time.Hour))
		}
	}
	if len(s.state.Subscriptions) == 0 && s.state.FirstHandle == 0 {
		s.state.FirstHandle = s.state.Handle + 1<<24 + rand.Uint32N(1<<30)
		s.state.Handle = s.state.FirstHandle
	}
	s.state.StartMS = s.space.Server().StartMS
	s.state.Subscriptions = append(s.state.Subscriptions, sub)
	s.saveState()
	return sub, nil
}

// method calls one of the standard's optional methods. A server without it gives no outputs.
func (s *Stream) method(ctx context.Context, object, method uint32, inputs ...uint32) ([]*ua.Variant, error) {
	request := &ua.CallMethodRequest{ObjectID: ua.NewNumericNodeID(0, object), MethodID: ua.NewNumericNodeID(0, method)}
	for _, input := range inputs {
		request.InputArguments = append(request.InputArguments, ua.MustVariant(input))
	}
	response, err := call[*ua.CallResponse](ctx, s, &ua.CallRequest{MethodsToCall: []*ua.CallMethodRequest{request}})
	if err != nil || len(response.Results) != 1 || response.Results[0].StatusCode != ua.StatusOK {
		return nil, s.unlessRefused(err)
	}
	return response.Results[0].OutputArguments, nil
}

// unlessRefused is for requests that a server is free to refuse.
func (s *Stream) unlessRefused(err error) error {
	if _, refused := s.refusal(err); refused {
		return nil
	}
	return err
}

func (s *Stream) deleteSubscription(ctx context.Context, subscriptionID uint32) error {
	_, err := s.session.Call(ctx, &ua.DeleteSubscriptionsRequest{SubscriptionIDs: []uint32{subscriptionID}})
	return s.unlessRefused(err)
}

func (s *Stream) itemRequest(r *row, node *ua.NodeID) *ua.MonitoredItemCreateRequest {
	target := &ua.ReadValueID{NodeID: node, AttributeID: ua.AttributeIDValue, DataEncoding: &ua.QualifiedName{}}
	if r.Fields != nil {
		target.AttributeID = ua.AttributeIDEventNotifier
	}
	return &ua.MonitoredItemCreateRequest{
		ItemToMonitor: target, MonitoringMode: ua.MonitoringModeReporting, RequestedParameters: s.parameters(r),
	}
}

// parameters ask for a queue that lasts for the time to hold.
func (s *Stream) parameters(r *row) *ua.MonitoringParameters {
	parameters := &ua.MonitoringParameters{
		ClientHandle:     r.handle,
		SamplingInterval: milliseconds(r.Interval),
		QueueSize:        uint32(min(s.options.Hold/max(r.Interval, assumedSampling)+2, maxQueue)),
		DiscardOldest:    true,
		Filter:           ua.NewExtensionObject(nil),
	}
	switch {
	case r.Signal:
		parameters.QueueSize = 2
	case r.Fields != nil:
		parameters.QueueSize, parameters.Filter = eventQueue, ua.NewExtensionObject(eventFilter(r.Fields))
	}
	return parameters
}

// eventFilter selects fields by browse paths such as EnabledState/Id or 2:Batch. With
// BaseEventType as their type, they match in any event that has them (Part 4, 7.7.4.5).
func eventFilter(fields []string) *ua.EventFilter {
	filter := &ua.EventFilter{WhereClause: &ua.ContentFilter{}}
	for _, field := range fields {
		operand := &ua.SimpleAttributeOperand{
			TypeDefinitionID: ua.NewNumericNodeID(0, id.BaseEventType), AttributeID: ua.AttributeIDValue,
		}
		filter.SelectClauses = append(filter.SelectClauses, operand)
		if field == "ConditionId" { // not a field, but the condition's own node id
			operand.TypeDefinitionID, operand.AttributeID = ua.NewNumericNodeID(0, id.ConditionType), ua.AttributeIDNodeID
			operand.BrowsePath = []*ua.QualifiedName{} // with a null one, asyncua fails at its next event
			continue
		}
		for step := range strings.SplitSeq(field, "/") {
			name := &ua.QualifiedName{Name: step}
			if prefix, rest, found := strings.Cut(step, ":"); found {
				if namespace, err := strconv.ParseUint(prefix, 10, 16); err == nil {
					name = &ua.QualifiedName{NamespaceIndex: uint16(namespace), Name: rest}
				}
			}
			operand.BrowsePath = append(operand.BrowsePath, name)
		}
	}
	return filter
}
