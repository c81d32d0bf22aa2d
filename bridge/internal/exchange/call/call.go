// Package call posts messages from the UNS to an MES, and turns its answers into replies.
//
// It is idempotent by remembering keys. Its invariants:
//   - A key, its reply and the message that carries the reply are stored in one commit. Only a
//     crash before it makes a second call, which has the same Idempotency-Key.
//   - A request is handled once the broker has its reply.
//   - A known key gets its stored reply, and no call. Only its user can have it posted again.
//   - A key goes only when the log's start has passed it and its lifetime is over, never by count.
//   - No station gets the answer to another's request.
package call

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/exchange/journal"
	"github.com/uabridge/uabridge/bridge/internal/exchange/message"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// Call is one configured call. It is safe for concurrent use on different lanes.
type Call struct {
	*poster
	flow *journal.Flow
	keys *Keys
	wake chan struct{} // there are retries
}

// result is what became of a delivery.
type result struct {
	journal.Outcome
	reply string    // the payload, for a request
	keep  *keyState // what to remember under the key; nil leaves it free for a later attempt
}

// New returns a call that remembers in keys.
func New(c config.Call, keys *Keys, j *journal.Journal) *Call {
	flow := j.Flow("call", "", c.Name)
	return &Call{poster: newPoster(c, flow.SetProblem), flow: flow, keys: keys, wake: make(chan struct{}, 1)}
}

// Close drops the idle connections.
func (c *Call) Close() { c.client.CloseIdleConnections() }

// Match selects the call's topics, but no heartbeat and no outcome, which could have an outcome in turn.
func (c *Call) Match(topic string) bool {
	if !c.From.Match(topic) {
		return false
	}
	_, contract, _, _ := uns.SplitTopic(topic)
	return contract != journal.ContractOutcome
}

// Handle returns once the MES has given its final answer to m, and the broker has the reply.
func (c *Call) Handle(ctx context.Context, m uns.Message) error { return c.handle(ctx, m, false) }

// handle posts a known key only for a retry, and only if the MES hasn't taken it.
func (c *Call) handle(ctx context.Context, m uns.Message, retry bool) error {
	d, err := read(m)
	if err != nil {
		return c.flow.SetAside(ctx, m, err)
	}
	defer c.flow.Pend(m.Topic, d.key, m.Time)()
	h, err := c.recall(d)
	if err != nil {
		return err
	}
	if h.rival != "" {
		c.flow.SetWarning(sharedKey(d, h.rival))
	}
	var r result
	switch known := h.known; {
	case known != nil && (!retry || known.Taken):
		r = d.again(known)
	case h.rival != "" && d.isRequest():
		r = d.refused("the key needs the station in it: "+sharedKey(d, h.rival), "")
	default:
		if r, err = c.deliver(ctx, d); err != nil {
			return err
		}
	}
	return c.finish(ctx, d, r, h)
}

// again is the result for a key that is known.
func (d delivery) again(known *keyState) result {
	r := result{Outcome: journal.Outcome{Result: "repeat", OK: true}, reply: known.Reply, keep: known}
	if !d.isRequest() && known.Content != "" && known.Content != d.content() {
		r.Outcome = journal.Outcome{Result: journal.Conflict, Detail: "an earlier message had this key and other content, so this one isn't posted"}
	}
	return r
}

// deliver fails only when ctx ends.
func (c *Call) deliver(ctx context.Context, d delivery) (r result, err error) {
	request, err := render(c.Call, d)
	if err != nil {
		return d.refused(err.Error(), ""), nil //nolint:nilerr // it is the message's result
	}
	answer, err := c.post(ctx, request)
	if err != nil {
		return r, err
	}
	r = c.judge(d, answer)
	r.keep = &keyState{Reply: r.reply, Content: d.content(), Taken: r.OK}
	return r, nil
}

func (c *Call) judge(d delivery, answer response) result {
	switch {
	case answer.status/100 != 2:
		return d.refused(c.refusal(answer))
	case !d.isRequest():
		return result{Outcome: journal.Outcome{Result: "delivered", OK: true}}
	}
	fields, refusal := c.answer(answer.body, d.echo)
	if refusal != "" {
		return d.refused(refusal, "")
	}
	o := journal.Answered(fields)
	o.Detail = c.redact(o.Detail)
	return result{Outcome: o, reply: d.reply(fields)}
}

func (d delivery) refused(text, reason string) result {
	r := result{Outcome: journal.Outcome{Result: journal.Refused, Detail: text}}
	if d.isRequest() {
		r.reply = d.reply(refusalFields(text, reason))
	}
	return r
}

func (d delivery) reply(fields message.Object) string {
	return string(slices.Concat(message.Stamped(time.Now().UnixMilli()), d.echo, fields).JSON())
}

// finish remembers the key and sends the reply. A message that failed, and has no reply to say so,
// is announced and set aside instead.
func (c *Call) finish(ctx context.Context, d delivery, r result, h history) error {
	r.Key, r.Topic = d.key, d.Topic
	var stored spool.Result
	err := c.keys.remember(c.statesOf(d, r.keep, h), func(state map[string][]byte) (err error) {
		commit := spool.Commit{State: state}
		switch {
		case r.reply != "":
			topic := uns.Prefix + d.location + "." + uns.ContractReply + "." + d.name
			commit.Messages = []spool.Message{{Topic: topic, Key: d.key, Payload: []byte(r.reply)}}
		case !r.OK:
			return c.flow.Keep(ctx, d.Message, r.Outcome, commit)
		}
		if stored, err = c.flow.Store(ctx, commit); err == nil {
			c.flow.Note(r.Outcome)
		}
		return err
	})
	if err != nil || r.reply == "" {
		return err
	}
	if err = c.flow.Spool.WaitSent(ctx, stored.Ticket); errors.Is(err, spool.ErrRejected) {
		return nil // the spool has set the reply aside, and announced that
	}
	return err
}
