// Package sparkplug is a Sparkplug B 3.0 edge node, as a uns.Destination. It has a device for each
// location, and a metric for each tag.
//
// Sparkplug's data must go at QoS 0, which nothing confirms. So each round ends with a QoS 1
// message outside spBv1.0/, whose answer, even a refusal, proves that the broker has read the
// round. The host may still have missed it. So after a rebirth request, a new connection or a
// change of the primary host's STATE, the Destination asks its caller for the last minutes again.
//
// Its invariants:
//   - Nothing is confirmed before the broker has answered the message that follows it.
//   - With a primary host, nothing is published or confirmed while that is offline.
//   - A birth has the present values. A value that is no newer than what the host has been shown
//     goes as historical, so a metric's live value never steps back.
//   - No data goes for a metric that its device's last birth didn't declare with that type.
//
// The payloads are encoded from the specification's field numbers. The package doesn't know the spool.
package sparkplug
