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
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// approved is the one name, besides message.Refused, of which we know which value means no.
const approved = "approved"

// reply is a message that claims to answer a request.
type reply struct {
	fields message.Object
	key    string // as its fields spell it
}

func (r *reply) answers(key string) bool { return message.SameKey(r.key, key) }

// ReplyTopic is the topic whose messages Accept takes, or "" if the machine expects no reply.
func (h *Handshake) ReplyTopic() string {
	if h.Reply == nil {
		return ""
	}
	return h.flow.Topic(uns.ContractReply)
}

// Accept returns once a reply is on disk for the machine that waits for it, or is known to be unwanted.
func (h *Handshake) Accept(ctx context.Context, m uns.Message) error {
	r, err := h.parseReply(m.Payload)
	if header := m.Header(uns.HeaderIdempotencyKey); err == nil && header != nil && !r.answers(string(header)) {
		err = fmt.Errorf("its header has the key %.80q, but its fields have %.80q", header, r.key)
	}
	if err != nil {
		return h.flow.SetAside(ctx, m, err)
	}
	waiting := h.offer(r)
	if waiting == nil {
		return nil
	}
	h.runner.Wake()
	_, err = h.flow.Store(ctx, spool.Commit{State: map[string][]byte{h.replyState: waiting.fields.JSON()}})
	return err
}

func (h *Handshake) parseReply(payload []byte) (*reply, error) {
	fields, err := message.Parse(payload)
	if err != nil {
		return nil, err
	}
	key := make(message.Object, len(h.Key))
	for i, name := range h.Key {
		if key[i].JSON = fields.Get(name); key[i].JSON == nil {
			return nil, fmt.Errorf("it lacks the key's field %s", name)
		}
	}
	r := &reply{fields: fields, key: key.Key()}
	return r, message.CheckKey(r.key)
}

// offer returns the reply that now waits for the machine, if r is to its request. The first one counts.
func (h *Handshake) offer(r *reply) *reply {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch s := &h.state; {
	case s.phase == idle || !r.answers(s.key):
		h.flow.Note(stale(r.key))
		return nil
	case s.answered:
		h.flow.Note(journal.Outcome{Result: "repeat", OK: true, Key: s.key})
		return nil
	default:
		s.reply = cmp.Or(s.reply, r)
		return s.reply
	}
}

func stale(key string) journal.Outcome {
	return journal.Outcome{Result: "stale", OK: true, Key: key, Detail: "the reply isn't written: the machine no longer waits for it"}
}

// answer writes r, or a refusal if r is one or doesn't fit the machine, and raises ready.
func (h *Handshake) answer(ctx context.Context, l levels, r *reply) error {
	if l.ready {
		if err := h.runner.link.Write(ctx, plc.Write{Node: h.Reply.Ready, JSON: low}); err != nil {
			return fmt.Errorf("lower ready: %w", err)
		}
	}
	outcome := journal.Outcome{Result: "answered", OK: true, Key: l.key}
	refusal, err := h.writeAnswer(ctx, l.key, r)
	if refusal != "" {
		outcome = journal.Outcome{Result: "refused", Key: l.key, Detail: refusal}
		err = h.writeRefusal(ctx, l.key, refusal)
	}
	if err == nil {
		err = h.runner.link.Write(ctx, plc.Write{Node: h.Reply.Ready, JSON: high})
	}
	if errors.Is(err, errNoVerdict) {
		outcome.Detail += "; " + err.Error()
	} else if err != nil {
		return fmt.Errorf("write the reply to %s: %w", l.key, err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.state.reply, h.state.answered = nil, true
	h.flow.Note(outcome)
	return nil
}

// writeAnswer writes every field of the reply, or none and returns why the machine gets a refusal.
func (h *Handshake) writeAnswer(ctx context.Context, key string, r *reply) (refusal string, err error) {
	if flag := r.fields.Get(message.Refused); flag != nil && string(flag) != string(low) {
		return fmt.Sprintf("%.300s", cmp.Or(message.Text(r.fields.Get(message.Reason)), "the reply is a refusal")), nil
	}
	given := append(slices.Clip(r.fields), message.Member{Name: message.Refused, JSON: low}, message.Member{Name: message.Reason, JSON: []byte(`""`)})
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

var errNoVerdict = errors.New("ready stays low, because the machine might take any values for an approval: " +
	"give the reply a field named approved or refused")

// writeRefusal makes the reply's fields say no. Those that carry the verdict must be written. The
// others are cleared where their type allows, so that no value of an earlier part is left.
func (h *Handshake) writeRefusal(ctx context.Context, key, reason string) error {
	writes, others := h.echo(key)
	present, err := h.runner.link.Read(ctx, nodesOf(others))
	if err != nil {
		return err
	}
	echoes := len(writes)
	for i, f := range others {
		w := plc.Write{Node: f.Node, JSON: zero(present[i][0])}
		switch f.Name {
		case message.Refused:
			writes = append(writes, plc.Write{Node: f.Node, JSON: high})
		case approved:
			writes = append(writes, w)
		case message.Reason:
			_ = h.runner.link.Write(ctx, w) // in case the PLC's string is too short for the reason
			_ = h.runner.link.Write(ctx, plc.Write{Node: f.Node, JSON: message.Quote(fmt.Sprintf("%.80s", reason))})
		default:
			_ = h.runner.link.Write(ctx, w) // a DateTime or an array has no zero that every PLC takes
		}
	}
	if len(writes) == echoes {
		return errNoVerdict
	}
	return h.runner.link.Write(ctx, writes...)
}

func zero(present opcua.Value) []byte {
	switch present.Kind {
	case opcua.Bool:
		return low
	case opcua.Text, opcua.Null:
		return []byte(`""`)
	default:
		return []byte("0")
	}
}
