package sim

import (
	"encoding/binary"
	"slices"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/sim/internal/wire"
)

// maxNotificationSize is where a message ends and MoreNotifications is set.
const maxNotificationSize = 1 << 20

type publishRequest struct {
	*call
	results []ua.StatusCode // of its acknowledgements
}

// A message is a notification message that was sent.
type message struct {
	*ua.NotificationMessage
	serial  uint64
	values  int
	changes []byte // the body of its DataChangeNotification, which comes last
}

// A statusChange tells a session that one of its subscriptions is gone.
type statusChange struct {
	subscription, sequence uint32
	status                 ua.StatusCode
}

func (s *Server) publish(c *call, r *ua.PublishRequest) ua.Response {
	session := c.session
	results := each(r.SubscriptionAcknowledgements, func(a *ua.SubscriptionAcknowledgement) ua.StatusCode {
		return s.acknowledge(session.subscription(a.SubscriptionID), a.SequenceNumber)
	})
	for _, sub := range session.subscriptions {
		sub.unattended = 0
	}
	session.waiting = append(session.waiting, publishRequest{c, results})
	if len(session.waiting) > s.options.MaxPublishRequests {
		oldest := session.takeRequest()
		oldest.send(oldest.fault(ua.StatusBadTooManyPublishRequests))
	}
	s.dispatch(session)
	return nil
}

func (s *Server) acknowledge(sub *subscription, sequence uint32) ua.StatusCode {
	s.stats.Acknowledgements++
	if sub == nil {
		return ua.StatusBadSubscriptionIDInvalid
	}
	sub.acknowledged = sequence
	i := sub.findKept(sequence)
	if i < 0 {
		return ua.StatusBadSequenceNumberUnknown
	}
	s.stats.AcknowledgedValues += int64(sub.kept[i].values)
	sub.kept = slices.Delete(sub.kept, i, i+1)
	return ua.StatusOK
}

func (sub *subscription) findKept(sequence uint32) int {
	return slices.IndexFunc(sub.kept, func(m message) bool { return m.SequenceNumber == sequence })
}

func (sub *subscription) available() []uint32 {
	return each(sub.kept, func(m message) uint32 { return m.SequenceNumber })
}

func (session *session) takeRequest() publishRequest {
	oldest := session.waiting[0]
	session.waiting = session.waiting[1:]
	return oldest
}

func (s *Server) sendStatusChange(sub *subscription, status ua.StatusCode) {
	sub.session.statusChanges = append(sub.session.statusChanges, statusChange{sub.id, sub.sequence, status})
	s.dispatch(sub.session)
}

// dispatch answers the session's Publish requests while it has something to say.
func (s *Server) dispatch(session *session) {
	for len(session.waiting) > 0 {
		switch sub := session.firstDue(); {
		case len(session.statusChanges) > 0:
			f := session.statusChanges[0]
			session.statusChanges = session.statusChanges[1:]
			change := ua.NewExtensionObject(&ua.StatusChangeNotification{Status: f.status, DiagnosticInfo: &ua.DiagnosticInfo{}})
			s.respond(session, &ua.PublishResponse{SubscriptionID: f.subscription, NotificationMessage: s.newMessage(f.sequence, change)}, nil)
		case len(session.subscriptions) == 0:
			session.refuseWaiting(ua.StatusBadNoSubscription)
		case sub == nil:
			return
		case sub.hasNotifications():
			s.notify(sub)
		default:
			s.keepAlive(sub)
		}
	}
}

// firstDue is the subscription that has waited longest for a request, or nil.
func (session *session) firstDue() (first *subscription) {
	for _, sub := range session.subscriptions {
		if sub.due != 0 && !sub.silenced && (first == nil || sub.due < first.due) {
			first = sub
		}
	}
	return first
}

func (s *Server) newMessage(sequence uint32, data ...*ua.ExtensionObject) *ua.NotificationMessage {
	message := &ua.NotificationMessage{SequenceNumber: sequence, NotificationData: data}
	if !s.faults.NoPublishTime {
		message.PublishTime = s.now()
	}
	return message
}

// respond completes a response, and spends the oldest Publish request on it.
func (s *Server) respond(session *session, response *ua.PublishResponse, changes []byte) {
	request := session.takeRequest()
	request.header.Timestamp = s.now()
	response.ResponseHeader, response.Results = request.header, request.results
	if s.faults.UnknownLength && changes != nil {
		var err error
		if response, err = wire.WithoutLength(response, changes); err != nil {
			request.send(request.fault(ua.StatusBadEncodingError))
			return
		}
	}
	request.send(response)
}

