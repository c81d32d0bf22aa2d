// Package uns speaks to a Unified Namespace (UNS) on Kafka, in the layout of the United
// Manufacturing Hub: one Kafka topic, whose records have the UNS topic as their key. In this
// package "topic" means the UNS topic, except in [Options].
//
// A [Destination] is where a bridge sends [Outgoing] messages. The package kafka has the one for Kafka.
//
// A [Consumer] commits an offset only when every message before it is handled, so a handler may
// see a message twice and must be idempotent. [Read] looks at the UNS and commits nothing.
//
// The package knows nothing of OPC UA or of the spool.
package uns
