package check

import (
	"regexp"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/uns"
)

// sender is a record or request of this configuration.
type sender struct {
	config.Handshake
	topic uns.Topic
}

// sendersTo returns those that a call reads.
func sendersTo(cfg *config.Config, call config.Call) (senders []sender) {
	for _, source := range cfg.Sources {
		for i, h := range slices.Concat(source.Records, source.Requests) {
			topic := uns.Topic{Location: cfg.Location + "." + source.Place(h.Machine), Contract: uns.ContractRequest, Name: h.Name}
			if i < len(source.Records) {
				topic.Contract = uns.ContractRecord
			}
			if call.From.Match(topic.String()) {
				senders = append(senders, sender{h, topic})
			}
		}
	}
	return senders
}

var namesStation = regexp.MustCompile(`(?i)station|machine|maschine|location|workplace|workcenter|equipment|^(line|cell|plc)`)

// keyShape is the same for two senders whose keys are the same when their parts are. It is "" if
// the key has a node that seems to name the station: only a running machine shows its value.
func (s sender) keyShape() string {
	shape := []string{s.topic.Contract, s.topic.Name}
	for _, name := range s.Key {
		f := s.Fields[slices.IndexFunc(s.Fields, func(f config.Field) bool { return f.Name == name })]
		if f.Constant == "" && namesStation.MatchString(name) {
			return ""
		}
		shape = append(shape, f.Constant)
	}
	return strings.Join(shape, "\n")
}

// has reports whether a message of s may have a member of that name, as a structure's leaf too.
func (s sender) has(name string) bool {
	return name == "timestamp_ms" || name == config.LocationField ||
		slices.ContainsFunc(s.Fields, func(f config.Field) bool { return strings.HasPrefix(name+".", f.Name+".") })
}

// judgeCalls compares each call with the records and requests that it reads from this bridge.
func judgeCalls(p *Part, cfg *config.Config) {
	for _, call := range cfg.Calls {
		senders := sendersTo(cfg, call)
		warnOfSharedKeys(p, call, senders)
		used := slices.Clone(call.Body)
		for _, h := range call.Headers {
			used = append(used, h.Value...)
		}
		for _, name := range used.Fields() {
			if at := slices.IndexFunc(senders, func(s sender) bool { return !s.has(name) }); at >= 0 {
				p.addAt(Problem, call.At, "the call %s uses $%s, and %s has no such field, so each of its messages would be refused: "+
					"add the field at %s, or narrow the call's from", call.Name, name, senders[at].topic, senders[at].At)
			}
		}
	}
}

func warnOfSharedKeys(p *Part, call config.Call, senders []sender) {
	first, warned := map[string]sender{}, map[string]bool{}
	for _, s := range senders {
		shape := s.keyShape()
		twin, seen := first[shape]
		if !seen {
			first[shape] = s
		}
		if !seen || shape == "" || warned[shape] {
			continue
		}
		warned[shape] = true
		outcome := "the call refuses the second request"
		if s.topic.Contract == uns.ContractRecord {
			outcome = "the MES may drop the second record as a repeat"
		}
		p.addAt(Warning, s.At, "%s and %s send %s to the call %s, and nothing in its key tells them apart. If a part passes both, %s: "+
			"add `station: {value: $location}` to the fields, and station to the key", twin.topic.Location, s.topic.Location, s.Name, call.Name, outcome)
	}
}
