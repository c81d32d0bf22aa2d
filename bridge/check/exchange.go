package check

import (
	"cmp"
	"context"
	"slices"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/exchange/handshake"
	"github.com/uabridge/uabridge/bridge/internal/shape"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/bridge/locate"
	"github.com/uabridge/uabridge/opcua"
)

// role is what a handshake or a write asks of one node.
type role struct {
	at      config.Position
	name    string // such as "the trigger of part_finished"
	machine *config.Machine
	node    config.Address
	signal  int            // 1 for a trigger, 2 for confirm and 3 for ready
	trigger config.Address // of a signal
	written bool
	scaled  bool
}

func rolesOf(s config.Source) (roles []role) {
	for _, h := range slices.Concat(s.Records, s.Requests) {
		add := func(part string, node config.Address, signal int, written bool) {
			roles = append(roles, role{
				at: h.At, machine: h.Machine, name: "the " + part + " of " + h.Name, node: node, signal: signal, trigger: h.Trigger, written: written,
			})
		}
		add("trigger", h.Trigger, 1, false)
		add("confirm", h.Confirm, 2, true)
		for _, f := range h.Fields {
			if f.Constant == "" {
				add("field "+f.Name, f.Node, 0, false)
			}
		}
		if h.Reply == nil {
			continue
		}
		add("ready", h.Reply.Ready, 3, true)
		for _, f := range h.Reply.Fields {
			add("reply field "+f.Name, f.Node, 0, true)
		}
	}
	for _, w := range s.Writes {
		roles = append(roles, role{at: w.At, machine: w.Machine, name: "the write", node: w.Node, written: true, scaled: w.Scale != nil})
	}
	return roles
}

// findRoles returns the roles whose paths lead somewhere, and their nodes. A missing machine has
// been reported already.
func (s *source) findRoles(ctx context.Context, client *opcua.Client) (roles []role, ids []opcua.NodeID, err error) {
	all := rolesOf(s.cfg)
	addresses := make([]config.Address, len(all))
	for i, r := range all {
		addresses[i] = r.node
	}
	ends, err := locate.Find(ctx, client, addresses)
	for i := 0; i < len(all) && err == nil; i++ {
		r := all[i]
		if r.machine != nil {
			r.name = r.machine.Location + ": " + r.name
		}
		switch {
		case r.machine != nil && r.node.Path != "" && s.missing[r.machine.Location]:
		case ends[i].Status.Bad():
			s.addAt(Problem, r.at, "%s: %s", r.name, ends[i].Cause)
		default:
			roles, ids = append(roles, r), append(ids, ends[i].ID)
		}
	}
	return roles, ids, err
}

// tryExchange looks at the nodes of handshakes and writes, and writes none.
func (s *source) tryExchange(ctx context.Context, client *opcua.Client, near *neighbours) error {
	before := len(s.Findings)
	roles, ids, err := s.findRoles(ctx, client)
	if roles == nil || err != nil {
		return err
	}
	nodes, err := client.Describe(ctx, ids)
	if err != nil {
		return err
	}
	values, err := client.Read(ctx, ids)
	if err != nil {
		return err
	}
	readOnly, err := client.ReadOnly(ctx, ids)
	if err != nil {
		return err
	}
	types := map[config.Address]string{}
	for i, r := range roles { // a trigger comes before its other signals
		types[r.node] = builtinOf(nodes[i], values[i][0])
		if unknown(nodes[i].Status) {
			s.addAt(Problem, r.at, "%s: %s", r.name, near.missing(ctx, ids[i], s.Name))
		} else {
			s.judgeRole(r, nodes[i], values[i][0], readOnly[i], types)
		}
	}
	if len(s.Findings) == before {
		s.add(OK, "%s of handshakes and writes found, of the right type, and writable where needed", count(len(roles), "node"))
	}
	return nil
}

// builtinOf returns the type of a single value, or "".
func builtinOf(node opcua.Node, value opcua.Value) string {
	switch {
	case node.Array || value.Array || value.Field != nil:
		return ""
	case value.Status.Bad():
		return node.Builtin
	default:
		return cmp.Or(value.Type, node.Builtin)
	}
}

func (s *source) judgeRole(r role, node opcua.Node, value opcua.Value, readOnly bool, types map[config.Address]string) {
	report := func(level Level, text string) { s.addAt(level, r.at, "%s: %s %s", r.name, r.node, text) }
	var wanted string
	if r.signal > 0 {
		trigger := types[r.trigger]
		wanted = handshake.WrongType(append([]string{trigger, trigger}[:r.signal-1], types[r.node]))
	}
	switch {
	case node.Status.Bad():
		report(Problem, "is refused with "+node.Status.String()+": give the user access to it on the server")
	case !node.Variable:
		report(Problem, "is not a variable: name one of those below it")
	case wanted != "":
		if node.Array {
			node.DataType += "[]"
		}
		report(Problem, "has the type "+node.DataType+": name "+wanted)
	case r.written && readOnly:
		report(Problem, "is read-only for this user: make it writable on the server")
	case r.written && value.Field != nil:
		report(Problem, "is a structure, which can't be written: name one of its members")
	case r.scaled && (node.Array || node.Builtin != "" && !shape.Numeric(node.Builtin)):
		report(Problem, "is not a single number: remove the `scale`")
	case r.written && !r.scaled && s.scaled[tags.Identify(node.ID, node.Namespace)]:
		report(Warning, "takes raw values here, although a tag reads it through a `scale`: give a write that scale too")
	case value.Status.Bad() && (r.signal > 0 || !r.written):
		report(Warning, "has the status "+value.Status.String()+", and the handshake waits while it does: check it on the server")
	}
}
