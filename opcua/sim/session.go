package sim

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"net/url"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/gopcua/opcua/uapolicy"
	"github.com/uabridge/uabridge/opcua/sim/internal/wire"

	"github.com/uabridge/uabridge/opcua/sim/internal/transport"
)

const nonceSize = 32

// A session outlives its connection until its timeout.
type session struct {
	token       string
	conn        *connection // the latest, which may be closed
	application string
	user        string // "" until activated
	nonce       []byte // good for one activation
	timeout     time.Duration
	used        time.Time
	timer       *time.Timer

	subscriptions []*subscription
	waiting       []publishRequest // oldest first
	statusChanges []statusChange
	historyPoints map[string]wire.Time // where each continuation point of a HistoryRead goes on
	pages         map[string]page      // by continuation point
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // never fails
	return b
}

func (s *Server) createSession(c *call, r *ua.CreateSessionRequest) ua.Response {
	security := c.conn.Security
	if !slices.Contains(s.endpoints, endpoint{security.Policy, security.Mode}) {
		return c.fault(ua.StatusBadSecurityPolicyRejected)
	}
	signature, status := signSession(security, r)
	if status != ua.StatusOK {
		return c.fault(status)
	}
	if exceeds(len(s.sessions)+1, s.options.MaxSessions) {
		return c.fault(ua.StatusBadTooManySessions)
	}
	token := ua.NewByteStringNodeID(1, randomBytes(nonceSize))
	if s.options.NumberedTokens {
		token = ua.NewNumericNodeID(0, s.nextToken)
		s.nextToken++
	}
	created := &session{
		token: token.String(), conn: c.conn, application: r.ClientDescription.ApplicationURI, nonce: randomBytes(nonceSize),
		timeout: capped(cmp.Or(duration(r.RequestedSessionTimeout), time.Minute), s.options.MaxSessionTimeout),
		used:    time.Now(), pages: map[string]page{},
	}
	created.timer = time.AfterFunc(created.timeout, func() { s.timeOut(created) })
	s.sessions[created.token] = created
	s.stats.SessionsCreated++
	return &ua.CreateSessionResponse{
		ResponseHeader: c.header, SessionID: ua.NewNumericNodeID(1, uint32(s.next())), AuthenticationToken: token,
		RevisedSessionTimeout: milliseconds(created.timeout), ServerNonce: created.nonce,
		ServerCertificate: security.Server.Chain(), ServerEndpoints: s.describeEndpoints(),
		ServerSignature: signature, MaxRequestMessageSize: transport.MaxRequestSize,
	}
}

// signSession checks the client's certificate and nonce, and signs them.
func signSession(security transport.Security, r *ua.CreateSessionRequest) (*ua.SignatureData, ua.StatusCode) {
	if security.Client == nil {
		return &ua.SignatureData{}, ua.StatusOK
	}
	client, err := uapolicy.ParseCertificate(r.ClientCertificate)
	switch {
	case err != nil || !bytes.Equal(client.Raw, security.Client):
		return nil, ua.StatusBadCertificateInvalid
	case !slices.ContainsFunc(client.URIs, func(u *url.URL) bool { return u.String() == r.ClientDescription.ApplicationURI }):
		return nil, ua.StatusBadCertificateURIInvalid
	case len(r.ClientNonce) < nonceSize:
		return nil, ua.StatusBadNonceInvalid
	}
	algorithm, err := transport.Asymmetric(security.Policy, security.Server.Key, client.Raw)
	if err != nil {
		return nil, ua.StatusBadCertificateInvalid
	}
	signature, err := algorithm.Signature(slices.Concat(client.Raw, r.ClientNonce))
	if err != nil {
		return nil, ua.StatusBadInternalError
	}
	return &ua.SignatureData{Algorithm: algorithm.SignatureURI(), Signature: signature}, ua.StatusOK
}

func (s *Server) activateSession(c *call, r *ua.ActivateSessionRequest) ua.Response {
	session := c.session
	moves, was, is := session.conn != c.conn, session.conn.Security, c.conn.Security
	switch {
	case moves && (session.user == "" || s.faults.RefuseReactivation):
		return c.fault(ua.StatusBadSecureChannelIDInvalid)
	case was.Policy != is.Policy || was.Mode != is.Mode || !bytes.Equal(was.Client, is.Client):
		return c.fault(ua.StatusBadSecurityChecksFailed)
	}
	user, status := s.authenticate(c, r)
	if status != ua.StatusOK {
		return c.fault(status)
	}
	if moves {
		if user != session.user {
			return c.fault(ua.StatusBadIdentityChangeNotSupported)
		}
		session.refuseWaiting(ua.StatusBadSecureChannelIDInvalid)
		s.stats.Reactivations++
	}
	session.conn, session.user, session.nonce, session.used = c.conn, user, randomBytes(nonceSize), time.Now()
	return &ua.ActivateSessionResponse{ResponseHeader: c.header, ServerNonce: session.nonce}
}

func (s *Server) closeSession(c *call, r *ua.CloseSessionRequest) ua.Response {
	for r.DeleteSubscriptions && len(c.session.subscriptions) > 0 {
		s.deleteSubscription(c.session.subscriptions[0])
	}
	s.endSession(c.session)
	return &ua.CloseSessionResponse{ResponseHeader: c.header}
}

// ExpireSessions ends every session as its timeout would: the subscriptions
// live on for their lifetime, and can be transferred.
func (s *Server) ExpireSessions() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, session := range s.sessions {
		s.endSession(session)
	}
}

func (s *Server) timeOut(session *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if left := session.timeout - time.Since(session.used); left > 0 && s.sessions[session.token] == session {
		session.timer.Reset(left)
		return
	}
	s.endSession(session)
}

// endSession leaves the session's subscriptions to their lifetime.
func (s *Server) endSession(session *session) {
	session.timer.Stop()
	session.refuseWaiting(ua.StatusBadSessionClosed)
	delete(s.sessions, session.token)
}

func (session *session) refuseWaiting(status ua.StatusCode) {
	for _, request := range session.waiting {
		request.send(request.fault(status))
	}
	session.waiting = nil
}

// subscription finds one of the session's own, and renews its lifetime.
func (session *session) subscription(id uint32) *subscription {
	for _, sub := range session.subscriptions {
		if sub.id == id {
			sub.unattended = 0
			return sub
		}
	}
	return nil
}
