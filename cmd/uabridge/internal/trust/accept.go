package trust

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/opcua"
)

// AcceptOptions say what vouches for a certificate. With none of them, the person is asked.
type AcceptOptions struct {
	Yes         bool   // accept whatever is shown
	Fingerprint string // accept only this
	File        string // take the certificate from here, and don't ask the server
	Add         bool   // keep the source's other certificates
}

// Accept trusts the certificate of a source's server, and returns it.
func (t *Store) Accept(ctx context.Context, name string, o AcceptOptions) (*opcua.Certificate, error) {
	shown, err := t.shownBy(ctx, name, o.File)
	if err != nil {
		return nil, err
	}
	previous, _ := t.Certificates.Accepted(name) // a damaged file is about to be replaced
	if err := o.approve(ctx, t.Prompt, name, shown, previous); err != nil {
		return nil, err
	}
	store := t.Certificates.Accept
	if o.Add {
		store = t.Certificates.Add
	}
	if err := store(name, shown); err != nil {
		return nil, fmt.Errorf("store the certificate: %w", err)
	}
	return shown, nil
}

// shownBy asks the source's server for its certificate. If it can't, the one last refused will do.
func (t *Store) shownBy(ctx context.Context, name, file string) (*opcua.Certificate, error) {
	i := slices.IndexFunc(t.Config.Sources, func(s config.Source) bool { return s.Name == name })
	if i < 0 {
		return nil, cli.Usage(fmt.Errorf("%s has no source %q. List the sources with: uabridge trust", t.Config.Path, name))
	}
	source := t.Config.Sources[i]
	if source.Fingerprint != "" {
		return nil, cli.Usage(fmt.Errorf("%s: %s is trusted by its fingerprint alone. Change or remove that", source.At, name))
	}
	if file != "" {
		shown, err := opcua.ReadCertificate(file)
		if err != nil {
			return nil, cli.Usage(fmt.Errorf("--file: %w", err))
		}
		return shown, nil
	}
	options := source.Options()
	options.Certificates = t.Certificates
	shown, err := opcua.ServerCertificate(ctx, options)
	if err == nil {
		return shown, nil
	}
	pending, _ := t.Certificates.Pending(name)
	if pending == nil || ctx.Err() != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	t.Log.Warn().Str("source", name).Err(err).Msg("using the certificate that the server showed last")
	return pending, nil
}

// approve returns nil if the flags, or the person at the terminal, vouch for the certificate.
func (o AcceptOptions) approve(ctx context.Context, prompt cli.Prompt, name string, shown, previous *opcua.Certificate) error {
	switch {
	case o.Fingerprint != "":
		same, err := shown.Matches(o.Fingerprint)
		if err != nil {
			return cli.Usage(fmt.Errorf("--fingerprint: %w", err))
		}
		if !same {
			return fmt.Errorf("%s: not accepted: the server's certificate has another fingerprint (%s, SHA-1 %s)",
				name, shown.Name, shown.SHA1)
		}
		return nil
	case o.Yes, o.File != "", previous != nil && bytes.Equal(previous.DER, shown.DER):
		return nil
	}
	Show(prompt.Out, name, shown, previous)
	if !prompt.Interactive() {
		if o.Add {
			name += " --add"
		}
		return cli.Usage(fmt.Errorf("not accepted, since there is no terminal to ask on. Compare the fingerprint "+
			"with the PLC's, then run: uabridge trust accept %s --fingerprint %s", name, shown.SHA1))
	}
	if !prompt.Confirm(ctx, Question) {
		return fmt.Errorf("%s: not accepted", name)
	}
	return nil
}

// Show prints a certificate for a person to compare with the server's. previous may be nil.
func Show(w io.Writer, name string, c, previous *opcua.Certificate) {
	fmt.Fprintf(w, `The server of %s shows this certificate:
  subject      %s
  issuer       %s
  application  %s
  hosts        %s
  valid        %s to %s
  SHA-1        %s
  SHA-256      %s
`, name, c.Subject, c.Issuer, c.URI, strings.Join(c.Hosts, ", "),
		c.NotBefore.Format(time.DateOnly), ValidUntil(c), c.SHA1, c.SHA256)
	if previous != nil {
		fmt.Fprintf(w, "It DIFFERS from the one accepted before (%s, SHA-1 %s).\n"+
			"If nobody renewed it, another device may be posing as the server.\n", previous.Name, previous.SHA1)
	}
}

// Question follows Show.
const Question = "Does the PLC show the same fingerprint, and do you trust it?"
