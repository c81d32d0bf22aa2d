// Package audit tells from the UNS alone what is there, repeated, announced as lost, or missing, and
// what each topic's current value is. It has two kinds of evidence:
//
//   - A bridge numbers each topic's messages 1, 2, 3 and so on, across restarts, in the position
//     header. A hole in those numbers is messages that it stored and that haven't arrived. It shows
//     only between two that did arrive.
//   - Heartbeats say for which span of time a source is complete. Without them nothing is called
//     complete, and time between the spans of two spools is missing unless a gap covers it.
//
// Memory grows with the topics, gaps and spans, never with the values. The package does no I/O.
package audit
