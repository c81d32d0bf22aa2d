package setup

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

func isMQTT(broker string) bool { return strings.Contains(broker, "://") }

func (s *setup) hasKafka() bool {
	return slices.ContainsFunc(s.Brokers, func(broker string) bool { return !isMQTT(broker) })
}

func (s *setup) checkSparkplug() error {
	switch group, node, _ := strings.Cut(s.Sparkplug, "/"); {
	case s.Sparkplug == "" && s.PrimaryHost != "":
		return errors.New("--primary-host needs --sparkplug GROUP/NODE")
	case s.Sparkplug == "":
	case group == "" || node == "":
		return errors.New("--sparkplug: write GROUP/NODE, such as cologne/edge-17")
	case !slices.ContainsFunc(s.Brokers, isMQTT):
		return errors.New("--sparkplug needs --broker mqtt://HOST:PORT")
	}
	return nil
}

// topicPrefix gives the start of the UNS topics as the first destination has it.
func (s *setup) topicPrefix(dotted string) string {
	switch group, _, _ := strings.Cut(s.Sparkplug, "/"); {
	case s.hasKafka():
		return dotted
	case group != "":
		return "spBv1.0/" + group
	}
	return strings.ReplaceAll(dotted, ".", "/")
}

func (s *setup) renderDestinations() (text string) {
	brokers, kafka, mqtt := s.Brokers, "", ""
	if len(brokers) == 0 {
		brokers = []string{"umh.example"}
	}
	kind, name, count := "mqtt", "plant", 0
	group, node, sparkplug := strings.Cut(s.Sparkplug, "/")
	if sparkplug {
		kind, name = "sparkplug", "scada"
	}
	for _, broker := range brokers {
		if !isMQTT(broker) {
			kafka += "\n    - " + yamlValue(broker)
			continue
		}
		count++
		mqtt += "  - name: " + name
		if count > 1 {
			mqtt += fmt.Sprint(count)
		}
		mqtt += "\n    broker: " + yamlValue(broker) + "\n"
		if sparkplug {
			mqtt += "    group: " + yamlValue(group) + "\n    node: " + yamlValue(node) + "\n" + s.renderPrimaryHost()
		}
		mqtt += "    # username: bridge\n    # password_file: broker.password\n    # ca_file: broker-ca.pem\n"
	}
	if kafka != "" {
		text = "uns:\n  brokers:" + kafka + `
  # tls: {ca_file: broker-ca.pem}
  # sasl: {mechanism: scram-sha-512, username: bridge, password_file: broker.password}

`
	}
	if mqtt != "" {
		text += kind + ":\n" + mqtt + "\n"
	}
	return text
}

func (s *setup) renderPrimaryHost() string {
	const why = "    # Values wait while this host is offline. Without one, the promise ends at the broker.\n"
	if s.PrimaryHost == "" {
		return why + "    # primary_host: ignition\n"
	}
	return why + "    primary_host: " + yamlValue(s.PrimaryHost) + "\n"
}
