package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/trust"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/opcua/term"
)

func (t *trustee) list(context.Context, []string) error {
	sources, err := t.store.Sources()
	if err != nil {
		return err
	}
	var own *opcua.Certificate
	if !t.store.Certificates.Expiry().IsZero() { // listing makes no identity
		if own, err = t.store.Certificates.Own(); err != nil {
			return err
		}
	}
	if t.json {
		return t.printJSON(map[string]any{"own": own, "sources": sources})
	}
	table := tabwriter.NewWriter(t.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SOURCE\tSTATE\tNAME\tEXPIRES\tSHA-1")
	if own != nil {
		printTrustRow(table, "(this bridge)", "own", own)
	}
	for _, source := range sources {
		printTrustedSource(table, source)
	}
	return table.Flush()
}

func printTrustedSource(table io.Writer, s trust.Source) {
	rule := map[string]string{
		"fingerprint": "by fingerprint", "ca": "by CA", "none": "no security", "unconfigured": "not configured",
	}[s.Rule]
	if rule != "" || s.Accepted == nil && s.Pending == nil {
		fmt.Fprintf(table, "%s\t%s\t-\t-\t-\n", term.Safe(s.Source), cmp.Or(rule, "not accepted yet"))
	}
	if s.Accepted != nil {
		printTrustRow(table, s.Source, "accepted", s.Accepted)
	}
	for _, added := range s.Added {
		printTrustRow(table, s.Source, "added", added)
	}
	if s.Pending != nil {
		printTrustRow(table, s.Source, "REFUSED", s.Pending)
	}
}

func printTrustRow(table io.Writer, source, state string, c *opcua.Certificate) {
	fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", term.Safe(source), state, c.Name, trust.ValidUntil(c), c.SHA1)
}
