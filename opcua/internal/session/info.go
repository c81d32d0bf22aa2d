package session

import (
	"fmt"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/opcua/term"
)

// expiryNotice is how long before a certificate's end the warnings start.
const expiryNotice = 30 * 24 * time.Hour

// Info is what a session was granted.
type Info struct {
	Policy     string        // "none" or a name such as Basic256Sha256
	Mode       string        // "none", "sign" or "sign_and_encrypt"
	Timeout    time.Duration // how long the server keeps the session without a request
	ServerName string        // safe to print

	// CertificateExpiry is that of the server's certificate, or zero if the session uses none.
	CertificateExpiry time.Time

	ownExpiry, userExpiry time.Time
	weakness              string
}

func (o *opener) info(ticket *Ticket) Info {
	info := Info{
		Policy:     policyName(o.offer.SecurityPolicyURI),
		Mode:       modeNames[o.offer.SecurityMode],
		Timeout:    ticket.Timeout,
		ServerName: term.Safe(o.offer.Server.ApplicationName.Text),
		weakness:   o.weakness(ticket.Login),
	}
	if o.chain != nil {
		info.CertificateExpiry = o.chain[0].NotAfter
	}
	if o.own != nil {
		info.ownExpiry = o.own.Certificate.NotAfter
	}
	if o.user != nil {
		info.userExpiry = o.user.Certificate.NotAfter
	}
	return info
}

func (o *opener) weakness(rule login) string {
	const unprotected = "with `security: none` the password isn't protected: "
	switch {
	case deprecated(o.offer.SecurityPolicyURI):
		return "the security policy " + policyName(o.offer.SecurityPolicyURI) +
			" is deprecated; enable Basic256Sha256 on the server if it has that"
	case o.secured() || o.userType() != ua.UserTokenTypeUserName:
		return ""
	case rule.Policy == ua.SecurityPolicyURINone:
		return unprotected + "it crosses the network as plain text"
	case o.pinned():
		return "with `security: none` the password is encrypted, but anyone on the network can take over the session"
	default:
		return unprotected + "it is encrypted, but for whichever device answers at the server's address"
	}
}

// Warnings returns a sentence for each weakness of the session's security, and for each of its
// certificates that expires within 30 days of now.
func (i Info) Warnings(now time.Time) []string {
	var warnings []string
	if i.weakness != "" {
		warnings = append(warnings, i.weakness)
	}
	for _, c := range []struct {
		name, advice string
		expiry       time.Time
	}{
		{"the server's certificate", "renew it on the server, and trust the new one here", i.CertificateExpiry},
		{"our own certificate", "replace it, and trust the new one on the server", i.ownExpiry},
		{"the user certificate", "replace it, here and on the server", i.userExpiry},
	} {
		if c.expiry.IsZero() || c.expiry.Sub(now) > expiryNotice {
			continue
		}
		verb := "expires"
		if now.After(c.expiry) {
			verb = "expired"
		}
		warnings = append(warnings, fmt.Sprintf("%s %s on %s: %s", c.name, verb, c.expiry.Format(time.DateOnly), c.advice))
	}
	return warnings
}

// warn logs the session's warnings now and then daily, since a session can outlast a certificate.
func (s *Session) warn(log zerolog.Logger) {
	emit := func() {
		for _, warning := range s.info.Warnings(time.Now()) {
			log.Warn().Msg(warning)
		}
	}
	emit()
	go func() {
		for {
			select {
			case <-time.After(24 * time.Hour):
				emit()
			case <-s.Done():
				return
			}
		}
	}()
}
