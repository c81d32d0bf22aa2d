package session

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/channel"
	"github.com/uabridge/uabridge/opcua/internal/pki"
	"github.com/uabridge/uabridge/opcua/internal/reverse"
)

// opener holds what one Open learns on its way.
type opener struct {
	Options
	save func(Ticket) error

	target    target
	wanted    security
	offer     *ua.EndpointDescription
	chain     []*x509.Certificate // the server's; nil while nothing needs it
	own, user *pki.Identity       // nil unless the channel is secured; nil unless the user has a certificate
	channel   *channel.Channel

	// These matter only under `security: none`.
	accepted                     bool // a certificate was accepted for the source
	encryptsNow, encryptedBefore bool // some endpoint takes, or once took, a password encrypted
}

// Open reactivates the stored session, if there is one and the server agrees, and otherwise creates
// a session. Before it returns one, it calls save, if not nil, with the new ticket. After an error
// the stored ticket is still worth trying.
//
// If save fails for a new session, that is closed again. A reactivated one is returned all the
// same, since it holds the server's queued values and its old ticket is spent.
func Open(ctx context.Context, options Options, stored *Ticket, save func(Ticket) error) (*Session, error) {
	o := opener{Options: options, save: save}
	if save == nil {
		o.save = func(Ticket) error { return nil }
	}
	if err := o.findTarget(); err != nil {
		return nil, err
	}
	defer o.target.leave()
	if offers := stored.keptOffers(); offers != nil && o.Listen != "" {
		// The server or the configuration may have changed since, which only discovery can tell.
		first := o
		if s, err := first.open(ctx, stored, offers); err == nil || errors.Is(err, reverse.ErrNoCall) || ctx.Err() != nil {
			return s, err
		}
	}
	return o.open(ctx, stored, nil)
}

// open asks for the endpoints unless it is given some.
func (o *opener) open(ctx context.Context, stored *Ticket, offers []*ua.EndpointDescription) (*Session, error) {
	if err := o.chooseEndpoint(ctx, offers); err != nil {
		return nil, err
	}
	if err := o.loadCertificates(); err != nil {
		return nil, err
	}
	s, err := o.establish(ctx, stored)
	if err != nil {
		if o.channel != nil {
			o.channel.Close()
		}
		return nil, err
	}
	s.warn(o.Log)
	return s, nil
}

func (o *opener) secured() bool { return o.offer.SecurityMode != ua.MessageSecurityModeNone }
func (o *opener) pinned() bool  { return o.Fingerprint != "" || o.CAFile != "" || o.accepted }

func (o *opener) chooseEndpoint(ctx context.Context, offers []*ua.EndpointDescription) (err error) {
	if o.wanted, err = parseSecurity(o.Security, o.Mode); err != nil {
		return err
	}
	if offers == nil {
		if offers, err = o.discover(ctx); err != nil {
			return err
		}
	}
	o.encryptsNow = slices.ContainsFunc(offers, encryptsPassword)
	o.offer, err = o.wanted.choose(offers, o.userType(), o.target.address)
	return err
}

func (o *opener) loadCertificates() (err error) {
	if o.UserCertificate != "" {
		if o.user, err = pki.LoadIdentity(o.UserCertificate, o.UserKey); err != nil {
			return fmt.Errorf("read the user certificate: %w", err)
		}
	}
	if !o.secured() {
		return o.loadUnsecuredTrust()
	}
	if o.Certificates == nil {
		return errors.New("a secured connection needs a folder for certificates")
	}
	if err := o.checkServerCertificate(); err != nil {
		return err
	}
	o.own, err = pki.OwnIdentity(o.Certificates)
	return err
}

func (o *opener) parseServerCertificate() (err error) {
	if o.chain, err = pki.ParseChain(o.offer.ServerCertificate); err != nil {
		return fmt.Errorf("the server's certificate can't be read (%w). Make a new one on the server", err)
	}
	return nil
}

// checkServerCertificate asks for no trust on a channel without security, unless a certificate is
// pinned or accepted: there, it only keeps the password from those who merely listen.
func (o *opener) checkServerCertificate() error {
	if err := o.parseServerCertificate(); err != nil || !o.secured() && !o.pinned() {
		return err
	}
	return o.trust().Check(o.chain, time.Now())
}

// recheck returns what a channel asks at each renewal (Part 4, section 6.1.7). A file that can't
// be read just then is no reason to give up a server that was trusted.
func (o *opener) recheck() func() error {
	trust, chain := o.trust(), o.chain
	return func() error {
		if refusal, ok := errors.AsType[*pki.UntrustedError](trust.Check(chain, time.Now())); ok {
			return refusal
		}
		return nil
	}
}

func (o *opener) trust() pki.Trust {
	return pki.Trust{
		Store:       o.Certificates,
		Source:      o.Name,
		Fingerprint: o.Fingerprint,
		CAFile:      o.CAFile,
		Host:        o.target.host,
		URI:         cmp.Or(o.ServerURI, o.offer.Server.ApplicationURI),
	}
}

func (o *opener) establish(ctx context.Context, stored *Ticket) (*Session, error) {
	// A cut cable and a server that hangs up on a reactivation look alike, so it takes two in a row
	// to give a ticket up.
	for tries := 0; tries < 2 && o.usable(stored); tries++ {
		if err := o.connect(ctx); err != nil {
			return nil, err
		}
		s, err := o.reactivate(ctx, *stored)
		if err == nil {
			return s, nil
		}
		if errors.Is(err, channel.ErrDropped) {
			continue
		}
		if status := statusOf(err); status == 0 || busy(status) {
			return nil, o.explain(ctx, fmt.Errorf("reactivate the session: %w", err))
		}
		o.Log.Debug().Err(err).Msg("the server refused the stored session")
		o.channel.Close() // some servers are about to hang up, or have tied the channel to that session
		break
	}
	if err := o.connect(ctx); err != nil {
		return nil, err
	}
	return o.create(ctx)
}

// connect opens a new channel to the chosen endpoint.
func (o *opener) connect(ctx context.Context) (err error) {
	config := o.channelConfig(o.offer)
	if o.secured() {
		config.Verify = o.recheck()
	}
	if o.channel, err = o.target.dial(ctx, config); err != nil {
		return o.explain(ctx, err)
	}
	return nil
}

func (o *opener) channelConfig(offer *ua.EndpointDescription) channel.Config {
	config := channel.Config{
		URL:      offer.EndpointURL,
		Policy:   offer.SecurityPolicyURI,
		Mode:     offer.SecurityMode,
		Lifetime: o.TokenLifetime,
		TempDir:  o.TempDir,
		Log:      o.Log,
	}
	if offer.SecurityMode != ua.MessageSecurityModeNone {
		config.Certificate, config.Key, config.Server = o.own.Certificate.Raw, o.own.Key, o.chain[0]
	}
	return config
}
