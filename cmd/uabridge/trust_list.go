package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/opcua/term"
)

// sourceTrust is one source in the list.
type sourceTrust struct {
	Source   string             `json:"source"`
	Rule     string             `json:"rule"` // accepted, fingerprint, ca, none (no security) or unconfigured
	Accepted *opcua.Certificate `json:"accepted"`
	Pending  *opcua.Certificate `json:"pending"`
}

func (t *trustee) list(context.Context, []string) error {
	sources, err := t.sources()
	if err != nil {
		return err
	}
	var own *opcua.Certificate
	if !t.store.Expiry().IsZero() { // listing makes no identity
		if own, err = t.store.Own(); err != nil {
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
		source.print(table)
	}
	return table.Flush()
}

// sources lists the configured sources, and then those of which only certificates are left.
func (t *trustee) sources() ([]sourceTrust, error) {
	stored, err := t.store.Sources()
	if err != nil {
		return nil, err
	}
	sources := []sourceTrust{}
	for _, source := range t.cfg.Sources {
		sources = append(sources, sourceTrust{Source: source.Name, Rule: trustRule(source)})
		stored = slices.DeleteFunc(stored, func(name string) bool { return name == source.Name })
	}
	for _, name := range stored {
		sources = append(sources, sourceTrust{Source: name, Rule: "unconfigured"})
	}
	for i := range sources {
		s := &sources[i]
		if s.Accepted, err = t.store.Accepted(s.Source); err != nil {
			return nil, err
		}
		if s.Pending, err = t.store.Pending(s.Source); err != nil {
			return nil, err
		}
	}
	return sources, nil
}

func trustRule(source config.Source) string {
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

func (s sourceTrust) print(table io.Writer) {
	rule := map[string]string{
		"fingerprint": "by fingerprint", "ca": "by CA", "none": "no security", "unconfigured": "not configured",
	}[s.Rule]
	if rule != "" || s.Accepted == nil && s.Pending == nil {
		fmt.Fprintf(table, "%s\t%s\t-\t-\t-\n", term.Safe(s.Source), cmp.Or(rule, "not accepted yet"))
	}
	if s.Accepted != nil {
		printTrustRow(table, s.Source, "accepted", s.Accepted)
	}
	if s.Pending != nil {
		printTrustRow(table, s.Source, "REFUSED", s.Pending)
	}
}

func printTrustRow(table io.Writer, source, state string, c *opcua.Certificate) {
	fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", term.Safe(source), state, c.Name, validUntil(c), c.SHA1)
}

func validUntil(c *opcua.Certificate) string {
	if time.Now().After(c.NotAfter) {
		return c.NotAfter.Format(time.DateOnly) + " (EXPIRED)"
	}
	return c.NotAfter.Format(time.DateOnly)
}
