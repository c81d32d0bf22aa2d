package config

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/mqtt"
)

// The kinds of destinations, which are also their keys. The one of the kind KindUNS has that as its name.
const (
	KindUNS       = "uns"
	KindMQTT      = "mqtt"
	KindSparkplug = "sparkplug"
)

var (
	brokerKeys = []string{
		"name", "broker", "username", "password", "password_file", "ca_file", "certificate", "key", "server_name",
		"client_id", "include", "exclude", "max_rate",
	}
	mqttShape      = form{"an mqtt destination", brokerKeys}
	sparkplugShape = form{"a sparkplug destination", append([]string{"group", "node", "primary_host"}, brokerKeys...)}
)

// maxDestinations is well above real use. Each takes a connection, and a place in every commit.
const maxDestinations = 32

// Destination is a broker that gets the values.
type Destination struct {
	At         Position
	Kind, Name string
	UNS        UNS // of that kind

	// Of the other kinds.
	Broker           mqtt.Options // all but Log; its ClientID may be empty
	Include, Exclude []uns.Pattern

	Group, Node, PrimaryHost string // of Sparkplug
}

// Destinations returns uns, then those under mqtt, then those under sparkplug. There is at least one.
// The first is the one that records wait for, and that the status means where it names none.
func (c *Config) Destinations() []Destination {
	if len(c.UNS.Brokers) == 0 {
		return c.Brokers
	}
	return append([]Destination{{Kind: KindUNS, Name: KindUNS, UNS: c.UNS}}, c.Brokers...)
}

// Destination returns the one of that name, or the first for "".
func (c *Config) Destination(name string) (Destination, error) {
	var names []string
	for _, d := range c.Destinations() {
		if name == "" || d.Name == name {
			return d, nil
		}
		names = append(names, d.Name)
	}
	return Destination{}, fmt.Errorf("%s has no destination %q, only %s", c.Path, name, strings.Join(names, ", "))
}

// Reader names the destination's place in the spool.
func (d Destination) Reader() string {
	if d.Kind == KindUNS {
		return KindUNS
	}
	return d.Kind + ":" + d.Name
}

// Where returns the destination's brokers, and the topic or the MQTT filter that has its messages.
func (d Destination) Where() (brokers []string, topic string) {
	scheme := "mqtt://"
	if d.Broker.TLS != nil {
		scheme = "mqtts://"
	}
	switch d.Kind {
	case KindUNS:
		return d.UNS.Brokers, d.UNS.Topic
	case KindMQTT:
		return []string{scheme + d.Broker.Address}, mqtt.Everything
	}
	return []string{scheme + d.Broker.Address}, "spBv1.0/" + d.Group + "/+/" + d.Node + "/#"
}

// Filters reports whether the destination gets only some tags.
func (d Destination) Filters() bool { return len(d.Include)+len(d.Exclude) > 0 }

// Selects reports whether the destination gets the tag with that UNS topic. Exclude wins over Include.
func (d Destination) Selects(topic string) bool {
	matches := func(p uns.Pattern) bool { return p.Match(topic) }
	return (len(d.Include) == 0 || slices.ContainsFunc(d.Include, matches)) && !slices.ContainsFunc(d.Exclude, matches)
}

// Same reports whether a connection that was made for one serves the other.
func (d Destination) Same(other Destination) bool {
	if !sameTLS(d.UNS.TLS, other.UNS.TLS) || !sameTLS(d.Broker.TLS, other.Broker.TLS) {
		return false
	}
	d.At, d.UNS.TLS, d.Broker.TLS = other.At, other.UNS.TLS, other.Broker.TLS
	return reflect.DeepEqual(d, other)
}

func sameTLS(a, b *tls.Config) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.ServerName == b.ServerName && a.RootCAs.Equal(b.RootCAs) &&
		slices.EqualFunc(a.Certificates, b.Certificates, func(a, b tls.Certificate) bool {
			return slices.EqualFunc(a.Certificate, b.Certificate, bytes.Equal)
		})
}

// readDestinations comes after the sources and calls, since those decide which are needed.
func readDestinations(s section, cfg *Config) {
	if v := s.get(KindUNS); v.given() {
		cfg.UNS = readUNS(v.section(unsShape))
	}
	taken, identities := names{}, names{}
	for _, kind := range []string{KindMQTT, KindSparkplug} {
		for _, v := range s.get(kind).list() {
			if len(cfg.Brokers) == maxDestinations {
				v.fail("a bridge has %d destinations at most", maxDestinations)
				return
			}
			d := readBroker(v, kind)
			taken.claim(strings.ToLower(d.Name), v, "destination")
			if d.Kind == KindSparkplug && d.Node != "" {
				identities.claim(d.Group+"/"+d.Node+" on "+d.Broker.Address, v, "edge node")
			}
			if d.Broker.ClientID != "" {
				identities.claim(d.Broker.ClientID+" on "+d.Broker.Address, v, "client")
			}
			cfg.Brokers = append(cfg.Brokers, d)
		}
	}
	if s.get(KindUNS).given() || s.excuses(KindUNS, KindMQTT, KindSparkplug) {
		return
	}
	if len(cfg.Brokers) == 0 {
		s.failAt(s.get(KindUNS).Line, "the file needs uns, as in `uns: {brokers: [umh.example:9092]}`, or a broker under mqtt or sparkplug")
		return
	}
	checkWithoutUNS(s.file, cfg)
}

