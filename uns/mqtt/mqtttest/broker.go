// Package mqtttest is a small MQTT 5 broker for tests, on loopback, with scriptable faults. It has no
// sessions and delivers at QoS 0. It shares our assumptions: internal/interop has the real ones.
package mqtttest

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/uabridge/uabridge/uns"
)

// Options shape a Broker. The zero value takes everything from everybody.
type Options struct {
	TLS       *tls.Config
	Password  string // "" for no login
	Window    uint16 // its Receive Maximum; a client that exceeds it fails the test
	MaxPacket uint32
	Old       bool // it speaks only 3.1.1
	NoRetain  bool
}

// Message is one that the Broker has accepted.
type Message struct {
	Topic   string
	Payload []byte
	Headers []uns.Header
	QoS     byte
	Retain  bool
}

// UNS returns the message as Kafka would have it.
func (m Message) UNS() uns.Message {
	return uns.Message{Topic: strings.ReplaceAll(m.Topic, "/", "."), Payload: m.Payload, Headers: m.Headers}
}

// A Verdict says what the Broker does with a message. The zero value accepts it.
type Verdict struct {
	Code   byte // of the PUBACK
	HangUp bool // with a DISCONNECT that has the Code
	Drop   bool // with no answer
}

// A Broker ends with its test.
type Broker struct {
	t        testing.TB
	options  Options
	listener net.Listener

	mu       sync.Mutex
	clients  map[*client]bool
	retained map[string]Message
	accepted []Message
	judge    func(Message) Verdict
	down     bool
}

type client struct {
	net.Conn
	id      string
	filters []string
	will    *Message
}

// Start starts an empty Broker.
func Start(t testing.TB, o Options) *Broker {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	if o.TLS != nil {
		listener = tls.NewListener(listener, o.TLS)
	}
	b := &Broker{t: t, options: o, listener: listener, clients: map[*client]bool{}, retained: map[string]Message{}}
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { b.serve(&client{Conn: conn}) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		b.SetDown(true)
		serving.Wait()
	})
	return b
}

// Addr returns the host and port.
func (b *Broker) Addr() string { return b.listener.Addr().String() }

func (b *Broker) locked(do func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	do()
}

// SetDown hangs up on all clients, now and until it is called with false.
func (b *Broker) SetDown(down bool) {
	b.locked(func() {
		if b.down = down; down {
			for c := range b.clients {
				_ = c.Close()
			}
		}
	})
}

// ForgetRetained does what a crash does to a broker without persistence.
func (b *Broker) ForgetRetained() { b.locked(func() { clear(b.retained) }) }

// SetJudge has each later message judged; nil accepts all. judge must not call the Broker.
func (b *Broker) SetJudge(judge func(Message) Verdict) { b.locked(func() { b.judge = judge }) }

// Accepted returns the messages so far, in order, wills included. They must not be changed.
func (b *Broker) Accepted() (messages []Message) {
	b.locked(func() { messages = slices.Clip(b.accepted) })
	return messages
}

// Retained returns the retained messages by topic.
func (b *Broker) Retained() (messages map[string]Message) {
	b.locked(func() { messages = maps.Clone(b.retained) })
	return messages
}

// Publish stands in for another client.
func (b *Broker) Publish(m Message) { b.locked(func() { b.accept(m) }) }

func (b *Broker) accept(m Message) {
	if b.accepted = append(b.accepted, m); m.Retain {
		b.retained[m.Topic] = m
	}
	for c := range b.clients {
		if slices.ContainsFunc(c.filters, func(filter string) bool { return matches(filter, m.Topic) }) {
			c.deliver(m, false)
		}
	}
}

func matches(filter, topic string) bool {
	levels := strings.Split(topic, "/")
	for i, want := range strings.Split(filter, "/") {
		if want == "#" {
			return true
		}
		if i == len(levels) || want != "+" && want != levels[i] {
			return false
		}
	}
	return strings.Count(filter, "/") == len(levels)-1
}

func (c *client) deliver(m Message, retained bool) {
	p := &packets.Publish{Topic: m.Topic, Payload: m.Payload, Retain: retained, Properties: &packets.Properties{}}
	for _, h := range m.Headers {
		p.Properties.User = append(p.Properties.User, packets.User{Key: h.Key, Value: string(h.Value)})
	}
	c.send(p)
}