func (s *Server) keepAlive(sub *subscription) {
	sub.due, sub.quiet = 0, 0
	if !s.faults.NoKeepAlive {
		s.stats.KeepAlives++
		s.respond(sub.session, &ua.PublishResponse{
			SubscriptionID: sub.id, AvailableSequenceNumbers: sub.available(), NotificationMessage: s.newMessage(sub.sequence),
		}, nil)
	}
}

func (s *Server) notify(sub *subscription) {
	m := s.drain(sub)
	sub.sent, sub.sequence = sub.sequence, max(1, sub.sequence+1)
	sub.due, sub.quiet = 0, 0
	if sub.hasNotifications() {
		sub.due = s.next()
	}
	s.stats.Notifications++
	s.stats.Values += int64(m.values)
	if !s.faults.NoRetransmission {
		sub.kept = append(sub.kept, m)
		sub.session.trimKept(s.options.RetransmissionQueue)
	}
	if s.toDrop > 0 {
		s.toDrop--
		return
	}
	s.respond(sub.session, &ua.PublishResponse{
		SubscriptionID: sub.id, AvailableSequenceNumbers: sub.available(), MoreNotifications: sub.due != 0, NotificationMessage: m.NotificationMessage,
	}, m.changes)
}

// trimKept forgets the session's oldest message if it keeps too many.
func (session *session) trimKept(limit int) {
	var oldest *subscription
	total := 0
	for _, sub := range session.subscriptions {
		total += len(sub.kept)
		if len(sub.kept) > 0 && (oldest == nil || sub.kept[0].serial < oldest.kept[0].serial) {
			oldest = sub
		}
	}
	if total > limit {
		oldest.kept = slices.Delete(oldest.kept, 0, 1)
	}
}

// A list is an encoded array in the making.
type list struct {
	bytes []byte // starts with room for the length
	n     int
}

func (l *list) object(encoding uint16) *ua.ExtensionObject {
	binary.LittleEndian.PutUint32(l.bytes, uint32(l.n))
	return wire.Object(ua.NewFourByteNodeID(0, encoding), l.bytes)
}

// drain moves queued values and events into a message, as many as it takes.
func (s *Server) drain(sub *subscription) message {
	changes, events := list{bytes: append(s.scratch[:0], 0, 0, 0, 0)}, list{bytes: make([]byte, 4)}
	full := func() bool {
		large := exceeds(changes.n+events.n+1, sub.maxNotifications) || len(changes.bytes)+len(events.bytes) > maxNotificationSize
		return large && !s.options.OneNotification
	}
	emptied := 0
	for _, it := range sub.ready {
		taken, into := 0, &changes
		if it.fields != nil {
			into = &events
		}
		for ; taken < len(it.queue) && !full(); taken++ {
			into.bytes = s.appendQueued(into.bytes, it, it.queue[taken])
			into.n++
		}
		if taken < len(it.queue) {
			it.queue = it.queue[taken:]
			break
		}
		it.queue = it.queue[:0]
		emptied++
	}
	sub.ready = slices.Delete(sub.ready, 0, emptied)
	s.scratch = changes.bytes

	m := message{NotificationMessage: s.newMessage(sub.sequence), serial: s.next(), values: changes.n + events.n}
	if events.n > 0 {
		m.NotificationData = append(m.NotificationData, events.object(id.EventNotificationList_Encoding_DefaultBinary))
	}
	if changes.n > 0 {
		changes.bytes = slices.Concat(changes.bytes, []byte{0, 0, 0, 0}) // a copy, with no diagnostics
		m.changes = changes.bytes
		m.NotificationData = append(m.NotificationData, changes.object(id.DataChangeNotification_Encoding_DefaultBinary))
	}
	return m
}

func (s *Server) appendQueued(dst []byte, it *item, d wire.DataValue) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, it.handle)
	if it.fields != nil {
		return d.Value.Append(dst)
	}
	s.present(&d, it.timestamps)
	return d.Append(dst)
}

func (s *Server) republish(c *call, r *ua.RepublishRequest) ua.Response {
	sub := c.session.subscription(r.SubscriptionID)
	if sub == nil {
		return c.fault(ua.StatusBadSubscriptionIDInvalid)
	}
	response := &ua.RepublishResponse{ResponseHeader: c.header, NotificationMessage: &ua.NotificationMessage{}}
	switch i, fault := sub.findKept(r.RetransmitSequenceNumber), s.faults.Republish; {
	case fault == RepublishEmpty:
	case fault == RepublishBadResult:
		c.header.ServiceResult = ua.StatusBadMessageNotAvailable
	case fault == RepublishServiceFault || i < 0:
		return c.fault(ua.StatusBadMessageNotAvailable)
	default:
		s.stats.Republished++
		response.NotificationMessage = sub.kept[i].NotificationMessage
	}
	return response
}
