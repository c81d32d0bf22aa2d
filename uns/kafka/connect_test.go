package kafka_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/internal/unstest"
	"github.com/uabridge/uabridge/uns/kafka"
)

// deaf returns an address of the test's own at which nothing answers.
func deaf(t *testing.T) string {
	t.Helper()
	server := unstest.StartBroker(t, broker.Options{})
	server.Silence()
	return server.Addr()
}

// wantRefusal checks that Send and Inspect both name a cause, and give no password away.
func wantRefusal(t *testing.T, o uns.Options, words string) {
	t.Helper()
	rejected, err := newProducer(t, o, 0).try(t.Context(), "a=1")
	unstest.WantError(t, err, words)
	if len(rejected) > 0 || strings.Contains(err.Error(), "secret") {
		t.Errorf("rejected %v and failed with %v", rejected, err)
	}
	_, err = kafka.Inspect(t.Context(), o)
	unstest.WantError(t, err, words)
}

func TestAnOnlyBrokerIsDialledWhereItWasFound(t *testing.T) {
	t.Parallel()
	o := unstest.StartBroker(t, broker.Options{Advertise: deaf(t)}).Options()
	o.Brokers = append([]string{deaf(t)}, o.Brokers...)
	unstest.Publish(t, o, "a=1")
	unstest.WantMessages(t, unstest.ReadAll(t, o), "a=1")
}

func TestAClosedPortIsNamed(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	wantRefusal(t, uns.Options{Brokers: []string{listener.Addr().String()}}, "can't be reached")
	wantRefusal(t, uns.Options{}, "no broker")
}

func TestAnotherServicesPortIsNamed(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.WriteString(conn, "ERRF") // how an OPC UA server's refusal starts
				_, _ = io.Copy(io.Discard, conn)
			}()
		}
	}()
	wantRefusal(t, uns.Options{Brokers: []string{listener.Addr().String()}}, "check the port in uns.brokers")
}

func TestEachLoginWorksAndAWrongOneIsNamed(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		login := uns.SASL{Mechanism: mechanism, Username: "bridge", Password: "secret"}
		o := unstest.StartBroker(t, broker.Options{Users: []broker.User{{SASL: login}}}).Options()
		wantRefusal(t, o, "uns.sasl")
		o.SASL = login
		unstest.Publish(t, o, "a=1")
		unstest.WantMessages(t, unstest.ReadAll(t, o), "a=1")
		o.SASL.Password = "secret2"
		wantRefusal(t, o, "password")
		o.SASL.Mechanism = "kerberos"
		wantRefusal(t, o, "scram-sha-512")
	}
}

func TestTLSWorksAndEachMistakeIsNamed(t *testing.T) {
	t.Parallel()
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	defer lender.Close()
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	with := func(o uns.Options, config *tls.Config) uns.Options {
		o.TLS = config
		return o
	}
	server := &tls.Config{Certificates: lender.TLS.Certificates}
	o := unstest.StartBroker(t, broker.Options{TLS: server}).Options()
	unstest.Publish(t, with(o, &tls.Config{RootCAs: roots}), "a=1")
	unstest.WantMessages(t, unstest.ReadAll(t, with(o, &tls.Config{RootCAs: roots})), "a=1")
	wantRefusal(t, o, "uns.tls")
	wantRefusal(t, with(o, &tls.Config{RootCAs: x509.NewCertPool()}), "isn't trusted")
	wantRefusal(t, with(o, &tls.Config{RootCAs: roots, ServerName: "other.test"}), "another name")

	mutual := &tls.Config{Certificates: lender.TLS.Certificates, ClientAuth: tls.RequireAnyClientCert}
	o = unstest.StartBroker(t, broker.Options{TLS: mutual}).Options()
	wantRefusal(t, with(o, &tls.Config{RootCAs: roots}), "uns.tls")
	unstest.Publish(t, with(o, &tls.Config{RootCAs: roots, Certificates: lender.TLS.Certificates}), "a=1")
}

func TestWriteIsTheOnlyPermissionThatSendingNeeds(t *testing.T) {
	t.Parallel()
	writer, reader := user("writer", "Write"), user("reader", "Read")
	server := unstest.StartBroker(t, broker.Options{Users: []broker.User{writer, reader}})
	o := server.Options()
	o.SASL = writer.SASL
	wantRefusal(t, o, "have it created")

	must(t, server.CreateTopic(1, nil))
	unstest.Publish(t, o, "a=1")
	report, err := kafka.Inspect(t.Context(), o)
	if err != nil || report.MayRead || len(report.Warnings) != 1 || !strings.Contains(report.Warnings[0], "DescribeConfigs") {
		t.Errorf("Inspect gave %+v and %v", report, err)
	}

	o.SASL = reader.SASL
	wantRefusal(t, o, "Write granted")
	unstest.WantMessages(t, unstest.ReadAll(t, o), "a=1")
}

// checkCreation needs a Kafka topic that doesn't exist.
func checkCreation(t *testing.T, o uns.Options) {
	t.Helper()
	for range 2 {
		if report, err := kafka.Inspect(t.Context(), o); err != nil || report.TopicExists {
			t.Fatalf("before the first Send, Inspect gave %+v and %v", report, err)
		}
	}
	unstest.Publish(t, o, "a=1")
	report, err := kafka.Inspect(t.Context(), o)
	if err != nil || !report.TopicExists || report.Partitions != 1 || !report.MayRead || len(report.Warnings) > 0 {
		t.Errorf("Inspect gave %+v and %v", report, err)
	}
	settings := topicSettings(t, o)
	if settings["cleanup.policy"] != "delete" || settings["retention.ms"] != "604800000" ||
		settings["message.timestamp.type"] != "LogAppendTime" || settings["flush.messages"] != "1" {
		t.Errorf("the topic was created with %v", settings)
	}
}

func TestAMissingTopicIsCreatedSafeFromCompaction(t *testing.T) {
	t.Parallel()
	checkCreation(t, unstest.StartBroker(t, broker.Options{}).Options())
}

func TestARiskySettingIsNamed(t *testing.T) {
	t.Parallel()
	for warning, settings := range map[string]map[string]string{
		"raise retention.ms":    {"retention.ms": "3600000"},
		"raise retention.bytes": {"retention.bytes": "1000000"},
	} {
		producer := newProducer(t, unstest.StartBroker(t, broker.Options{Partitions: 1, Settings: settings}).Options(), 0)
		must(t, producer.Ping(t.Context()))
		if got := producer.Condition().Warnings; len(got) != 1 || !strings.Contains(got[0], warning) {
			t.Errorf("%v gives the warnings %q", settings, got)
		}
	}
}

func topicSettings(t *testing.T, o uns.Options) map[string]string {
	t.Helper()
	described, err := unstest.Admin(t, o).DescribeTopicConfigs(t.Context(), o.Topic)
	must(t, err)
	settings := map[string]string{}
	for _, config := range described[0].Configs {
		settings[config.Key] = config.MaybeValue()
	}
	return settings
}
