package mqttlink

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"

	"github.com/eclipse/paho.golang/packets"

	"github.com/uabridge/uabridge/uns/internal/wire"
)

// An answer is a PUBACK, SUBACK or PINGRESP.
type answer struct {
	kind, code byte
	id         uint16
	text       string
}

// write sends a packet in one piece, since the reading goroutine writes too.
func (c *Conn) write(p packets.Packet) error {
	var whole bytes.Buffer
	if _, err := p.WriteTo(&whole); err != nil {
		return err
	}
	_, err := c.stream.Write(whole.Bytes())
	return err
}

// readPacket returns the next packet's first byte and its body, for which it reuses buffer.
func (c *Conn) readPacket(buffer []byte) (first byte, body []byte, err error) {
	if first, err = c.reader.ReadByte(); err != nil {
		return 0, nil, err
	}
	length, err := binary.ReadUvarint(c.reader)
	if err != nil {
		return 0, nil, err
	}
	if length > maxIncoming {
		return 0, nil, errProtocol
	}
	body = slices.Grow(buffer[:0], int(length))[:length]
	_, err = io.ReadFull(c.reader, body)
	return first, body, err
}

func (c *Conn) readConnack() (*packets.Properties, error) {
	if first, err := c.reader.Peek(1); err == nil && first[0] != packets.CONNACK<<4 {
		return nil, errProtocol
	}
	_, body, err := c.readPacket(nil)
	if err != nil {
		return nil, err
	}
	if len(body) == 2 { // it has no properties, not even their length
		return nil, errOldBroker
	}
	connack := packets.Connack{Properties: &packets.Properties{}}
	switch err := connack.Unpack(bytes.NewBuffer(body)); {
	case err != nil:
		return nil, errProtocol
	case connack.ReasonCode == packets.ConnackUnsupportedProtocolVersion:
		return nil, errOldBroker
	case connack.ReasonCode != packets.ConnackSuccess:
		return nil, &Refusal{Of: ofLogin, Code: connack.ReasonCode, Text: connack.Properties.ReasonString}
	case valueOr(connack.Properties.MaximumQOS, 1) == 0:
		return nil, errNoQoS
	}
	return connack.Properties, nil
}

// read runs for the life of the connection. It ends that before it closes the answers.
func (c *Conn) read() {
	defer close(c.finished)
	defer close(c.answers)
	var buffer [64]byte
	for {
		if c.reader.Buffered() == 0 {
			// Mosquitto leaves Nagle's algorithm on. Its next PUBACKs would wait 40 ms for our TCP acknowledgement.
			wire.AcknowledgeNow(c.socket)
		}
		first, body, err := c.readPacket(buffer[:])
		if err == nil {
			err = c.take(first, body)
		}
		if err != nil {
			c.end(err)
			return
		}
	}
}

func (c *Conn) take(first byte, body []byte) error {
	a := answer{kind: first >> 4}
	switch {
	case a.kind == packets.PUBACK && (len(body) == 2 || len(body) == 3 || len(body) == 4): // the usual case, with no allocation
		if a.id = binary.BigEndian.Uint16(body); len(body) > 2 {
			a.code = body[2]
		}
	case a.kind == packets.DISCONNECT && len(body) == 0:
		return io.EOF
	default:
		packet := packets.NewControlPacket(a.kind)
		if packet == nil {
			return errProtocol
		}
		if p, ok := packet.Content.(*packets.Publish); ok {
			p.QoS, p.Retain = first>>1&3, first&1 == 1
		}
		if packet.Content.Unpack(bytes.NewBuffer(body)) != nil {
			return errProtocol
		}
		switch p := packet.Content.(type) {
		case *packets.Publish:
			return c.receive(p)
		case *packets.Disconnect:
			return &Refusal{Of: ofConnection, Code: p.ReasonCode, Text: p.Properties.ReasonString}
		case *packets.Puback:
			a.id, a.code, a.text = p.PacketID, p.ReasonCode, p.Properties.ReasonString
		case *packets.Suback:
			if len(p.Reasons) != 1 {
				return errProtocol
			}
			a.code, a.text = p.Reasons[0], p.Properties.ReasonString
		}
	}
	select {
	case c.answers <- a:
		return nil
	default: // more answers than questions
		return errProtocol
	}
}

func (c *Conn) receive(p *packets.Publish) error {
	if c.session.Receive != nil {
		c.session.Receive(p)
	}
	if p.QoS == 0 {
		return nil
	}
	return c.write(&packets.Puback{PacketID: p.PacketID, Properties: &packets.Properties{}})
}
