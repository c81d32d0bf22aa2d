package mqttlink

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/uabridge/uabridge/uns/internal/wire"
)

var (
	errOldBroker = errors.New("it speaks only MQTT 3.1.1, which acknowledges even what it drops: upgrade it, or switch on MQTT 5")
	errNoQoS     = errors.New("it takes only QoS 0, so it confirms nothing: allow QoS 1")
	errProtocol  = errors.New("its answer isn't MQTT 5: check the port, and whether it needs mqtts://")
)

// Reason codes of MQTT 5, section 2.4.
const (
	firstFailure      = 0x80
	codeBadLogin      = 0x86
	codeNotAuthorized = 0x87
	codeBadTopic      = 0x90
	codeTooLarge      = 0x95
	codeBadPayload    = 0x99
)

var reasons = map[byte]string{
	0x80:              "it gives no reason: see its log",
	0x81:              "it finds a packet malformed: see its log",
	0x82:              "it finds a protocol error: see its log",
	0x83:              "for a reason of its own: see its log",
	0x85:              "the client id isn't valid there: set client_id",
	codeBadLogin:      "check username and password_file",
	codeNotAuthorized: "not authorized: have this user allowed that in the broker's access list",
	0x88:              "it is unavailable",
	0x89:              "it is busy",
	0x8A:              "this client is banned there",
	0x8B:              "it is shutting down",
	0x8D:              "it heard nothing for too long: check the network",
	0x8E:              "another client took over the client id: stop that one, or set client_id",
	0x8F:              "the filter isn't valid there",
	codeBadTopic:      "the topic isn't valid there",
	codeTooLarge:      "too large: raise the broker's limit",
	0x96:              "the rate is too high: raise the broker's limit, or set max_rate",
	0x97:              "a quota is used up: raise it at the broker",
	0x98:              "an administrator ended it",
	codeBadPayload:    "the payload isn't valid there",
	0x9C:              "it asks for another server to be used: change broker",
	0x9D:              "it has moved: change broker",
	0x9F:              "it gets too many connections",
}

const (
	ofLogin      = "the login"
	ofConnection = "to go on"
)

// A Refusal is a reason code that isn't a success.
type Refusal struct {
	Of    string // what was refused
	Index int    // among the Packets
	Code  byte
	Text  string // the broker's own words
}

// Final reports whether the fault lies in the message itself, so that another try can't help.
func (r *Refusal) Final() bool {
	return r.Code == codeBadTopic || r.Code == codeTooLarge || r.Code == codeBadPayload
}

func (r *Refusal) Error() string {
	reason := cmp.Or(reasons[r.Code], "see its log")
	if r.Of == ofLogin && r.Code == codeNotAuthorized { // Mosquitto's answer to a wrong password
		reason = reasons[codeBadLogin]
	}
	if r.Text != "" {
		return fmt.Sprintf("it refused %s: %s (code %#x, %q)", r.Of, reason, r.Code, r.Text)
	}
	return fmt.Sprintf("it refused %s: %s (code %#x)", r.Of, reason, r.Code)
}

// Explain names the broker in front of an error, and adds the cause and the fix to one from the network.
func (l *Link) Explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if advice := l.advice(err); advice != "" {
		return fmt.Errorf("broker %s: %s (%w)", l.Address, advice, err)
	}
	return fmt.Errorf("broker %s: %w", l.Address, err)
}

func (l *Link) advice(err error) string {
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.As(err, new(*net.DNSError)):
		return "its name can't be resolved: check broker, and DNS"
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return "its certificate isn't trusted: name the CA that signed it in ca_file"
	case errors.As(err, new(x509.HostnameError)):
		return "its certificate is for another name: use that name in broker"
	case errors.As(err, new(x509.CertificateInvalidError)):
		return "its certificate isn't valid: check its dates and this computer's clock"
	case errors.As(err, new(tls.RecordHeaderError)):
		return "this port doesn't speak TLS: write mqtt://, or use the broker's TLS port"
	case errors.Is(err, wire.ErrSilent):
		return "it is silent: check the network, firewalls and the broker's load"
	case network == nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		return ""
	case network != nil && network.Op == "remote error":
		return "it refused the TLS connection: check certificate and key"
	case network != nil && network.Op == "dial":
		return "it can't be reached: check that it runs, and the address and port"
	case l.worked.Load():
		return "the connection broke: check that it runs, and the network"
	case l.TLS != nil:
		return "it closed the connection: check that this port speaks MQTT 5 over TLS, and whether it wants a certificate"
	}
	return "it closed the connection: check that this port speaks MQTT 5, and whether it needs mqtts://"
}
