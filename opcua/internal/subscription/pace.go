package subscription

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/reader"
)

const (
	fastestPublish  = 10 * time.Millisecond
	slowestPublish  = time.Second
	assumedSampling = 10 * time.Millisecond // how often a tag with interval 0 is taken to change
)

// pace is how often a subscription should send: with something to say, and without.
type pace struct{ publishing, keepAlive time.Duration }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// revised turns a server's figure into a duration that is safe to calculate with.
func revised(ms float64) time.Duration {
	if !(ms > 0) {
		return 0
	}
	return time.Duration(math.Min(ms, milliseconds(365*24*time.Hour)) * float64(time.Millisecond))
}

// counts returns the keep-alive and lifetime counts to ask for.
func (p pace) counts(hold time.Duration) (keepAlive, lifetime uint32) {
	keepAlive = uint32(max(p.keepAlive/p.publishing, 1))
	return keepAlive, max(uint32(min(hold/p.publishing, math.MaxInt32)), 3*keepAlive)
}

// grant takes the server's answer to sub.asked.
func (sub *subscription) grant(publishingMS float64, keepAlive, lifetime uint32) {
	sub.Publishing = max(revised(publishingMS), time.Millisecond)
	if sub.Publishing > sub.asked.publishing && !sub.Delayed { // a delay may merely be rounded up
		sub.Fastest = sub.Publishing
	}
	sub.KeepAlive = revised(milliseconds(sub.Publishing) * float64(max(keepAlive, 1)))
	if !sub.Durable {
		sub.Lifetime = revised(milliseconds(sub.Publishing) * float64(lifetime))
	}
	sub.ledger.Grant(sub.Publishing.Milliseconds(), sub.KeepAlive.Milliseconds())
}

// lasts is how long the item's queue holds its changes.
func (r *row) lasts() time.Duration {
	sampling := r.Sampling
	if sampling == 0 {
		sampling = assumedSampling
	}
	return revised(milliseconds(sampling) * float64(r.Queue))
}

// fit makes publishing and sampling suit the queues that the server has granted. It empties the
// shortest twice in the time that it lasts, and asks for a keep-alive as often, so that a
// missed cycle shows. Where the server won't publish that often, it slows the sampling instead.
func (s *Stream) fit(ctx context.Context, sub *subscription) error {
	var short []*row
	wish := pace{s.plan.publishing, tick}
	for _, r := range s.current {
		if r.sub == sub && r.live() && r.hasValues() && r.lasts() < 2*max(sub.Publishing, slowestPublish) {
			short = append(short, r)
			wish = pace{min(wish.publishing, max(r.lasts()/2, fastestPublish)), min(wish.keepAlive, r.lasts()/2)}
		}
	}
	delay := s.delay(sub)
	sub.Delayed, wish.publishing = delay > wish.publishing, max(wish.publishing, delay)
	for range 2 { // the counts of the second request suit the interval that the first was granted
		if err := s.setPace(ctx, sub, pace{max(wish.publishing, sub.Fastest), wish.keepAlive}); err != nil {
			return err
		}
	}
	short = slices.DeleteFunc(short, func(r *row) bool {
		unbounded := r.Sampling == 0 && r.lasts() <= 2*sub.Publishing
		return r.slowed || r.lasts() >= sub.Publishing && !unbounded
	})
	for rows := range slices.Chunk(short, s.perCall) {
		if err := s.slowSampling(ctx, sub, rows); err != nil {
			return err
		}
	}
	return nil
}

// setPace asks for another publishing interval, keep-alive period, lifetime or size, once.
func (s *Stream) setPace(ctx context.Context, sub *subscription, wish pace) error {
	keepAlive, lifetime := wish.counts(s.options.Hold)
	granted := wish.publishing == sub.Publishing && wish.publishing*time.Duration(keepAlive) == sub.KeepAlive
	if (wish == sub.asked || granted) && sub.Hold == s.options.Hold && cmp.Or(sub.PerPublish, maxPerPublish) == sub.perPublish() {
		return nil
	}
	sub.asked, sub.Hold, sub.PerPublish = wish, s.options.Hold, sub.perPublish()
	response, err := call[*ua.ModifySubscriptionResponse](ctx, s, &ua.ModifySubscriptionRequest{
		SubscriptionID:              sub.ID,
		RequestedPublishingInterval: milliseconds(wish.publishing),
		RequestedMaxKeepAliveCount:  keepAlive,
		RequestedLifetimeCount:      lifetime,
		MaxNotificationsPerPublish:  sub.PerPublish,
	})
	if err != nil {
		return s.unlessRefused(err)
	}
	sub.grant(response.RevisedPublishingInterval, response.RevisedMaxKeepAliveCount, response.RevisedLifetimeCount)
	s.saveState()
	return nil
}

// slowSampling asks for intervals at which the rows' queues last a publishing interval, with a place
// to spare where they have one. If the server refuses, the ledger announces what runs over.
func (s *Stream) slowSampling(ctx context.Context, sub *subscription, rows []*row) error {
	request := &ua.ModifyMonitoredItemsRequest{SubscriptionID: sub.ID, TimestampsToReturn: ua.TimestampsToReturnBoth}
	for _, r := range rows {
		r.slowed = true
		parameters := s.parameters(r)
		parameters.SamplingInterval = math.Ceil(milliseconds(sub.Publishing) / float64(max(r.Queue-1, 1)))
		request.ItemsToModify = append(request.ItemsToModify, &ua.MonitoredItemModifyRequest{MonitoredItemID: r.ID, RequestedParameters: parameters})
	}
	response, err := call[*ua.ModifyMonitoredItemsResponse](ctx, s, request)
	if err != nil {
		return s.unlessRefused(err)
	}
	if len(response.Results) != len(rows) {
		return fmt.Errorf("the server gave %d results for %d changed items", len(response.Results), len(rows))
	}
	for i, result := range response.Results {
		if r := rows[i]; !reader.Status(result.StatusCode).Bad() {
			sub.ledger.Slow(&r.ledger, steadyMS(), len(s.replies))
			// asyncua echoes the wish here, whatever it granted at first.
			r.grant(min(max(result.RevisedQueueSize, 1), r.Queue), revised(result.RevisedSamplingInterval))
			s.saveRow(r)
		}
	}
	return nil
}
