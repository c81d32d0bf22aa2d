package subscription

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// createItems creates the plan's next items, in one request.
func (s *Stream) createItems(ctx context.Context) error {
	sub, err := s.subscriptionWithRoom(ctx, s.prompt(s.plan.create[0]))
	if err != nil {
		return err
	}
	batch := s.nextBatch()
	request := &ua.CreateMonitoredItemsRequest{TimestampsToReturn: ua.TimestampsToReturnBoth}
	var asked []*Item
	var rows []*row
	for _, item := range batch {
		node, err := s.space.Resolve(item.Node)
		if err != nil {
			s.refuse(item, reader.Status(ua.StatusBadNodeIDUnknown))
		} else if old := s.current[item.Key]; sub == nil && old != nil && old.live() {
			s.suspend(old) // its place is the only one for what replaces it
			s.options.Stale()
		} else if sub == nil {
			s.refuse(item, reader.Status(ua.StatusBadTooManyMonitoredItems))
		} else {
			r := s.newRow(item, sub)
			asked, rows = append(asked, item), append(rows, r)
			request.ItemsToCreate = append(request.ItemsToCreate, s.itemRequest(r, node))
		}
	}
	if rows == nil {
		return nil
	}
	request.SubscriptionID = sub.ID
	s.saveState()
	if err := s.keep(ctx); err != nil { // the handles, before the server can use them
		return err
	}
	results, err := s.askForItems(ctx, request)
	if err != nil {
		return err
	}
	s.applyResults(sub, asked, rows, results)
	return s.fit(ctx, sub)
}

// askForItems returns a result for each item. A refusal of the whole request stands for each.
func (s *Stream) askForItems(ctx context.Context, request *ua.CreateMonitoredItemsRequest) ([]*ua.MonitoredItemCreateResult, error) {
	count := len(request.ItemsToCreate)
	response, err := call[*ua.CreateMonitoredItemsResponse](ctx, s, request)
	status, refused := s.refusal(err)
	switch {
	case refused && status != ua.StatusBadSubscriptionIDInvalid:
		if tooMany(status) && count > 1 {
			status = ua.StatusBadTooManyOperations
		}
		return slices.Repeat([]*ua.MonitoredItemCreateResult{{StatusCode: status}}, count), nil
	case err != nil:
		return nil, fmt.Errorf("create monitored items: %w", err)
	case len(response.Results) != count:
		return nil, fmt.Errorf("the server gave %d results for %d monitored items", len(response.Results), count)
	}
	return response.Results, nil
}

func (s *Stream) applyResults(sub *subscription, asked []*Item, rows []*row, results []*ua.MonitoredItemCreateResult) {
	var again []*Item
	noRoom := false
	for i, result := range results {
		r, item := rows[i], asked[i]
		if !reader.Status(result.StatusCode).Bad() {
			s.confirm(r, result)
			continue
		}
		s.forget(r)
		switch {
		case result.StatusCode == ua.StatusBadTooManyOperations && len(results) > 1:
			s.perCall = max(len(results)/2, 1)
		case result.StatusCode == ua.StatusBadTooManyMonitoredItems:
			noRoom = true
		default:
			s.refuse(item, reader.Status(result.StatusCode))
			continue
		}
		again = append(again, item)
	}
	if noRoom {
		sub.full, s.plan.serverFull = true, sub.items == 0
	}
	if again != nil {
		s.plan.create = append(again, s.plan.create...)
	}
}

// newRow gives an item a new handle. A row that it replaces stays until this one is confirmed.
func (s *Stream) newRow(item *Item, sub *subscription) *row {
	s.state.Handle++
	r := &row{Item: *item, handle: s.state.Handle, sub: sub, Serial: sub.Serial, Hold: s.options.Hold, Unfiltered: item.Deadband > 0}
	r.InGap, s.state.Unheard = s.ledger.Losing(), cmp.Or(s.state.Unheard, r.handle)
	s.add(r)
	s.saveRow(r)
	return r
}

func (s *Stream) confirm(r *row, result *ua.MonitoredItemCreateResult) {
	r.ID = result.MonitoredItemID
	r.grant(max(result.RevisedQueueSize, 1), revised(result.RevisedSamplingInterval))
	if older := r.older; older != nil {
		s.retire(older, (older.Node == r.Node || older.hasValues()) && !older.NodeGone)
	}
	if r.Fields != nil {
		s.plan.refresh[r.sub] = true
	} else if !r.Signal {
		s.awaitFirstValue(r)
	}
	s.saveRow(r)
}

// subscriptionWithRoom prefers one of the items' kind, and then a new one. It returns nil when the
// server has room in none, nor for another.
func (s *Stream) subscriptionWithRoom(ctx context.Context, prompt bool) (*subscription, error) {
	var other *subscription
	for _, sub := range s.state.Subscriptions {
		if !sub.full && sub.Prompt == prompt {
			return sub, nil
		} else if !sub.full {
			other = sub
		}
	}
	if !s.plan.serverFull {
		sub, err := s.subscribe(ctx)
		if err == nil {
			sub.Prompt = prompt
		}
		if _, refused := s.refusal(err); !refused || len(s.state.Subscriptions) == 0 {
			return sub, err
		}
		s.plan.serverFull = true
	}
	s.cannotSeparate = s.cannotSeparate || other != nil
	return other, nil
}

// deleteItems takes the rows that are due off the server, in one request. A row whose creation
// was never confirmed has no id to delete it by; its values are ignored from here on.
func (s *Stream) deleteItems(ctx context.Context) error {
	sub, count := s.leaving[0].sub, 0
	var ids []uint32
	for _, r := range s.leaving[:min(s.perCall, len(s.leaving))] {
		if r.sub != sub || !r.due() {
			break
		}
		count++
		if r.live() {
			ids = append(ids, r.ID)
		}
		if r.live() && s.current[r.Key] == r {
			r.Deleting = true
			s.saveRow(r)
		}
	}
	if ids != nil {
		if err := s.keep(ctx); err != nil { // the answer may never come
			return err
		}
		_, err := s.session.Call(ctx, &ua.DeleteMonitoredItemsRequest{SubscriptionID: sub.ID, MonitoredItemIDs: ids})
		if status, refused := s.refusal(err); refused && tooMany(status) && len(ids) > 1 {
			s.perCall = len(ids) / 2
			return nil
		} else if err != nil && !refused {
			return fmt.Errorf("delete monitored items: %w", err)
		}
	}
	for _, r := range s.leaving[:count] {
		if s.current[r.Key] == r && !r.polled && !r.Signal {
			s.update.Left = append(s.update.Left, r.Key)
		}
		s.checkReplaced(r)
		s.forget(r)
	}
	s.leaving = s.leaving[count:]
	return nil
}
