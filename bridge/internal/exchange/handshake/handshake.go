package handshake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/exchange/journal"
	"github.com/uabridge/uabridge/bridge/internal/exchange/plc"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

var (
	high = []byte("true")
	low  = []byte("false")
)

// Handshake is one record or request. Only its runner's poll touches the PLC.
type Handshake struct {
	config.Handshake
	runner   *Runner
	source   config.Source
	flow     *journal.Flow
	contract string
	fields   []config.Field   // those of the key first, in its order
	watched  []config.Address // the signals, then the key's nodes

	// The spool's keys for the last key that was taken, and for its reply.
	takenState, replyState string

	mu      sync.Mutex
	state   state
	abandon context.CancelFunc // ends the attempt's wait for the broker
}

// Signals returns a handshake's Booleans: trigger, confirm and, with a reply, ready.
func Signals(c config.Handshake) []config.Address {
	if c.Reply == nil {
		return []config.Address{c.Trigger, c.Confirm}
	}
	return []config.Address{c.Trigger, c.Confirm, c.Reply.Ready}
}

func newHandshake(r *Runner, source config.Source, c config.Handshake, flow *journal.Flow, contract string) *Handshake {
	h := &Handshake{Handshake: c, runner: r, source: source, flow: flow, contract: contract, abandon: func() {}}
	rank := func(f config.Field) int {
		if at := slices.Index(c.Key, f.Name); at >= 0 {
			return at
		}
		return len(c.Key)
	}
	h.fields = slices.SortedStableFunc(slices.Values(c.Fields), func(a, b config.Field) int { return rank(a) - rank(b) })
	h.watched = append(Signals(c), nodesOf(h.fields[:len(c.Key)])...)
	h.takenState, h.replyState = "exchange/taken/"+flow.Topic(contract), "exchange/reply/"+flow.Topic(contract)
	if err := h.restore(); err != nil {
		// The machine still shows what it waits for, so that is taken again.
		flow.Log.Warn().Err(err).Str("topic", flow.Topic(contract)).Msg("can't read a handshake's state")
		h.state = state{}
	}
	return h
}

func (h *Handshake) restore() error {
	key, err := h.flow.Spool.State(h.takenState)
	if err != nil || key == nil {
		return err
	}
	h.state = state{phase: restored, key: string(key)}
	payload, err := h.flow.Spool.State(h.replyState)
	if err != nil || payload == nil || h.Reply == nil {
		return err
	}
	if r, err := h.parseReply(payload); err == nil && r.answers(h.state.key) {
		h.state.reply = r
	}
	return nil
}

// step does the one thing that the watched nodes' values call for, if any.
func (h *Handshake) step(ctx context.Context, watched [][]opcua.Value, tick bool) (acted bool, err error) {
	l, err := h.levels(watched)
	if err != nil {
		return false, err
	}
	h.mu.Lock()
	s := h.state
	h.mu.Unlock()
	switch s.next(l, tick) {
	case rest:
		h.begin(state{})
		return false, nil
	case lower:
		return true, h.lower(ctx)
	case take:
		return h.take(ctx, l.key)
	case confirm:
		return true, h.confirm(ctx, l.key)
	case answer:
		return true, h.answer(ctx, l, s.reply)
	default:
		return false, s.problem()
	}
}

// problem says why a handshake that waits won't go on by itself.
func (s state) problem() error {
	if s.phase == rejected {
		return fmt.Errorf("%s isn't confirmed: %w", s.key, spool.ErrRejected)
	}
	return nil
}

// begin ends the present attempt.
func (h *Handshake) begin(next state) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.abandon()
	switch was := h.state; {
	case was.phase == sending || was.phase == safe:
		h.flow.Note(journal.Outcome{Result: "withdrawn", Key: was.key, Detail: "the machine didn't wait for confirm; the message is delivered all the same"})
	case was.phase == confirmed && was.reply != nil:
		h.flow.Note(stale(was.key))
	}
	h.state = next
}

func (h *Handshake) setPhase(p phase) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.state.phase = p
}

func (h *Handshake) lower(ctx context.Context) error {
	h.begin(state{})
	// Ready falls first, for a machine that goes by confirm alone.
	var writes []plc.Write
	for _, node := range slices.Backward(Signals(h.Handshake)[1:]) {
		writes = append(writes, plc.Write{Node: node, JSON: low})
	}
	if err := h.runner.link.Write(ctx, writes...); err != nil {
		return fmt.Errorf("lower confirm: %w", err)
	}
	h.begin(state{lowered: true})
	return nil
}

// take stores what the machine shows under key, unless that changes while it is read.
func (h *Handshake) take(ctx context.Context, key string) (taken bool, err error) {
	payload, err := h.readPayload(ctx, key)
	if payload == nil {
		return false, err
	}
	h.begin(state{phase: sending, key: key}) // before the commit: the reply can be back sooner than Append
	result, err := h.flow.Spool.Append(ctx, spool.Commit{
		Messages: []spool.Message{{Source: h.source.Name, Topic: h.flow.Topic(h.contract), Key: key, Payload: payload}},
		State:    map[string][]byte{h.takenState: []byte(key), h.replyState: nil},
	})
	switch {
	case err != nil:
		h.setPhase(idle)
		return false, fmt.Errorf("%s isn't confirmed: %w", key, err)
	case h.contract == uns.ContractRecord:
		h.setPhase(safe)
	default:
		h.awaitBroker(ctx, result.Ticket)
	}
	return true, nil
}

// awaitBroker makes the attempt safe once the broker has its message. The runner goes on meanwhile.
func (h *Handshake) awaitBroker(ctx context.Context, ticket uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	ctx, h.abandon = context.WithCancel(ctx)
	h.runner.waiting.Go(func() {
		err := h.flow.Spool.WaitSent(ctx, ticket)
		h.mu.Lock()
		defer h.mu.Unlock()
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			h.state.phase = safe
		case errors.Is(err, spool.ErrRejected):
			h.state.phase = rejected
			h.flow.Note(journal.Outcome{Result: "rejected", Key: h.state.key, Detail: err.Error()})
		}
		h.runner.Wake()
	})
}

func (h *Handshake) confirm(ctx context.Context, key string) error {
	if err := h.runner.link.Write(ctx, plc.Write{Node: h.Confirm, JSON: high}); err != nil {
		return fmt.Errorf("raise confirm: %w", err)
	}
	h.setPhase(confirmed)
	h.flow.Note(journal.Outcome{Result: "confirmed", OK: true, Key: key})
	return nil
}
