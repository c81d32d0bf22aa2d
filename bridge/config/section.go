package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/spell"
	"github.com/uabridge/uabridge/bridge/config/internal/taglist"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
)

// form names a group of keys.
type form struct {
	what string
	keys []string
}

var (
	fileShape   = form{"the file", []string{"location", "data_dir", "certificate", "key", "heartbeat", "uns", "mqtt", "sparkplug", "spool", "http", "sources", "calls"}}
	unsShape    = form{"uns", []string{"brokers", "topic", "tls", "sasl", "max_rate"}}
	unsTLSShape = form{"uns.tls", []string{"ca_file", "certificate", "key", "server_name"}}
	saslShape   = form{"uns.sasl", []string{"mechanism", "username", "password", "password_file"}}
	spoolShape  = form{"spool", []string{"max_size"}}
	httpShape   = form{"http", []string{"listen", "password_file", "tls"}}
	webTLSShape = form{"http.tls", []string{"certificate", "key"}}
	sourceShape = form{"a source", append([]string{
		"name", "endpoint", "listen", "server_uri", "security", "mode", "username", "password", "password_file", "user_certificate", "user_key",
		"fingerprint", "ca_file", "interval", "poll", "timestamp", "hold", "delay", "backfill", "names", "machines",
	}, carriedKeys...)}
	machineShape = form{"a machine", append([]string{"location", "root", "browse_name", "interval"}, carriedKeys...)}
	scaleShape   = form{"a scale", []string{"from", "to"}}
	addressShape = form{"an address", []string{"node", "path"}}
	fieldShape   = form{"a field", []string{"node", "path", "value"}}
	tagShape     = form{"a tag", taglist.Keys}
	eventShape   = form{"an event", []string{"node", "path", "name", "fields"}}
	recordShape  = form{"a record", []string{"name", "trigger", "confirm", "fields", "key"}}
	requestShape = form{"a request", []string{"name", "trigger", "confirm", "fields", "key", "reply"}}
	replyShape   = form{"a reply", []string{"fields", "ready"}}
	writeShape   = form{"a write", []string{"from", "node", "path", "max_age", "min", "max", "scale"}}
	callShape    = form{"a call", []string{
		"name", "from", "url", "timeout", "ca_file", "certificate", "key", "username", "password_file", "token_file",
		"headers", "body", "reply",
	}}

	shapes = []form{
		fileShape, unsShape, unsTLSShape, saslShape, spoolShape, httpShape, sourceShape,
		machineShape, tagShape, scaleShape, eventShape, recordShape, requestShape, replyShape, fieldShape, writeShape, callShape,
		mqttShape, sparkplugShape,
	}
)

// carriedKeys hold what a source or a machine carries.
var carriedKeys = []string{"tags", "tag_files", "events", "records", "requests", "writes"}

// Keys that other tools have, as spell.Plain writes them.
var (
	weakening = []string{
		"fsync", "sync", "nosync", "acks", "ack", "requiredacks", "qos", "memory", "inmemory", "memoryonly",
		"durable", "durability", "idempotent", "idempotence", "retries", "maxretries",
	}
	unverified = []string{"insecure", "insecureskipverify", "skipverify", "skipcertverify", "verify", "autoaccept", "trustall"}
	synonyms   = map[string]string{
		"url": "endpoint", "address": "endpoint", "endpointurl": "endpoint", "user": "username", "nodeid": "node", "id": "node",
		"nodes": "tags", "nodeids": "tags", "securitypolicy": "security", "policy": "security", "securitymode": "mode",
		"samplinginterval": "interval", "bootstrapservers": "brokers", "servers": "brokers", "kafka": "uns",
		"cert": "certificate", "ca": "ca_file", "port": "listen", "size": "max_size", "retention": "max_size",
		"password": "password_file", "token": "token_file",
		"factor": "scale", "offset": "scale", "gain": "scale", "multiplier": "scale", "scaling": "scale", "browsepath": "path",
	}
)

// section is a value whose keys have been checked against a form, and are spelled as there.
type section struct {
	value
	what    string
	excused []string // keys that were misspelled, and so aren't reported as missing too
}

