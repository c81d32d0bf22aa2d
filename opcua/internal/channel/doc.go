// Package channel is the client's side of an OPC UA secure channel over TCP (OPC UA Part 6,
// sections 6.7 and 7.1): chunks, their signatures and encryption, token renewal, and the matching
// of responses to requests. Ciphers and key derivation are gopcua's.
//
// Invariants:
//   - Nothing in a secured chunk is acted on before its signature and sequence number are checked.
//   - The peer is the holder of the certificate that the caller gave, whatever the server sends.
//   - One goroutine reads. It takes up a renewed token before it looks at the next chunk.
//   - One sender at a time writes, and none between a renewal's request and its response.
//   - Token lifetimes run on our monotonic clock. The server's clock is never looked at.
//   - An error that wraps a ua.StatusCode concerns one request and leaves the channel usable. The
//     error that ends the channel never wraps one.
//
// It doesn't know sessions, or whether a certificate is trusted.
package channel
