// Package backfill fills a source's gaps from its server's history.
//
// History may differ from what was sent live, so it is taken only for milliseconds that its topic has
// never used. Ingest knows those as it stores values: the stretches between two values of a topic. While
// a gap may be coming, and after one, it stores them as work, in the commit that has the later value. A
// gap is stored as work in its own commit. Once all gaps up to a stretch's time are known, the loop
// reads what lies in both.
//
// Invariants:
//   - A value from history lies inside an announced gap and inside a stretch, and is never shifted.
//   - A stretch is shortened in the commit that has its values, so none is stored twice.
//   - The loop keeps no progress in memory, and holds one tag's stretches and one page at a time.
//   - Each commit waits until the last has been delivered, so a live value has at most one ahead of it.
//
// It doesn't know how a value is shaped, or how a server pages.
package backfill
