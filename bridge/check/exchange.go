package check

import (
	"context"
	"slices"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/opcua"
)

// role is what a handshake or a write asks of one node.
type role struct {
	at      config.Position
	name    string // such as "the trigger of part_finished"
	node    opcua.NodeID
	boolean bool
	written bool
}

func rolesOf(s config.Source) (roles []role) {
	for _, h := range slices.Concat(s.Records, s.Requests) {
		roles = append(roles,
			role{at: h.At, name: "the trigger of " + h.Name, node: h.Trigger, boolean: true},
			role{at: h.At, name: "the confirm of " + h.Name, node: h.Confirm, boolean: true, written: true})
		for _, f := range h.Fields {
			roles = append(roles, role{at: h.At, name: "the field " + f.Name + " of " + h.Name, node: f.Node})
		}
		if h.Reply == nil {
			continue
		}
		roles = append(roles, role{at: h.At, name: "the ready of " + h.Name, node: h.Reply.Ready, boolean: true, written: true})
		for _, f := range h.Reply.Fields {
			roles = append(roles, role{at: h.At, name: "the reply field " + f.Name + " of " + h.Name, node: f.Node, written: true})
		}
	}
	for _, w := range s.Writes {
		roles = append(roles, role{at: w.At, name: "the write", node: w.Node, written: true})
	}
	return roles
}

// tryExchange looks at the nodes of handshakes and writes, and writes none.
func (s *source) tryExchange(ctx context.Context, client *opcua.Client, near *neighbours) error {
	roles := rolesOf(s.cfg)
	if roles == nil {
		return nil
	}
	ids := make([]opcua.NodeID, len(roles))
	for i, r := range roles {
		ids[i] = r.node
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
	before := len(s.Findings)
	for i, r := range roles {
		if unknown(nodes[i].Status) {
			s.addAt(Problem, r.at, "%s: %s", r.name, near.missing(ctx, r.node, s.Name))
		} else {
			s.judgeRole(r, nodes[i], values[i][0], readOnly[i])
		}
	}
	if len(s.Findings) == before {
		s.add(OK, "%s of handshakes and writes found, of the right type, and writable where needed", count(len(roles), "node"))
	}
	return nil
}

func (s *source) judgeRole(r role, node opcua.Node, value opcua.Value, readOnly bool) {
	report := func(level Level, text string) { s.addAt(level, r.at, "%s: %s %s", r.name, r.node, text) }
	boolean := node.DataType == "Boolean" && !node.Array || !value.Status.Bad() && value.Kind == opcua.Bool && value.Field == nil
	switch {
	case node.Status.Bad():
		report(Problem, "is refused with "+node.Status.String()+": give the user access to it on the server")
	case !node.Variable:
		report(Problem, "is not a variable: name one of those below it")
	case r.boolean && !boolean:
		if node.Array {
			node.DataType += "[]"
		}
		report(Problem, "has the type "+node.DataType+": name a Boolean")
	case r.written && readOnly:
		report(Problem, "is read-only for this user: make it writable on the server")
	case r.written && value.Field != nil:
		report(Problem, "is a structure, which can't be written: name one of its members")
	case value.Status.Bad() && (r.boolean || !r.written):
		report(Warning, "has the status "+value.Status.String()+", and the handshake waits while it does: check it on the server")
	}
}