func (c *client) send(p packets.Packet) {
	var whole bytes.Buffer
	_, _ = p.WriteTo(&whole)
	_, _ = c.Write(whole.Bytes()) // the next read notices a broken connection
}

// serve answers only when nothing more has arrived, so that it sees how many messages a client has out.
func (b *Broker) serve(c *client) {
	defer c.Close()
	defer b.locked(func() {
		if delete(b.clients, c); c.will != nil {
			b.accept(*c.will)
		}
	})
	reader := bufio.NewReaderSize(c, 1<<16)
	var answers []packets.Packet
	for open := true; open; {
		packet, err := packets.ReadPacket(reader)
		if err != nil {
			return
		}
		b.locked(func() {
			var answer packets.Packet
			if answer, open = b.handle(c, packet.Content); answer != nil {
				answers = append(answers, answer)
			}
			if window := int(b.options.Window); window > 0 && len(answers) > window {
				b.t.Errorf("the client has %d messages out, and the Receive Maximum is %d", len(answers), window)
			}
			if !open || reader.Buffered() == 0 {
				for _, answer := range answers {
					c.send(answer)
				}
				answers = nil
			}
		})
	}
}

func (b *Broker) handle(c *client, packet packets.Packet) (answer packets.Packet, open bool) {
	none := &packets.Properties{}
	switch p := packet.(type) {
	case *packets.Connect:
		return b.connect(c, p)
	case *packets.Pingreq:
		return &packets.Pingresp{}, true
	case *packets.Disconnect:
		if p.ReasonCode == packets.DisconnectNormalDisconnection {
			c.will = nil
		}
		return nil, false
	case *packets.Subscribe:
		filter := p.Subscriptions[0].Topic
		c.filters = append(c.filters, filter)
		c.send(&packets.Suback{PacketID: p.PacketID, Reasons: []byte{0}, Properties: none})
		for topic, m := range b.retained {
			if matches(filter, topic) {
				c.deliver(m, true)
			}
		}
	case *packets.Publish:
		m, verdict := Message{Topic: p.Topic, Payload: p.Payload, QoS: p.QoS, Retain: p.Retain}, Verdict{}
		for _, property := range p.Properties.User {
			m.Headers = append(m.Headers, uns.Header{Key: property.Key, Value: []byte(property.Value)})
		}
		if b.judge != nil {
			verdict = b.judge(m)
		}
		if m.Retain && b.options.NoRetain {
			verdict = Verdict{Code: packets.DisconnectRetainNotSupported, HangUp: true}
		}
		if verdict.HangUp {
			return &packets.Disconnect{ReasonCode: verdict.Code, Properties: none}, false
		}
		if verdict.Code < 0x80 && !verdict.Drop {
			b.accept(m)
		}
		if p.QoS > 0 && !verdict.Drop {
			return &packets.Puback{PacketID: p.PacketID, ReasonCode: verdict.Code, Properties: none}, true
		}
	}
	return nil, true
}

func (b *Broker) connect(c *client, p *packets.Connect) (answer packets.Packet, open bool) {
	o, granted := &b.options, &packets.Properties{}
	switch {
	case b.down:
		return nil, false
	case o.Old:
		_, _ = c.Write([]byte{packets.CONNACK << 4, 2, 0, 1})
		return nil, false
	case o.Password != string(p.Password):
		return &packets.Connack{ReasonCode: packets.ConnackBadUsernameOrPassword, Properties: granted}, false
	}
	for other := range b.clients {
		if other.id == p.ClientID {
			_ = other.Close()
		}
	}
	if b.clients[c], c.id = true, p.ClientID; p.WillFlag {
		c.will = &Message{Topic: p.WillTopic, Payload: p.WillMessage, QoS: p.WillQOS, Retain: p.WillRetain}
	}
	if o.Window > 0 {
		granted.ReceiveMaximum = &o.Window
	}
	if o.MaxPacket > 0 {
		granted.MaximumPacketSize = &o.MaxPacket
	}
	if o.NoRetain {
		granted.RetainAvailable = new(byte(0))
	}
	return &packets.Connack{Properties: granted}, true
}
