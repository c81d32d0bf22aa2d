package subscription

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// plan is the work that brings the server's items in line with the wanted ones. It is done a
// request at a time, between notifications.
type plan struct {
	create     []*Item
	refused    []Refusal
	publishing time.Duration
	stage      stage
	subscribes bool // some item isn't surely polled
	serverFull bool // a new subscription has brought no more room
	refresh    map[*subscription]bool
}

type stage uint8

const (
	planDone     stage = iota
	planAsking         // there are requests to make
	planAwaiting       // for the new items' first values
	planRemoving       // the items that are no longer wanted
)

// always is a channel that is always ready.
var always = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// idle gives the next wanted items once no plan is open and the queues of resumed subscriptions
// have been drained, so that a change of items can't cost what the server held for us.
func (s *Stream) idle() <-chan []Item {
	resuming := func(sub *subscription) bool { return sub.resumed && sub.drained == 0 }
	if s.plan.stage == planAsking || slices.ContainsFunc(s.state.Subscriptions, resuming) {
		return nil
	}
	return s.wanted
}

// busy is ready when reconcile has something to do.
func (s *Stream) busy() <-chan struct{} {
	if s.plan.stage == planAsking || len(s.leaving) > 0 && s.leaving[0].due() {
		return always
	}
	return nil
}

func (r *row) due() bool { return r.sub == nil || r.sub.drained >= r.retire }

func (s *Stream) makePlan(ctx context.Context, items []Item) error {
	s.plan = plan{publishing: slowestPublish, stage: planAsking, subscribes: len(items) == 0, refresh: map[*subscription]bool{}}
	s.checks.wanted = nil
	for i := range items {
		if item := &items[i]; item.Poll != PollAlways || item.Fields != nil {
			s.plan.subscribes = true
			s.plan.publishing = min(s.plan.publishing, max(cmp.Or(item.Interval, everyChange), fastestPublish))
		}
	}
	if err := s.trySubscribing(ctx); err != nil {
		return err
	}
	keys := make(map[string]struct{}, len(items))
	for i := range items {
		keys[items[i].Key] = struct{}{}
		if !s.planPolled(&items[i]) {
			s.planItem(&items[i])
		}
	}
	s.regroup(keys)
	for key, r := range s.current {
		if _, wanted := keys[key]; !wanted {
			s.retire(r, true)
		}
	}
	for _, sub := range s.state.Subscriptions {
		sub.full = false
	}
	return nil
}

func (s *Stream) planItem(item *Item) {
	r := s.current[item.Key]
	if r != nil && r.Hash == 0 && r.older == nil {
		r.Hash = item.Hash
	}
	switch {
	case item.Skip.Bad():
		s.refuse(item, item.Skip)
	case s.polls.unsupported != 0:
		s.refuse(item, s.polls.unsupported)
	case r != nil && s.serves(r, item):
		s.retire(r.older, true)
		if r.LastMS = item.LastMS; r.hasValues() {
			s.checks.wanted = append(s.checks.wanted, r)
		}
		if r.Label != item.Label || r.Deadband != item.Deadband {
			r.Label, r.Deadband, r.Unfiltered, r.Cache = item.Label, item.Deadband, item.Deadband > 0, nil
			s.saveRow(r)
		}
	default:
		if r != nil && r.retire != 0 { // it is deleted whether or not the server accepts another
			s.suspend(r)
		}
		s.plan.create = append(s.plan.create, item)
	}
}

// serves reports whether a row can stay on the server for an item.
func (s *Stream) serves(r *row, item *Item) bool {
	return r.live() && !r.NodeGone && r.retire == 0 && r.Hold == s.options.Hold && !s.misplaced(r) && r.watchesLike(item) &&
		(r.Unfiltered || r.Deadband == 0) && (r.Label == item.Label || !s.options.Renews(r.Label, item.Label))
}

// suspend takes an item off the server at once, and leaves an absent row with an open gap.
func (s *Stream) suspend(r *row) {
	if !r.Signal {
		s.ledger.Miss(r.sub.ledger, &r.ledger, r.Key)
	}
	s.retire(r, false)
	s.addAbsent(r.Item)
}

// addAbsent keeps an item's gap open until the server has accepted it again.
func (s *Stream) addAbsent(item Item) {
	s.state.Handle++
	absent := &row{Item: item, handle: s.state.Handle}
	s.add(absent)
	s.saveRow(absent)
	s.saveState()
}

// retire lines a row, and those that it replaced, up for deletion. With drain, that waits until
// the server has answered a Publish that was sent after now, and so has emptied the row's queue.
func (s *Stream) retire(r *row, drain bool) {
	for ; r != nil; r = r.older {
		switch {
		case r.sub == nil:
			s.forget(r)
		case r.retire == 0:
			r.retire = -1
			if drain {
				r.retire = r.sub.drained + s.window + 1
			}
			s.leaving = append(s.leaving, r)
		}
	}
}

// refuse also ends what is watched under the item's key, unless that is still the right node.
func (s *Stream) refuse(item *Item, status reader.Status) {
	switch r := s.current[item.Key]; {
	case r == nil && item.Known && s.polls.items[item.Key] == nil:
		s.ledger.Refused(steadyMS(), item.Key)
		s.addAbsent(*item)
	case r == nil:
	case r.sub == nil:
		s.retire(r.older, false) // a crash has come before its deletion
	case item.Skip.Bad() || r.Node != item.Node:
		s.suspend(r)
	}
	s.plan.refused = append(s.plan.refused, Refusal{item.Key, status})
	if item.hasValues() {
		s.addStatus(item, status)
	}
}

// reconcile makes the next request of the plan.
func (s *Stream) reconcile(ctx context.Context) error {
	switch {
	case len(s.leaving) > 0 && s.leaving[0].due():
		return s.deleteItems(ctx)
	case len(s.plan.create) > 0:
		return s.createItems(ctx)
	}
	return s.finish(ctx)
}

// finish tunes the subscriptions to the items that they have now.
func (s *Stream) finish(ctx context.Context) error {
	for _, sub := range slices.Clone(s.state.Subscriptions) {
		if err := s.tune(ctx, sub); err != nil {
			return err
		}
	}
	s.plan.stage, s.plan.create, s.polls.started = planAwaiting, nil, true
	s.report.Refused, s.report.Settled = s.plan.refused, true
	s.publishReport()
	return nil
}

func (s *Stream) tune(ctx context.Context, sub *subscription) error {
	if sub.items == 0 && (len(s.state.Subscriptions) > 1 || !s.plan.subscribes) {
		s.state.Subscriptions = slices.DeleteFunc(s.state.Subscriptions, func(other *subscription) bool { return other == sub })
		s.ledger.Remove(sub.ledger)
		s.saveState()
		return s.deleteSubscription(ctx, sub.ID)
	}
	if s.plan.refresh[sub] {
		if _, err := s.method(ctx, id.ConditionType, id.ConditionType_ConditionRefresh, sub.ID); err != nil {
			return err
		}
	}
	return s.fit(ctx, sub)
}

func tooMany(status ua.StatusCode) bool {
	switch status {
	case ua.StatusBadTooManyOperations, ua.StatusBadTooManyMonitoredItems, ua.StatusBadRequestTooLarge,
		ua.StatusBadResponseTooLarge, ua.StatusBadEncodingLimitsExceeded, ua.StatusBadOutOfMemory:
		return true
	}
	return false
}
