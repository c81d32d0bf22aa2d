// Package subscription owns the Publish loop of one connection: it resumes the stored
// subscriptions, keeps their items in line with what is wanted, and acknowledges a notification
// only after the Store has made it durable. Items that are polled are read beside that, and
// share its updates and its ledger.
//
// Invariants:
//   - One goroutine, the one in Stream.Run, owns every cursor, subscription and item.
//   - All that a Stream knows comes from the Store, so a reconnect and a restart are the same thing.
//   - A handle is durable before its item is created, and is never reused.
//   - It makes no gap itself. It tells the ledger what happened, and the ledger's verdict and state
//     are kept in the same Update as the cursor.
//
// It doesn't know what a topic is, or where the Store keeps anything.
package subscription
