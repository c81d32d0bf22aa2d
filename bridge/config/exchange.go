package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/spell"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/bridge/internal/shape"
	"github.com/uabridge/uabridge/uns"
)

const maxFields = 10_000 // of one record, request or reply

// target is a node that the bridge writes. Two sources may name one server.
type target struct {
	endpoint string
	address  Address
}

// server is the source, or the machine of it, whose records, requests and writes are being read.
type server struct {
	endpoint string
	machine  *Machine
}

func readExchange(s section, source *Source, m *Machine) {
	on := server{source.Endpoint, m}
	source.Records = append(source.Records, on.handshakes(s.get("records"), recordShape)...)
	source.Requests = append(source.Requests, on.handshakes(s.get("requests"), requestShape)...)
	for _, v := range s.get("writes").list() {
		w := v.section(writeShape)
		node := w.get("node")
		if path := w.get("path"); path.given() {
			node = path
		}
		source.Writes = append(source.Writes, Write{
			At:      w.at(),
			Machine: m,
			From:    w.need("from", "umh.v1.acme.line1._setpoint.speed").checked(checkTopic),
			Node:    on.claim(m.Address(w.nodeOrPath(exampleNode)), node),
			MaxAge:  w.need("max_age", "5m").span(0),
			Scale:   w.get("scale").scale(),
		})
	}
}

// inheritScales gives a write without a scale that of the tags at its address: a value is written in
// the unit in which it is read.
func inheritScales(f *file, source *Source) {
	unscaled := map[Address]*Write{}
	for i := range source.Writes {
		if w := &source.Writes[i]; w.Scale == nil {
			unscaled[w.Node] = w
		}
	}
	first := map[Address]*Tag{}
	for i := 0; i < len(source.Tags) && len(unscaled) > 0; i++ {
		tag := &source.Tags[i]
		address := tag.Machine.Address(tag.Node, tag.Path)
		switch w := unscaled[address]; {
		case w == nil || address.IsZero():
		case first[address] == nil:
			first[address], w.Scale = tag, tag.scale()
		case !reflect.DeepEqual(w.Scale, tag.scale()):
			f.failAt(w.At.Line, fmt.Sprintf("the tags at %s and %s read this write's node with different scales, so the unit of its commands "+
				"is unclear: give it a `scale` of its own; for raw values {from: [0, 1], to: [0, 1]}", first[address].At, tag.At))
		}
	}
}

func (t *Tag) scale() *shape.Scale {
	if t.Rules == nil {
		return nil
	}
	return t.Rules.Scale
}

func (on server) address(v value) Address { return v.address(on.machine) }

// written reads a node that the bridge writes.
func (on server) written(v value) Address { return on.claim(on.address(v), v) }

// claim lets only one place write a node.
func (on server) claim(address Address, v value) Address {
	if address.IsZero() {
		return address
	}
	if first, taken := v.written[target{on.endpoint, address}]; taken {
		v.fail("%s is already written as %s on line %d: give each its own node", address, first.Key, first.Line)
	} else {
		v.written[target{on.endpoint, address}] = v
	}
	return address
}

func (on server) handshakes(list value, of form) []Handshake {
	var handshakes []Handshake
	taken := names{}
	for _, v := range list.list() {
		s := v.section(of)
		h := Handshake{
			At:      s.at(),
			Machine: on.machine,
			Name:    s.need("name", "part_finished").checked(checkName),
			Trigger: on.address(s.need("trigger", "ns=3;s=Finished")),
			Confirm: on.written(s.need("confirm", "ns=3;s=FinishedAck")),
			Fields:  readFields(s.need("fields", "{part: ns=3;s=Part}"), on.address),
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

func readFields(v value, node func(value) Address) []Field {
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
	theirs := map[Address]string{}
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
