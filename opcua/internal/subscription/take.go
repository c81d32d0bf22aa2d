package subscription

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// The event types that say something about the subscription, not about the plant.
const (
	overflowEvent     = `"i=3035"`
	refreshStartEvent = `"i=2787"`
	refreshEndEvent   = `"i=2788"`
)

// take puts a notification and the cursor that passes it into the update.
func (s *Stream) take(ctx context.Context, sub *subscription, message reader.Message) error {
	decoder, skip := s.decoder(), sub.stored
	repeat := sub.taken.ahead(message.Sequence) <= 0
	if repeat {
		skip = math.MaxInt
	}
	notification, err := decoder.DecodeParts(ctx, message, skip, func(part *reader.Notification) error {
		return s.keepPart(ctx, sub, part, message)
	})
	if err != nil {
		return err
	}
	if !repeat {
		at := slices.Index(s.decoders, decoder) // storing a part has freed those before it
		s.decoders[at], s.decoders[s.decoded] = s.decoders[s.decoded], decoder
		s.decoded++
		if err := s.takePart(ctx, sub, notification, message); err != nil {
			return err
		}
		if notification.Unreadable != nil {
			s.options.Log.Debug().Err(notification.Unreadable).Msg("part of a notification is unreadable")
			s.setAside(message, nil)
			sub.ledger.Unreadable("")
		}
		sub.taken, sub.stored = sequence(message.Sequence), 0
		s.saveCursor()
	}
	s.acknowledgeLater(sub, message.Sequence)
	switch {
	case notification.Status.Bad():
		s.abandon(sub, "the server ended it with "+notification.Status.String())
	case ua.StatusCode(notification.Status) == ua.StatusGoodSubscriptionTransferred && sub.heard && !s.justTransferred(sub):
		return errors.New("another session took over the subscription: does a copy of this data folder run elsewhere?")
	}
	return nil
}

func (s *Stream) takePart(ctx context.Context, sub *subscription, part *reader.Notification, message reader.Message) error {
	if slices.ContainsFunc(part.Values, func(v reader.Value) bool { return !s.ours(v.Handle) }) ||
		slices.ContainsFunc(part.Events, func(e reader.Event) bool { return !s.ours(e.Handle) }) {
		return s.leaveSession(ctx)
	}
	s.messages++
	message.PublishMS = s.publishMS(ctx, message, part.Values)
	s.takeValues(sub, part.Values, message)
	s.takeEvents(sub, part.Events, message)
	return nil
}

// decoder returns one whose buffers the update doesn't use yet.
func (s *Stream) decoder() *reader.Decoder {
	if s.decoded == len(s.decoders) {
		decoder := s.space.Decoder()
		decoder.ShapeOf = func(handle uint32) reader.Shape {
			if r := s.rows[handle]; r != nil {
				return r.Shape
			}
			return 0
		}
		s.decoders = append(s.decoders, decoder)
	}
	return s.decoders[s.decoded]
}

func (s *Stream) ours(handle uint32) bool {
	return handle > s.state.FirstHandle && handle <= s.state.Handle
}

// justTransferred reports whether a notice of transfer can be about our own.
func (s *Stream) justTransferred(sub *subscription) bool {
	return s.report.Resumed == Transferred && sub.drained <= window
}

func (s *Stream) takeValues(sub *subscription, values []reader.Value, message reader.Message) {
	var (
		first      *reader.Value // of the present value's leaves
		earliestMS int64
		unreadable []byte
	)
	completeMS, before := sub.ledger.CompleteMS(), len(s.update.Samples)
	for i := range values {
		value := &values[i]
		r := s.rows[value.Handle]
		if r == nil || r.sub != sub || r.polled {
			continue
		}
		if !value.FollowsLeaf(first) {
			first, earliestMS = value, completeMS
			if r.unheard {
				earliestMS, r.unheard = 0, false
			}
			r.heardIn, r.Hash = s.messages, 0
			s.countValue(r, value.Status)
		}
		if r.Fields != nil { // on a new connection, node-opcua sends an event item's attribute
			continue
		}
		r.Hash = addHash(r.Hash, value)
		if value.Kind == reader.Undecodable && !r.Signal {
			sub.ledger.Unreadable(r.Key)
			unreadable = value.Raw
		}
		if len(value.JSON) > sub.Largest {
			s.noteSize(sub, len(value.JSON))
		}
		s.update.Samples = append(s.update.Samples, Sample{Item: &r.Item, Value: value, EarliestMS: earliestMS, PublishMS: message.PublishMS})
	}
	if len(s.rows) > len(s.current) {
		s.update.Samples = s.update.Samples[:before+len(s.mergeReplaced(s.update.Samples[before:]))]
	}
	if unreadable != nil {
		s.setAside(message, unreadable)
	}
}

// countValue tells the ledger of a value, and of what its status says about the item.
func (s *Stream) countValue(r *row, status reader.Status) {
	gone := endsItem(status) && !r.NodeGone
	if gone {
		s.endRow(r)
	}
	if r.Signal {
		return
	}
	r.sub.ledger.Value(&r.ledger, r.Key)
	if status.Overflow() {
		r.sub.ledger.Overflow(&r.ledger, r.Key)
	}
	if gone && r.retire == 0 {
		s.ledger.Miss(r.sub.ledger, &r.ledger, r.Key)
	}
}

// endRow has a row replaced that the server no longer serves.
func (s *Stream) endRow(r *row) {
	r.NodeGone = true
	s.saveRow(r)
	s.options.Stale()
}

// endsItem reports whether a status says that the item's node was deleted, after which it may stay silent
// even if the node returns. node-opcua says BadNodeIdInvalid.
func endsItem(status reader.Status) bool {
	code := ua.StatusCode(status &^ 0xFFFF)
	return code == ua.StatusBadNodeIDUnknown || code == ua.StatusBadNodeIDInvalid || code == ua.StatusBadObjectDeleted
}

func (s *Stream) takeEvents(sub *subscription, events []reader.Event, message reader.Message) {
	var unreadable []byte
	for _, event := range events {
		r := s.rows[event.Handle]
		if r == nil {
			continue
		}
		sub.ledger.Value(&r.ledger, r.Key)
		if event.Raw != nil || len(event.Fields) != len(r.Fields) {
			sub.ledger.Unreadable(r.Key)
			unreadable = append(unreadable[:0], event.Raw...)
		}
		if len(event.Fields) != len(r.Fields) {
			continue
		}
		var eventType []byte
		if at := slices.Index(r.Fields, "EventType"); at >= 0 {
			eventType = event.Fields[at].JSON
		}
		switch string(eventType) {
		case overflowEvent:
			sub.ledger.Overflow(&r.ledger, r.Key)
		case refreshStartEvent, refreshEndEvent:
			r.refreshing = string(eventType) == refreshStartEvent
		default:
			earliestMS := sub.ledger.CompleteMS()
			if r.refreshing {
				earliestMS = 0
			}
			s.update.Events = append(s.update.Events, Event{&r.Item, event.Fields, earliestMS, message.PublishMS})
		}
	}
	if unreadable != nil {
		s.setAside(message, unreadable)
	}
}
