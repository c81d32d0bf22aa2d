package main

import (
	"context"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/trust"
	"github.com/uabridge/uabridge/opcua/term"
)

func init() { commands = append(commands, trustCommand) }

// trustee is the trust command with its flags.
type trustee struct {
	*app
	store   trust.Store
	options trust.AcceptOptions
	json    bool
}

func trustCommand(app *app) *cobra.Command {
	t := &trustee{app: app}
	cmd := &cobra.Command{
		Use:   "trust",
		Short: "List, accept or remove server certificates; export our own",
		Long: `A secured connection needs trust on both sides. The bridge trusts a source's server once its
certificate is accepted here, and a running bridge sees that at its next try. The server has to
trust the bridge's certificate in turn: export it, and add it in the server's own settings.`,
		Example: `  uabridge trust                        list the certificates
  uabridge trust accept line1           show line1's certificate, and ask
  uabridge trust export uabridge.der    write our certificate, for the PLC`,
		Args: cobra.NoArgs,
		RunE: t.with(t.list),
	}
	cmd.PersistentFlags().BoolVar(&t.json, "json", false, "print the result as JSON")
	accept := &cobra.Command{
		Use:   "accept SOURCE",
		Short: "Trust the certificate that a source's server shows",
		Example: `  uabridge trust accept line1
  uabridge trust accept line1 --fingerprint 3F:A2:…:9C    in a script
  uabridge trust accept line1 --file plc1.der             without asking the server
  uabridge trust accept line1 --add --file next.der       before the server is given that one`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: app.completeSource,
		RunE:              t.with(t.accept),
	}
	accept.Flags().BoolVarP(&t.options.Yes, "yes", "y", false, "accept whatever certificate is shown, without asking")
	accept.Flags().StringVar(&t.options.Fingerprint, "fingerprint", "", "accept it only if it has this SHA-1 or SHA-256 `DIGEST`")
	accept.Flags().StringVar(&t.options.File, "file", "", "accept the certificate in this `FILE`, exported on the server")
	accept.Flags().BoolVar(&t.options.Add, "add", false, "trust it beside the source's present certificate, not in its place")
	export := &cobra.Command{
		Use:   "export [FILE]",
		Short: "Write our own certificate, without its key, for a server to trust",
		Long:  "Writes DER, which most PLCs want, unless FILE ends in .pem. Without FILE it prints PEM.",
		Args:  cobra.MaximumNArgs(1),
		RunE:  t.with(t.export),
	}
	cmd.AddCommand(accept, export,
		&cobra.Command{Use: "list", Short: "List the certificates", Args: cobra.NoArgs, RunE: t.with(t.list)},
		&cobra.Command{
			Use: "remove SOURCE", Short: "Forget a source's certificate", Args: cobra.ExactArgs(1), RunE: t.with(t.remove),
			ValidArgsFunction: app.completeSource,
		})
	return cmd
}

// with opens the configuration and its certificates before it runs an action.
func (t *trustee) with(action func(context.Context, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		t.store.Prompt, t.store.Log = t.prompt(), t.log
		if t.store.Config, err = t.config(); err != nil {
			return err
		}
		if t.store.Certificates, err = t.store.Config.Certificates(); err != nil {
			return err
		}
		return action(cmd.Context(), args)
	}
}

func (t *trustee) remove(_ context.Context, args []string) error {
	name := args[0]
	removed, err := t.store.Certificates.Remove(name)
	if err != nil {
		return err
	}
	if !removed {
		return fmt.Errorf("no certificate is kept for %q. List them with: uabridge trust", name)
	}
	if t.json {
		return t.printJSON(map[string]any{"source": name, "removed": true})
	}
	fmt.Fprintf(t.stdout, "%s: certificate removed. An open connection ends at its next key renewal, within an hour.\n",
		term.Safe(name))
	return nil
}

func (t *trustee) accept(ctx context.Context, args []string) error {
	name := args[0]
	shown, err := t.store.Accept(ctx, name, t.options)
	if err != nil {
		return err
	}
	if t.json {
		return t.printJSON(map[string]any{"source": name, "accepted": shown})
	}
	fmt.Fprintf(t.stdout, "%s: accepted %s (SHA-1 %s). A running bridge uses it at its next try.\n",
		name, shown.Name, shown.SHA1)
	return nil
}

func (t *trustee) export(_ context.Context, args []string) error {
	own, err := t.store.Certificates.Own()
	if err != nil {
		return err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: own.DER})
	if len(args) > 0 {
		data := own.DER
		if strings.EqualFold(filepath.Ext(args[0]), ".pem") {
			data = text
		}
		if err := trust.WriteUnlessDifferent(args[0], data); err != nil {
			return err
		}
	}
	switch {
	case t.json:
		return t.printJSON(map[string]any{"own": own, "pem": string(text)})
	case len(args) == 0:
		_, err = t.stdout.Write(text)
	default:
		_, err = fmt.Fprintf(t.stdout, "Wrote %s (%s, SHA-1 %s). Add it to the server's trusted clients.\n",
			term.Safe(args[0]), own.Name, own.SHA1)
	}
	return err
}
