package cluster

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrUnanswered is the error of a response that lacks what was asked for.
var ErrUnanswered = errors.New("its answer left out a partition")

// RecordAt asks a partition's leader for one record, which comes with its whole batch. It returns nil
// if the offset is outside the log, or compaction has taken the record.
func (l *Link) RecordAt(ctx context.Context, leader kmsg.Requestor, topic Layout, partition int32, offset int64) (*kgo.Record, error) {
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = partition, offset, 1
	request := kmsg.NewPtrFetchRequest()
	request.SessionEpoch = -1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic.Name, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	var response *kmsg.FetchResponse
	if err := l.Call(ctx, func(ctx context.Context) (err error) {
		response, err = request.RequestWith(ctx, leader)
		return err
	}); err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, errors.Join(ErrUnanswered, kerr.ErrorForCode(response.ErrorCode))
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: offset, KeepControlRecords: true}
	fetched, _ := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	if len(fetched.Records) > 0 && fetched.Records[0].Offset == offset {
		return fetched.Records[0], nil
	}
	if errors.Is(fetched.Err, kerr.OffsetOutOfRange) {
		fetched.Err = nil
	}
	return nil, fetched.Err
}
