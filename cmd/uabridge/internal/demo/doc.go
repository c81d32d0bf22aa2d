// Package demo runs a simulated plant, an embedded broker, a small MES and the real bridge together,
// on loopback and in a temporary folder, and checks that what the plant made reaches the UNS.
//
//	plant ── cable ── bridge (a child process) ── uplink ── broker ── promise.Checker
//
// Its invariants:
//   - The bridge is `uabridge run` with an ordinary configuration. The demo knows it only from
//     outside: its log, its status, and the UNS.
//   - The bridge never outlives the demo.
//   - Memory doesn't grow with time. The broker and the checker forget what is old, and a fault ends
//     by itself, so that the values in flight can't pile up.
package demo
