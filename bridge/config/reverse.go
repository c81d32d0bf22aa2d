package config

import (
	"errors"
	"fmt"
	"net"
	"strings"
)

// readAddress reads where a source's server is, or where it calls.
func readAddress(s section, source *Source) {
	s.either("endpoint", "listen")
	s.requires("server_uri", "listen")
	if !s.get("listen").given() && !s.excuses("listen") {
		source.Endpoint = parsed(s.need("endpoint", "opc.tcp://plc1.example:4840"), "", parseEndpoint)
		return
	}
	source.Listen = parsed(s.get("listen"), "", parseCallAddress)
	source.ServerURI = s.need("server_uri", "urn:plc1:server").text()
	source.Endpoint = fmt.Sprintf("%s calling %s", source.ServerURI, source.Listen)
}

// parseCallAddress gives all of the machine's addresses one spelling, since sources share a port by it.
func parseCallAddress(text string) (string, error) {
	text = strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(text), "opc.tcp://"), "/")
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, ok := splitAddress(text)
	if !ok || port == 0 {
		return "", errors.New("write the port that the server calls, such as 4843, or ADDRESS:PORT for only one of this machine's addresses")
	}
	if net.ParseIP(host).IsUnspecified() {
		host = ""
	}
	return net.JoinHostPort(host, fmt.Sprint(port)), nil
}

// checkCallers wants the last source's calls to be told apart from those of the earlier ones.
func checkCallers(s section, sources []Source) {
	last := sources[len(sources)-1]
	host, port, _ := splitAddress(last.Listen)
	for _, other := range sources[:len(sources)-1] {
		switch otherHost, otherPort, _ := splitAddress(other.Listen); {
		case port == 0 || port != otherPort:
		case host == otherHost && last.ServerURI == other.ServerURI:
			s.get("server_uri").fail("the source %s already takes this server's calls on that port: "+
				"give one of them another port, or each server its own application URI", other.Name)
		case (host == "") != (otherHost == ""):
			s.get("listen").fail("the source %s listens on %s: to share the port, write the same", other.Name, other.Listen)
		}
	}
}
