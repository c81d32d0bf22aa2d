package pki

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	ownFile        = "own.pem"
	acceptedSuffix = ".accepted.der"
	pendingSuffix  = ".pending.der"
	encryptsSuffix = ".encrypts"
	addedInfix     = ".added-" // the start of the certificate's digest follows
)

// Store is a folder of certificates. It is safe for concurrent use, also by several processes.
type Store struct {
	dir string

	mu  sync.Mutex
	own *Identity // nil until it is first needed
}

// Open opens the store in dir and writes nothing. Our identity is the one in certFile and keyFile,
// or, if these are "", one that is made at first need.
func Open(dir, certFile, keyFile string) (*Store, error) {
	store := &Store{dir: dir}
	if certFile == "" {
		return store, nil
	}
	own, err := LoadIdentity(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("read our own certificate: %w", err)
	}
	if ApplicationURI(own.Certificate) == "" {
		return nil, fmt.Errorf("%s names no application, so servers would refuse it. "+
			"Have it issued with a URI, such as urn:HOST:uabridge, as a subject alternative name", certFile)
	}
	store.own = own
	return store, nil
}

// OwnIdentity returns the store's identity, which it makes if there is none. It isn't a method,
// so that the key stays out of the public API.
func OwnIdentity(s *Store) (*Identity, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.loadOwn()
	if errors.Is(err, fs.ErrNotExist) {
		err = s.makeOwn()
	}
	if err != nil {
		return nil, fmt.Errorf("our own certificate: %w", withAdvice(err))
	}
	return s.own, nil
}

func (s *Store) loadOwn() (err error) {
	if s.own == nil {
		s.own, err = LoadIdentity(filepath.Join(s.dir, ownFile), "")
	}
	return err
}

func (s *Store) makeOwn() error {
	data, err := newIdentity(time.Now())
	if err != nil {
		return err
	}
	// When two processes get here at once, both go on with the first one's.
	if err := writeFile(filepath.Join(s.dir, ownFile), data, os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return s.loadOwn()
}

// Own returns our own certificate, and makes it if there is none.
func (s *Store) Own() (*Certificate, error) {
	own, err := OwnIdentity(s)
	if err != nil {
		return nil, err
	}
	return Describe(own.Certificate), nil
}

// Expiry returns when our own certificate expires, or zero while there is none.
func (s *Store) Expiry() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.loadOwn() != nil {
		return time.Time{}
	}
	return s.own.Certificate.NotAfter
}

// Sources returns, sorted, the sources that have an accepted or a pending certificate.
func (s *Store) Sources() ([]string, error) {
	files, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, withAdvice(err)
	}
	var sources []string
	for _, file := range files {
		for _, suffix := range []string{acceptedSuffix, pendingSuffix} {
			escaped, ours := strings.CutSuffix(file.Name(), suffix)
			if source, err := url.QueryUnescape(escaped); ours && err == nil {
				sources = append(sources, source)
			}
		}
	}
	slices.Sort(sources)
	return slices.Compact(sources), nil
}

// Accepted returns the certificate that was accepted for a source, or nil.
func (s *Store) Accepted(source string) (*Certificate, error) { return s.read(source, acceptedSuffix) }

// Pending returns the certificate that a source last showed and was refused, or nil.
func (s *Store) Pending(source string) (*Certificate, error) { return s.read(source, pendingSuffix) }

// Trusted returns the accepted certificate of a source, and then those that were added beside it.
func (s *Store) Trusted(source string) (trusted []*Certificate, err error) {
	added, err := s.addedSuffixes(source)
	if err != nil {
		return nil, err
	}
	for _, suffix := range append([]string{acceptedSuffix}, added...) {
		certificate, err := s.read(source, suffix)
		if err != nil {
			return nil, err
		}
		if certificate != nil {
			trusted = append(trusted, certificate)
		}
	}
	return trusted, nil
}

func (s *Store) addedSuffixes(source string) (suffixes []string, err error) {
	files, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, withAdvice(err)
	}
	for _, file := range files {
		if rest, ok := strings.CutPrefix(file.Name(), url.QueryEscape(source)+addedInfix); ok && strings.HasSuffix(rest, ".der") {
			suffixes = append(suffixes, addedInfix+rest)
		}
	}
	return suffixes, nil
}

// Accept trusts this very certificate for a source, in place of all earlier ones.
func (s *Store) Accept(source string, certificate *Certificate) error {
	if err := writeFile(s.path(source, acceptedSuffix), certificate.DER, os.Rename); err != nil {
		return withAdvice(err)
	}
	_, err := s.removeAddedAnd(source, pendingSuffix)
	return err
}

// Add trusts a certificate beside the source's others. None is retired when the server shows
// another: anybody can show a certificate, and a redundant pair of servers takes turns.
func (s *Store) Add(source string, certificate *Certificate) error {
	trusted, err := s.Trusted(source)
	switch {
	case err != nil || slices.ContainsFunc(trusted, certificate.same):
		return err
	case len(trusted) == 0:
		return s.Accept(source, certificate)
	}
	digest := sha256.Sum256(certificate.DER)
	if err := writeFile(s.path(source, fmt.Sprintf("%s%x.der", addedInfix, digest[:8])), certificate.DER, os.Rename); err != nil {
		return withAdvice(err)
	}
	if pending, _ := s.Pending(source); certificate.same(pending) { // a damaged one only informs
		_, err = removeFile(s.path(source, pendingSuffix))
	}
	return withAdvice(err)
}

func (c *Certificate) same(other *Certificate) bool {
	return other != nil && bytes.Equal(c.DER, other.DER)
}

// Remove forgets all that is kept for a source, and reports whether there was anything.
func (s *Store) Remove(source string) (found bool, err error) {
	return s.removeAddedAnd(source, acceptedSuffix, pendingSuffix, encryptsSuffix)
}

func (s *Store) removeAddedAnd(source string, suffixes ...string) (found bool, err error) {
	added, err := s.addedSuffixes(source)
	if err != nil {
		return false, err
	}
	for _, suffix := range append(added, suffixes...) {
		removed, err := removeFile(s.path(source, suffix))
		if err != nil {
			return false, withAdvice(err)
		}
		found = found || removed
	}
	return found, nil
}

// RememberEncryption stores that a source has offered, at an address, to take a password encrypted.
func RememberEncryption(s *Store, source, address string) error {
	return withAdvice(writeFile(s.path(source, encryptsSuffix), []byte(address), os.Rename))
}

// OfferedEncryption reports whether RememberEncryption was last told of this address for the source.
func OfferedEncryption(s *Store, source, address string) (bool, error) {
	stored, err := os.ReadFile(s.path(source, encryptsSuffix))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return string(stored) == address, withAdvice(err)
}

func (s *Store) path(source, suffix string) string {
	return filepath.Join(s.dir, url.QueryEscape(source)+suffix)
}

func (s *Store) read(source, suffix string) (*Certificate, error) {
	certificate, err := ReadCertificate(s.path(source, suffix))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil //nolint:nilnil // having none is the usual case
	}
	return certificate, withAdvice(err)
}

func withAdvice(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w. Run this as the service's user, or with sudo", err)
	}
	return err
}
