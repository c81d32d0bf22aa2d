package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config/internal/quantity"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/uns"
)

const (
	defaultListen    = "127.0.0.1:8480"
	defaultSpoolSize = 2 << 30
	minSpoolSize     = 16 << 20
	minRate          = 1000
	defaultHeartbeat = 30 * time.Second
	minHeartbeat     = 100 * time.Millisecond
)

func readConfig(root value) *Config {
	s := root.section(fileShape)
	s.together("certificate", "key")
	cfg := &Config{
		Path:        s.name,
		Location:    s.need("location", "acme.cologne.press").checked(checkLocation),
		DataDir:     s.absolute(cmp.Or(s.get("data_dir").text(), "data")),
		Certificate: s.get("certificate").readable(),
		Key:         s.get("key").readable(),
		Heartbeat:   parsed(s.get("heartbeat"), defaultHeartbeat, parseHeartbeat),
		Spool:       Spool{MaxSize: parsed(s.get("spool").section(spoolShape).get("max_size"), defaultSpoolSize, parseSpoolSize)},
		HTTP:        readHTTP(s.get("http").section(httpShape)),
	}
	s.location = cfg.Location
	sources, calls := names{}, names{}
	for _, v := range s.get("sources").list() {
		source := v.section(sourceShape)
		cfg.Sources = append(cfg.Sources, readSource(source, sources))
		checkCallers(source, cfg.Sources)
	}
	for _, v := range s.get("calls").list() {
		cfg.Calls = append(cfg.Calls, readCall(v.section(callShape), calls))
	}
	readDestinations(s, cfg)
	if len(cfg.Sources)+len(cfg.Calls) == 0 && !s.excuses("sources", "calls") {
		s.failAt(s.get("sources").Line, "the file needs sources or calls. `uabridge init ENDPOINT` writes one with a source")
	}
	return cfg
}

func checkLocation(location string) error {
	if rest, ok := strings.CutPrefix(location, uns.Prefix); ok {
		return fmt.Errorf("the bridge puts %s before every topic itself: write %s", uns.Prefix, rest)
	}
	return uns.CheckLocation(location)
}

func parseSpoolSize(text string) (int64, error) {
	size, err := quantity.Size(text)
	if err == nil && size < minSpoolSize {
		err = fmt.Errorf("%s is %d bytes, and the least is 16MiB", text, size)
	}
	return size, err
}

func parseHeartbeat(text string) (time.Duration, error) {
	every, err := quantity.Duration(text)
	if err == nil && every < minHeartbeat {
		err = fmt.Errorf("%s is too short: the least is %s, and heartbeats can't be switched off", text, minHeartbeat)
	}
	return every, err
}

func readUNS(s section) UNS {
	u := UNS{
		Topic:   cmp.Or(s.get("topic").checked(checkKafkaTopic), uns.DefaultTopic),
		TLS:     readBrokerTLS(s.get("tls")),
		MaxRate: parsed(s.get("max_rate"), 0, parseMaxRate),
	}
	for _, v := range s.need("brokers", "[umh.example:9092]").list() {
		u.Brokers = append(u.Brokers, parsed(v, nil, parseBrokers)...)
	}
	if v := s.get("sasl"); v.given() {
		sasl := v.section(saslShape)
		u.SASL.Mechanism = sasl.need("mechanism", "scram-sha-512").oneOf("plain", "scram-sha-256", "scram-sha-512")
		sasl.need("username", "bridge")
		u.SASL.Username, u.SASL.Password = sasl.login("password or password_file")
	}
	return u
}

func readBrokerTLS(v value) *tls.Config {
	if v.Kind == tree.Map || v.Kind == tree.List {
		return v.section(unsTLSShape).tls()
	}
	switch v.oneOf("true", "false", "yes", "no", "on", "off") {
	case "true", "yes", "on":
		return &tls.Config{MinVersion: tls.VersionTLS12}
	}
	return nil
}

var kafkaTopic = regexp.MustCompile(`^[\w.-]+$`)

func checkKafkaTopic(topic string) error {
	if !kafkaTopic.MatchString(topic) || len(topic) > 249 || topic == "." || topic == ".." {
		return fmt.Errorf("%q can't be a Kafka topic: use up to 249 of a-z, A-Z, 0-9, dot, _ and -", topic)
	}
	return nil
}

func parseMaxRate(text string) (int64, error) {
	if text == "0" || strings.EqualFold(text, "none") {
		return 0, nil
	}
	rate, err := quantity.Rate(text)
	if err == nil && rate < minRate {
		err = fmt.Errorf("%s is %d bytes a second, and the least is 1kB/s", text, rate)
	}
	return rate, err
}

// parseBrokers splits at commas, as Kafka's own tools do, so that one variable can hold them all.
func parseBrokers(text string) ([]string, error) {
	if strings.HasPrefix(text, "mqtt") && strings.Contains(text, "://") {
		return nil, errors.New("uns is for Kafka: an MQTT broker goes under mqtt or sparkplug")
	}
	if strings.ContainsAny(text, "/@") {
		return nil, errors.New("write only HOST:PORT. Encryption and login go under uns.tls and uns.sasl")
	}
	var brokers []string
	for broker := range strings.SplitSeq(text, ",") {
		if broker = strings.TrimSpace(broker); !strings.Contains(broker, ":") {
			broker += ":9092"
		}
		if host, port, ok := splitAddress(broker); !ok || host == "" || port == 0 {
			return nil, fmt.Errorf("%q is not HOST:PORT, such as umh.example:9092", text)
		}
		brokers = append(brokers, broker)
	}
	return brokers, nil
}

func splitAddress(address string) (host string, port uint64, ok bool) {
	host, digits, err := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(digits, 10, 16)
	return host, port, err == nil && portErr == nil && !strings.ContainsAny(host, " \t/@;")
}

func readHTTP(s section) HTTP {
	h := HTTP{Listen: parsed(s.get("listen"), defaultListen, parseListen), Password: s.get("password_file").secretFile()}
	host, _, _ := splitAddress(h.Listen)
	if !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() && !s.get("password_file").given() {
		s.get("listen").fail("other machines can reach %s, so it needs http.password_file. Or listen on %s", h.Listen, defaultListen)
	}
	if v := s.get("tls"); v.given() {
		pair := v.section(webTLSShape)
		pair.need("certificate", "status.pem")
		h.TLS = pair.tls()
	}
	return h
}

func parseListen(address string) (string, error) {
	if strings.Trim(address, "0123456789") == "" {
		address = "127.0.0.1:" + address
	}
	if _, _, ok := splitAddress(address); !ok {
		return "", fmt.Errorf("write ADDRESS:PORT, such as %s", defaultListen)
	}
	return address, nil
}
