package pki

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/uabridge/uabridge/opcua/term"
)

// Certificate describes a certificate to a person. Its text is safe to print.
type Certificate struct {
	Name      string    `json:"name"`
	Subject   string    `json:"subject"`
	Issuer    string    `json:"issuer"`
	URI       string    `json:"uri"`
	Hosts     []string  `json:"hosts"`
	NotBefore time.Time `json:"not_before"`
	NotAfter  time.Time `json:"not_after"`
	SHA1      string    `json:"sha1"` // what PLCs show as the thumbprint
	SHA256    string    `json:"sha256"`
	DER       []byte    `json:"-"`
}

// Describe returns what a person needs to recognise a certificate.
func Describe(c *x509.Certificate) *Certificate {
	short, long := sha1.Sum(c.Raw), sha256.Sum256(c.Raw) //nolint:gosec // see the import
	hosts := []string{}
	for _, name := range c.DNSNames {
		hosts = append(hosts, term.Safe(name))
	}
	for _, address := range c.IPAddresses {
		hosts = append(hosts, address.String())
	}
	return &Certificate{
		Name:      term.Safe(cmp.Or(c.Subject.CommonName, c.Subject.String())),
		Subject:   term.Safe(c.Subject.String()),
		Issuer:    term.Safe(c.Issuer.String()),
		URI:       term.Safe(ApplicationURI(c)),
		Hosts:     hosts,
		NotBefore: c.NotBefore,
		NotAfter:  c.NotAfter,
		SHA1:      colons(short[:]),
		SHA256:    colons(long[:]),
		DER:       c.Raw,
	}
}

func colons(sum []byte) string { return strings.ReplaceAll(fmt.Sprintf("% X", sum), " ", ":") }

// Matches reports whether a SHA-1 or SHA-256 fingerprint, in hex with any separators, is this
// certificate's. The error is for text that is no fingerprint.
func (c *Certificate) Matches(fingerprint string) (bool, error) {
	sum, err := hex.DecodeString(strings.Map(func(r rune) rune {
		// Windows puts an invisible mark before a thumbprint that is copied from its dialog.
		if r == ':' || r == '-' || unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, fingerprint))
	if err != nil || len(sum) != sha1.Size && len(sum) != sha256.Size {
		return false, fmt.Errorf("%q is not a fingerprint: give all 40 hex digits of SHA-1, or all 64 of SHA-256",
			fingerprint)
	}
	return colons(sum) == c.SHA1 || colons(sum) == c.SHA256, nil
}

// ApplicationURI returns the URI by which a certificate names its application, or "".
func ApplicationURI(c *x509.Certificate) string {
	if len(c.URIs) == 0 {
		return ""
	}
	return c.URIs[0].String()
}

// ReadCertificate describes the first certificate of a file in PEM or DER.
func ReadCertificate(path string) (*Certificate, error) {
	chain, err := readCertificates(path)
	if err != nil {
		return nil, err
	}
	return Describe(chain[0]), nil
}

// readCertificates reads a file in PEM or DER.
func readCertificates(path string) ([]*x509.Certificate, error) {
	der, err := readDER(path, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	chain, err := ParseChain(bytes.Join(der, nil))
	if err != nil {
		return nil, fmt.Errorf("%s holds no certificate in PEM or DER: %w", path, err)
	}
	return chain, nil
}

// readDER returns a PEM file's blocks whose type ends in kind, or else the whole file.
func readDER(path, kind string) ([][]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	block, rest := pem.Decode(bytes.TrimPrefix(data, []byte("\ufeff")))
	if block == nil {
		return [][]byte{data}, nil
	}
	var found [][]byte
	for ; block != nil; block, rest = pem.Decode(rest) {
		if !strings.HasSuffix(block.Type, kind) {
			continue
		}
		if strings.HasPrefix(block.Type, "ENCRYPTED") || block.Headers["DEK-Info"] != "" {
			return nil, fmt.Errorf("%s is locked with a passphrase. Unlock it with: openssl pkey -in FILE -out NEW_FILE", path)
		}
		found = append(found, block.Bytes)
	}
	if found == nil {
		return nil, fmt.Errorf("%s holds no %s", path, strings.ToLower(kind))
	}
	return found, nil
}
