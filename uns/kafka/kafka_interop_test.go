//go:build interop

package kafka_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/internal/unstest"
	"github.com/uabridge/uabridge/uns/kafka"
)

// realKafka is Apache Kafka with logins, and a client of its administrator.
type realKafka struct {
	*kadm.Client
	process   *interop.Kafka
	addr, dir string
}

func startRealKafka(t *testing.T) realKafka {
	login := func(mechanism, module string) string {
		return "listener.name.plaintext." + mechanism + ".sasl.jaas.config=org.apache.kafka.common.security." + module
	}
	k := realKafka{dir: t.TempDir()}
	k.process = interop.StartKafka(t,
		"log.dirs="+k.dir,
		"log.initial.task.delay.ms=0", "log.retention.check.interval.ms=200", "log.cleaner.backoff.ms=200",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users=User:admin;User:ANONYMOUS",
		"listener.security.protocol.map=PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
		"inter.broker.listener.name=PLAINTEXT",
		"sasl.mechanism.inter.broker.protocol=PLAIN",
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		login("plain", `plain.PlainLoginModule required username="admin" password="secret" user_admin="secret" user_writer="secret";`),
		login("scram-sha-256", "scram.ScramLoginModule required;"),
		login("scram-sha-512", "scram.ScramLoginModule required;"))
	k.addr = k.process.Addr()
	k.Client = unstest.Admin(t, k.options(""))
	_, err := k.CreateACLs(t.Context(), kadm.NewACLs().Allow("User:writer").AllowHosts("*").Topics("*").
		ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpWrite))
	must(t, err)
	return k
}

func asWriter(o uns.Options) uns.Options {
	o.SASL.Username = "writer"
	return o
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
	k := startRealKafka(t)
	compacted := map[string]*string{"cleanup.policy": new("compact"), "segment.ms": new("100"), "min.cleanable.dirty.ratio": new("0")}
	for name, test := range map[string]func(*testing.T){
		"a missing topic is created safe":           func(t *testing.T) { checkCreation(t, k.options(uns.DefaultTopic)) },
		"heartbeats get their own topic":            func(t *testing.T) { checkHeartbeats(t, k.options("beats")) },
		"settings that can't be seen are a warning": func(t *testing.T) { checkUnchecked(t, asWriter(k.create(t, "unseen", nil))) },
		"a topic's first id makes no new topic":     func(t *testing.T) { checkFirstTopicID(t, k.create(t, "id", nil)) },
		"a group begins now under an unset clock":   func(t *testing.T) { checkUnsetClock(t, k.create(t, "unset", nil)) },
		"a consumer counts what compaction took":    func(t *testing.T) { checkCompaction(t, k.create(t, "compacted", compacted), func() {}) },
		"the command fixes a compacted topic":       k.testCommand,
		"a wrong clock expires nothing":             k.testWrongClock,
		"a recreated topic has lost everything":     k.testRecreated,
		"a power cut takes the log's end":           k.testPowerCut,
		"risky settings are named":                  k.testWarnings,
		"only what is too large is rejected":        k.testTooLarge,
		"the advice on size is enough":              k.testAdvice,
		"each login works and a wrong one is named": k.testLogins,
	} {
		t.Run(name, test)
	}
}

func (k realKafka) testCommand(t *testing.T) {
	login := filepath.Join(t.TempDir(), "login.properties")
	must(t, os.WriteFile(login, []byte("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config="+
		`org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password="secret";`), 0o600))
	o := k.create(t, "released", map[string]*string{"cleanup.policy": new("compact,delete"), "min.compaction.lag.ms": new("604800000")})
	checkUnsafe(t, o, func(command []string) { k.process.Configs(append(command[1:], "--command-config", login)...) })
}

