package kafka

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// receipt names the first record of a batch that the broker confirmed. A broker keeps or loses a
// batch whole, and loses only the end of a log: if it has this record, it has all before it.
type receipt struct {
	offset   int64
	stamp    int64 // the record's time
	checksum uint32
	// nextMS is when the partition's next batch was confirmed, by this computer's clock, or the
	// time of this one while it is the newest.
	nextMS int64
}

func checksum(key, payload []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, payload)
}

// spacings says which older receipts are kept, to tell how far back a loss reaches: the first of
// the present period of each length, and that of the period before.
var spacings = [...]time.Duration{10 * time.Second, 2 * time.Minute, time.Hour, 24 * time.Hour}

// thin drops the receipts that spacings doesn't ask for. They are in the order of their offsets.
func thin(list []receipt) []receipt {
	keep := make([]bool, len(list))
	keep[len(list)-1] = true
	for _, spacing := range spacings {
		period := func(i int) int64 { return list[i].nextMS / spacing.Milliseconds() }
		for i, found := len(list)-1, 0; i >= 0 && found < 2; i-- {
			if i == 0 || period(i-1) != period(i) {
				keep[i] = true
				found++
			}
		}
	}
	kept := list[:0]
	for i, r := range list {
		if keep[i] {
			kept = append(kept, r)
		}
	}
	return kept
}

// origin says which log gave the receipts.
type origin struct {
	address uint32 // a checksum of the configured brokers and the Kafka topic
	name    uint32 // and one of the cluster's id and the Kafka topic
	topicID cluster.TopicID
}

func addressOf(o cluster.Options) uint32 {
	return checksum([]byte(strings.Join(slices.Sorted(slices.Values(o.Brokers)), ",")+" "), []byte(o.Topic))
}

// ledger is a Destination's state. It does no I/O.
type ledger struct {
	origin
	partitions map[int32][]receipt
}

func (l ledger) encode() []byte {
	const version = 1
	data := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{version}, l.address), l.name)
	data = append(data, l.topicID[:]...)
	var last receipt // differences keep it short: it is written to flash with each confirmation
	for _, partition := range slices.Sorted(maps.Keys(l.partitions)) {
		for _, r := range l.partitions[partition] {
			for _, n := range [...]int64{int64(partition), r.offset - last.offset, r.stamp - last.stamp, r.nextMS - r.stamp} {
				data = binary.AppendVarint(data, n)
			}
			data, last = binary.BigEndian.AppendUint32(data, r.checksum), r
		}
	}
	return data
}

// decodeLedger returns an empty ledger for what it can't read.
func decodeLedger(data []byte) ledger {
	const head = 1 + 4 + 4 + 16
	if len(data) < head || data[0] != 1 {
		return ledger{}
	}
	l := ledger{partitions: map[int32][]receipt{}}
	l.origin = origin{binary.BigEndian.Uint32(data[1:]), binary.BigEndian.Uint32(data[5:]), cluster.TopicID(data[9:head])}
	var r receipt
	for data = data[head:]; len(data) > 0; data = data[4:] {
		var n [4]int64
		for i := range n {
			var size int
			if n[i], size = binary.Varint(data); size <= 0 || len(data) < size+4 {
				return ledger{}
			}
			data = data[size:]
		}
		r = receipt{r.offset + n[1], r.stamp + n[2], binary.BigEndian.Uint32(data), r.stamp + n[2] + n[3]}
		l.partitions[int32(n[0])] = append(l.partitions[int32(n[0])], r)
	}
	return l
}

// receipts guards the ledger, which a Destination's producers share.
type receipts struct {
	address uint32 // of the present options

	mu      sync.Mutex
	ledger  ledger
	resumes int         // counts the calls of Resume. Publish makes none, as it couldn't act on a Resend.
	resend  *uns.Resend // until the caller has acted on it, the ledger stands still
}

func (r *receipts) load(state []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ledger, r.resumes, r.resend = decodeLedger(state), r.resumes+1, nil
}

func (r *receipts) state() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ledger.partitions == nil {
		return nil
	}
	return r.ledger.encode()
}

func (r *receipts) pending() *uns.Resend {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.resend
}

func (r *receipts) generation() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.resumes
}

func (r *receipts) snapshot() ledger {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := ledger{r.ledger.origin, maps.Clone(r.ledger.partitions)}
	for partition, list := range l.partitions {
		l.partitions[partition] = slices.Clone(list)
	}
	return l
}

// adopt takes note that the receipts hold for a log that now goes by other names.
func (r *receipts) adopt(o origin) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.resend == nil {
		r.ledger.origin = o
	}
}

// demand makes resend the answer to everything until the caller has stored next.
func (r *receipts) demand(resend uns.Resend, next ledger) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.resend == nil {
		resend.State = next.encode()
		r.resend = &resend
	}
	return r.resend
}

func (r *receipts) lastOffset(partition int32) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if list := r.ledger.partitions[partition]; len(list) > 0 {
		return list[len(list)-1].offset
	}
	return -1
}

// add fails if a Resend is pending: the confirmation has no receipt then, and doesn't count.
func (r *receipts) add(partition int32, added receipt, nowMS int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.resend != nil {
		return r.resend
	}
	list := r.ledger.partitions[partition]
	if r.resumes == 0 || added.offset < 0 || len(list) > 0 && added.offset <= list[len(list)-1].offset {
		return nil // the other producer's later batch vouches for this one
	}
	for i := range list {
		if list[i].nextMS > nowMS || i == len(list)-1 { // a clock that was set back mustn't hide later ones
			list[i].nextMS = nowMS
		}
	}
	added.nextMS = nowMS
	r.ledger.partitions[partition] = thin(append(list, added))
	return nil
}
