package uns

import (
	"cmp"
	"crypto/tls"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// DefaultTopic is the Kafka topic that the United Manufacturing Hub uses.
const DefaultTopic = "umh.messages"

// Options say where the UNS is.
type Options struct {
	Brokers []string    // host:port; one is enough to find the rest
	Topic   string      // the Kafka topic; DefaultTopic if empty
	TLS     *tls.Config // nil for no encryption
	SASL    SASL
	Log     zerolog.Logger // the zero value logs nothing
}

// SASL is a login at the broker: a Username, a Password, and a Mechanism, which is "plain",
// "scram-sha-256" or "scram-sha-512", or "" for no login.
type SASL = cluster.SASL

func (o Options) topic() string { return cmp.Or(o.Topic, DefaultTopic) }

func (o Options) cluster() cluster.Options {
	o.Topic = o.topic()
	return cluster.Options(o)
}

func (o Options) explain(err error) error { return o.cluster().Explain(err) }
