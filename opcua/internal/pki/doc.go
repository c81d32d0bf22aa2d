// Package pki keeps the bridge's own OPC UA identity and decides which servers it trusts.
//
// A store is one folder:
//
//	own.pem              our certificate and its key, made at first need and never replaced
//	SOURCE.accepted.der  the certificate that a person accepted for a source
//	SOURCE.pending.der   the last one that the source showed and was refused
//	SOURCE.encrypts      the address at which the source has offered to take a password encrypted
//
// Invariants:
//   - Trust is read from disk at each check, so another process can change it.
//   - A file appears whole and synced or not at all, is readable by its owner alone, and belongs
//     to the folder's owner even when root wrote it.
//   - Nothing becomes trusted by being seen.
//
// It knows nothing of connections, and fetches no revocation list.
package pki
