package mqttlink

import (
	"encoding/binary"
	"fmt"
	"math"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/eclipse/paho.golang/packets"

	"github.com/uabridge/uabridge/uns"
)

// Flags say how a message is published. They are bits of the packet's first byte.
type Flags byte

// Without Confirmed a message has QoS 0.
const (
	Retained  Flags = 1
	Confirmed Flags = 2
)

// Packets are PUBLISH packets, ready to be written. They are encoded here and not by paho, which
// allocates a dozen times for each. The zero value is empty.
type Packets struct {
	bytes      []byte
	list       []packet
	properties []byte
	// singly is how many of the next packets go one at a time. It outlasts Reset, so that after a
	// refusal the one to blame is found, and those behind it aren't sent over and over.
	singly int
}

type packet struct {
	start, topic, topicEnd int
	id                     uint16 // 0 for QoS 0
	unfit, answered        bool   // MQTT can't carry it; it needs no more answer
}

// Len is the number of packets.
func (p *Packets) Len() int { return len(p.list) }

// Size is their length in bytes.
func (p *Packets) Size() int { return len(p.bytes) }

// Reset empties p, and frees the memory that a rare large round took.
func (p *Packets) Reset() {
	if cap(p.bytes) > 4*maxRound {
		p.bytes, p.properties = nil, nil
	}
	p.bytes, p.list = p.bytes[:0], p.list[:0]
}

// Add appends a message, with its headers as user properties.
func (p *Packets) Add(topic, payload []byte, headers []uns.Header, flags Flags) {
	p.properties = p.properties[:0]
	for _, h := range headers {
		p.properties = appendProperty(p.properties, h)
	}
	var room [binary.MaxVarintLen64]byte
	propertiesLength := binary.AppendUvarint(room[:0], uint64(len(p.properties)))
	added := packet{start: len(p.bytes), unfit: len(topic) > math.MaxUint16}
	length := 2 + len(topic) + len(propertiesLength) + len(p.properties) + len(payload)
	if flags&Confirmed != 0 {
		added.id = idOf(len(p.list))
		length += 2
	}
	b := binary.AppendUvarint(append(p.bytes, packets.PUBLISH<<4|byte(flags)), uint64(length))
	b = binary.BigEndian.AppendUint16(b, uint16(len(topic)))
	added.topic, added.topicEnd = len(b), len(b)+len(topic)
	if b = append(b, topic...); added.id != 0 {
		b = binary.BigEndian.AppendUint16(b, added.id)
	}
	p.bytes = append(append(append(b, propertiesLength...), p.properties...), payload...)
	p.list = append(p.list, added)
}

// idOf gives packets their ids by place. None is still out when the next round begins.
func idOf(index int) uint16 { return uint16(index%math.MaxUint16 + 1) }

// end returns where the packets before index end.
func (p *Packets) end(index int) int {
	if index == len(p.list) {
		return len(p.bytes)
	}
	return p.list[index].start
}

func (p *Packets) topic(index int) string {
	return string(p.bytes[p.list[index].topic:p.list[index].topicEnd])
}

// appendProperty repeats the key for a value that is too long for one property. Mosquitto hangs up
// on a control character or a non-character, so those are spelled as in JSON.
func appendProperty(dst []byte, h uns.Header) []byte {
	const longestCharacter = len(`\udbff\udfff`)
	for rest := h.Value; ; {
		dst = binary.BigEndian.AppendUint16(append(dst, packets.PropUser), uint16(len(h.Key)))
		dst = append(append(dst, h.Key...), 0, 0)
		start, plain := len(dst), 0
		for plain < min(len(rest), math.MaxUint16) && ' ' <= rest[plain] && rest[plain] <= '~' {
			plain++
		}
		dst, rest = append(dst, rest[:plain]...), rest[plain:]
		for len(rest) > 0 && len(dst)-start <= math.MaxUint16-longestCharacter {
			r, size := utf8.DecodeRune(rest)
			dst, rest = appendCharacter(dst, r), rest[size:]
		}
		binary.BigEndian.PutUint16(dst[start-2:], uint16(len(dst)-start))
		if len(rest) == 0 {
			return dst
		}
	}
}

func appendCharacter(dst []byte, r rune) []byte {
	if !unicode.IsControl(r) && !unicode.Is(unicode.Noncharacter_Code_Point, r) {
		return utf8.AppendRune(dst, r)
	}
	for _, unit := range utf16.AppendRune(nil, r) {
		dst = fmt.Appendf(dst, `\u%04x`, unit)
	}
	return dst
}
