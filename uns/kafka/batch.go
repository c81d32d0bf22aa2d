package kafka

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/uabridge/uabridge/uns"
)

// usualSize is what a value with its topic and headers takes, until a batch has seen its own.
const usualSize = 320

// batch is a uns.Batch. Once it has been filled and sent, adding to it allocates nothing.
type batch struct {
	producer *producer
	renderer uns.Renderer
	lastSize int // the mean of the messages of the last Send

	arena      []byte  // each message's key, payload and headers, as Kafka encodes them
	starts     []int   // of the messages in arena
	heartbeats []int32 // the messages that also go to the heartbeats' topic

	// During Send:
	queues   [][]int32 // for each partition, the messages that are still to send
	order    []int32   // what the queues are slices of
	rejected []uns.Rejection
}

// Room aims a little below one request, since a short second one would cost a whole round trip.
func (b *batch) Room() int {
	free := int(b.producer.requestSize.Load())*7/8 - len(b.arena)
	if len(b.starts) == 0 {
		return max(free/cmp.Or(b.lastSize, usualSize), 1)
	}
	return max(free/(len(b.arena)/len(b.starts)), 0)
}

func (b *batch) Add(m *uns.Outgoing) {
	if m.Kind == uns.KindHeartbeat {
		b.heartbeats = append(b.heartbeats, int32(len(b.starts)))
	}
	b.add(b.renderer.Render(m))
}

func (b *batch) add(topic, payload []byte, headers []uns.Header) {
	b.starts = append(b.starts, len(b.arena))
	arena := appendField(appendField(b.arena, topic), payload)
	arena = binary.AppendVarint(arena, int64(len(headers)))
	for i := range headers {
		arena = appendField(appendField(arena, headers[i].Key), headers[i].Value)
	}
	b.arena = arena
}

// Send takes turns with other batches request by request, so a small one doesn't wait for the end
// of a large one.
func (b *batch) Send(ctx context.Context) (uns.Receipt, error) {
	defer b.reset()
	var err error
	for err == nil && b.done() < len(b.starts) {
		err = b.producer.use(ctx, func(ctx context.Context, s *session) error { return s.sendSome(ctx, b) })
	}
	if err == nil && len(b.heartbeats) > 0 {
		// The UNS has them. The next round will meet whatever fails here, if it matters.
		_ = b.producer.use(ctx, func(ctx context.Context, s *session) error { return s.copyHeartbeats(ctx, b) })
	}
	done := b.done()
	rejected := slices.DeleteFunc(b.rejected, func(r uns.Rejection) bool { return r.Index >= done })
	slices.SortFunc(rejected, func(a, b uns.Rejection) int { return cmp.Compare(a.Index, b.Index) })
	return uns.Receipt{Done: done, Rejected: rejected}, err
}

// done counts the leading messages that no queue holds any longer.
func (b *batch) done() int {
	if len(b.queues) == 0 {
		return 0
	}
	done := len(b.starts)
	for _, queue := range b.queues {
		if len(queue) > 0 {
			done = min(done, int(queue[0]))
		}
	}
	return done
}

func (b *batch) reset() {
	if len(b.starts) > 0 {
		b.lastSize = len(b.arena) / len(b.starts)
	}
	if cap(b.arena) > 4*maxRequest {
		b.arena, b.renderer = nil, uns.Renderer{} // one huge message shouldn't hold memory for ever
	}
	b.arena, b.starts, b.heartbeats, b.queues, b.rejected = b.arena[:0], b.starts[:0], b.heartbeats[:0], b.queues[:0], nil
}

// queue sorts all messages into their partitions.
func (b *batch) queue(partitions int) {
	b.order = slices.Grow(b.order[:0], len(b.starts))
	for i := range b.starts {
		b.order = append(b.order, int32(i))
	}
	b.queues = b.partition(b.queues[:0], b.order, partitions)
}

// partition appends a queue for each partition, and fills them by Kafka's usual hash of the key.
func (b *batch) partition(queues [][]int32, messages []int32, partitions int) [][]int32 {
	if partitions == 1 {
		return append(queues, messages)
	}
	queues = append(queues, make([][]int32, partitions)...)
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic("")
	var record kgo.Record
	for _, i := range messages {
		record.Key, _ = cutField(b.message(i))
		partition := partitioner.Partition(&record, partitions)
		queues[partition] = append(queues[partition], i)
	}
	return queues
}

// reject takes the first message off a partition's queue.
func (b *batch) reject(partition int32, reason string) {
	b.rejected = append(b.rejected, uns.Rejection{Index: int(b.queues[partition][0]), Reason: reason})
	b.queues[partition] = b.queues[partition][1:]
}

func (b *batch) message(index int32) []byte {
	if int(index) == len(b.starts)-1 {
		return b.arena[b.starts[index]:]
	}
	return b.arena[b.starts[index]:b.starts[index+1]]
}

func (b *batch) checksum(index int32) uint32 {
	key, rest := cutField(b.message(index))
	payload, _ := cutField(rest)
	return checksum(key, payload)
}

func appendField[T string | []byte](dst []byte, field T) []byte {
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}

func cutField(data []byte) (field, rest []byte) {
	length, n := binary.Varint(data)
	return data[n:][:length], data[n:][length:]
}
