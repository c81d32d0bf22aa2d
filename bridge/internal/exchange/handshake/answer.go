package handshake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/exchange/journal"
	"github.com/uabridge/uabridge/bridge/internal/exchange/message"
	"github.com/uabridge/uabridge/bridge/internal/exchange/plc"
	"github.com/uabridge/uabridge/opcua"
)

var errNoVerdict = errors.New("ready stays low, because the machine might take any values for an approval: " +
	"give the reply a field named approved or refused")

// answer writes the reply to s, and then ready.
func (h *Handshake) answer(ctx context.Context, s state, l levels) error {
	if l.ready {
		if err := h.lowerReady(ctx, l); err != nil {
			return err
		}
	}
	outcome, err := h.writeReply(ctx, s.key, s.reply.fields)
	if err == nil {
		err = h.runner.link.Write(ctx, plc.Write{Node: h.Reply.Ready, JSON: l.raisedReady()})
	}
	if errors.Is(err, errNoVerdict) {
		outcome.OK, outcome.Detail = false, outcome.Detail+"; "+err.Error()
	} else if err != nil {
		return fmt.Errorf("write the reply to %s: %w", s.key, err)
	}
	s = h.change(func(s *state) { s.reply, s.answered = nil, true })
	outcome.Key = s.key
	h.flow.Note(outcome)
	if l.counters != nil && !l.counters.numberedReady {
		// Such a machine may lower ready itself, and then no level tells that it has its reply.
		return h.store(ctx, s)
	}
	return nil
}

// writeReply writes an answer, or a refusal if the reply is one or doesn't fit the machine. A no
// that doesn't fit is still a no.
func (h *Handshake) writeReply(ctx context.Context, key string, fields message.Object) (journal.Outcome, error) {
	refusal := fmt.Sprintf("%.300s", cmp.Or(message.Text(fields.Get(message.Error)), fields.Why(), "the reply is a refusal"))
	if !fields.Refuses() {
		unfit, err := h.writeAnswer(ctx, key, fields)
		_, denied := errors.AsType[*opcua.NodeError](err)
		switch {
		case fields.Declines() && (unfit != "" || denied):
			return journal.Answered(fields), h.writeNo(ctx, key, slices.Concat(h.verdict(fields), fields))
		case unfit == "":
			return journal.Answered(fields), err
		}
		refusal, fields = unfit, nil
	}
	return journal.Outcome{Result: journal.Refused, Detail: refusal}, h.writeNo(ctx, key, message.Object{
		{Name: message.Refused, JSON: high}, {Name: message.Error, JSON: shortText(refusal)},
		{Name: message.Reason, JSON: shortText(cmp.Or(message.Text(fields.Get(message.Reason)), refusal))},
	})
}

// verdict returns the fields that the bridge fills for a no. A machine without approved can hear
// one only as refused.
func (h *Handshake) verdict(no message.Object) message.Object {
	refused, why := low, shortText(no.Why())
	if !slices.ContainsFunc(h.Reply.Fields, func(f config.Field) bool { return f.Name == message.Approved }) {
		refused = high
	}
	fields := message.Object{{Name: message.Refused, JSON: refused}, {Name: message.Error, JSON: why}}
	if reason := no.Get(message.Reason); reason == nil || reason[0] == '"' { // a code stays a number
		fields = append(fields, message.Member{Name: message.Reason, JSON: why})
	}
	return fields
}

// shortText fits the string that PLCs have by default.
func shortText(text string) []byte { return message.Quote(fmt.Sprintf("%.80s", text)) }

// writeAnswer writes every field of the reply, or none and returns why they don't fit the machine.
func (h *Handshake) writeAnswer(ctx context.Context, key string, fields message.Object) (unfit string, err error) {
	given := slices.Concat(fields, message.Object{
		{Name: message.Refused, JSON: low}, {Name: message.Error, JSON: noText}, {Name: message.Reason, JSON: noText},
	})
	if fields.Declines() {
		given = slices.Concat(h.verdict(fields), fields)
	}
	writes, others := h.echo(key)
	for _, f := range others {
		value := given.Get(f.Name)
		if value == nil {
			return "the answer lacks the field " + f.Name, nil
		}
		writes = append(writes, plc.Write{Node: f.Node, JSON: value})
	}
	err = h.runner.link.Write(ctx, writes...)
	if errors.Is(err, plc.ErrWrongType) {
		return err.Error(), nil
	}
	return "", err
}

// echo returns the writes that repeat key as the machine spelt it, and the reply's other fields.
func (h *Handshake) echo(key string) (writes []plc.Write, others []config.Field) {
	values := message.KeyValues(key)
	for _, f := range h.Reply.Fields {
		if at := slices.Index(h.Key, f.Name); at >= 0 {
			writes = append(writes, plc.Write{Node: f.Node, JSON: values[at]})
		} else {
			others = append(others, f)
		}
	}
	return writes, others
}

// writeNo makes the reply's fields say no. Those that carry the verdict must be written. The others
// get what is given, or are cleared where their type allows, so that no value of an earlier part is left.
func (h *Handshake) writeNo(ctx context.Context, key string, given message.Object) error {
	writes, others := h.echo(key)
	present, err := h.runner.link.Read(ctx, nodesOf(others))
	if err != nil {
		return err
	}
	echoes := len(writes)
	for i, f := range others {
		switch value := given.Get(f.Name); f.Name {
		case message.Refused:
			writes = append(writes, plc.Write{Node: f.Node, JSON: value})
		case message.Approved:
			writes = append(writes, plc.Write{Node: f.Node, JSON: zero(present[i][0])})
		default:
			if err := h.writeFirst(ctx, f.Node, append(shorter(value), zero(present[i][0]))); err != nil {
				return err
			}
		}
	}
	if len(writes) == echoes {
		return errNoVerdict
	}
	return h.runner.link.Write(ctx, writes...)
}

// shorter returns value and, for a PLC whose string is too short for it, its beginnings.
func shorter(value []byte) (values [][]byte) {
	if value == nil {
		return nil
	}
	values = append(values, value)
	for text := []rune(message.Text(value)); value[0] == '"' && len(text) > 10; {
		text = text[:min(len(text)/2, 80)]
		values = append(values, message.Quote(string(text)))
	}
	return values
}

// writeFirst writes the first of values that the node takes, if any: a DateTime or an array has no
// zero that every PLC takes.
func (h *Handshake) writeFirst(ctx context.Context, node config.Address, values [][]byte) error {
	for _, value := range values {
		err := h.runner.link.Write(ctx, plc.Write{Node: node, JSON: value})
		if _, denied := errors.AsType[*opcua.NodeError](err); !denied && !errors.Is(err, plc.ErrWrongType) {
			return err
		}
	}
	return nil
}

func zero(present opcua.Value) []byte {
	switch present.Kind {
	case opcua.Bool:
		return low
	case opcua.Text, opcua.Null:
		return noText
	default:
		return []byte("0")
	}
}
