package main

import (
	"log"
	"slices"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/bench/internal/rig"
)

// mosquitto offers more than it takes in some cases, to find the most. A value counts once Mosquitto has answered for it.
func mosquitto(b *bench) {
	if rig.Mosquitto() == "" {
		log.Print("left out: it needs mosquitto")
		return
	}
	const far = 50 * time.Millisecond
	for _, c := range []struct {
		name string
		rig.Setup
	}{
		{"MQTT, 20,000 offered", rig.Setup{Tags: 2000, NoKafka: true, MQTT: 1}},
		{"MQTT, 100,000 offered", rig.Setup{Tags: 10_000, NoKafka: true, MQTT: 1}},
		{"MQTT, 20,000 offered, a round trip of 50 ms", rig.Setup{Tags: 2000, NoKafka: true, MQTT: 1, RoundTrip: far}},
		{"Sparkplug, 20,000 offered", rig.Setup{Tags: 2000, NoKafka: true, Sparkplug: 1}},
		{"Sparkplug, 100,000 offered", rig.Setup{Tags: 10_000, NoKafka: true, Sparkplug: 1}},
		{"Sparkplug, 20,000 offered, a round trip of 50 ms", rig.Setup{Tags: 2000, NoKafka: true, Sparkplug: 1, RoundTrip: far}},
		{"Kafka alone, 10,000 offered", rig.Setup{Tags: 1000}},
		{"Kafka and MQTT", rig.Setup{Tags: 1000, MQTT: 1}},
		{"Kafka and Sparkplug", rig.Setup{Tags: 1000, Sparkplug: 1}},
		{"Kafka and two of each", rig.Setup{Tags: 1000, MQTT: 2, Sparkplug: 2}},
	} {
		c.Program = rig.Uabridge
		b.measure(c.name, c.Setup, func(r *rig.Rig, f *figures) {
			load(r)
			before := r.Status().Destinations
			w := watch(r, func() { r.Sleep(b.window) })
			var delivered []float64
			for i, d := range r.Status().Destinations {
				delivered = append(delivered, float64(d.Delivered-before[i].Delivered))
			}
			if delivered != nil { // else the rig has failed
				w.arrived = slices.Min(delivered)
				w.addCost(f)
			}
		})
	}
}
