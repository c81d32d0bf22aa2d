// Package promise checks the bridge's promise from outside. It is told what a plant made, and shown
// what the UNS holds. It finds:
//
//   - a value that was made, and is neither in the UNS nor inside a gap for its tag;
//   - a topic and timestamp with two contents, a value under a wrong topic, or one that was never made;
//   - a value whose first copy comes after a later value of its tag, outside any gap;
//   - a heartbeat that calls a time complete before its values or their gap are in the UNS;
//   - a gap with a cause, a tag or a span that the test didn't allow.
//
// It shares no code with the bridge's flows. Topics that it wasn't told about are passed over, unless
// [Checker.ForbidOtherValues] was called; but no gap, status or quality message may have two contents.
//
// Tags that change together share one list of times, and a tag remembers only the holes in what
// arrived. So a [Series] or [Counters] takes eight bytes a step, however many tags it has. Those
// need a clock that only rises; [Checker.Sampled] takes any.
//
// All methods are safe for concurrent use.
package promise
