package pki

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// revocationList is Go's older type, since the newer one refuses lists of version 1, which
// `openssl ca -gencrl` writes unless it is told to number them.
type revocationList = pkix.CertificateList

// authorities is the content of a ca_file.
type authorities struct {
	path         string
	certificates []*x509.Certificate
	lists        []*revocationList
}

// readAuthorities reads certificates and revocation lists, each in PEM or DER, as `cat` joins them.
// It skips nothing that it can't read, since that might be a revocation.
func readAuthorities(path string) (*authorities, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	a := &authorities{path: path}
	for len(data) > 0 && err == nil {
		var der []byte
		if der, data, err = nextDER(data); der != nil {
			err = a.add(der)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w. Export it again, in PEM or DER", path, err)
	}
	if len(a.certificates) == 0 {
		return nil, fmt.Errorf("%s holds no certificate in PEM or DER", path)
	}
	return a, nil
}

// nextDER takes a DER element, a PEM block or a line of other text off the front of data. der is
// nil for text, and for a block of another kind, such as a key.
func nextDER(data []byte) (der, rest []byte, err error) {
	const sequence, longLength, begin = 0x30, 0x80, "-----BEGIN "
	if len(data) > 1 && data[0] == sequence && data[1] > longLength && data[1] <= longLength+4 {
		var element asn1.RawValue
		if rest, err = asn1.Unmarshal(data, &element); err != nil {
			return nil, nil, errors.New("a certificate or revocation list is cut short")
		}
		return element.FullBytes, rest, nil
	}
	line, rest, _ := bytes.Cut(data, []byte("\n"))
	start := bytes.Index(line, []byte(begin))
	if bytes.IndexByte(line, 0) >= 0 {
		return nil, nil, errors.New("a part of it is neither PEM nor DER, and may be text in UTF-16")
	}
	if start < 0 {
		return nil, rest, nil
	}
	data = data[start:]
	block, rest := pem.Decode(data)
	switch {
	case block == nil || bytes.Count(data[:len(data)-len(rest)], []byte(begin)) > 1: // Decode skips a damaged block
		return nil, nil, fmt.Errorf("the block %.50q is damaged", bytes.TrimSpace(line[start:]))
	case strings.HasSuffix(block.Type, "CERTIFICATE"), strings.HasSuffix(block.Type, "CRL"):
		return block.Bytes, rest, nil
	}
	return nil, rest, nil
}

func (a *authorities) add(der []byte) error {
	certificate, err := x509.ParseCertificate(der)
	if err == nil {
		a.certificates = append(a.certificates, certificate)
		return nil
	}
	list := new(revocationList)
	if _, listErr := asn1.Unmarshal(der, list); listErr != nil {
		return fmt.Errorf("a part of it is neither a revocation list nor a valid certificate (%w)", err)
	}
	a.lists = append(a.lists, list)
	return nil
}

// errRevoked is a reason against which accepting the certificate is no advice.
var errRevoked = errors.New("has been revoked")

// verify says why the authorities don't vouch for the chain's first certificate as a server's.
func (a *authorities) verify(chain []*x509.Certificate, now time.Time) error {
	leaf := chain[0]
	if _, err := x509.ParseCertificate(leaf.Raw); err != nil {
		return fmt.Errorf("it breaks the rules of X.509 (%q), so no CA can vouch for it", err.Error())
	}
	// An issuer in the file is also an intermediate, so that its own issuer's list is consulted.
	paths, err := leaf.Verify(x509.VerifyOptions{
		Roots:         pool(a.certificates),
		Intermediates: pool(slices.Concat(chain[1:], a.certificates)),
		CurrentTime:   now,
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	_, unknown := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case now.After(leaf.NotAfter):
		return errors.New("it expired on " + leaf.NotAfter.Format(time.DateOnly))
	case now.Before(leaf.NotBefore):
		return fmt.Errorf("it is valid only from %s, and our clock says %s",
			leaf.NotBefore.Format(time.DateOnly), now.Format(time.DateOnly))
	case unknown:
		return errors.New("it wasn't issued by the CA in " + a.path)
	case err != nil:
		return fmt.Errorf("%q", err.Error())
	}
	for _, path := range paths {
		for i, issuer := range path[1:] {
			if err := a.checkRevocation(path[i], issuer); err != nil {
				return err
			}
		}
	}
	return checkKeyUsage(leaf)
}

// checkRevocation uses a list past its next update too: nothing here fetches a newer one, and a
// plant mustn't stop for that.
func (a *authorities) checkRevocation(c, issuer *x509.Certificate) error {
	var name pkix.RDNSequence
	_, _ = asn1.Unmarshal(issuer.RawSubject, &name) // the parser has read it before
	for _, list := range a.lists {
		signedBy := func(ca *x509.Certificate) bool {
			return ca.CheckCRLSignature(list) == nil //nolint:staticcheck // see revocationList
		}
		if list.TBSCertList.Issuer.String() != name.String() {
			continue
		}
		if !signedBy(issuer) {
			if slices.ContainsFunc(a.certificates, signedBy) { // a renewed CA keeps its name
				continue
			}
			return fmt.Errorf("the revocation list in %s that names its CA wasn't signed by that CA", a.path)
		}
		for _, entry := range list.TBSCertList.RevokedCertificates {
			if entry.SerialNumber.Cmp(c.SerialNumber) == 0 {
				return fmt.Errorf("%q %w by a list in %s", c.Subject.String(), errRevoked, a.path)
			}
		}
	}
	return nil
}

// checkKeyUsage asks for what a secure channel does with the server's key. OPC UA Part 6, section
// 6.2.2, also wants nonRepudiation and both kinds of encipherment, which many CAs leave out.
func checkKeyUsage(c *x509.Certificate) error {
	const encipherment = x509.KeyUsageKeyEncipherment | x509.KeyUsageDataEncipherment
	if c.KeyUsage != 0 && (c.KeyUsage&x509.KeyUsageDigitalSignature == 0 || c.KeyUsage&encipherment == 0) {
		return errors.New("its key usage doesn't allow both digitalSignature and keyEncipherment or dataEncipherment")
	}
	return nil
}

func pool(certificates []*x509.Certificate) *x509.CertPool {
	p := x509.NewCertPool()
	for _, certificate := range certificates {
		p.AddCert(certificate)
	}
	return p
}
