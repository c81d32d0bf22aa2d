// Package source keeps one OPC UA server connected.
//
// A Source connects and reconnects, looks up its tags, and keeps the server's items in line with
// them. What the server sends goes from the stream to the source's ingest, and is acknowledged only
// when that has stored it.
//
// It doesn't know topics, the broker, or any other source.
package source
