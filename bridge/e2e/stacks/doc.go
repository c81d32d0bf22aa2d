// Package stacks puts the built binary through seeded faults in front of other people's servers.
// Its tests carry the build tag interop: run them with scripts/interop.
//
//	bridge ─ cable ─ relay ─ server ─ plant (the test)
//	   └──── cable ─ embedded broker
//
// The plant sets each value with its timestamps, and the server prints each one that it samples.
// The relay lowers what the bridge asks for, and measures each publishing cycle. From those records
// the test works out which values had to arrive, and where a gap has a cause. Package promise judges.
package stacks
