package setup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/trust"
	"github.com/uabridge/uabridge/opcua"
)

// ownCertificateFile is where our certificate is put for a server that doesn't trust it yet.
const ownCertificateFile = "uabridge.der"

// askServer does all that needs the server: security, trust, login and the choice of folders.
func (s *setup) askServer(ctx context.Context) error {
	offers, err := s.discover(ctx)
	if err != nil {
		return err
	}
	if err := s.askName(ctx); err != nil {
		return err
	}
	s.Connection.Name, s.Connection.Timeout = s.Name, 5*time.Minute // a person may think that long about the folders
	s.Connection.Certificates, err = opcua.OpenCertificates(filepath.Join(s.beside(s.DataDir), "certificates"), "", "")
	if err != nil {
		return err
	}
	if err := s.chooseSecurity(ctx, offers[0]); err != nil {
		return err
	}
	if err := s.trustServer(ctx); err != nil {
		return err
	}
	client, err := s.logIn(ctx, offers)
	if err != nil {
		return err
	}
	defer client.Close(ctx)
	info := client.Info()
	s.product = cmp.Or(client.Server().Product, info.ServerName)
	s.Say("Connected, with %s.", describeSecurity(info.Policy, info.Mode))
	for _, warning := range info.Warnings(time.Now()) {
		s.Say("Warning: %s.", warning)
	}
	return s.chooseFolders(ctx, client)
}

// discover returns the server's offers, or a guess for one that talks only to those who know it.
func (s *setup) discover(ctx context.Context) ([]opcua.Endpoint, error) {
	offers, err := opcua.Endpoints(ctx, s.Connection.Endpoint)
	switch {
	case err == nil:
		s.Say("Found %s.", cmp.Or(offers[0].ServerName, "an OPC UA server"))
		return offers, nil
	case !opcua.NeedsCertificate(err):
		return nil, err
	case s.ServerCertificate == "":
		return nil, errors.New("the server talks only to those who have its certificate. Export that on the server, " +
			"and run this command with: --server-certificate FILE")
	}
	return []opcua.Endpoint{{Users: []string{"anonymous", "password"}}}, nil
}

func describeSecurity(policy, mode string) string {
	if policy == "none" {
		return "no security"
	}
	return policy + " (" + mode + ")"
}

// chooseSecurity leaves the choice to the bridge, unless the best offer is one that must be written out.
func (s *setup) chooseSecurity(ctx context.Context, best opcua.Endpoint) error {
	if s.Connection.Security != "" || !best.Supported || best.Policy != "none" && !best.Deprecated {
		return nil
	}
	weakness := "the server offers only the deprecated policy " + best.Policy
	if best.Policy == "none" {
		weakness = "the server offers no security, so anyone on the network can read and forge its values"
	}
	if !s.Confirm(ctx, "Warning: "+weakness+". Connect all the same?") {
		return fmt.Errorf("%s. Enable Basic256Sha256 on it, or accept that with: --security %s", weakness, best.Policy)
	}
	s.Connection.Security = best.Policy
	return nil
}

func (s *setup) trustServer(ctx context.Context) error {
	if s.ServerCertificate != "" {
		given, err := opcua.ReadCertificate(s.ServerCertificate)
		if err != nil {
			return cli.Usage(fmt.Errorf("--server-certificate: %w", err))
		}
		return s.Connection.Certificates.Accept(s.Name, given)
	}
	if o := s.Connection; o.Security == "none" || o.Fingerprint != "" || o.CAFile != "" {
		return nil
	}
	shown, err := opcua.ServerCertificate(ctx, s.Connection)
	if err != nil {
		return err
	}
	previous, _ := s.Connection.Certificates.Accepted(s.Name) // a damaged file is about to be replaced
	if previous != nil && bytes.Equal(previous.DER, shown.DER) {
		return nil
	}
	trust.Show(s.Out, s.Name, shown, previous)
	if !s.Confirm(ctx, trust.Question) {
		return fmt.Errorf("the server's certificate is not trusted. Compare its fingerprint with the PLC's, "+
			"then run this command with: --fingerprint %s", shown.SHA1)
	}
	return s.Connection.Certificates.Accept(s.Name, shown)
}

// logIn tries until it has a session, for as long as a person can change something.
func (s *setup) logIn(ctx context.Context, offers []opcua.Endpoint) (*opcua.Client, error) {
	admits := func(kind string) bool {
		return slices.ContainsFunc(offers, func(e opcua.Endpoint) bool { return slices.Contains(e.Users, kind) })
	}
	asksUser := s.Interactive() && admits("password") && s.PasswordFile == "" && s.Connection.UserCertificate == ""
	if !asksUser && s.Connection.Username+s.Connection.UserCertificate == "" && !admits("anonymous") && len(offers[0].Users) > 0 {
		return nil, cli.Usage(errors.New("the server admits no anonymous user: give --username and --password-file, " +
			"or --user-certificate and --user-key"))
	}
	for {
		if asksUser {
			if err := s.askUser(ctx, admits("anonymous")); err != nil {
				return nil, err
			}
		}
		client, err := s.connectOnceTrusted(ctx)
		_, untrusted := errors.AsType[*opcua.UntrustedError](err)
		if err == nil || !asksUser || untrusted || ctx.Err() != nil || errors.Is(err, cli.ErrInterrupted) {
			return client, err
		}
		s.Say("That failed: %v.\nTry again, or stop with Ctrl-C.", err)
	}
}

func (s *setup) askUser(ctx context.Context, anonymous bool) (err error) {
	question, usual := "The user to log in as", s.Connection.Username
	if anonymous {
		question, usual = question+", or nothing for anonymous", ""
	}
	if !s.userGiven {
		s.Connection.Username, err = s.Ask(ctx, question, usual, func(user string) error {
			if user == "" && !anonymous {
				return errors.New("the server admits no anonymous user")
			}
			return nil
		})
	}
	s.Connection.Password, s.typed = "", s.Connection.Username != ""
	for err == nil && s.typed && s.Connection.Password == "" {
		s.Connection.Password, err = s.Password(ctx)
	}
	return err
}

// connectOnceTrusted connects, and hands our certificate over if the server doesn't trust it.
func (s *setup) connectOnceTrusted(ctx context.Context) (*opcua.Client, error) {
	for {
		client, err := opcua.Connect(ctx, s.Connection)
		rejected, ok := errors.AsType[*opcua.RejectedError](err)
		if !ok {
			return client, err
		}
		own, path := rejected.Certificate, s.beside(ownCertificateFile)
		if err := trust.WriteUnlessDifferent(path, own.DER); err != nil {
			return nil, fmt.Errorf("the server doesn't trust our certificate, and that can't be written out: %w", err)
		}
		advice := fmt.Sprintf("doesn't seem to trust our certificate (%v).\n"+
			"Trust it in the server's settings, where it may be listed as rejected, or import %s there.\n"+
			"It is called %s, with SHA-1 %s.", rejected.Err, path, own.Name, own.SHA1)
		if !s.Interactive() {
			return nil, fmt.Errorf("the server %s\nThen run this command again", advice)
		}
		s.Say("The server %s", advice)
		if _, err := s.Ask(ctx, "Press Enter once that is done", "", func(string) error { return nil }); err != nil {
			return nil, err
		}
	}
}
