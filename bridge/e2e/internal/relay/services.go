package relay

import (
	"cmp"
	"time"

	"github.com/gopcua/opcua/ua"
)

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func duration(ms float64) time.Duration { return time.Duration(ms * float64(time.Millisecond)) }

// request reports whether it has changed the service.
func (r *Relay) request(publishes map[uint32]bool, id uint32, service any) bool {
	switch request := service.(type) {
	case *ua.CreateSubscriptionRequest:
		request.RequestedPublishingInterval = max(request.RequestedPublishingInterval, milliseconds(r.limit.Publishing))
	case *ua.ModifySubscriptionRequest:
		request.RequestedPublishingInterval = max(request.RequestedPublishingInterval, milliseconds(r.limit.Publishing))
	case *ua.CreateMonitoredItemsRequest:
		for _, item := range request.ItemsToCreate {
			r.lower(item.RequestedParameters)
		}
	case *ua.ModifyMonitoredItemsRequest:
		for _, item := range request.ItemsToModify {
			r.lower(item.RequestedParameters)
		}
	case *ua.RepublishRequest:
		if r.resend = 0; request.RetransmitSequenceNumber <= r.sequence {
			r.resend = id
		}
		return false
	case *ua.PublishRequest:
		if r.waiting == 0 {
			r.open.Unasked += time.Since(r.unasked)
		}
		if !r.owed.IsZero() {
			r.open.Delay, r.owed = max(r.open.Delay, time.Since(r.owed)), time.Time{}
		}
		r.waiting++
		publishes[id] = true
		r.noteToken(request.RequestHeader.AuthenticationToken)
		return false
	default:
		return false
	}
	return true
}

func (r *Relay) noteToken(token *ua.NodeID) {
	if was := r.client.Token; was != nil && !was.Equal(token) {
		r.client.Earlier = append(r.client.Earlier, was)
	}
	r.client.Token = token
}

func (r *Relay) lower(wish *ua.MonitoringParameters) {
	wish.QueueSize = min(wish.QueueSize, cmp.Or(r.limit.Queue, wish.QueueSize))
	wish.SamplingInterval = max(wish.SamplingInterval, milliseconds(r.limit.Sampling))
}

func (r *Relay) response(publishes map[uint32]bool, id uint32, service any) {
	if publishes[id] {
		delete(publishes, id)
		r.answered(1)
	}
	if id == r.resend { // asyncua forgets what it has republished, even if that is lost on its way
		again, ok := service.(*ua.RepublishResponse)
		r.open.Hole, r.resend = r.open.Hole || !ok || len(again.NotificationMessage.NotificationData) == 0, 0
	}
	switch response := service.(type) {
	case *ua.CreateSubscriptionResponse:
		r.open.Publishing, r.open.First = duration(response.RevisedPublishingInterval), true
		r.open.Unasked, r.unasked = 0, time.Now()
		r.client.Subscription, r.sequence = response.SubscriptionID, 0
	case *ua.ModifySubscriptionResponse:
		r.open.Publishing = duration(response.RevisedPublishingInterval)
	case *ua.CreateMonitoredItemsResponse:
		for _, result := range response.Results {
			r.open.Queue, r.open.Sampling = result.RevisedQueueSize, duration(result.RevisedSamplingInterval)
		}
	case *ua.ModifyMonitoredItemsResponse:
		for _, result := range response.Results {
			r.open.Queue, r.open.Sampling = result.RevisedQueueSize, duration(result.RevisedSamplingInterval)
		}
	case *ua.RepublishResponse:
		r.take(response.NotificationMessage)
	case *ua.PublishResponse:
		r.take(response.NotificationMessage)
		r.owed = cmp.Or(r.owed, time.Now())
		r.endCycle(response.MoreNotifications)
	}
}

func (r *Relay) answered(requests int) {
	if r.waiting -= requests; r.waiting == 0 && requests > 0 {
		r.unasked = time.Now()
	}
}

func (r *Relay) take(message *ua.NotificationMessage) {
	r.open.Hole = r.open.Hole || message.SequenceNumber > r.sequence+1
	for _, data := range message.NotificationData {
		r.sequence = max(r.sequence, message.SequenceNumber)
		if changes, ok := data.Value.(*ua.DataChangeNotification); ok {
			for _, change := range changes.MonitoredItems {
				if change.Value.Value != nil {
					r.open.Values = append(r.open.Values, change.Value.Value.Float())
				}
			}
		}
	}
}

// endCycle leaves the cycle open while the server has more of its values.
func (r *Relay) endCycle(more bool) {
	if more {
		return
	}
	r.open.Until = time.Now()
	r.cycles = append(r.cycles, r.open)
	r.open = Cycle{Grant: r.open.Grant, From: r.open.Until}
}
