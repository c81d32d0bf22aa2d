package source

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

// connectionPrefix starts a key of the spool's state. It and the JSON of storedConnection are part of
// the data folder's format.
const connectionPrefix = "connection/"

// connection is how a source is reached, without its password. It is stored so that the session of
// a source that has left the configuration can still be closed.
type connection struct {
	Endpoint        string        `json:"endpoint"`
	Listen          string        `json:"listen,omitempty"`
	ServerURI       string        `json:"server_uri,omitempty"`
	Security        string        `json:"security,omitempty"`
	Mode            string        `json:"mode,omitempty"`
	Username        string        `json:"username,omitempty"`
	UserCertificate string        `json:"user_certificate,omitempty"`
	UserKey         string        `json:"user_key,omitempty"`
	Fingerprint     string        `json:"fingerprint,omitempty"`
	CAFile          string        `json:"ca_file,omitempty"`
	Hold            time.Duration `json:"hold"`
}

// storedConnection also says which box made the connection, since a data folder may be copied to another.
type storedConnection struct {
	connection
	Box string `json:"box"`
}

func (s *Source) box() string {
	host, _ := os.Hostname() // without one, the location has to do
	return s.site + " " + host
}

func connectionOf(c config.Source) connection {
	return connection{c.Endpoint, c.Listen, c.ServerURI, c.Security, c.Mode, c.Username, c.UserCertificate, c.UserKey, c.Fingerprint, c.CAFile, c.Hold}
}

func (s *Source) remember(ctx context.Context, cfg config.Source) error {
	var commit spool.Commit
	text, err := json.Marshal(storedConnection{connectionOf(cfg), s.box()})
	if err != nil {
		return err
	}
	if stored, _ := s.spool.State(connectionPrefix + s.name); !bytes.Equal(stored, text) {
		commit.State = map[string][]byte{connectionPrefix + s.name: text}
	}
	_, err = s.spool.Append(ctx, commit)
	return err
}

// Unmoved reports whether a source's last connection was from this host to the same endpoint.
// Otherwise the data folder may be a copy, and what it has of the source another machine's.
func Unmoved(sp *spool.Spool, cfg config.Source) (bool, error) {
	var stored storedConnection
	text, err := sp.State(connectionPrefix + cfg.Name)
	if text != nil {
		err = json.Unmarshal(text, &stored)
	}
	host, _ := os.Hostname()
	_, storedHost, known := strings.Cut(stored.Box, " ")
	return stored.Endpoint == cfg.Endpoint && (!known || storedHost == host), err
}

// Removed returns the sources that the spool remembers and that are no longer configured.
func Removed(sp *spool.Spool, configured []config.Source) (removed []config.Source, err error) {
	err = sp.EachState(connectionPrefix, func(key string, value []byte) error {
		name := strings.TrimPrefix(key, connectionPrefix)
		if slices.ContainsFunc(configured, func(s config.Source) bool { return s.Name == name }) {
			return nil
		}
		var c connection
		err := json.Unmarshal(value, &c)
		removed = append(removed, config.Source{
			Name: name, Endpoint: c.Endpoint, Listen: c.Listen, ServerURI: c.ServerURI, Security: c.Security, Mode: c.Mode, Username: c.Username,
			UserCertificate: c.UserCertificate, UserKey: c.UserKey, Fingerprint: c.Fingerprint, CAFile: c.CAFile, Hold: c.Hold,
		})
		return err
	})
	return removed, err
}

// Remove forgets a source that isn't running. Its backlog stays. If it was this box's, it first tries
// once to close its session; the one in a copied data folder belongs to a bridge that may still run.
func (s *Source) Remove(ctx context.Context) error {
	var stored storedConnection
	text, err := s.spool.State(connectionPrefix + s.name)
	if text != nil {
		err = json.Unmarshal(text, &stored)
	}
	if err != nil {
		return err
	}
	if stored.Box != s.box() {
		s.log.Info().Msg("the data folder has a source from another box or location: it is forgotten, and its server left alone")
		return s.ingest.Leave(ctx, connectionPrefix+s.name)
	}
	if err := s.closeSession(ctx); err != nil {
		s.log.Info().Err(err).Msg("the source is removed: the server will end its session when that times out")
	} else {
		s.log.Info().Msg("the source is removed, and its session closed")
	}
	s.Announce(ctx, false)
	return s.ingest.Leave(ctx, connectionPrefix+s.name)
}

func (s *Source) closeSession(ctx context.Context) error {
	options := s.configuration().Options()
	if options.Username != "" && options.Password == "" {
		return errors.New("its password is no longer known") // a failed login could lock the user out
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	options.Certificates, options.Log = s.certificates, s.log
	client, _, err := opcua.Resume(ctx, options, s.ingest, opcua.StreamOptions{})
	if err != nil {
		return err
	}
	return client.Close(ctx)
}
