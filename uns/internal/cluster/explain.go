package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/uabridge/uabridge/uns/internal/wire"
)

// Explain puts the cause and the fix in front of an error from the broker or the network.
func (o Options) Explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	advice := o.refusalAdvice(err)
	if advice == "" {
		advice = o.networkAdvice(err)
	}
	brokers := strings.Join(o.Brokers, ", ")
	if advice == "" {
		return fmt.Errorf("broker %s: %w", brokers, err)
	}
	return fmt.Errorf("broker %s: %s (%w)", brokers, advice, err)
}

func (o Options) refusalAdvice(err error) string {
	refusal, _ := errors.AsType[*kerr.Error](err)
	switch topic := o.Topic; refusal {
	case kerr.SaslAuthenticationFailed:
		return fmt.Sprintf("the login as %q was refused: check the username, password and mechanism in uns.sasl",
			o.SASL.Username)
	case kerr.UnsupportedSaslMechanism:
		return fmt.Sprintf("the login mechanism %s isn't offered: choose another in uns.sasl", o.SASL.Mechanism)
	case kerr.IllegalSaslState:
		return "this port takes no login: remove uns.sasl, or use the broker's SASL port"
	case kerr.TopicAuthorizationFailed:
		return fmt.Sprintf("the topic %s is forbidden to this user: have Write granted on it to send, "+
			"and Read to receive", topic)
	case kerr.GroupAuthorizationFailed:
		return "the consumer group is forbidden to this user: have Read granted on it"
	case kerr.ClusterAuthorizationFailed:
		return fmt.Sprintf("this user may not write: have Write granted on the topic %s, "+
			"and before Kafka 2.8 also IdempotentWrite on the cluster", topic)
	case kerr.UnknownTopicOrPartition, kerr.UnknownTopicID:
		return fmt.Sprintf("the topic %s doesn't exist: check uns.topic; a bridge creates it when it first sends", topic)
	case kerr.InvalidTopicException:
		return fmt.Sprintf("%q can't be a Kafka topic: use only a-z, A-Z, 0-9, dot, _ and - in uns.topic", topic)
	case kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend:
		return "too few replicas are in sync to store safely: start the missing brokers, " +
			"or check the topic's min.insync.replicas"
	case kerr.LeaderNotAvailable, kerr.NotLeaderForPartition, kerr.KafkaStorageError:
		return "a partition has no working leader: check that all brokers run and have disk space"
	case kerr.InvalidTimestamp:
		return "this computer's clock is too far from the broker's: set the one that is wrong"
	case kerr.FencedInstanceID:
		return "another consumer runs under the same group and instance name: stop or rename one"
	}
	return ""
}

func (o Options) networkAdvice(err error) string {
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case is[*net.DNSError](err):
		return "a broker's name can't be resolved: check uns.brokers, DNS, and the names that the brokers advertise"
	case is[x509.UnknownAuthorityError](err):
		return "its certificate isn't trusted: name the CA that signed it in uns.tls"
	case is[x509.HostnameError](err):
		return "its certificate is for another name: use that name in uns.brokers"
	case is[x509.CertificateInvalidError](err):
		return "its certificate isn't valid: check its dates and this computer's clock"
	case is[tls.RecordHeaderError](err):
		return "this port doesn't speak TLS: remove uns.tls, or use the broker's TLS port"
	case strings.Contains(err.Error(), "invalid large response size"): // franz-go exports no error for it
		return "the answer isn't Kafka's: check the port in uns.brokers, and whether it needs uns.tls"
	case network != nil && network.Op == "remote error":
		return "it refused the TLS connection: check the client certificate in uns.tls"
	case errors.Is(err, wire.ErrSilent), errors.Is(err, os.ErrDeadlineExceeded):
		return "it is silent: check the network, firewalls and the broker's load"
	case IsDialError(err):
		return "it can't be reached: check that it runs, and the address and port in uns.brokers"
	case IsHangUp(err) && o.SASL.Mechanism != "":
		return "it closed the connection: check that it runs, the username and password in uns.sasl, and uns.tls"
	case IsHangUp(err):
		return "it closed the connection: check that it runs, and that uns.tls and uns.sasl are what this port expects"
	}
	return ""
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// IsDialError reports whether no connection came about.
func IsDialError(err error) bool {
	network, ok := errors.AsType[*net.OpError](err)
	return ok && network.Op == "dial"
}

// IsHangUp reports whether an established connection ended.
func IsHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || is[*net.OpError](err) && !IsDialError(err)
}

// Refusal turns a response's error code and the broker's own words into an error, or nil.
func Refusal(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err == nil || message == nil || *message == "" {
		return err
	}
	return fmt.Errorf("%w %q", err, *message)
}
