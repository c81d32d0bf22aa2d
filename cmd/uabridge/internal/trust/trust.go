// Package trust lists and accepts the certificates of a configuration's servers, for the commands
// trust and init. Whether a connection is trusted is decided in opcua.
package trust

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/opcua"
)

// Store is a configuration with its certificates.
type Store struct {
	Config       *config.Config
	Certificates *opcua.Certificates
	Prompt       cli.Prompt
	Log          zerolog.Logger
}

// Source is one source in the list.
type Source struct {
	Source   string               `json:"source"`
	Rule     string               `json:"rule"` // accepted, fingerprint, ca, none (no security) or unconfigured
	Accepted *opcua.Certificate   `json:"accepted"`
	Added    []*opcua.Certificate `json:"added"` // trusted beside Accepted
	Pending  *opcua.Certificate   `json:"pending"`
}

// Sources lists the configured sources, and then those of which only certificates are left.
func (t *Store) Sources() ([]Source, error) {
	stored, err := t.Certificates.Sources()
	if err != nil {
		return nil, err
	}
	sources := []Source{}
	for _, source := range t.Config.Sources {
		sources = append(sources, Source{Source: source.Name, Rule: rule(source)})
		stored = slices.DeleteFunc(stored, func(name string) bool { return name == source.Name })
	}
	for _, name := range stored {
		sources = append(sources, Source{Source: name, Rule: "unconfigured"})
	}
	for i := range sources {
		s := &sources[i]
		if s.Added, err = t.Certificates.Trusted(s.Source); err != nil {
			return nil, err
		}
		if len(s.Added) > 0 {
			s.Accepted, s.Added = s.Added[0], s.Added[1:]
		}
		if s.Pending, err = t.Certificates.Pending(s.Source); err != nil {
			return nil, err
		}
	}
	return sources, nil
}

func rule(source config.Source) string {
	switch {
	case source.Fingerprint != "":
		return "fingerprint"
	case source.CAFile != "":
		return "ca"
	case strings.EqualFold(source.Security, "none"):
		return "none"
	}
	return "accepted"
}

// ValidUntil is the day on which a certificate ends, marked if that has passed.
func ValidUntil(c *opcua.Certificate) string {
	if time.Now().After(c.NotAfter) {
		return c.NotAfter.Format(time.DateOnly) + " (EXPIRED)"
	}
	return c.NotAfter.Format(time.DateOnly)
}

// WriteUnlessDifferent leaves a file with other content alone: it may hold a key.
func WriteUnlessDifferent(path string, data []byte) error {
	old, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return os.WriteFile(path, data, 0o644)
	case err == nil && !bytes.Equal(old, data):
		return fmt.Errorf("%s exists and holds something else. Choose another name, or delete it", path)
	}
	return err
}
