package mqttlink

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"net"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/uabridge/uabridge/internal/turn"
	"github.com/uabridge/uabridge/uns/internal/wire"
)

const (
	// keepAlive also sets how soon the broker publishes the will of a box that lost its power: after 45 s.
	keepAlive = 30 * time.Second
	// maxWindow bounds the window of a broker that states no Receive Maximum.
	maxWindow = 1024
	// maxPacket is the most that MQTT's length field can say, and maxIncoming the most that we read.
	maxPacket   = 1<<28 - 1
	maxIncoming = 32 << 20
)

// A Session says what a connection is for.
type Session struct {
	// Will, if not nil, is called just before the CONNECT packet goes. The will has QoS 1.
	Will func() (topic string, payload []byte)
	// Receive takes the messages of subscriptions. Until it returns, nothing else is read.
	Receive func(*packets.Publish)
}

// A Conn is one connection. Its methods are safe for concurrent use. An error other than a
// Refusal in a result ends it.
type Conn struct {
	// What the broker granted.
	Window, MaxPacket int
	Retains           bool

	link     *Link
	session  Session
	life     context.Context
	end      context.CancelCauseFunc
	socket   net.Conn // below TLS
	stream   net.Conn
	reader   *bufio.Reader
	turn     turn.Turn   // of the one who waits for answers
	answers  chan answer // from the reading goroutine
	finished chan struct{}
}

// Connect makes a connection, which lasts until it fails or is closed.
func (l *Link) Connect(ctx context.Context, session Session) (*Conn, error) {
	c := &Conn{link: l, session: session, turn: turn.New(), finished: make(chan struct{})}
	c.life, c.end = context.WithCancelCause(l.Life)
	defer c.watch(ctx, Patience)()
	granted, err := c.open()
	if err != nil {
		return nil, c.fail(err)
	}
	c.Window = int(min(max(valueOr(granted.ReceiveMaximum, maxWindow), 1), maxWindow))
	c.MaxPacket = int(min(valueOr(granted.MaximumPacketSize, maxPacket), maxPacket))
	c.Retains = valueOr(granted.RetainAvailable, 1) == 1
	c.answers = make(chan answer, c.Window)
	l.worked.Store(true)
	go c.read()
	asked := time.Duration(valueOr(granted.ServerKeepAlive, 0)) * time.Second
	go c.keepAlive(min(cmp.Or(asked, keepAlive), keepAlive) / 2)
	return c, nil
}

func valueOr[T any](p *T, absent T) T {
	if p == nil {
		return absent
	}
	return *p
}

func (c *Conn) open() (granted *packets.Properties, err error) {
	l := c.link
	if c.socket, err = l.meter.Dial(c.life, c.life, l.Address); err != nil {
		return nil, err
	}
	if c.stream = c.socket; l.TLS != nil {
		settings := l.TLS.Clone()
		host, _, _ := net.SplitHostPort(l.Address) // it was just dialled
		settings.ServerName = cmp.Or(settings.ServerName, host)
		secure := tls.Client(c.socket, settings)
		if err := secure.HandshakeContext(c.life); err != nil {
			return nil, err
		}
		c.stream = secure
	}
	c.reader = bufio.NewReader(c.stream)
	connect := &packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5, CleanStart: true, KeepAlive: uint16(keepAlive.Seconds()),
		ClientID: cmp.Or(l.ClientID, "uabridge"+rand.Text()[:15]),
		Username: l.Username, UsernameFlag: l.Username != "", Password: []byte(l.Password), PasswordFlag: l.Password != "",
		Properties: &packets.Properties{MaximumPacketSize: new(uint32(maxIncoming)), SessionExpiryInterval: new(uint32(0))},
	}
	if c.session.Will != nil {
		connect.WillFlag, connect.WillQOS, connect.WillProperties = true, 1, &packets.Properties{}
		connect.WillTopic, connect.WillMessage = c.session.Will()
	}
	began := time.Now()
	if err := c.write(connect); err != nil {
		return nil, err
	}
	granted, err = c.readConnack()
	l.noteRoundTrip(time.Since(began))
	return granted, err
}

// watch ends the connection if ctx ends, or if no byte moves for patience, until stop is called.
func (c *Conn) watch(ctx context.Context, patience time.Duration) (stop func()) {
	watched, unwatch := c.link.meter.Watch(ctx, patience)
	cancel := context.AfterFunc(watched, func() { c.end(context.Cause(watched)) })
	return func() {
		cancel()
		unwatch()
	}
}

// fail ends the connection, and explains the first thing that went wrong with it.
func (c *Conn) fail(err error) error {
	c.end(err)
	return c.Err()
}

// Err says why the connection has ended, or is nil.
func (c *Conn) Err() error { return c.link.Explain(context.Cause(c.life)) }

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.life.Done() }

func (c *Conn) keepAlive(every time.Duration) {
	for {
		select {
		case <-c.life.Done():
			return
		case <-time.After(every):
			_ = c.Ping(c.life) // a failure ends the connection
		}
	}
}

// Ping returns nil once the broker has answered.
func (c *Conn) Ping(ctx context.Context) error {
	_, err := c.ask(ctx, &packets.Pingreq{}, packets.PINGRESP)
	return err
}

// Subscribe returns a *Refusal if the broker won't allow it, and the connection then stands.
func (c *Conn) Subscribe(ctx context.Context, filter string, qos byte) error {
	a, err := c.ask(ctx, &packets.Subscribe{
		PacketID: 1, Properties: &packets.Properties{}, Subscriptions: []packets.SubOptions{{Topic: filter, QoS: qos}},
	}, packets.SUBACK)
	if err == nil && a.code >= firstFailure {
		return c.link.Explain(&Refusal{Of: "the subscription to " + filter, Code: a.code, Text: a.text})
	}
	return err
}

func (c *Conn) ask(ctx context.Context, request packets.Packet, kind byte) (answer, error) {
	if err := c.turn.Take(ctx); err != nil {
		return answer{}, err
	}
	defer c.turn.Leave()
	defer c.watch(ctx, Patience)()
	if err := c.write(request); err != nil {
		return answer{}, c.fail(err)
	}
	a, ok := <-c.answers
	if !ok || a.kind != kind {
		return answer{}, c.fail(errProtocol)
	}
	return a, nil
}

// Close says goodbye if the broker listens within a second. The broker publishes the will if asked to.
func (c *Conn) Close(withWill bool) {
	goodbye := &packets.Disconnect{Properties: &packets.Properties{}}
	if withWill {
		goodbye.ReasonCode = packets.DisconnectDisconnectWithWillMessage
	}
	giveUp := time.AfterFunc(time.Second, func() { c.end(wire.ErrSilent) })
	defer giveUp.Stop()
	if c.turn.Take(c.life) == nil {
		defer c.turn.Leave()
		if c.write(goodbye) == nil {
			<-c.finished // a reset from our side could overtake the goodbye
		}
	}
	c.end(net.ErrClosed)
}
