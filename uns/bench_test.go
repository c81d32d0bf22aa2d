package uns_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/internal/unstest"
	"github.com/uabridge/uabridge/uns/kafka"
)

// BenchmarkSkip times a consumer on values that it doesn't select.
func BenchmarkSkip(b *testing.B) {
	const values = 200_000
	o := unstest.StartBroker(b, broker.Options{}).Options()
	destination := kafka.New(o, 0)
	defer destination.Close()
	batch := destination.NewBatch(false)
	for i := range values {
		topic := uns.Topic{Location: "acme.line1", Contract: uns.ContractRaw, Name: fmt.Sprint("Motor", i%1000)}
		batch.Add(&uns.Outgoing{Topic: topic, Source: "line1", Node: "s=" + topic.Name, Value: []byte("1"), Count: 1})
	}
	_, err := batch.Send(b.Context())
	must(b, err)
	unstest.Publish(b, o, "last=1")
	b.ReportAllocs()
	for group := 0; b.Loop(); group++ {
		var got unstest.Deliveries
		stop := unstest.Run(b, uns.Consumer{
			Options: o, Group: strconv.Itoa(group), FromStart: true,
			Match: func(topic string) bool { return topic == "last" }, Handle: got.Handle,
		})
		got.WaitFor(b, "last=1")
		stop()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*values), "ns/value")
}
