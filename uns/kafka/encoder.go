package kafka

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// batchOverhead is the size of a record batch's header.
const batchOverhead = 61

// encoder turns messages into Kafka's record batches, and reuses its buffers.
type encoder struct {
	codec           kgo.CompressionCodecType
	zstd            *zstd.Encoder
	gzip            *gzip.Writer
	records, packed []byte
}

func newEncoder() *encoder {
	// NewWriter fails only on options that are out of range.
	packer, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(64<<10),
		zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false), zstd.WithLowerEncoderMem(true))
	return &encoder{codec: kgo.CodecZstd, zstd: packer}
}

// stepDown goes on to the codec that more brokers take, and reports whether there is one.
func (e *encoder) stepDown() bool {
	switch e.codec {
	case kgo.CodecZstd:
		e.codec, e.zstd = kgo.CodecGzip, nil
		e.gzip, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed) // fails only on a level that doesn't exist
	case kgo.CodecGzip:
		e.codec, e.gzip = kgo.CodecNone, nil
	default:
		return false
	}
	return true
}

func (e *encoder) compress() []byte {
	switch e.codec {
	case kgo.CodecZstd:
		e.packed = e.zstd.EncodeAll(e.records, e.packed[:0])
	case kgo.CodecGzip:
		buffer := bytes.NewBuffer(e.packed[:0])
		e.gzip.Reset(buffer)
		_, _ = e.gzip.Write(e.records) // a Buffer doesn't fail
		_ = e.gzip.Close()
		e.packed = buffer.Bytes()
	default:
		return e.records
	}
	return e.packed
}

// take encodes messages from the front of queue until they fill limit bytes, and at least one.
func (e *encoder) take(b *batch, queue []int32, limit int) (count, size int) {
	e.records = e.records[:0]
	for _, index := range queue {
		var room [2 + binary.MaxVarintLen32]byte
		head := binary.AppendVarint(room[:2], int64(count)) // no attributes, the batch's own timestamp, the offset
		message := b.message(index)
		if count > 0 && len(e.records)+len(head)+len(message) > limit {
			break
		}
		e.records = binary.AppendVarint(e.records, int64(len(head)+len(message)))
		e.records = append(append(e.records, head...), message...)
		count++
	}
	return count, len(e.records)
}

// identity lets the broker tell a batch that it has from the next one.
type identity struct {
	producer int64
	epoch    int16
	sequence int32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// seal appends the count messages of the last take as one compressed record batch. Its time is
// that of sending, whatever the values' own times: a broker expires and refuses records by it.
func (e *encoder) seal(dst []byte, count int, id identity, now int64) []byte {
	const (
		lengthAt, lengthEnd = 8, 12 // the length and the checksum each cover what follows them
		crcAt, crcEnd       = 17, 21
	)
	header := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1,
		Magic:                2,
		Attributes:           int16(e.codec),
		LastOffsetDelta:      int32(count - 1),
		FirstTimestamp:       now,
		MaxTimestamp:         now,
		ProducerID:           id.producer,
		ProducerEpoch:        id.epoch,
		FirstSequence:        id.sequence,
		NumRecords:           int32(count),
		Records:              e.compress(),
	}
	start := len(dst)
	dst = header.AppendTo(dst)
	sealed := dst[start:]
	binary.BigEndian.PutUint32(sealed[lengthAt:], uint32(len(sealed)-lengthEnd))
	binary.BigEndian.PutUint32(sealed[crcAt:], crc32.Checksum(sealed[crcEnd:], castagnoli))
	if cap(e.records) > 2*maxRequest {
		e.records, e.packed = nil, nil // one huge message shouldn't hold memory for ever
	}
	return dst
}
