package broker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Compact leaves only each key's last message, apart from the newest batch, if the topic's
// cleanup.policy has compact.
func (b *Broker) Compact() { b.cluster.Load().Compact() }

// ForgetTail restarts the broker without a partition's messages from an offset on, as a power cut on
// its machine would. The batch that holds the offset goes whole. It leaves the broker Cut, and needs
// Options.Dir.
func (b *Broker) ForgetTail(partition int32, from int64) error {
	dir := b.options.Dir
	if dir == "" {
		return errors.New("only a broker with a Dir can forget its tail")
	}
	b.Cut()
	b.cluster.Load().Close()
	log := filepath.Join(dir, "partitions", fmt.Sprint(b.topic, "-", partition))
	segments, err := filepath.Glob(filepath.Join(log, "*.dat"))
	for _, segment := range segments {
		err = errors.Join(err, CutSegment(segment, from))
	}
	// The producers' sequence numbers were those of the longer log.
	return errors.Join(err, os.RemoveAll(filepath.Join(dir, "seq_windows.json")), b.boot())
}

// CutSegment ends a file of record batches, also one of Apache Kafka's, before the batch with an offset.
func CutSegment(path string, from int64) error {
	const lengthEnd = 12 // a batch's length counts what follows it
	data, err := os.ReadFile(path)
	for at := 0; err == nil && at < len(data); {
		var batch kmsg.RecordBatch
		if err = batch.ReadFrom(data[at:]); err == nil && batch.FirstOffset+int64(batch.LastOffsetDelta) >= from {
			return os.Truncate(path, int64(at))
		}
		at += lengthEnd + int(batch.Length)
	}
	return err
}

// refuseCodecs answers a produce request that uses one of the codecs, and returns nil for others.
func refuseCodecs(request kmsg.Request, codecs []kgo.CompressionCodecType) kmsg.Response {
	produce, _ := request.(*kmsg.ProduceRequest)
	response, _ := produce.ResponseKind().(*kmsg.ProduceResponse)
	for _, topic := range produce.Topics {
		answer := kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
		for _, p := range topic.Partitions {
			var batch kmsg.RecordBatch
			if batch.ReadFrom(p.Records) != nil || !slices.Contains(codecs, kgo.CompressionCodecType(batch.Attributes&7)) {
				return nil
			}
			refused := kmsg.NewProduceResponseTopicPartition()
			refused.Partition, refused.ErrorCode = p.Partition, kerr.UnsupportedCompressionType.Code
			answer.Partitions = append(answer.Partitions, refused)
		}
		response.Topics = append(response.Topics, answer)
	}
	return response
}
