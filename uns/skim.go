package uns

import (
	"encoding/binary"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// A skimmer unpacks a consumer's batches, and empties the records that it doesn't select before the
// client decodes them. Decoding headers costs several times what sending them does, so a consumer
// of replies would otherwise fall behind a backlog that drains into its partition.
type skimmer struct {
	unpacker kgo.Decompressor
	match    func(topic string) bool
}

// unpackOptions give a client the decompressor that newSkimmer borrows. Only a client makes one
// that has a limit.
func unpackOptions() []kgo.Opt {
	return []kgo.Opt{kgo.MaxDecompressBatchBytes(2 * cluster.MaxMessage), kgo.WithPools(unpackBuffers)}
}

func newSkimmer(lender *kgo.Client, match func(topic string) bool) skimmer {
	unpacker, _ := lender.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	return skimmer{unpacker, match}
}

// Decompress keeps every record's offset and time, so that the consumer's place moves as ever.
func (s skimmer) Decompress(packed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	records, err := s.unpacker.Decompress(packed, codec)
	if err != nil || codec == kgo.CodecNone {
		return records, err
	}
	defer unpackBuffers.PutDecompressBytes(records)
	return skim(records, s.match), nil
}

// skim returns a copy of a batch's records. From a malformed one on it changes nothing: that is for
// the client to judge.
func skim(records []byte, match func(topic string) bool) []byte {
	const nothing = "\x01\x01\x00" // no key, no value and no headers
	kept := make([]byte, 0, len(records)/32)
	for {
		record, rest, ok := cutField(records)
		if !ok || len(record) == 0 {
			return append(kept, records...)
		}
		_, timeSize := binary.Varint(record[1:]) // after the attributes
		_, offsetSize := binary.Varint(record[1+max(timeSize, 0):])
		if timeSize <= 0 || offsetSize <= 0 {
			return append(kept, records...)
		}
		head := record[:1+timeSize+offsetSize]
		if key, _, ok := cutField(record[len(head):]); !ok || match(unsafe.String(unsafe.SliceData(key), len(key))) {
			kept = append(binary.AppendVarint(kept, int64(len(record))), record...)
		} else {
			kept = append(append(binary.AppendVarint(kept, int64(len(head)+len(nothing))), head...), nothing...)
		}
		records = rest
	}
}

// skimmed reports whether a record is all that skim leaves of one.
func skimmed(r *kgo.Record) bool { return r.Key == nil && r.Value == nil && len(r.Headers) == 0 }

func cutField(data []byte) (field, rest []byte, ok bool) {
	length, n := binary.Varint(data)
	if n <= 0 || length < 0 || length > int64(len(data)-n) {
		return nil, nil, false
	}
	return data[n:][:length], data[n:][length:], true
}
