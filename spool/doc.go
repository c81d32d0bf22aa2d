// Package spool is a durable log between those who collect values and the named
// readers that deliver them. It knows nothing of OPC UA, brokers, JSON or the
// rules for timestamps.
//
// It must keep what it has accepted through a power cut, on a small disk that
// may fill up or decay, at a microsecond a value. So values go into a log in
// Pebble, keyed by batch, topic and timestamp, and one goroutine, the writer,
// makes every change, with one sync for all who are waiting.
//
// Its invariants:
//   - Append returns only after its commit is synced, and readers see only
//     synced batches, although Pebble shows them sooner.
//   - A reader's mark passes a value only when that is confirmed, or in the same
//     commit as the gap that announces its loss to that reader.
//   - A reader's complete span never passes a value that its mark hasn't.
//   - The checkpoint and the batches after it give each cursor and each topic's
//     latest value exactly. The log is never trimmed past the checkpoint, nor
//     past a reader's mark.
//   - A gap is sealed on disk before anyone may send it, and never changes after.
//   - Messages that the first reader lacks are never evicted. When they have no
//     room, Append refuses them.
//   - Order and the retention of the backlog don't depend on any clock.
//
// docs/spool.md describes the format on disk.
package spool
