package uns

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
)

// maxNumbers is how many fit a commit's metadata, of which a broker takes 4 KiB.
const maxNumbers = 110

// number is the highest HeaderPosition that one start of a bridge has shown on a topic.
type number struct {
	topic, epoch uint32 // of the topic, a checksum
	count        uint64
	ms           int64 // when it was sent
}

// numbers tells which numbered messages never came. The one that rose last is last. It does no I/O,
// and is never changed in place, so a commit can share it.
type numbers []number

// numberOf returns the number of a record, request, reply or gap. Values are too many to follow, and
// their bridge announces what it drops.
func numberOf(m Message) (number, bool) {
	switch _, contract, _, _ := SplitTopic(m.Topic); contract {
	case ContractRecord, ContractRequest, ContractReply, ContractGap:
		epoch, count, ok := m.Position()
		return number{crc32.ChecksumIEEE([]byte(m.Topic)), epoch, count, m.Time.UnixMilli()}, ok
	}
	return number{}, false
}

// missing returns how many messages are missing right before next, or -1 if some may be, and when the
// last one before them was sent, or 0.
//
// Several bridges may answer on one topic, each with its own count. So a count that jumps from one
// epoch to another is a loss only afterHole, when the log is known to have had messages taken out.
func (n numbers) missing(next number, afterHole bool) (count, sinceMS int64) {
	last := number{}
	for _, known := range n {
		if known.topic == next.topic && known.epoch == next.epoch {
			return int64(max(next.count, known.count+1) - known.count - 1), known.ms
		}
		if known.topic == next.topic {
			last = known
		}
	}
	switch {
	case !afterHole || next.count <= 1:
		return 0, 0
	case last.count > 0 && last.count < next.count:
		return int64(next.count - last.count - 1), last.ms
	}
	return -1, 0
}

// with returns the numbers after next has come.
func (n numbers) with(next number) numbers {
	at := slices.IndexFunc(n, func(known number) bool { return known.topic == next.topic && known.epoch == next.epoch })
	if at < 0 {
		return slices.Concat(n[max(len(n)+1-maxNumbers, 0):], numbers{next})
	}
	if n[at].count >= next.count {
		return n
	}
	return slices.Concat(n[:at], n[at+1:], numbers{next})
}

const numberSize = 24

func (n numbers) encode() (data []byte) {
	for _, known := range n {
		data = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(data, known.topic), known.epoch)
		data = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(data, known.count), uint64(known.ms))
	}
	return data
}

func decodeNumbers(data []byte) (n numbers) {
	for order := binary.BigEndian; len(data) >= numberSize; data = data[numberSize:] {
		n = append(n, number{order.Uint32(data), order.Uint32(data[4:]), order.Uint64(data[8:]), int64(order.Uint64(data[16:]))})
	}
	return n
}
