package kafka

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// sequences is an idempotent producer's numbering of its records. It outlives connections, because a
// broker that has lost some of them says so when it gets the next number.
type sequences struct {
	next       []identity // by partition; advances only when the broker has confirmed a batch
	topicID    cluster.TopicID
	generation int // of the receipts: after a loss the broker may have given our id to another
	// unanswered is the last request, if the broker may or may not have written it. It would take
	// other records under the same numbers for a repeat, and drop them.
	unanswered []chunk
}

func (q *sequences) advance(c chunk) {
	next := &q.next[c.partition]
	next.sequence = int32((int64(next.sequence) + int64(c.count)) & math.MaxInt32)
}

// ensureSequences leaves s.sequences fit for a new request.
func (s *session) ensureSequences(ctx context.Context) error {
	q := &s.sequences
	switch {
	case len(q.next) != len(s.topic.Leaders), q.topicID != s.topic.ID, q.generation != s.receipts.generation(),
		q.next[0].epoch == math.MaxInt16:
		return s.link.Call(ctx, s.identify)
	case q.unanswered == nil:
	case s.mayRead: // a new epoch starts the numbers afresh, and takes no round trip
		for i := range q.next {
			q.next[i].epoch, q.next[i].sequence = q.next[i].epoch+1, 0
		}
	default: // the numbers are our best evidence of a loss, so they must go on without a break
		if err := s.repeatUnanswered(ctx); err != nil {
			return err
		}
	}
	q.unanswered = nil
	return nil
}

func (s *session) identify(ctx context.Context) error {
	response, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, s.link.Client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err == nil {
		first := identity{producer: response.ProducerID, epoch: response.ProducerEpoch}
		s.sequences = sequences{
			next:    slices.Repeat([]identity{first}, len(s.topic.Leaders)),
			topicID: s.topic.ID, generation: s.receipts.generation(),
		}
	}
	return err
}

func (s *session) repeatUnanswered(ctx context.Context) error {
	for q := &s.sequences; len(q.unanswered) > 0; q.unanswered = q.unanswered[1:] {
		answers, err := s.produce(ctx, s.topic, q.unanswered[:1])
		switch {
		case err != nil:
			return err
		case answers[0].err == nil:
			q.advance(q.unanswered[0])
		case !blamesMessages(answers[0].err) && !blamesCodec(answers[0].err):
			return s.refused(ctx, q.unanswered[0].partition, answers[0].err)
		}
	}
	return nil
}

// refused handles a refusal that isn't about the messages.
func (s *session) refused(ctx context.Context, partition int32, err error) error {
	skipped := errors.Is(err, kerr.OutOfOrderSequenceNumber)
	if !skipped && !errors.Is(err, kerr.UnknownProducerID) && !errors.Is(err, kerr.InvalidProducerEpoch) {
		return err
	}
	if skipped && !s.mayRead {
		if failure := s.verifyPartition(ctx, partition, true); failure != nil {
			err = failure
			if s.receipts.pending() == nil {
				return err // the old numbers will bring the same answer again
			}
		}
	}
	s.sequences = sequences{}
	return err
}
