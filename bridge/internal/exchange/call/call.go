// Package call posts messages from the UNS to an MES, and slots its answers into replies.
//
// It is idempotent by remembering keys. Its invariants:
//   - A key, its reply and the message that carries the reply are stored in one commit. Only a
//     crash before it makes a second call, which has the same Idempotency-Key.
//   - A request is handled once the broker has its reply.
//   - A known key gets its stored reply, and no call.
//   - A key goes only when the log's start has passed it and its lifetime is over, never by count.
package call

import (
	"context"
	"errors"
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
}

// delivery is a message that can be posted.
type delivery struct {
	uns.Message
	key, stateKey string
	replyTopic    string         // "" unless it is a request
	echo          message.Object // a request's key fields
}

// New returns a call that remembers in keys.
func New(c config.Call, keys *Keys, j *journal.Journal) *Call {
	flow := j.Flow("call", "", c.Name)
	return &Call{poster: newPoster(c, flow.SetProblem), flow: flow, keys: keys}
}

// Close drops the idle connections.
func (c *Call) Close() { c.client.CloseIdleConnections() }

// Match selects the call's topics, but no heartbeat and no outcome, which could have an outcome in turn.
func (c *Call) Match(topic string) bool {
	if !c.From.Match(topic) {
		return false
	}
	_, contract, _, _ := uns.SplitTopic(topic)
	return contract != journal.ContractOutcome && contract != uns.ContractHeartbeat
}

// Lane is the same for a message and its repeats. The topic is part of it, because a part's
// request and its record usually share their key.
func Lane(m uns.Message) string { return m.Topic + "/" + string(m.Header(uns.HeaderIdempotencyKey)) }

// Handle returns once the MES has given its final answer to m, and the broker has the reply.
func (c *Call) Handle(ctx context.Context, m uns.Message) error {
	d, err := c.read(m)
	if err != nil {
		return c.flow.SetAside(ctx, m, err)
	}
	var known *keyState
	if err := c.flow.Load(d.stateKey, &known); err != nil {
		return err
	}
	if known != nil {
		return c.finish(ctx, d, known.Reply, journal.Outcome{Result: "repeat", OK: true})
	}
	r, err := c.post(ctx, d.key, m.Payload)
	if err != nil {
		return err
	}
	reply, outcome := c.judge(d, r)
	return c.finish(ctx, d, reply, outcome)
}

func (c *Call) read(m uns.Message) (d delivery, err error) {
	d = delivery{Message: m, key: string(m.Header(uns.HeaderIdempotencyKey)), stateKey: keyPrefix + c.Name + "/" + Lane(m)}
	if err := message.CheckKey(d.key); err != nil {
		return d, err
	}
	fields, err := message.Parse(m.Payload)
	if location, contract, name, _ := uns.SplitTopic(m.Topic); err == nil && contract == uns.ContractRequest {
		d.replyTopic = uns.Prefix + location + "." + uns.ContractReply + "." + name
		d.echo, err = fields.KeyFields(d.key)
	}
	return d, err
}

// judge returns the reply to a request, or "" for any other message.
func (c *Call) judge(d delivery, r response) (reply string, o journal.Outcome) {
	refusal := c.refusal(r)
	o = journal.Outcome{Result: "delivered", OK: true}
	if d.replyTopic != "" {
		var fields message.Object
		if o.Result = "answered"; refusal == "" {
			fields, refusal = answerFields(r.body, d.echo)
		}
		reply = string(replyPayload(time.Now().UnixMilli(), d.echo, fields, refusal))
	}
	if refusal != "" {
		o = journal.Outcome{Result: "refused", Detail: refusal}
	}
	return reply, o
}

// finish remembers the key and sends the reply. A refused message that has no reply to say so is
// announced and set aside instead.
func (c *Call) finish(ctx context.Context, d delivery, reply string, o journal.Outcome) error {
	o.Key, o.Topic = d.key, d.Topic
	var stored spool.Result
	latest := keyState{Partition: d.Partition, Offset: d.Offset, MS: time.Now().UnixMilli(), Reply: reply}
	err := c.keys.remember(d.stateKey, latest, func(state map[string][]byte) (err error) {
		commit := spool.Commit{State: state}
		switch {
		case reply != "":
			commit.Messages = []spool.Message{{Topic: d.replyTopic, Key: d.key, Payload: []byte(reply)}}
		case !o.OK:
			commit.Unreadable = journal.Aside(d.Message)
			return c.flow.Announce(ctx, o, commit)
		}
		if stored, err = c.flow.Store(ctx, commit); err == nil {
			c.flow.Note(o)
		}
		return err
	})
	if err != nil || reply == "" {
		return err
	}
	if err = c.flow.Spool.WaitSent(ctx, stored.Ticket); errors.Is(err, spool.ErrRejected) {
		return nil // the spool has set the reply aside, and announced that
	}
	return err
}
