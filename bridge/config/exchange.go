package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/spell"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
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
	location string // the whole path
}

func readExchange(s section, source *Source, m *Machine) {
	on := server{source.Endpoint, m, s.location + "." + source.Place(m)}
	source.Records = append(source.Records, on.handshakes(s.get("records"), recordShape)...)
	source.Requests = append(source.Requests, on.handshakes(s.get("requests"), requestShape)...)
	for _, v := range s.get("writes").list() {
		source.Writes = append(source.Writes, on.write(v.section(writeShape)))
	}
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
			Fields:  readFields(s.need("fields", "{part: ns=3;s=Part}"), on.field),
		}
		taken.claim(h.Name, s.get("name"), strings.TrimPrefix(of.what, "a "))
		h.Key = readKey(s.need("key", "[part]"), h.Fields)
		if reply := s.get("reply"); reply.given() {
			h.Reply = on.reply(reply.section(replyShape), h)
		}
		handshakes = append(handshakes, h)
	}
	return handshakes
}

// field reads a node, or {value: TEXT} for a constant.
func (on server) field(v value) Field {
	if v.Kind != tree.Map {
		return Field{Node: on.address(v)}
	}
	s := v.section(fieldShape)
	constant := s.get("value")
	if !constant.given() {
		return Field{Node: on.machine.Address(s.nodeOrPath(exampleNode))}
	}
	s.either("node", "value")
	s.either("path", "value")
	var text string
	for _, piece := range constant.template() {
		switch piece.Field {
		case "":
			text += piece.Text
		case LocationField:
			text += on.location
		default:
			constant.fail("$%s is unknown: a constant may use $location. For the sign itself, write $$", piece.Field)
			return Field{}
		}
	}
	return Field{Constant: constant.literal(text)}
}

func (on server) writtenField(v value) Field { return Field{Node: on.written(v)} }

func isConstant(fields []Field, name string) bool {
	return slices.ContainsFunc(fields, func(f Field) bool { return f.Name == name && f.Constant != "" })
}

func readFields(v value, read func(value) Field) []Field {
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
		f := read(field)
		f.Name = strings.Clone(item.Key)
		fields = append(fields, f)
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
	known, mistakes := fieldNames(fields), len(v.mistakes)
	for _, item := range v.list() {
		switch name := item.text(); {
		case name == "" || len(known) == 0:
		case !slices.Contains(known, name):
			item.fail("%s is not among the fields: %s", name, spell.Suggest(name, known))
		case name == "refused" || name == "error":
			item.fail("the bridge fills a reply's %s itself: give the field another name", name)
		case slices.Contains(key, name):
			item.fail("%s is listed twice: remove one", name)
		case slices.ContainsFunc(fields, func(f Field) bool { return f.Name == name && f.Constant == `""` }):
			item.fail("the constant %s is empty: give it a value", name)
		default:
			key = append(key, name)
		}
	}
	if key != nil && len(v.mistakes) == mistakes && !slices.ContainsFunc(key, func(name string) bool { return !isConstant(fields, name) }) {
		v.fail("with constants alone, every message would be a repeat of the first: add a field that names the part")
	}
	return key
}

func (on server) reply(s section, h Handshake) *Reply {
	reply := &Reply{
		Fields: readFields(s.need("fields", "{approved: ns=3;s=Approved, part: ns=3;s=ReplyPart}"), on.writtenField),
		Ready:  on.written(s.need("ready", "ns=3;s=ReplyReady")),
	}
	echoed := fieldNames(reply.Fields)
	for _, name := range h.Key {
		if len(echoed) > 0 && !slices.Contains(echoed, name) && !isConstant(h.Fields, name) {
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
		for _, field := range append([]Field{{Name: "trigger", Node: h.Trigger}}, h.Fields...) {
			theirs[field.Node] = field.Name + " of " + h.Name
		}
	}
	for _, h := range handshakes {
		ours := []Field{{Name: "confirm", Node: h.Confirm}}
		if h.Reply != nil {
			ours = append(append(ours, Field{Name: "ready", Node: h.Reply.Ready}), h.Reply.Fields...)
		}
		for _, field := range ours {
			if role, taken := theirs[field.Node]; taken && !field.Node.IsZero() {
				f.failAt(h.At.Line, fmt.Sprintf("the machine sets %s as %s, and the bridge would overwrite it as %s: give each its own node",
					field.Node, role, field.Name))
			}
		}
	}
}