func (v value) section(of form) section {
	s := section{value: v, what: of.what}
	s.Items = make([]tree.Node, 0, len(v.Items))
	if v.given() && v.Kind != tree.Map {
		v.fail("expected the keys of %s (%s), each followed by a colon and a space", of.what, strings.Join(of.keys, ", "))
		s.excused = of.keys
		return s
	}
	for i, item := range v.Items {
		key := spell.Find(item.Key, of.keys)
		first := slices.IndexFunc(s.Items, func(n tree.Node) bool { return n.Key == key })
		switch {
		case strings.HasPrefix(item.Key, "x-"): // a place for anchors
		case key == "" && i > 0 && v.Items[i-1].Line == item.Line && (item.Kind == tree.Null || spell.Plain(v.Items[i-1].Key) == "password"):
			v.failAt(item.Line, "between { }, a comma ends a value and a space must follow each colon. "+
				"If the comma belongs to the value, put 'single quotes' around that")
		case key == "":
			s.unknown(item, of)
		case first >= 0:
			v.failAt(item.Line, fmt.Sprintf("%s is already set on line %d: remove one, or start a list's next entry with a dash", key, s.Items[first].Line))
		default:
			item.Key = key
			s.Items = append(s.Items, item)
		}
	}
	return s
}

func (s *section) unknown(item tree.Node, of form) {
	if s.unlisted > 0 { // spare the search for advice that won't be shown
		s.unlisted++
		return
	}
	key := item.Key
	if i := strings.IndexAny(key, ":= "); i >= 0 { // a value, perhaps a secret, has run into its key
		key = key[:i]
	}
	meant, advice := adviseOn(key, of)
	if meant == key {
		advice = "a colon and a space must follow it"
	}
	s.excused = append(s.excused, meant)
	s.failAt(item.Line, fmt.Sprintf("unknown key %.60q in %s: %s", key, of.what, advice))
}

func adviseOn(key string, of form) (meant, advice string) {
	plain := spell.Plain(key)
	var homes []string
	for _, other := range shapes {
		if spell.Find(key, other.keys) != "" {
			homes = append(homes, other.what)
		}
	}
	meant = spell.Nearest(key, of.keys)
	if len(homes) > 0 && spell.Find(key, of.keys) == "" { // a key of its own, such as node beside mode
		meant = ""
	}
	if meant == "" && slices.Contains(of.keys, synonyms[plain]) {
		meant = synonyms[plain]
	}
	switch {
	case slices.Contains(weakening, plain):
		return "", "there is no such setting, by design. Every value is synced to disk before it is acknowledged, " +
			"and kept until all in-sync replicas have it. Remove the key"
	case slices.Contains(unverified, plain):
		return "", "there is no such setting, by design. Name the authority with ca_file, or for a source run: uabridge trust"
	case meant != "":
		return meant, fmt.Sprintf("did you mean %s?", meant)
	case len(homes) > 0:
		return "", fmt.Sprintf("it belongs to %s, so check its indentation", strings.Join(homes, " or "))
	}
	return "", spell.Suggest(key, of.keys)
}

func (s section) get(key string) value { return value{s.file, s.Get(key)} }

// need is get for a required key. example shows a value for it.
func (s section) need(key, example string) value {
	v := s.get(key)
	if (!v.given() || v.Kind != tree.Scalar && len(v.Items) == 0) && !s.excuses(key) {
		s.failAt(v.Line, fmt.Sprintf("%s needs %s, as in `%[2]s: %s`", s.what, key, example))
		return value{s.file, tree.Node{Line: v.Line, Key: key}}
	}
	return v
}

// together notes a mistake if only one of two keys is given.
func (s section) together(a, b string) {
	s.requires(a, b)
	s.requires(b, a)
}

func (s section) requires(key, other string) {
	if v := s.get(key); v.given() && !s.get(other).given() && !s.excuses(other) {
		v.fail("this needs %s beside it", other)
	}
}

// either notes a mistake if both keys are given.
func (s section) either(a, b string) {
	if v := s.get(b); v.given() && s.get(a).given() {
		v.fail("give either %s or %s, not both", a, b)
	}
}

// names finds things of one kind that share a name.
type names map[string]Position

func (n names) claim(name string, v value, what string) {
	if first, taken := n[name]; taken && name != "" {
		v.fail("%s is already the name of the %s at %s: rename one", name, what, first)
		return
	}
	n[name] = v.at()
}

// excuses reports whether one of the keys was meant by a misspelled one.
func (s section) excuses(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(s.excused, key) })
}
