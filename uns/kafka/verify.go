package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// finding is what a broker shows of a receipt's record.
type finding int

const (
	unknown finding = iota // the retention or compaction has taken it, or we may not read
	present
	absent
)

// unprovenLoss is how far back a loss is taken to reach if no older record can be shown either way.
const unprovenLoss = 2 * time.Minute

// verify fails with a *uns.Resend if the broker lacks what it confirmed, or is new to us.
func (s *session) verify(ctx context.Context) error {
	if s.receipts.generation() == 0 {
		return nil
	}
	was := s.receipts.snapshot()
	is := origin{s.receipts.address, checksum([]byte(s.link.ClusterID+" "), []byte(s.topic.Name)), s.topic.ID}
	empty := ledger{origin: is}
	switch {
	case was.partitions == nil || was.address != is.address && was.name != is.name:
		return s.receipts.demand(uns.Resend{New: true, Reason: "the topic " + s.topic.Name + " is new to this bridge"}, empty)
	case was.topicID.Differs(is.topicID):
		reason := "the topic " + s.topic.Name + " was deleted and created again"
		return s.receipts.demand(uns.Resend{Lost: len(was.partitions) > 0, New: true, Reason: reason}, empty)
	}
	s.receipts.adopt(is)
	for _, partition := range slices.Sorted(maps.Keys(was.partitions)) {
		if err := s.verifyPartition(ctx, partition, false); err != nil {
			return err
		}
	}
	return nil
}

// verifyPartition looks for the newest receipt's record. If the broker has shown in another way that
// something is amiss, only finding that record clears it. Other partitions get their turn after Resume.
func (s *session) verifyPartition(ctx context.Context, partition int32, suspect bool) error {
	l := s.receipts.snapshot()
	list := l.partitions[partition]
	kept := len(list)
	for ; kept > 0; kept-- {
		r := list[kept-1]
		found, err := s.find(ctx, partition, r)
		if err != nil {
			return err
		}
		trusted := kept == len(list) && !suspect || list[len(list)-1].nextMS-r.nextMS >= unprovenLoss.Milliseconds()
		if found == present || found == unknown && trusted {
			break
		}
	}
	if kept == len(list) {
		return nil
	}
	resend := uns.Resend{Lost: true, New: kept == 0}
	resend.Reason = fmt.Sprintf("the broker has lost messages of the topic %s that it had confirmed", s.topic.Name)
	if l.partitions[partition] = list[:kept]; kept > 0 {
		resend.SinceMS = list[kept-1].nextMS
	} else {
		delete(l.partitions, partition)
	}
	return s.receipts.demand(resend, l)
}

// find asks for the record by its time first: a fetch brings its whole batch, which takes seconds on
// a thin link, and needs the right to read. That misses it if another producer's clock is ahead.
func (s *session) find(ctx context.Context, partition int32, r receipt) (finding, error) {
	if int(partition) >= len(s.topic.Leaders) {
		return absent, nil
	}
	if r.stamp >= 0 {
		listed, err := s.listOffset(ctx, partition, r.stamp)
		if err != nil || listed.Offset == r.offset && listed.Timestamp == r.stamp {
			return present, err
		}
	}
	// A new leader refuses to give its end until it may show all that was confirmed.
	const latest = -1
	end, err := s.listOffset(ctx, partition, latest)
	if err != nil || end.Offset <= r.offset {
		return absent, err
	}
	if !s.mayRead {
		return unknown, nil
	}
	return s.fetch(ctx, partition, r)
}

func (s *session) listOffset(ctx context.Context, partition int32, ms int64) (listed kmsg.ListOffsetsResponseTopicPartition, err error) {
	asked := kmsg.NewListOffsetsRequestTopicPartition()
	asked.Partition, asked.Timestamp = partition, ms
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: s.topic.Name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}}}
	err = s.ask(ctx, partition, func(ctx context.Context, l *leader) error {
		response, err := request.RequestWith(ctx, l)
		if err != nil {
			return err
		}
		if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return cluster.ErrUnanswered
		}
		listed = response.Topics[0].Partitions[0]
		return kerr.ErrorForCode(listed.ErrorCode)
	})
	return listed, err
}

// fetch looks at an offset that is below the log's end.
func (s *session) fetch(ctx context.Context, partition int32, r receipt) (finding, error) {
	l, err := s.leader(s.topic, partition)
	if err != nil {
		return unknown, err
	}
	switch record, err := s.link.RecordAt(ctx, l, s.topic, partition, r.offset); {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		s.mayRead = false
		return unknown, nil
	case record == nil:
		return unknown, err
	case checksum(record.Key, record.Value) == r.checksum:
		return present, nil
	}
	return absent, nil
}
