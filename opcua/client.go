package opcua

import (
	"context"

	"github.com/uabridge/uabridge/opcua/internal/reverse"
	"github.com/uabridge/uabridge/opcua/internal/session"
	"github.com/uabridge/uabridge/opcua/internal/space"
)

type (
	// Options say which server to connect to, how securely, and as whom.
	Options = session.Options
	// Info is what a session was granted.
	Info = session.Info
	// Endpoint is one way to connect that a server offers.
	Endpoint = session.Endpoint
)

// Client is a session with one server. It is safe for concurrent use, and doesn't reconnect.
type Client struct {
	session *session.Session
	space   *space.Space
}

// Connect opens a new session. Its errors say what to do next, and leave naming the source to the caller.
func Connect(ctx context.Context, options Options) (*Client, error) {
	return connect(ctx, options, nil, nil)
}

// connect is Connect with the reactivation of session.Open.
func connect(ctx context.Context, options Options, stored *session.Ticket, save func(session.Ticket) error) (*Client, error) {
	s, err := session.Open(ctx, options, stored, save)
	if err != nil {
		return nil, err
	}
	addresses, err := space.Load(ctx, s)
	if err == nil {
		return &Client{session: s, space: addresses}, nil
	}
	if save != nil || s.Reactivated() {
		s.Disconnect() // the next try comes back to this session
	} else {
		_ = s.Close(ctx, true)
	}
	return nil, err
}

// ErrPortTaken says that another process has the port which a server calls.
var ErrPortTaken = reverse.ErrPortTaken

// Listen keeps the port open for a server that calls, also between connections, until stop. For another
// server it does nothing.
func Listen(options Options) (stop func(), err error) { return session.Listen(options) }

// Info returns what the session was granted.
func (c *Client) Info() Info { return c.session.Info() }

// Close ends the session and its subscriptions. It tries for a moment even if ctx has ended.
func (c *Client) Close(ctx context.Context) error { return c.session.Close(ctx, true) }

// Endpoints returns what a server offers, best first. It needs no trust and takes no session.
func Endpoints(ctx context.Context, endpoint string) ([]Endpoint, error) {
	return session.Endpoints(ctx, endpoint)
}
