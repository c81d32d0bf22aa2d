package handshake

import (
	"cmp"
	"context"
	"fmt"

	"github.com/uabridge/uabridge/bridge/internal/exchange/journal"
	"github.com/uabridge/uabridge/bridge/internal/exchange/message"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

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
	_, err = h.flow.Store(ctx, spool.Commit{State: map[string][]byte{replyState + h.topic: waiting.fields.JSON()}})
	return err
}

func (h *Handshake) parseReply(payload []byte) (*reply, error) {
	fields, err := message.Parse(payload)
	if err != nil {
		return nil, err
	}
	key := make(message.Object, len(h.Key))
	for i, f := range h.fields[:len(h.Key)] {
		key[i].JSON = fields.Get(f.Name)
		if key[i].JSON == nil && f.Constant == "" {
			return nil, fmt.Errorf("it lacks the key's field %s", f.Name)
		} else if key[i].JSON == nil {
			key[i].JSON = []byte(f.Constant)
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
