package spool

import (
	"encoding/binary"
	"slices"

	"github.com/uabridge/uabridge/spool/internal/store"
)

// The first byte of each kind of key. docs/spool.md describes the format; a
// change needs a new store.Version.
const (
	cursorPrefix     = 'c'
	spanPrefix       = 'd'
	claimPrefix      = 'e'
	marksPrefix      = 'f'
	gapPrefix        = 'g'
	countPrefix      = 'i'
	historyPrefix    = 'j'
	latestPrefix     = 'l'
	longPrefix       = 'm'
	overtakingPrefix = 'o'
	refusedPrefix    = 'p'
	outboxPrefix     = 'q'
	rejectedPrefix   = 'r'
	statePrefix      = 's'
	topicPrefix      = 't'
	unreadablePrefix = 'u'
	logPrefix        = store.LogPrefix
)

const (
	numberKeySize = 1 + 6
	valueKeySize  = numberKeySize + 4 + 8
)

// numberKey is a prefix and 48 bits, which last 890 years at 10,000 a second.
func numberKey(prefix byte, n uint64) []byte { return appendNumberKey(nil, prefix, n) }

func appendNumberKey(b []byte, prefix byte, n uint64) []byte {
	return append(b, prefix, byte(n>>40), byte(n>>32), byte(n>>24), byte(n>>16), byte(n>>8), byte(n))
}

func keyNumber(key []byte) uint64 {
	return uint64(binary.BigEndian.Uint16(key[1:]))<<32 | uint64(binary.BigEndian.Uint32(key[3:]))
}

func textKey(prefix byte, text string) []byte { return append([]byte{prefix}, text...) }

// appendValueKey flips the time's sign bit, so that times before 1970 sort first.
func appendValueKey(b []byte, batch uint64, topic TopicID, ms int64) []byte {
	b = binary.BigEndian.AppendUint32(appendNumberKey(b, logPrefix, batch), uint32(topic))
	return binary.BigEndian.AppendUint64(b, uint64(ms)^1<<63)
}

// A record is a row of varints and of strings that follow their length.
type record []byte

func (r record) uint(n uint64) record  { return binary.AppendUvarint(r, n) }
func (r record) int(n int64) record    { return binary.AppendVarint(r, n) }
func (r record) text(s string) record  { return append(r.uint(uint64(len(s))), s...) }
func (r record) bytes(b []byte) record { return append(r.uint(uint64(len(b))), b...) }

// fields reads a record. Checksums have vouched for it; past its end come zeros,
// so a record can gain fields at its end.
type fields []byte

func (f *fields) uint() uint64 {
	n, size := binary.Uvarint(*f)
	*f = (*f)[max(size, 0):]
	return n
}

func (f *fields) int() int64 {
	n, size := binary.Varint(*f)
	*f = (*f)[max(size, 0):]
	return n
}

func (f *fields) bytes() []byte {
	size := f.uint()
	size = min(size, uint64(len(*f)))
	b := (*f)[:size]
	*f = (*f)[size:]
	return b
}

func (f *fields) text() string { return string(f.bytes()) }

func (r record) bool(b bool) record {
	if b {
		return r.uint(1)
	}
	return r.uint(0)
}

func (f *fields) bool() bool { return f.uint() != 0 }

func (r record) span(s Span) record { return r.int(s.From).int(s.Until - s.From) }

func (f *fields) span() Span {
	from := f.int()
	return Span{from, from + f.int()}
}

func (r record) topic(t Topic) record {
	r = r.text(t.Location).text(t.Source).text(t.Contract).text(t.Name)
	return r.text(t.Type).text(t.Unit).text(t.Node).text(t.Description).uint(uint64(t.Kind))
}

func (f *fields) topic() Topic {
	return Topic{
		Location: f.text(), Source: f.text(), Contract: f.text(), Name: f.text(),
		Type: f.text(), Unit: f.text(), Node: f.text(), Description: f.text(), Kind: Kind(f.uint()),
	}
}

// An empty text ends a gap's tags.
func (r record) gap(g Gap) record {
	r = r.text(g.Source).text(g.Cause).int(g.From).int(g.Until).int(g.Values).int(g.Time)
	for _, tag := range g.Tags {
		r = r.text(tag)
	}
	return r.text("").text(g.Location).uint(uint64(g.Epoch)).uint(g.Count)
}

func (f *fields) gap() Gap {
	g := Gap{Source: f.text(), Cause: f.text(), From: f.int(), Until: f.int(), Values: f.int(), Time: f.int()}
	for tag := f.text(); tag != ""; tag = f.text() {
		g.Tags = append(g.Tags, tag)
	}
	g.Location, g.Epoch, g.Count = f.text(), uint32(f.uint()), f.uint()
	return g
}

func (r record) message(m Message) record {
	return r.text(m.Source).text(m.Topic).text(m.Key).bytes(m.Payload).uint(uint64(m.Epoch)).uint(m.Count).text(m.Station)
}

func (f *fields) message() Message {
	return Message{
		Source: f.text(), Topic: f.text(), Key: f.text(), Payload: slices.Clone(f.bytes()),
		Epoch: uint32(f.uint()), Count: f.uint(), Station: f.text(),
	}
}

func (r record) stored(v Stored) record {
	return r.uint(uint64(v.Topic)).int(v.Time).int(v.Original).uint(uint64(v.Epoch)).uint(v.Count).bytes(v.Data).bool(v.Late)
}

func (f *fields) stored() Stored {
	return Stored{
		Topic: TopicID(f.uint()), Time: f.int(), Original: f.int(),
		Epoch: uint32(f.uint()), Count: f.uint(), Data: slices.Clone(f.bytes()), Late: f.bool(),
	}
}
