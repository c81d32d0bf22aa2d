package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// MaxMessage is the largest message that is sent. A broker closes the connection on a request
// past 100 MB and gives no reason, which would hold up all other messages for ever.
const MaxMessage = 32 << 20

// Layout is what the brokers say of a Kafka topic.
type Layout struct {
	Name       string
	ID         TopicID
	Leaders    []int32 // by partition; -1 while there is none
	Replicas   int
	operations int32 // a bit for each kmsg.ACLOperation that the user may do; negative if unknown
}

// TopicID tells a topic from an earlier one of the same name. It is zero where the broker gives none.
type TopicID [16]byte

// Differs reports whether two ids are surely those of two topics. An upgrade of Redpanda gives
// existing topics their first id.
func (id TopicID) Differs(other TopicID) bool {
	return id != other && id != TopicID{} && other != TopicID{}
}

// Allows is false only if the broker says that the user may not do that.
func (t Layout) Allows(operation kmsg.ACLOperation) bool {
	// Zero would deny even the Describe that just worked: such a broker doesn't tell.
	return t.operations <= 0 || t.operations&(1<<operation|1<<kmsg.ACLOperationAll) != 0
}

// Describe fails with kerr.UnknownTopicOrPartition if the Kafka topic doesn't exist.
func (l *Link) Describe(ctx context.Context, name string) (Layout, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	request.IncludeTopicAuthorizedOperations = true
	var response *kmsg.MetadataResponse
	err := l.Call(ctx, func(ctx context.Context) (err error) {
		response, err = request.RequestWith(ctx, l.Client)
		return err
	})
	if err != nil {
		return Layout{}, err
	}
	if len(response.Topics) != 1 {
		return Layout{}, kerr.UnknownTopicOrPartition
	}
	topic := response.Topics[0]
	if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
		return Layout{}, err
	}
	if len(topic.Partitions) == 0 {
		return Layout{}, kerr.LeaderNotAvailable
	}
	found := Layout{
		Name:       name,
		ID:         topic.TopicID,
		Leaders:    slices.Repeat([]int32{-1}, len(topic.Partitions)),
		Replicas:   len(topic.Partitions[0].Replicas),
		operations: topic.AuthorizedOperations,
	}
	for _, p := range topic.Partitions {
		if p.Partition >= 0 && int(p.Partition) < len(found.Leaders) {
			found.Leaders[p.Partition] = p.Leader
		}
	}
	return found, nil
}

// Offsets holds an offset for each partition.
type Offsets map[int32]kadm.ListedOffset

// list asks for offsets with one of kadm's methods.
func (l *Link) list(
	ctx context.Context, how func(*kadm.Client, context.Context, ...string) (kadm.ListedOffsets, error),
) (found Offsets, err error) {
	err = l.Call(ctx, func(ctx context.Context) error {
		listed, err := how(kadm.NewClient(l.Client), ctx, l.Topic)
		if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok {
			return shards.Errs[0].Err
		}
		if found = listed[l.Topic]; err == nil && len(found) == 0 {
			return kerr.UnknownTopicOrPartition
		}
		if err != nil {
			return err
		}
		return listed.Error()
	})
	return found, err
}

// Starts gives the oldest offset.
func (l *Link) Starts(ctx context.Context) (Offsets, error) {
	return l.list(ctx, (*kadm.Client).ListStartOffsets)
}

// Ends gives the offset after the last message that can be read.
func (l *Link) Ends(ctx context.Context) (Offsets, error) {
	return l.list(ctx, (*kadm.Client).ListCommittedOffsets)
}

// Since gives the first message that was sent at t or later, or else the end. It asks for the ends
// first: kadm asks for them after it found no message, and so passes over one that came in between.
func (l *Link) Since(ctx context.Context, t time.Time) (Offsets, error) {
	ends, err := l.Ends(ctx)
	if err != nil {
		return nil, err
	}
	firsts, err := l.list(ctx, func(admin *kadm.Client, ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
		return admin.ListOffsetsAfterMilli(ctx, max(t.UnixMilli(), 0), topics...)
	})
	for partition, first := range firsts {
		if first.Timestamp < 0 {
			firsts[partition] = ends[partition]
		}
	}
	return firsts, err
}
