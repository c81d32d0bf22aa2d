package config

import (
	"strings"
	"testing"

	"github.com/uabridge/uabridge/opcua"
)

func parseSources(sources ...string) (*Config, error) {
	text := "location: acme\nuns: {brokers: [umh]}\nsources:\n"
	for i, keys := range sources {
		text += "  - {name: " + string(rune('a'+i)) + ", " + keys + ", tags: [i=2258, {node: i=2259, poll: No}]}\n"
	}
	return Parse("/plant/u.yaml", []byte(text))
}

func TestAPortHasOneSpellingAndATagItsSourcesPolling(t *testing.T) {
	for _, listen := range []string{"4843", "':4843'", "0.0.0.0:4843", "'[::]:4843'", "opc.tcp://0.0.0.0:4843/"} {
		cfg, err := parseSources("listen: 4843, server_uri: urn:a", "listen: "+listen+", server_uri: urn:b, poll: TRUE")
		if err != nil {
			t.Fatal(err)
		}
		s := cfg.Sources[1]
		if o := s.Options(); o.Listen != ":4843" || o.ServerURI != "urn:b" || s.Tags[0].Poll != opcua.PollAlways || s.Tags[1].Poll != opcua.PollNever {
			t.Errorf("%s gives %+v", listen, s)
		}
	}
}

func TestMistakesAboutCallsAndPollingAreNamed(t *testing.T) {
	for keys, want := range map[string]string{
		"listen: 4844":                             "needs server_uri",
		"endpoint: plc, server_uri: urn:b":         "needs listen",
		"endpoint: plc, listen: 1, server_uri: b":  "either endpoint or listen",
		"listen: plc, server_uri: urn:b":           "write the port",
		"listen: 4843, server_uri: urn:a":          "the source a already takes",
		"listen: 10.0.0.1:4843, server_uri: urn:b": "write the same",
		"endpoint: plc, poll: 5s":                  "goes under `interval`",
	} {
		if _, err := parseSources("listen: 4843, server_uri: urn:a", keys); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", keys, err)
		}
	}
}
