package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/opcua/term"
)

// connectFlags say how to reach a server that no configuration names yet.
type connectFlags struct {
	security, mode           string
	username, passwordFile   string
	userCertificate, userKey string
	fingerprint, caFile      string
	set                      *pflag.FlagSet
}

// addConnectFlags gives a command the flags that stand for a source's keys of the same names.
func addConnectFlags(cmd *cobra.Command) *connectFlags {
	f := &connectFlags{set: pflag.NewFlagSet("", pflag.ContinueOnError)}
	f.set.StringVar(&f.security, "security", "", "a security `POLICY`, or none (default: the strongest offered)")
	f.set.StringVar(&f.mode, "mode", "", "sign or sign_and_encrypt (default: the strongest offered)")
	f.set.StringVar(&f.username, "username", "", "log in as this `USER` (default: anonymous)")
	f.set.StringVar(&f.passwordFile, "password-file", "", "the `FILE` that holds the user's password")
	f.set.StringVar(&f.userCertificate, "user-certificate", "", "log in with the certificate in this `FILE`")
	f.set.StringVar(&f.userKey, "user-key", "", "the `FILE` with that certificate's key")
	f.set.StringVar(&f.fingerprint, "fingerprint", "", "trust the server certificate with this SHA-1 or SHA-256 `DIGEST`")
	f.set.StringVar(&f.caFile, "ca-file", "", "trust server certificates from the CA in this `FILE`")
	cmd.Flags().AddFlagSet(f.set)
	cmd.MarkFlagsMutuallyExclusive("username", "user-certificate")
	for flag, choices := range map[string][]string{
		"security": {"Aes256_Sha256_RsaPss", "Aes128_Sha256_RsaOaep", "Basic256Sha256", "none"},
		"mode":     {"sign", "sign_and_encrypt"},
	} {
		_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
	}
	return f
}

// given returns the name of one of the flags that was given, or "".
func (f *connectFlags) given() (name string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			name = flag.Name
		}
	})
	return name
}

// options returns all but Name, Certificates and Log.
func (f *connectFlags) options(endpoint string) (opcua.Options, error) {
	options := opcua.Options{
		Endpoint: endpoint, Security: f.security, Mode: f.mode, Username: f.username,
		UserCertificate: f.userCertificate, UserKey: f.userKey, Fingerprint: f.fingerprint, CAFile: f.caFile,
	}
	if f.passwordFile == "" {
		return options, nil
	}
	if f.username == "" {
		return options, cli.Usage(errors.New("--password-file needs --username"))
	}
	password, err := os.ReadFile(f.passwordFile)
	if err != nil {
		return options, cli.Usage(fmt.Errorf("--password-file: %w", err))
	}
	options.Password = strings.TrimRight(strings.TrimPrefix(string(password), "\ufeff"), "\r\n")
	return options, nil
}

// completeSource completes a command's first argument with the names of the configured sources.
func (a *app) completeSource(_ *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []cobra.Completion
	if cfg, err := a.config(); err == nil && len(args) == 0 {
		for _, source := range cfg.Sources {
			if strings.HasPrefix(source.Name, typed) {
				names = append(names, cobra.CompletionWithDesc(source.Name, term.Safe(source.Endpoint)))
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// connect opens a session of its own with a configured source, or with an endpoint.
func (a *app) connect(ctx context.Context, target string, flags *connectFlags) (*opcua.Client, error) {
	if strings.ContainsAny(target, ":.") { // no source's name has either
		return a.connectEndpoint(ctx, target, flags)
	}
	if name := flags.given(); name != "" {
		return nil, cli.Usage(fmt.Errorf("--%s is for an endpoint: a source takes its settings from the configuration", name))
	}
	cfg, err := a.config()
	if err != nil {
		return nil, err
	}
	names := make([]string, len(cfg.Sources))
	for i, source := range cfg.Sources {
		if names[i] = source.Name; source.Name != target {
			continue
		}
		options := source.Options()
		options.Log = a.log
		if options.Certificates, err = cfg.Certificates(); err != nil {
			return nil, err
		}
		client, err := opcua.Connect(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", target, err)
		}
		return client, nil
	}
	return nil, cli.Usage(fmt.Errorf("%s has no source %q: give one of [%s], or an endpoint such as opc.tcp://%s:4840",
		cfg.Path, target, strings.Join(names, ", "), target))
}

func (a *app) connectEndpoint(ctx context.Context, endpoint string, flags *connectFlags) (*opcua.Client, error) {
	options, err := flags.options(endpoint)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(endpoint, "://") {
		options.Endpoint = "opc.tcp://" + endpoint
	}
	options.Name, options.Log = "_endpoint", a.log // no source can have this name
	if options.Certificates, err = a.identity(); err != nil {
		return nil, err
	}
	client, err := opcua.Connect(ctx, options)
	_, _ = options.Certificates.Remove(options.Name) // there is no source to keep anything for
	if untrusted, ok := errors.AsType[*opcua.UntrustedError](err); ok {
		return nil, fmt.Errorf("%s: the server's certificate is not trusted (%s, SHA-1 %s).\n"+
			"Compare that with the PLC's, then run this command with: --fingerprint %[3]s",
			endpoint, untrusted.Certificate.Name, untrusted.Certificate.SHA1)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", endpoint, err)
	}
	return client, nil
}

// identity returns the bridge's certificates if there is a configuration, and else the user's own.
// Either way it is the same identity each time, so that a PLC has to trust it only once.
func (a *app) identity() (*opcua.Certificates, error) {
	cfg, err := a.config()
	if err == nil {
		return cfg.Certificates()
	}
	if a.configPath != "" {
		return nil, err
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return nil, fmt.Errorf("find a folder for our certificate: %w; or name a configuration with -c", err)
	}
	return opcua.OpenCertificates(filepath.Join(dir, "uabridge", "certificates"), "", "")
}
