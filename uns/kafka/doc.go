// Package kafka is the uns.Destination for Kafka and Redpanda.
//
// A message counts as confirmed only when all in-sync replicas have it. One request is in flight at
// a time, so a message may arrive twice, but never ahead of an earlier one of its topic.
//
// A confirmation isn't trusted for ever. The [Destination] keeps a few receipts, and before it sends
// anything on a new connection it has the broker show the record of the newest.
//
// The package knows nothing of OPC UA or of the spool.
package kafka
