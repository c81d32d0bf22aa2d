package session

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/guard"
)

// Ticket is all that it takes to reactivate a session on a new channel. It is a secret, though it
// holds no password and nothing derived from one. Store it as JSON.
type Ticket struct {
	Scope          string        `json:"scope"` // a digest of endpoint, security, certificates and user
	Token          []byte        `json:"token"` // the authentication token, an encoded node id
	Nonce          []byte        `json:"nonce"` // the server's last; it works once
	Login          login         `json:"login"` // as the server gave it in the session, which discovery can't vouch for
	Timeout        time.Duration `json:"timeout"`
	MaxRequestSize uint32        `json:"max_request_size"`
	Offer          []byte        `json:"offer,omitempty"` // the encoded endpoint, of a secured server that calls
}

// scope digests everything that a session is bound to. A ticket from another scope is void.
func (o *opener) scope() string {
	var own, user, server []byte
	if o.secured() {
		own, server = o.own.Certificate.Raw, o.chain[0].Raw
	}
	if o.user != nil {
		user = o.user.Certificate.Raw
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %d %q %x,%x,%x",
		o.Endpoint, o.offer.SecurityPolicyURI, o.offer.SecurityMode, o.Username, own, user, server)))
}

func (t *Ticket) token() (*ua.NodeID, error) {
	token := new(ua.NodeID)
	return token, guard.Decode(t.Token, token)
}

// usable reports whether a stored ticket is worth showing to the server.
func (o *opener) usable(t *Ticket) bool {
	if t == nil || t.Scope != o.scope() || o.secured() && len(t.Nonce) < nonceSize {
		return false
	}
	_, err := t.token()
	return err == nil && o.checkLogin(t.Login) == nil
}