// checkWithoutUNS names the first entry of each kind that needs Kafka.
func checkWithoutUNS(f *file, cfg *Config) {
	const needsUNS = "%s need uns: the bridge reads their messages from Kafka. Add `uns: {brokers: [umh.example:9092]}`"
	if len(cfg.Calls) > 0 {
		f.failAt(cfg.Calls[0].At.Line, fmt.Sprintf(needsUNS, "calls"))
	}
	for _, source := range cfg.Sources {
		if len(source.Requests) > 0 {
			f.failAt(source.Requests[0].At.Line, fmt.Sprintf(needsUNS, "requests"))
		}
		if len(source.Writes) > 0 {
			f.failAt(source.Writes[0].At.Line, fmt.Sprintf(needsUNS, "writes"))
		}
		if len(source.Records) > 0 && cfg.Brokers[0].Kind != KindMQTT {
			f.failAt(source.Records[0].At.Line, "records need uns or mqtt: Sparkplug has no place for them")
		}
	}
}

func readBroker(v value, kind string) Destination {
	shape := mqttShape
	if kind == KindSparkplug {
		shape = sparkplugShape
	}
	s := v.section(shape)
	d := Destination{At: s.at(), Kind: kind, Name: s.need("name", "plant").checked(checkDestinationName)}
	d.Broker = parsed(s.need("broker", "mqtt://broker.example:1883"), mqtt.Options{}, ParseBroker)
	d.Broker.ClientID, d.Broker.MaxRate = s.get("client_id").checked(checkMQTTText), parsed(s.get("max_rate"), 0, parseMaxRate)
	// Some brokers take a name alone, beside a certificate.
	if d.Broker.Username = s.get("username").text(); s.get("password").given() || s.get("password_file").given() || !s.get("certificate").given() {
		d.Broker.Username, d.Broker.Password = s.login("password_file")
	}
	if d.Broker.TLS != nil {
		d.Broker.TLS = s.tls()
	}
	for _, key := range []string{"ca_file", "certificate", "key", "server_name"} {
		if s.get(key).given() && d.Broker.TLS == nil && d.Broker.Address != "" {
			s.get(key).fail("this is for TLS, which mqtt:// doesn't use: write mqtts:// in broker")
		}
	}
	d.Include, d.Exclude = readPatterns(s.get("include")), readPatterns(s.get("exclude"))
	if kind == KindSparkplug {
		d.Group, d.Node = s.need("group", "cologne").checked(checkSparkplugID), s.need("node", "edge-17").checked(checkSparkplugID)
		if d.PrimaryHost = s.get("primary_host").checked(checkSparkplugID); d.Group == "STATE" {
			s.get("group").fail("Sparkplug keeps STATE for its hosts: choose another")
		}
	}
	return d
}

func checkDestinationName(name string) error {
	if strings.EqualFold(name, KindUNS) {
		return errors.New("uns is the name of the Kafka destination: choose another")
	}
	return checkLevel(name)
}

// ParseBroker reads mqtt://HOST:PORT or mqtts://HOST:PORT. Its errors don't repeat the text, which may hold a password.
func ParseBroker(text string) (o mqtt.Options, err error) {
	address, err := url.Parse(text)
	if strings.Contains(text, "@") {
		return o, errors.New("write only mqtt://HOST:PORT. The login goes under username and password_file")
	}
	const form = "write mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS"
	if err != nil || address.Hostname() == "" || strings.Trim(address.Path, "/")+address.RawQuery+address.Fragment != "" {
		return o, errors.New(form)
	}
	port := "1883"
	switch address.Scheme {
	case "mqtt", "tcp": // the second of each as Paho and Ignition write it
	case "mqtts", "ssl", "tls":
		port, o.TLS = "8883", &tls.Config{MinVersion: tls.VersionTLS12}
	case "ws", "wss":
		return o, errors.New("the bridge doesn't use WebSockets: " + form)
	default:
		return o, errors.New(form)
	}
	o.Address = net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), port))
	if _, port, ok := splitAddress(o.Address); !ok || port == 0 {
		return mqtt.Options{}, errors.New(form)
	}
	return o, nil
}

func readPatterns(v value) (patterns []uns.Pattern) {
	for _, item := range v.list() {
		patterns = append(patterns, parsed(item, uns.Pattern{}, parseFilter))
	}
	return patterns
}

// parseFilter reads a pattern as tail does: one that isn't a whole topic is matched against the end.
func parseFilter(text string) (uns.Pattern, error) {
	if strings.ContainsAny(text, "/#+") {
		return uns.Pattern{}, fmt.Errorf("write the UNS topic with dots, * and **, as in %s", strings.NewReplacer("/", ".", "#", "**", "+", "*").Replace(text))
	}
	pattern, err := uns.ParsePattern(text)
	if err != nil || strings.HasPrefix(text, uns.Prefix) || strings.HasPrefix(text, "**") {
		return pattern, err
	}
	return uns.ParsePattern("**." + text)
}

func checkMQTTText(text string) error {
	if len(text) > 255 || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return errors.New("write up to 255 printable characters")
	}
	return nil
}

func checkSparkplugID(id string) error {
	if strings.ContainsAny(id, "/+#") {
		return fmt.Errorf("%q contains /, + or #, which Sparkplug forbids", id)
	}
	return checkMQTTText(id)
}
