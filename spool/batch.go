package spool

import "encoding/binary"

// A header is the first key of a batch.
type header struct {
	before uint64 // how many values came before the batch
	stamp  stamp
	cursor Cursor
	batchKind
}

// batchKind is what all values of a batch have in common.
type batchKind struct {
	overtakes bool
	only      uint64 // 1 + the id of the reader that they are retried for; 0 for all
}

// A stamp says when a batch was stored.
type stamp struct {
	epoch  uint32
	wall   int64
	uptime int64 // milliseconds since that epoch's Open
}

func (h *header) append(r record) record {
	r = r.uint(h.before).uint(uint64(h.stamp.epoch)).int(h.stamp.wall).int(h.stamp.uptime)
	return r.text(h.cursor.Name).bytes(h.cursor.Data).span(h.cursor.Complete).bool(h.overtakes).uint(h.only)
}

// decodeHeader leaves the cursor's data in f's memory.
func decodeHeader(f fields) header {
	return header{
		before: f.uint(), stamp: stamp{epoch: uint32(f.uint()), wall: f.int(), uptime: f.int()},
		cursor:    Cursor{Name: f.text(), Data: f.bytes(), Complete: f.span()},
		batchKind: batchKind{overtakes: f.bool(), only: f.uint()},
	}
}

// A value's flags share a varint with its count.
const (
	flagPacked  = 1 << iota // the data is a number, two characters a byte
	flagShifted             // how far follows. A 0 there marks a late value, whose shift follows that.
	flagRetried             // its own epoch follows, and it was counted before
	flagBits    = iota
)

func appendValue(r record, v *Stored, retried bool) record {
	start, flags := len(r), uint64(0)
	if v.Time != v.Original || v.Late {
		flags |= flagShifted
	}
	if retried {
		flags |= flagRetried
	}
	r = r.uint(v.Count<<flagBits | flags)
	if v.Late {
		r = r.int(0)
	}
	if flags&flagShifted != 0 {
		r = r.int(v.Time - v.Original)
	}
	if retried {
		r = r.uint(uint64(v.Epoch))
	}
	if packed, ok := appendPacked(r, v.Data); ok {
		packed[start] |= flagPacked
		return packed
	}
	return append(r, v.Data...)
}

// decodeValue fills v, except that it appends the data to buffer. It leaves
// the epoch alone unless the value was retried.
func decodeValue(v *Stored, buffer, key []byte, f fields) (extended []byte, retried bool) {
	v.Topic = TopicID(binary.BigEndian.Uint32(key[numberKeySize:]))
	v.Time = int64(binary.BigEndian.Uint64(key[numberKeySize+4:]) ^ 1<<63)
	flags := f.uint()
	v.Count, v.Original, v.Late = flags>>flagBits, v.Time, false
	if flags&flagShifted != 0 {
		shift := f.int()
		if v.Late = shift == 0; v.Late {
			shift = f.int()
		}
		v.Original -= shift
	}
	if retried = flags&flagRetried != 0; retried {
		v.Epoch = uint32(f.uint())
	}
	if flags&flagPacked != 0 {
		return appendUnpacked(buffer, f), retried
	}
	return append(buffer, f...), retried
}

// Noisy numbers are most of a backlog, and Snappy can't shorten them. Four
// bits a character halve them in the log and in the tables alike.
const (
	numberCharacters = "0123456789.-+eE"
	noCharacter      = 15
)

var nibbles = func() (table [256]byte) {
	for c := range table {
		table[c] = noCharacter
	}
	for i, c := range numberCharacters {
		table[c] = byte(i)
	}
	return table
}()

func appendPacked(b, text []byte) ([]byte, bool) {
	for ; len(text) >= 2; text = text[2:] {
		high, low := nibbles[text[0]], nibbles[text[1]]
		if high == noCharacter || low == noCharacter {
			return nil, false
		}
		b = append(b, high<<4|low)
	}
	if len(text) == 0 {
		return b, true
	}
	return append(b, nibbles[text[0]]<<4|noCharacter), nibbles[text[0]] != noCharacter
}

func appendUnpacked(b, packed []byte) []byte {
	const characters = numberCharacters + " "
	for _, pair := range packed {
		b = append(b, characters[pair>>4], characters[pair&15])
	}
	if len(packed) > 0 && packed[len(packed)-1]&15 == noCharacter {
		return b[:len(b)-1]
	}
	return b
}
