//go:build interop

package kafka_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/internal/unstest"
	"github.com/uabridge/uabridge/uns/kafka"
)

// realKafka is Apache Kafka with logins, and a client of its administrator.
type realKafka struct {
	*kadm.Client
	addr string
}

func startRealKafka(t *testing.T) realKafka {
	login := func(mechanism, module string) string {
		return "listener.name.plaintext." + mechanism + ".sasl.jaas.config=org.apache.server.common.security." + module
	}
	server := interop.StartKafka(t,
		"listener.security.protocol.map=PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
		"inter.broker.listener.name=PLAINTEXT",
		"sasl.mechanism.inter.broker.protocol=PLAIN",
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		login("plain", `plain.PlainLoginModule required username="admin" password="secret" user_admin="secret";`),
		login("scram-sha-256", "scram.ScramLoginModule required;"),
		login("scram-sha-512", "scram.ScramLoginModule required;"))
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(server.Addr()), kgo.SASL(plain.Auth{User: "admin", Pass: "secret"}.AsMechanism()))
	must(t, err)
	t.Cleanup(admin.Close)
	return realKafka{admin, server.Addr()}
}

func (k realKafka) options(topic string) uns.Options {
	return uns.Options{Brokers: []string{k.addr}, Topic: topic, SASL: uns.SASL{Mechanism: "plain", Username: "admin", Password: "secret"}}
}

func (k realKafka) create(t *testing.T, topic string, settings map[string]*string) uns.Options {
	_, err := k.CreateTopic(t.Context(), 1, 1, settings, topic)
	must(t, err)
	o := k.options(topic)
	wait.Until(t, "the topic", func() bool {
		report, err := kafka.Inspect(t.Context(), o)
		return err == nil && report.TopicExists
	})
	return o
}

func TestRealKafka(t *testing.T) {
	server := startRealKafka(t)
	t.Run("a missing topic is created safe from compaction", server.testCreation)
	t.Run("risky settings are named", server.testWarnings)
	t.Run("only what is too large is rejected", server.testTooLarge)
	t.Run("each login works and a wrong one is named", server.testLogins)
}

func (k realKafka) testCreation(t *testing.T) {
	o := k.options(uns.DefaultTopic)
	for range 2 { // the first look must not have created it
		if report, err := kafka.Inspect(t.Context(), o); err != nil || report.TopicExists {
			t.Fatalf("%+v, %v", report, err)
		}
	}
	unstest.Publish(t, o, "a=1", "b=2", "a=3")
	unstest.WantMessages(t, unstest.ReadAll(t, o), "a=1", "b=2", "a=3")
	described, err := k.DescribeTopicConfigs(t.Context(), o.Topic)
	must(t, err)
	got := map[string]string{}
	for _, config := range described[0].Configs {
		got[config.Key] = config.MaybeValue()
	}
	if got["cleanup.policy"] != "compact,delete" || got["retention.ms"] != "604800000" || got["min.compaction.lag.ms"] != "604800000" {
		t.Errorf("the settings are %v", got)
	}
	if report, err := kafka.Inspect(t.Context(), o); err != nil || report.Partitions != 1 || len(report.Warnings) > 0 {
		t.Errorf("%+v, %v", report, err)
	}
}

func (k realKafka) testWarnings(t *testing.T) {
	o := k.create(t, "risky", map[string]*string{
		"cleanup.policy": new("compact,delete"), "retention.ms": new("3600000"), "retention.bytes": new("1000000"),
	})
	producer := newProducer(t, o, 0)
	producer.send(t, "a=1")
	warnings := producer.Condition().Warnings
	for i, setting := range []string{"min.compaction.lag.ms", "retention.ms", "retention.bytes"} {
		if len(warnings) != 3 || !strings.Contains(warnings[i], setting) {
			t.Fatalf("the warnings are %q", warnings)
		}
	}
}

func (k realKafka) testTooLarge(t *testing.T) {
	o := k.create(t, "small", map[string]*string{"max.message.bytes": new("4000")})
	fits := "c=" + unstest.Noise(2500) // two of these don't fit together
	rejected, err := newProducer(t, o, 0).try(t.Context(), "a=1", "b="+unstest.Noise(20_000), fits, fits, "b=2")
	must(t, err)
	if len(rejected) != 1 || rejected[0].Index != 1 || !strings.Contains(rejected[0].Reason, "max.message.bytes") {
		t.Errorf("rejected: %+v", rejected)
	}
	unstest.WantMessages(t, unstest.ReadAll(t, o), "a=1", fits, fits, "b=2")
}

func (k realKafka) testLogins(t *testing.T) {
	o := k.create(t, "logins", nil)
	for name, mechanism := range map[string]kadm.ScramMechanism{"scram-sha-256": kadm.ScramSha256, "scram-sha-512": kadm.ScramSha512} {
		altered, err := k.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "admin", Mechanism: mechanism, Iterations: 4096, Password: "secret"}})
		must(t, err)
		must(t, altered.Error())
		o.SASL.Mechanism = name
		wait.Until(t, "the user", func() bool {
			_, err := kafka.Inspect(t.Context(), o)
			return err == nil
		})
	}
	for _, o.SASL.Mechanism = range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		unstest.Publish(t, o, "a="+o.SASL.Mechanism)
		wrong := o
		wrong.SASL.Password = "wrong"
		rejected, err := newProducer(t, wrong, 0).try(t.Context(), "a=wrong")
		unstest.WantError(t, err, `the login as "admin" was refused`)
		if len(rejected) > 0 {
			t.Errorf("a wrong password rejected %+v", rejected)
		}
	}
	unstest.WantMessages(t, unstest.ReadAll(t, o), "a=plain", "a=scram-sha-256", "a=scram-sha-512")
	o.SASL = uns.SASL{}
	unstest.WantError(t, newProducer(t, o, 0).Ping(t.Context()), "uns.sasl")
}
