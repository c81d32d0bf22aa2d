package pki

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

// Trust says whom one source may be. A fingerprint alone decides. Without one, the accepted
// certificates are trusted, and so is any that the CA vouches for.
type Trust struct {
	Store       *Store // may be nil
	Source      string
	Fingerprint string
	CAFile      string
	Host, URI   string // what a certificate from the CA must name; a server that calls has no Host
}

// UntrustedError refuses a server's certificate.
type UntrustedError struct {
	Source      string
	Certificate *Certificate // what the server showed
	Previous    *Certificate // what was accepted for the source before, or nil
	Pinned      bool         // the configuration has a fingerprint, so accepting won't help
	Reason      string       // why the CA doesn't vouch for it, if there is a CA
	revoked     bool
}

func (e *UntrustedError) Error() string {
	shown := fmt.Sprintf("(%s, SHA-1 %s)", e.Certificate.Name, e.Certificate.SHA1)
	accept := "Compare that with the PLC's, then run: uabridge trust accept " + e.Source
	switch {
	case e.Pinned:
		return fmt.Sprintf("the server's certificate %s is not the one with the configured fingerprint. "+
			"Compare it with the PLC's, and only if they agree, correct the source's fingerprint", shown)
	case e.revoked:
		return fmt.Sprintf("the server's certificate %s is not trusted: %s. Give the server a new one", shown, e.Reason)
	case e.Previous != nil:
		return fmt.Sprintf("the server's certificate has CHANGED %s; the accepted one has SHA-1 %s. "+
			"If nobody renewed it, another device may be posing as the server. %s", shown, e.Previous.SHA1, accept)
	case e.Reason != "":
		return fmt.Sprintf("the server's certificate %s is not trusted: %s. %s", shown, e.Reason, accept)
	default:
		return fmt.Sprintf("the server's certificate is not trusted yet %s. %s", shown, accept)
	}
}

// Check returns nil if the chain's first certificate is trusted. If it isn't, the error is an
// *UntrustedError, and the certificate is kept as the source's pending one.
func (t Trust) Check(chain []*x509.Certificate, now time.Time) error {
	refusal := &UntrustedError{Source: t.Source, Certificate: Describe(chain[0]), Pinned: t.Fingerprint != ""}
	trusted, err := t.decide(chain, now, refusal)
	if err != nil {
		return err
	}
	// The pending certificate only informs a person. A full disk mustn't change the decision or hide it.
	if t.Store != nil {
		path := t.Store.path(t.Source, pendingSuffix)
		if trusted {
			_, _ = removeFile(path)
		} else if kept, _ := os.ReadFile(path); !bytes.Equal(kept, chain[0].Raw) {
			_ = writeFile(path, chain[0].Raw, os.Rename)
		}
	}
	if trusted {
		return nil
	}
	return refusal
}

// decide adds what it learns to the refusal.
func (t Trust) decide(chain []*x509.Certificate, now time.Time, refusal *UntrustedError) (trusted bool, err error) {
	if refusal.Pinned {
		return refusal.Certificate.Matches(t.Fingerprint)
	}
	if t.Store != nil {
		accepted, err := t.Store.Trusted(t.Source)
		if err != nil {
			return false, fmt.Errorf("read the accepted certificate: %w", err)
		}
		if slices.ContainsFunc(accepted, refusal.Certificate.same) {
			return true, nil
		}
		if len(accepted) > 0 {
			refusal.Previous = accepted[0]
		}
	}
	if t.CAFile == "" {
		return false, nil
	}
	authorities, err := readAuthorities(t.CAFile)
	if err != nil {
		return false, fmt.Errorf("read the CA: %w", err)
	}
	if err = authorities.verify(chain, now); err == nil {
		err = t.checkNames(chain[0])
	}
	if err != nil {
		refusal.Reason, refusal.revoked = err.Error(), errors.Is(err, errRevoked)
	}
	return err == nil, nil
}

func (t Trust) checkNames(leaf *x509.Certificate) error {
	switch {
	case t.Host != "" && leaf.VerifyHostname(t.Host) != nil:
		return errors.New("it doesn't name the host " + t.Host)
	case ApplicationURI(leaf) != t.URI:
		return fmt.Errorf("it is for the application %q, and the server calls itself %.200q", ApplicationURI(leaf), t.URI)
	}
	return nil
}
