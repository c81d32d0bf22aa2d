package channel

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uapolicy"
	"github.com/gopcua/opcua/uasc"
	"github.com/rs/zerolog"
)

// callTimeout bounds a call whose context has no deadline.
const callTimeout = 30 * time.Second

// Config says what channel to open.
type Config struct {
	URL    string // sent in Hello
	Policy string // its URI
	Mode   ua.MessageSecurityMode

	// These three are needed unless the policy is None.
	Certificate []byte
	Key         *rsa.PrivateKey
	Server      *x509.Certificate

	// Verify, if set, runs before each renewal of the token. Its error ends the channel.
	Verify func() error

	// TempDir, if set, takes the responses that are too large for memory.
	TempDir string

	Lifetime time.Duration // of a token, to ask for; an hour if zero
	Log      zerolog.Logger
}

// Reply is a response's body from its type's node id on, which the receiver owns, or an error.
type Reply struct {
	Body []byte
	File *File // if not nil, it holds Body, and must be closed
	Err  error
}

// waiter is a request whose response hasn't come.
type waiter struct {
	replies chan<- Reply
	first   func(body []byte) error // if set, runs before the next chunk is read; its error ends the channel
}

// Channel is an open secure channel. It is safe for concurrent use.
type Channel struct {
	conn           net.Conn
	config         Config
	limits         limits
	asymmetric     sealer
	securityHeader []byte // of OpenSecureChannel requests
	receiver       receiver

	token        atomic.Pointer[token] // the newest, which we send with
	lastID       atomic.Uint32
	requestLimit atomic.Int64
	closing      atomic.Bool

	turn     chan struct{} // held by the one sender, which owns the next two fields
	sequence uint32
	scratch  []byte

	mu      sync.Mutex
	waiting map[uint32]waiter
	err     error
	done    chan struct{}
}

// Open opens a channel on conn, which it takes over even if it fails. The context bounds only the opening.
func Open(ctx context.Context, conn net.Conn, config Config) (*Channel, error) {
	config.Lifetime = cmp.Or(config.Lifetime, defaultLifetime)
	c := &Channel{
		conn:    conn,
		config:  config,
		turn:    make(chan struct{}, 1),
		waiting: map[uint32]waiter{},
		done:    make(chan struct{}),
	}
	stop := context.AfterFunc(ctx, func() { c.fail(context.Cause(ctx)) })
	err := c.open(ctx)
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		c.fail(err)
		return nil, err
	}
	go c.keepRenewing()
	return c, nil
}

func (c *Channel) open(ctx context.Context) (err error) {
	if err := c.prepareKeys(); err != nil {
		return err
	}
	c.receiver = receiver{in: bufio.NewReader(c.conn), policy: c.config.Policy, asymmetric: c.asymmetric, tempDir: c.config.TempDir}
	if c.limits, err = hello(c.receiver.in, c.conn, c.config.URL, c.receiver.maxSize()); err != nil {
		return err
	}
	go c.receive()
	if err = c.requestToken(ctx); err == nil {
		return nil
	}
	if refused, ok := errors.AsType[*fault](err); ok {
		err = &Refusal{refused.status, refused.reason}
	}
	return fmt.Errorf("%w: %w", ErrHandshake, err)
}

func (c *Channel) prepareKeys() (err error) {
	header := uasc.AsymmetricSecurityHeader{SecurityPolicyURI: c.config.Policy}
	var theirs *rsa.PublicKey
	if c.config.Policy != ua.SecurityPolicyURINone {
		var ok bool
		if theirs, ok = c.config.Server.PublicKey.(*rsa.PublicKey); !ok {
			return errors.New("the server's certificate has no RSA key, which the security policy needs")
		}
		header.SenderCertificate = c.config.Certificate
		header.ReceiverCertificateThumbprint = uapolicy.Thumbprint(c.config.Server.Raw)
		c.asymmetric.encrypt = true // also in mode Sign
	}
	if c.asymmetric.cipher, err = Asymmetric(c.config.Policy, c.config.Key, theirs); err != nil {
		return err
	}
	c.securityHeader, err = header.Encode()
	return err
}

// Call sends a request in a session (nil for none) and waits for the response's body. It sets the
// request's header. A fault or a bad service result is an error that wraps its ua.StatusCode.
func (c *Channel) Call(ctx context.Context, session *ua.NodeID, request ua.Request) ([]byte, error) {
	reply := c.Fetch(ctx, session, request)
	if reply.File == nil {
		return reply.Body, reply.Err
	}
	defer reply.File.Close()
	if len(reply.Body) > MaxMessageSize {
		return nil, tooLarge(int64(len(reply.Body)), MaxMessageSize)
	}
	return bytes.Clone(reply.Body), nil
}

