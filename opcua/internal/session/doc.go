// Package session gets from an address to an activated OPC UA session (OPC UA Part 4, sections 5.4
// to 5.7): it asks for the server's endpoints, picks one, checks the server's certificate, and
// creates a session or reactivates a stored one.
//
// Invariants:
//   - The security is what was asked for, or else the strongest offered. A failure never leads to
//     a weaker try.
//   - On a secured channel, nothing about the user is sent before the server has proved that it
//     holds the key of a trusted certificate.
//   - A password never goes as plain text to a source that offers, or has offered, to take it encrypted.
//   - A secured connection ends at its next token renewal once the certificate is no longer trusted.
//   - Only the configured address is dialled, whatever the server advertises.
//   - A session that was created but can't be handed over is closed again.
//   - A ticket is replaced only by that of an activated session.
//
// It doesn't reconnect, keep a session alive, or know what the requests are for.
package session
