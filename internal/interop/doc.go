// Package interop starts other people's servers for tests: Apache Kafka, Mosquitto, HiveMQ, Eclipse
// Tahu's Sparkplug host, and the OPC UA stacks node-opcua, asyncua, open62541 and Eclipse Milo. Our
// own simulator can't prove the bridge right; these can.
//
// Its code carries the build tag interop and needs Linux. scripts/interop installs the programs
// into .tools/ and runs the tests with that tag.
//
// Every server is reachable on loopback only, ends with its test, and dies with the test's process.
// A failed test prints the end of each server's output. The package knows nothing of the bridge and
// uses none of its libraries.
//
// # The plant
//
// Each OPC UA server has these folders below Objects, in the namespace urn:plant. A node's string id
// is FOLDER.NAME, as in nsu=urn:plant;s=Counters.c0.
//
//	Counters  c0, c1, …: Doubles that count up from 0 together. Each count has its own source
//	          timestamp, and a sampling interval of 0 reports every one, so a missing value shows.
//	Station   writable nodes with no logic behind them: the test plays the machine.
//	          Boolean: Ask, AskAck, Finished, FinishedAck, Approved, ReplyReady
//	          String: Part, ReplyPart, Blob (for values of several chunks)
//	          Int32: Station, ReplyStation
//	          Double: Torque, Setpoint
//	P1, P2    twins of Station, on request (node-opcua), with UInt16 for all its Booleans but Approved
//	Types     one value of each type, on request (node-opcua and asyncua)
//	Hall      Press1 and Press2, on request (node-opcua): the twins of docs/machines.md. Their nodes have
//	          numeric ids, which they swap at each restart.
//	Driven    d0, d1, …, on request: Doubles that the test sets, with their timestamps. The server
//	          prints each value that it samples, and the test can move its clock. Milo has only these.
//	          On request they have a history, except on Milo.
//
// While the counters run, the Server object raises an event each second, with the messages "event 1",
// "event 2", …. node-opcua also holds an active alarm, Overheat, for ConditionRefresh to find.
package interop
