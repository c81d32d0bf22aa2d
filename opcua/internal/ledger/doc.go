// Package ledger decides how far a source is complete, and which gaps lie before that.
//
// It is a state machine with no I/O and no clock. It is told what a server granted and sent, and
// counts time as complete only with all of this evidence:
//   - The subscription is still ours. Otherwise the caller reports it lost.
//   - No notification is missing from its sequence, and each could be read.
//   - The server has said that it had nothing more to send.
//   - No item's queue can have run over before that.
//   - Each item that is polled has been read since, and no read was missed.
//
// Invariants:
//   - The complete mark never passes the start of a gap that hasn't been handed out.
//   - State and the Mark of each subscription and poll, stored with the values, are all that a restart needs.
//   - The overflow bit can add a gap. Its absence proves nothing: a queue of one and asyncua never
//     set it. Nor does its place: Milo sets it on the newest value.
//
// All times and lengths are milliseconds. The package doesn't know a value's own timestamp, which
// may be hours from the server's clock.
package ledger
