// Package ingest turns a source's samples into the spool's entries, and the ledger's verdict into gaps
// and a complete span.
//
// Invariants:
//   - An update is stored in one commit: its values, its gaps, its cursor and its span.
//   - A topic never uses a millisecond twice, and never changes its JSON kind.
//   - Gaps and spans are in the values' own time, which may be hours from the server's clock.
//   - A value that falls into a span which was already called complete has the header _late.
//   - All that it knows starts from the spool, so it is the same after a crash.
//
// It doesn't know how samples are fetched, or where entries go.
package ingest
