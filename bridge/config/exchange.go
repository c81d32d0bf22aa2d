package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/spell"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/uns"
)

const maxFields = 10_000 // of one record, request or reply

// target is a node that the bridge writes. Two sources may name one server.
type target struct {
	endpoint string
	node     opcua.NodeID
}

// server is the endpoint of the source whose records, requests and writes are being read.
type server string

func readExchange(s section, source *Source) {
	on := server(source.Endpoint)
	source.Records = on.handshakes(s.get("records"), recordShape)
	source.Requests = on.handshakes(s.get("requests"), requestShape)
	checkOwners(s.file, slices.Concat(source.Records, source.Requests))
	for _, v := range s.get("writes").list() {
		w := v.section(writeShape)
		source.Writes = append(source.Writes, Write{
			At:     w.at(),
			From:   w.need("from", "umh.v1.acme.line1._setpoint.speed").checked(checkTopic),
			Node:   on.written(w.need("node", exampleNode)),
			MaxAge: w.need("max_age", "5m").span(0),
		})
	}
}

// written reads a node that the bridge writes, which only one place may do.
func (on server) written(v value) opcua.NodeID {
	node := v.node()
	if node.IsZero() {
		return node
	}
	if first, taken := v.written[target{string(on), node}]; taken {
		v.fail("%s is already written as %s on line %d: give each its own node", node, first.Key, first.Line)
	} else {
		v.written[target{string(on), node}] = v
	}
	return node
}

func (on server) handshakes(list value, of form) []Handshake {
	var handshakes []Handshake
	taken := names{}
	for _, v := range list.list() {
		s := v.section(of)
		h := Handshake{
			At:      s.at(),
			Name:    s.need("name", "part_finished").checked(checkName),
			Trigger: s.need("trigger", "ns=3;s=Finished").node(),
			Confirm: on.written(s.need("confirm", "ns=3;s=FinishedAck")),
			Fields:  readFields(s.need("fields", "{part: ns=3;s=Part}"), value.node),
		}
		taken.claim(h.Name, s.get("name"), strings.TrimPrefix(of.what, "a "))
		h.Key = readKey(s.need("key", "[part]"), h.Fields)
		if reply := s.get("reply"); reply.given() {
			h.Reply = on.reply(reply.section(replyShape), h.Key)
		}
		handshakes = append(handshakes, h)
	}
	return handshakes
}

func readFields(v value, node func(value) opcua.NodeID) []Field {
	if v.given() && v.Kind != tree.Map {
		v.fail("write each field's name and its node, without dashes, as in {part: ns=3;s=Part, station: ns=3;s=Station}")
		return nil
	}
	if len(v.Items) > maxFields {
		v.fail("there are %d, and the limit is %d", len(v.Items), maxFields)
		return nil
	}
	var fields []Field
	taken := names{}
	for _, item := range v.Items {
		field := value{v.file, item}
		if err := checkFieldName(item.Key); err != nil {
			field.fail("%v", err)
		} else if !field.given() {
			field.fail("this field needs a node. A node id with a comma needs 'single quotes' around it")
		}
		taken.claim(item.Key, field, "field")
		fields = append(fields, Field{strings.Clone(item.Key), node(field)})
	}
	return fields
}

func checkFieldName(name string) error {
	switch name {
	case "":
		return errors.New("a field needs a name")
	case "timestamp_ms":
		return errors.New("the bridge puts timestamp_ms into every message itself: give the field another name")
	}
	return nil
}

func fieldNames(fields []Field) []string {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = field.Name
	}
	return names
}

func readKey(v value, fields []Field) []string {
	var key []string
	known := fieldNames(fields)
	for _, item := range v.list() {
		switch name := item.text(); {
		case name == "" || len(known) == 0:
		case !slices.Contains(known, name):
			item.fail("%s is not among the fields: %s", name, spell.Suggest(name, known))
		case name == "refused" || name == "error":
			item.fail("the bridge fills a reply's %s itself: give the field another name", name)
		case slices.Contains(key, name):
			item.fail("%s is listed twice: remove one", name)
		default:
			key = append(key, name)
		}
	}
	return key
}

func (on server) reply(s section, key []string) *Reply {
	reply := &Reply{
		Fields: readFields(s.need("fields", "{approved: ns=3;s=Approved, part: ns=3;s=ReplyPart}"), on.written),
		Ready:  on.written(s.need("ready", "ns=3;s=ReplyReady")),
	}
	echoed := fieldNames(reply.Fields)
	for _, name := range key {
		if len(echoed) > 0 && !slices.Contains(echoed, name) {
			s.get("fields").fail("the reply lacks the key's field %s: give it a node, so that the machine can tell whose answer it is", name)
		}
	}
	return reply
}

// checkOwners keeps the bridge's answers off the nodes by which the machine speaks. A write may set a
// field, such as a setpoint that a record reports.
func checkOwners(f *file, handshakes []Handshake) {
	theirs := map[opcua.NodeID]string{}
	for _, h := range handshakes {
		for _, field := range append([]Field{{"trigger", h.Trigger}}, h.Fields...) {
			theirs[field.Node] = field.Name + " of " + h.Name
		}
	}
	for _, h := range handshakes {
		ours := []Field{{"confirm", h.Confirm}}
		if h.Reply != nil {
			ours = append(append(ours, Field{"ready", h.Reply.Ready}), h.Reply.Fields...)
		}
		for _, field := range ours {
			if role, taken := theirs[field.Node]; taken && !field.Node.IsZero() {
				f.failAt(h.At.Line, fmt.Sprintf("the machine sets %s as %s, and the bridge would overwrite it as %s: give each its own node",
					field.Node, role, field.Name))
			}
		}
	}
}

func checkTopic(topic string) error {
	if strings.Contains(topic, "*") {
		return errors.New("a write takes one topic, without *")
	}
	if _, _, _, ok := uns.SplitTopic(topic); !ok {
		return fmt.Errorf("%q is not a whole topic: write it like umh.v1.acme.line1._setpoint.speed", topic)
	}
	return uns.CheckName(topic)
}