func (k realKafka) testWrongClock(t *testing.T) {
	const week = 7 * 24 * time.Hour
	kafka.SetClock(t, -week-24*time.Hour)
	all := []uns.Options{k.options("created"), k.create(t, "existing", nil)}
	for _, o := range all {
		newBridge(t, o, nil).deliver(t, "a=1")
	}
	kafka.SetClock(t, -time.Since(time.Unix(60, 0)))
	all = append(all, k.create(t, "write-only", nil))
	newBridge(t, asWriter(all[2]), nil).deliver(t, "a=1")

	for _, topic := range []string{"control1", "control2"} { // so that the retention has made one whole pass
		control := k.create(t, topic, nil)
		old := &kgo.Record{Topic: topic, Value: []byte("1"), Timestamp: time.Now().Add(-2 * week)}
		must(t, unstest.Client(t, control).ProduceSync(t.Context(), old).FirstErr())
		wait.Until(t, "an old record to expire", func() bool { return k.oldest(t, topic) == 1 })
	}
	for _, o := range all {
		if k.oldest(t, o.Topic) != 0 {
			t.Errorf("the message on the topic %s has expired", o.Topic)
		}
	}
}

func (k realKafka) oldest(t *testing.T, topic string) int64 {
	starts, err := k.ListStartOffsets(t.Context(), topic)
	must(t, err)
	return starts[topic][0].Offset
}

func (k realKafka) testRecreated(t *testing.T) {
	o := k.options("recreated")
	checkRecreated(t, o, func() {
		_, err := k.DeleteTopic(t.Context(), o.Topic)
		must(t, err)
		wait.Until(t, "the deletion", func() bool {
			report, err := kafka.Inspect(t.Context(), o)
			return err == nil && !report.TopicExists
		})
	})
}

// toldByTheSequence leaves a bridge no other evidence: it may not read, and others write past its offset.
func toldByTheSequence(t *testing.T, all, writer uns.Options) (int64, func(*testing.T)) {
	aheadOfOurClock(t, all)
	b := newBridge(t, writer, nil)
	b.deliver(t, "a=kept")
	b.deliver(t, "a=lost")
	return 2, func(t *testing.T) {
		unstest.Publish(t, all, "other=1", "other=2")
		if resends := b.deliver(t, "a=next"); len(resends) != 1 || !resends[0].Lost {
			t.Errorf("it asks for %+v", resends)
		}
	}
}

// testPowerCut gives each case its own topic, and all of them one power cut.
func (k realKafka) testPowerCut(t *testing.T) {
	cases := maps.Clone(lossCases)
	cases["the sequence tells what nothing else does"] = toldByTheSequence
	cuts, afters := map[string]int64{}, map[string]func(*testing.T){}
	for name, test := range cases {
		o := k.create(t, fmt.Sprint("cut", len(cuts)), nil)
		cuts[o.Topic], afters[name] = test(t, o, asWriter(o))
	}
	k.process.Kill()
	for topic, from := range cuts {
		must(t, broker.CutSegment(filepath.Join(k.dir, topic+"-0", "00000000000000000000.log"), from))
	}
	k.process.Start()
	for topic, from := range cuts {
		wait.Until(t, "the shorter log", func() bool {
			ends, err := k.ListEndOffsets(t.Context(), topic)
			return err == nil && ends.Error() == nil && ends[topic][0].Offset == from
		})
	}
	for name, after := range afters {
		t.Run(name, after)
	}
}

func (k realKafka) testAdvice(t *testing.T) {
	o := k.create(t, "unpacking", map[string]*string{"max.message.bytes": new("4000"), "compression.type": new("uncompressed")})
	message := "a=" + strings.Repeat("x", 50_000)
	rejected, err := newProducer(t, o, 0).try(t.Context(), message)
	if err != nil || len(rejected) != 1 {
		t.Fatalf("rejected %v and failed with %v", rejected, err)
	}
	_, advised, _ := strings.Cut(rejected[0].Reason, "above ")
	unstest.Publish(t, k.create(t, "raised", map[string]*string{"max.message.bytes": &advised, "compression.type": new("uncompressed")}), message)
}

func (k realKafka) testWarnings(t *testing.T) {
	o := k.create(t, "risky", map[string]*string{
		"retention.ms": new("3600000"), "retention.bytes": new("1000000"),
	})
	producer := newProducer(t, o, 0)
	producer.send(t, "a=1")
	warnings := producer.Condition().Warnings
	for i, setting := range []string{"retention.ms", "retention.bytes"} {
		if len(warnings) != 2 || !strings.Contains(warnings[i], setting) {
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
