package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// A session makes its own produce requests, because kgo's Produce fails all of a partition's records
// for one bad one, retries without telling why, and holds on to records after their context has ended.

// chunk is the front of one partition's queue, as it goes into a request.
type chunk struct {
	partition   int32
	count, size int
	stamp       int64 // the time that the records carry
	after       int64 // the offset of the last record that was confirmed before; -1 if there is none
	sealed      []byte
}

// answer is what the broker said to a chunk.
type answer struct {
	offset   int64 // of its first record
	appended int64 // the broker's time, if the topic puts that on records; otherwise negative
	err      error
}

// sendSome makes one request from the front of the batch's queues, and takes off them what the
// broker confirmed or will never take.
func (s *session) sendSome(ctx context.Context, b *batch) error {
	if len(b.queues) == 0 {
		b.queue(len(s.topic.Leaders))
	}
	if len(b.queues) != len(s.topic.Leaders) {
		return errors.New("the topic's number of partitions has changed")
	}
	// The partition with the oldest message goes first, so that the receipt covers what was sent.
	done := int32(b.done())
	first := int32(slices.IndexFunc(b.queues, func(queue []int32) bool { return len(queue) > 0 && queue[0] == done }))
	l, err := s.leader(s.topic, first)
	if err == nil {
		err = s.prepare(ctx, l)
	}
	if err != nil {
		return err
	}
	chunks := s.cut(b, first)
	if len(chunks) == 0 {
		return nil
	}
	answers, err := s.produce(ctx, s.topic, chunks)
	if slices.ContainsFunc(answers, isTimedOut) {
		// The broker may have written it. If so, it knows the same bytes again by their identity.
		answers, err = s.produce(ctx, s.topic, chunks)
	}
	if err != nil {
		s.sequences.unanswered = chunks
		return err
	}
	codec := s.encoder.codec
	for i, c := range chunks {
		switch a := answers[i]; {
		case a.err == nil:
			l.confirmed = time.Now()
			err = errors.Join(err, s.confirm(ctx, b, c, a))
		case blamesCodec(a.err) && (s.encoder.codec != codec || s.encoder.stepDown()):
		case !blamesMessages(a.err):
			// Even "not the leader" and "too few replicas" can come after the write.
			s.sequences.unanswered = append(s.sequences.unanswered, c)
			err = errors.Join(err, a.err)
		case c.count > 1:
			s.uplink.refused(c.size)
		default:
			b.reject(c.partition, s.reason(c, a.err))
		}
	}
	for i, c := range chunks {
		if a := answers[i]; a.err != nil && errors.Is(err, a.err) {
			err = s.refused(ctx, c.partition, a.err)
			break
		}
	}
	return err
}

func (s *session) confirm(ctx context.Context, b *batch, c chunk, a answer) error {
	s.sequences.advance(c)
	if a.offset >= 0 && a.offset <= c.after { // an offset was used again
		if err := s.verifyPartition(ctx, c.partition, true); err != nil {
			return err
		}
	}
	queue := b.queues[c.partition]
	r := receipt{offset: a.offset, stamp: c.stamp, checksum: b.checksum(queue[0])}
	if a.appended >= 0 {
		r.stamp = a.appended
	}
	if err := s.receipts.add(c.partition, r, cluster.Now().UnixMilli()); err != nil {
		return err
	}
	b.queues[c.partition] = queue[c.count:]
	return nil
}

// cut encodes as much as one request may hold, from the partition first and the others of its leader.
func (s *session) cut(b *batch, first int32) []chunk {
	var chunks []chunk
	if s.sealed = s.sealed[:0]; cap(s.sealed) > 2*maxRequest {
		s.sealed = nil
	}
	room := s.uplink.limit()
	for i := range int32(len(b.queues)) {
		partition := (first + i) % int32(len(b.queues))
		queue := b.queues[partition]
		if len(queue) == 0 || s.topic.Leaders[partition] != s.topic.Leaders[first] {
			continue
		}
		if size := len(b.message(queue[0])); size > cluster.MaxMessage {
			b.reject(partition, fmt.Sprintf("too large: %d bytes, and no message may have more than %d", size, cluster.MaxMessage))
			break
		}
		c := chunk{partition: partition, stamp: s.clock.stamp(), after: s.receipts.lastOffset(partition)}
		c.count, c.size = s.encoder.take(b, queue, room)
		start := len(s.sealed)
		s.sealed = s.encoder.seal(s.sealed, c.count, s.sequences.next[partition], c.stamp)
		c.sealed = s.sealed[start:]
		chunks = append(chunks, c)
		if room -= c.size; room <= 0 || c.count < len(queue) {
			break
		}
	}
	return chunks
}

// produce sends chunks that have one leader, and returns the broker's answer to each.
func (s *session) produce(ctx context.Context, to cluster.Layout, chunks []chunk) ([]answer, error) {
	l, err := s.leader(to, chunks[0].partition)
	if err != nil {
		return nil, err
	}
	topic := kmsg.ProduceRequestTopic{Topic: to.Name, TopicID: to.ID}
	var size, compressed int
	for _, c := range chunks {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{
			Partition: c.partition, Records: c.sealed,
		})
		size, compressed = size+c.size, compressed+len(c.sealed)
	}
	request := kmsg.NewPtrProduceRequest()
	request.Acks = -1 // all in-sync replicas
	request.TimeoutMillis = int32(cluster.Patience.Milliseconds() / 3)
	request.Topics = []kmsg.ProduceRequestTopic{topic}

	ctx, stop := s.meter.Watch(ctx, s.uplink.patience(compressed))
	defer stop()
	began := time.Now()
	response, err := request.RequestWith(ctx, l)
	if err = cluster.Cause(ctx, err); err != nil {
		s.uplink.failed(size, compressed, time.Since(began), l.confirmed.IsZero())
		return nil, err
	}
	s.uplink.answered(size, compressed, time.Since(began))
	return answersOf(response, chunks), nil
}

func answersOf(response *kmsg.ProduceResponse, chunks []chunk) []answer {
	answers := slices.Repeat([]answer{{err: cluster.ErrUnanswered}}, len(chunks))
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if i := slices.IndexFunc(chunks, func(c chunk) bool { return c.partition == p.Partition }); i >= 0 {
				answers[i] = answer{p.BaseOffset, p.LogAppendTime, cluster.Refusal(p.ErrorCode, p.ErrorMessage)}
			}
		}
	}
	return answers
}

func isTimedOut(a answer) bool { return errors.Is(a.err, kerr.RequestTimedOut) }

func isTooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

// blamesMessages reports whether the broker objects to what a batch holds. Any other refusal,
// even of the timestamp, which is our clock's, would hit every message and can be fixed.
func blamesMessages(err error) bool { return isTooLarge(err) || errors.Is(err, kerr.InvalidRecord) }

func blamesCodec(err error) bool {
	return errors.Is(err, kerr.UnsupportedCompressionType) || errors.Is(err, kerr.UnsupportedForMessageFormat)
}

func (s *session) reason(c chunk, err error) string {
	if isTooLarge(err) {
		// A topic with a compression.type of its own measures what it has made of the batch.
		needed := max(len(c.sealed), batchOverhead+c.size+c.size/100)
		return fmt.Sprintf("too large for the topic %s: raise its max.message.bytes above %d", s.topic.Name, needed)
	}
	return fmt.Sprintf("the broker finds it invalid: %v", err)
}