// Fetch is Call for a response that may be too large for memory.
func (c *Channel) Fetch(ctx context.Context, session *ua.NodeID, request ua.Request) Reply {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, callTimeout, noAnswer(callTimeout))
		defer cancel()
	}
	if ctx.Err() != nil {
		return Reply{Err: context.Cause(ctx)}
	}
	deadline, _ := ctx.Deadline()
	replies := make(chan Reply, 1)
	id, err := c.post(ctx, "MSG", session, request, max(time.Until(deadline), time.Millisecond), replies)
	if err != nil {
		return Reply{Err: err}
	}
	select {
	case reply := <-replies:
		return reply
	case <-ctx.Done():
		c.take(id)
		return Reply{Err: context.Cause(ctx)}
	}
}

// MaxResponseSize is the largest response that the channel takes.
func (c *Channel) MaxResponseSize() uint32 { return uint32(c.receiver.maxSize()) }

// Post sends a request that may take any time. Unless it returns an error, exactly one reply goes
// to replies, which must have room for it. Replies come in the order of their arrival.
func (c *Channel) Post(session *ua.NodeID, request ua.Request, replies chan<- Reply) error {
	_, err := c.post(context.Background(), "MSG", session, request, 0, replies)
	return err
}

func (c *Channel) post(
	ctx context.Context, kind string, session *ua.NodeID, request ua.Request, hint time.Duration, replies chan<- Reply,
) (uint32, error) {
	id := c.nextID()
	body, err := encode(request, id, session, hint)
	if err != nil {
		return 0, err
	}
	if err := c.takeTurn(ctx); err != nil {
		return 0, err
	}
	defer c.endTurn()
	return id, c.send(ctx, c.token.Load().envelope(kind), id, body, waiter{replies: replies})
}

// LimitRequests refuses requests above a size that the server has named for its session; 0 is none.
func (c *Channel) LimitRequests(size uint32) { c.requestLimit.Store(int64(size)) }

// Done is closed when the channel has ended.
func (c *Channel) Done() <-chan struct{} { return c.done }

// Err says why the channel ended, and is nil until then.
func (c *Channel) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Close tells the server, if that is quickly done, and ends the channel. Its sessions live on.
func (c *Channel) Close() {
	// The outcome is fixed first: the server hangs up as soon as it has read the request.
	c.closing.Store(true)
	cutOff := time.AfterFunc(lastWords, func() { c.fail(ErrClosed) })
	defer cutOff.Stop()
	_, _ = c.post(context.Background(), "CLO", nil, &ua.CloseSecureChannelRequest{}, 0, make(chan Reply, 1))
	c.fail(ErrClosed)
}

// receive hands each response to its waiter, until the channel ends.
func (c *Channel) receive() {
	for {
		m, err := c.receiver.next()
		if err != nil {
			c.receiver.reset()
			c.fail(err)
			return
		}
		w, ok := c.take(m.request)
		if !ok {
			continue // its caller has given up
		}
		if w.first != nil && m.Err == nil {
			if m.Err = w.first(m.Body); m.Err != nil {
				c.fail(m.Err)
			}
		}
		w.replies <- m.Reply
	}
}

func (c *Channel) nextID() uint32 {
	for {
		if id := c.lastID.Add(1); id != 0 {
			return id
		}
	}
}

func (c *Channel) expect(id uint32, w waiter) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.waiting[id] = w
	}
	return c.err
}

func (c *Channel) take(id uint32) (waiter, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w, ok := c.waiting[id]
	delete(c.waiting, id)
	return w, ok
}

// fail ends the channel and answers every waiter. The first cause stands.
func (c *Channel) fail(cause error) {
	if c.closing.Load() {
		cause = ErrClosed
	}
	c.mu.Lock()
	if c.err != nil {
		c.mu.Unlock()
		return
	}
	waiting := c.waiting
	c.err, c.waiting = cause, nil
	close(c.done)
	c.mu.Unlock()
	_ = c.conn.Close()
	for _, w := range waiting {
		w.replies <- Reply{Err: cause}
	}
}

// noAnswer is the cause of a timeout that we set.
type noAnswer time.Duration

func (n noAnswer) Error() string {
	return fmt.Sprintf("the server didn't answer within %s", time.Duration(n))
}

func (noAnswer) Unwrap() error { return context.DeadlineExceeded }
