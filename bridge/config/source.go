package config

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config/internal/quantity"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/uns"
)

// DefaultInterval is how often a server is asked to sample where the file doesn't say.
const DefaultInterval = 100 * time.Millisecond

const (
	defaultHold     = 2 * time.Minute
	defaultBackfill = 24 * time.Hour
	// maxDelay keeps the time until a silent link is noticed, three delays, well within the hold.
	maxDelay    = 10 * time.Second
	exampleNode = "ns=3;s=Name"
)

var policies = []string{"none", "Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss", "Basic256", "Basic128Rsa15"}

func readSource(s section, taken names) Source {
	source := Source{
		At:         s.at(),
		Name:       s.need("name", "line1").checked(checkLevel),
		Interval:   s.get("interval").duration(DefaultInterval),
		Hold:       s.get("hold").span(defaultHold),
		Delay:      parsed(s.get("delay"), 0, parseDelay),
		Backfill:   s.get("backfill").duration(defaultBackfill),
		ServerTime: s.get("timestamp").oneOf("source", "server") == "server",

		Poll:            s.get("poll").polling(opcua.PollIfNeeded),
		IntervalWritten: s.get("interval").given(),
		ReadableNames:   s.get("names").oneOf("escaped", "readable") == "readable",
	}
	// A source's name is also a file's, and not every file system tells letter cases apart.
	taken.claim(strings.ToLower(source.Name), s.get("name"), "source")
	readAddress(s, &source)
	readSecurity(s, &source)
	readCarried(s, &source, nil, source.Interval)
	if !s.idle(carriedKeys) {
		s.claimPlace(source.Name, s.get("name"), "source")
	} else if s.idle([]string{"machines"}) {
		s.failAt(s.Line, "this source has nothing to do: give it tags, tag_files, machines, events, records, requests or writes")
	}
	readMachines(s.get("machines"), &source)
	checkOwners(s.file, slices.Concat(source.Records, source.Requests))
	inheritScales(s.file, &source)
	source.Tags = slices.Clone(source.Tags) // without the room that appending left
	return source
}

func parseDelay(text string) (time.Duration, error) {
	delay, err := quantity.Duration(text)
	if err == nil && delay > maxDelay {
		err = fmt.Errorf("%s is too long: the most is %s, and more would save little flash", text, maxDelay)
	}
	return delay, err
}

// checkLevel accepts one level of a location.
func checkLevel(name string) error {
	if strings.Contains(name, ".") {
		return fmt.Errorf("%q must be one word without dots", name)
	}
	return uns.CheckLocation(name)
}

// parseEndpoint doesn't repeat the text in its errors: it may hold a password.
func parseEndpoint(text string) (string, error) {
	if !strings.Contains(text, "://") {
		text = "opc.tcp://" + text
	}
	u, err := url.Parse(text)
	if err == nil && u.User != nil {
		return "", errors.New("a login doesn't go into the address: use username and password_file")
	}
	if err != nil || u.Scheme != "opc.tcp" || u.Hostname() == "" {
		return "", errors.New("write opc.tcp://HOST:PORT, such as opc.tcp://plc1.example:4840")
	}
	if _, port, ok := splitAddress(u.Host); u.Port() != "" && (!ok || port == 0) {
		return "", errors.New("the port must be from 1 to 65535; OPC UA's usual one is 4840")
	}
	return "opc.tcp" + text[len("opc.tcp"):], nil
}

func readSecurity(s section, source *Source) {
	security := s.get("security")
	security.Text = strings.TrimPrefix(security.Text, "http://opcfoundation.org/UA/SecurityPolicy#")
	source.Security = security.oneOf(policies...)
	source.Mode = s.get("mode").oneOf("sign", "sign_and_encrypt", "none")
	if source.Mode != "" && (source.Mode == "none") != (source.Security == "none") {
		s.get("mode").fail("none goes only with `security: none`, and the other modes only with a policy. Leave the mode out")
	}
	source.Username, source.Password = s.login("password or password_file")
	s.either("username", "user_certificate")
	s.together("user_certificate", "user_key")
	source.UserCertificate, source.UserKey = s.get("user_certificate").readable(), s.get("user_key").readable()
	source.CAFile = s.get("ca_file").readable()
	source.Fingerprint = s.get("fingerprint").checked(func(text string) error {
		_, err := new(opcua.Certificate).Matches(text)
		return err
	})
}

// orNode lets a bare node id stand for {node: ID}.
func (v value) orNode() value {
	if v.Kind == tree.Scalar {
		node := v.Node
		node.Key = "node"
		v.Node = tree.Node{Kind: tree.Map, Line: v.Line, Items: []tree.Node{node}}
	}
	return v
}

func readEvents(list value, m *Machine) []Event {
	var events []Event
	taken := names{}
	for _, v := range list.list() {
		s := v.orNode().section(eventShape)
		event := Event{At: s.at(), Machine: m, Name: s.get("name").checked(checkName)}
		event.Node, event.Path = s.nodeOrPath("i=2253")
		for _, field := range s.get("fields").list() {
			event.Fields = append(event.Fields, field.checked(checkFieldName))
		}
		if event.Name != "" {
			taken.claim(event.Name, s.get("name"), "event")
		} else if address := m.Address(event.Node, event.Path); !address.IsZero() {
			taken.claim("the browse name of "+address.String(), s.get("node"), "event")
		}
		events = append(events, event)
	}
	return events
}
