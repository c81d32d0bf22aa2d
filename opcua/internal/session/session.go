package session

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/opcua/internal/channel"
	"github.com/uabridge/uabridge/opcua/internal/guard"
	"github.com/uabridge/uabridge/opcua/internal/pki"
)

// Options say which server to connect to, how securely, and as whom.
type Options struct {
	Name     string // the source's: its accepted certificate is kept under this name
	Endpoint string // opc.tcp://HOST:PORT
	// With Listen the server calls that address, as ServerURI, and Endpoint only names it.
	Listen, ServerURI string
	Worked            bool // the endpoint has proved right, so that errors needn't doubt it

	Security string // a policy's name, or "none"; "" is the strongest current policy offered, never None
	Mode     string // "sign" or "sign_and_encrypt"; "" is the strongest offered

	Username, Password       string
	UserCertificate, UserKey string // files in PEM or DER

	Fingerprint  string     // if set, only the certificate with this SHA-1 or SHA-256 digest is trusted
	CAFile       string     // authorities whose certificates are trusted without being accepted
	Certificates *pki.Store // may be nil with Security "none"

	Timeout       time.Duration // how long the server is asked to keep a silent session; a minute if zero
	TokenLifetime time.Duration // how long the channel's keys are asked to last; an hour if zero
	TempDir       string        // for notifications that are too large for memory; without one they are refused
	Log           zerolog.Logger
}

// Reply is the answer to a Post: a body as CallRaw gives it, or an error.
type Reply = channel.Reply

// File holds a large Reply.
type File = channel.File

// Session is an activated session on an open channel. It is safe for concurrent use.
type Session struct {
	channel     *channel.Channel
	token       *ua.NodeID
	info        Info
	reactivated bool
}

// Reactivated reports whether this is the stored session, with its subscriptions, and not a new one.
func (s *Session) Reactivated() bool { return s.reactivated }

// Info returns what the session was granted.
func (s *Session) Info() Info { return s.info }

// Call sets the request's header, sends it and decodes the response, which is of the request's
// kind. A fault or a bad service result is an error that wraps its ua.StatusCode; a lost connection
// never is. Without a deadline in ctx, it waits for 30 seconds.
func (s *Session) Call(ctx context.Context, request ua.Request) (ua.Response, error) {
	return call[ua.Response](ctx, s.channel, s.token, request)
}

// CallRaw is Call without the decoding: it returns the body from the type's node id on.
func (s *Session) CallRaw(ctx context.Context, request ua.Request) ([]byte, error) {
	return s.channel.Call(ctx, s.token, request)
}

// Fetch is CallRaw for a response that may be too large for memory.
func (s *Session) Fetch(ctx context.Context, request ua.Request) Reply {
	return s.channel.Fetch(ctx, s.token, request)
}

// Post sends a request that may take any time. Unless it returns an error, exactly one reply goes
// to replies, which must have room for it. Replies come in the order of their arrival.
func (s *Session) Post(request ua.Request, replies chan<- Reply) error {
	return s.channel.Post(s.token, request, replies)
}

// Done is closed when the connection has ended.
func (s *Session) Done() <-chan struct{} { return s.channel.Done() }

// Err says why the connection ended, and is nil until then.
func (s *Session) Err() error { return s.channel.Err() }

// Disconnect ends the connection within a second, and leaves the session on the server.
func (s *Session) Disconnect() { s.channel.Close() }

// Close ends the session on the server, and then the connection.
func (s *Session) Close(ctx context.Context, deleteSubscriptions bool) error {
	defer s.Disconnect()
	// A caller that was interrupted still shouldn't leave its session behind.
	late, cancel := withGrace(ctx)
	defer cancel()
	if _, err := s.CallRaw(late, &ua.CloseSessionRequest{DeleteSubscriptions: deleteSubscriptions}); err != nil {
		return fmt.Errorf("close the session: %w", err)
	}
	return nil
}

func call[R ua.Response](ctx context.Context, c *channel.Channel, token *ua.NodeID, request ua.Request) (R, error) {
	var none R
	body, err := c.Call(ctx, token, request)
	if err != nil {
		return none, err
	}
	decoded, err := guard.Response(body)
	if err != nil {
		return none, err
	}
	response, ok := decoded.(R)
	if !ok || !answers(response, request) {
		return none, fmt.Errorf("the server answered a %T with a %T", request, decoded)
	}
	return response, nil
}

// answers lets callers assert a response's type without a second thought.
func answers(response ua.Response, request ua.Request) bool {
	service := strings.TrimSuffix(reflect.TypeOf(request).String(), "Request")
	return reflect.TypeOf(response).String() == service+"Response"
}
