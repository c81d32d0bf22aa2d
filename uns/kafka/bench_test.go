package kafka_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/internal/unstest"
)

// plant makes the values of 1,000 tags with a bridge's headers: 40% noisy doubles, and 20% each of
// Booleans, strings and counters.
type plant struct {
	random *rand.Rand
	tags   []uns.Outgoing
	made   int
}

func newPlant() *plant {
	p := &plant{random: rand.New(rand.NewPCG(1, 2))}
	for i := range 1000 {
		kind := [...][3]string{
			{"Temperature", "Double", "°C"}, {"Pressure", "Double", "bar"}, {"Running", "Boolean"},
			{"State", "String"}, {"Parts", "UInt32"},
		}[i%5]
		name := fmt.Sprintf("Motor%03d.%s", i/5, kind[0])
		p.tags = append(p.tags, uns.Outgoing{
			Topic: uns.Topic{Location: "acme.cologne.press.line1", Contract: uns.ContractRaw, Name: name}, Source: "line1",
			Node: "nsu=urn:plant;s=Motors." + name, Type: kind[1], Unit: kind[2], Epoch: 0x9f3a61c2, Value: make([]byte, 32),
		})
	}
	return p
}

func (p *plant) fill(b uns.Batch, values int) {
	for range values {
		tag, round := p.made%len(p.tags), p.made/len(p.tags)
		p.made++
		m := &p.tags[tag]
		switch m.Value = m.Value[:0]; tag % 5 {
		case 0, 1:
			m.Value = strconv.AppendFloat(m.Value, float64(tag)+p.random.NormFloat64(), 'g', -1, 64)
		case 2:
			m.Value = strconv.AppendBool(m.Value, p.random.IntN(2) == 0)
		case 3:
			m.Value = append(strconv.AppendInt(append(m.Value, `"batch-`...), p.random.Int64N(1e6), 10), '"')
		default:
			m.Value = strconv.AppendInt(m.Value, int64(tag*7919+round), 10)
		}
		m.Time, m.Count = 1798216800000+int64(round)*100, uint64(100_000+round)
		m.Original = m.Time
		b.Add(m)
	}
}

// BenchmarkSend times making, rendering and sending values, with the embedded broker's work, and reports the bytes on the wire.
func BenchmarkSend(b *testing.B) {
	for _, values := range []int{10, 100, 1000, 8000} {
		b.Run(strconv.Itoa(values), func(b *testing.B) {
			producer := newProducer(b, unstest.StartBroker(b, broker.Options{}).Options(), 0)
			batch, plant := producer.NewBatch(false), newPlant()
			producer.send(b, "first=1")
			before := producer.Condition().SentBytes
			b.ReportAllocs()
			for b.Loop() {
				plant.fill(batch, values)
				send(b, batch)
			}
			sent := float64(b.N * values)
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/sent, "ns/value")
			b.ReportMetric(float64(producer.Condition().SentBytes-before)/sent, "bytes/value")
		})
	}
}
