package handshake

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/exchange/message"
	"github.com/uabridge/uabridge/bridge/internal/exchange/plc"
	"github.com/uabridge/uabridge/opcua"
)

// nodesOf leaves out the constants.
func nodesOf(fields []config.Field) []config.Address {
	nodes := make([]config.Address, 0, len(fields))
	for _, f := range fields {
		if f.Constant == "" {
			nodes = append(nodes, f.Node)
		}
	}
	return nodes
}

// withConstants returns a value for each field, given those of nodesOf(fields).
func withConstants(fields []config.Field, read [][]opcua.Value) [][]opcua.Value {
	values := make([][]opcua.Value, len(fields))
	for i, f := range fields {
		if f.Constant == "" {
			values[i], read = read[0], read[1:]
		} else {
			values[i] = []opcua.Value{{Kind: opcua.Text, JSON: []byte(f.Constant)}}
		}
	}
	return values
}

// keyOf returns the key that the first of the fields' values make. It refuses one that two parts
// could share by accident, since the second would get the first one's answer.
func (h *Handshake) keyOf(values [][]opcua.Value) (string, error) {
	members := make(message.Object, len(h.Key))
	for i, f := range h.fields[:len(h.Key)] {
		v, fault := values[i][0], ""
		switch {
		case !v.Status.Good():
			return "", fmt.Errorf("the key's field %s: %w", f.Name, plc.Refusal(f.Node, v.Status))
		case v.Field != nil:
			fault = "is a structure: name the nodes of its parts"
		case v.Raw != nil:
			fault = "has bytes that aren't UTF-8 text"
		case len(v.JSON) == 0 || string(v.JSON) == `""`:
			fault = "is empty: the machine must set it before the trigger"
		}
		if fault != "" {
			return "", fmt.Errorf("the key's field %s (%s) %s", f.Name, f.Node, fault)
		}
		members[i] = message.Member{Name: f.Name, JSON: v.JSON}
	}
	key := members.Key()
	if err := message.CheckKey(key); err != nil {
		return "", fmt.Errorf("the message can't be taken: %w", err)
	}
	return key, nil
}

// readPayload reads the fields, then trigger and key again: a Read is no snapshot, so only this
// shows that all fields belong to l. It returns nil if the machine has moved on.
func (h *Handshake) readPayload(ctx context.Context, l levels) ([]byte, error) {
	values, err := h.runner.link.Read(ctx, nodesOf(h.fields))
	if err != nil {
		return nil, err
	}
	values = withConstants(h.fields, values)
	watched, err := h.runner.link.Read(ctx, h.watched)
	if err != nil {
		return nil, err
	}
	if after, err := h.levels(watched); err != nil || after.key != l.key || after.position().Number != l.position().Number {
		return nil, err
	}
	if between, err := h.keyOf(values); err != nil || between != l.key {
		return nil, err
	}
	if err := h.runner.link.Recheck(ctx, slices.Concat(h.watched, nodesOf(h.fields))); err != nil {
		return nil, err
	}
	payload := message.Stamped(h.timeOf(watched[0][0]))
	for i, f := range h.fields {
		for _, leaf := range values[i] {
			if payload, err = appendLeaf(payload, f, leaf); err != nil {
				return nil, fmt.Errorf("%s isn't confirmed: its field %s: %w", l.key, f.Name, err)
			}
		}
	}
	return payload.JSON(), nil
}

func (h *Handshake) timeOf(trigger opcua.Value) int64 {
	if h.source.ServerTime {
		return cmp.Or(trigger.ServerMS, time.Now().UnixMilli())
	}
	return cmp.Or(trigger.SourceMS, trigger.ServerMS, time.Now().UnixMilli())
}

// appendLeaf adds a field, or one leaf of it. What JSON can't hold is told in a member beside it.
func appendLeaf(payload message.Object, f config.Field, v opcua.Value) (message.Object, error) {
	name := strings.Join(append([]string{f.Name}, v.Field...), ".")
	add := func(suffix string, json []byte) {
		payload = append(payload, message.Member{Name: name + suffix, JSON: json})
	}
	switch {
	case !v.Status.Good():
		return nil, plc.Refusal(f.Node, v.Status)
	case v.Kind == opcua.Undecodable:
		return nil, fmt.Errorf("the value of %s can't be decoded", f.Node)
	case len(v.JSON) == 0:
		add("", []byte("null"))
		add("._quality", message.Quote(v.Kind.String()))
	default:
		add("", v.JSON)
	}
	if v.Raw != nil {
		add("._bytes", message.Quote(base64.StdEncoding.EncodeToString(v.Raw)))
	}
	return payload, nil
}
