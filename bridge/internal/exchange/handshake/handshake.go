package handshake

import (
	"cmp"
	"context"
	"crypto/sha256"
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

const causeSkipped = "message_lost"

// Handshake is one record or request. Only its runner's poll touches the PLC.
type Handshake struct {
	config.Handshake
	runner   *Runner
	source   config.Source
	flow     *journal.Flow
	contract string
	fields   []config.Field   // those of the key first, in its order
	watched  []config.Address // the signals, then the key's nodes

	topic   string
	station string      // stays when the machine's location is renamed, and differs between twins
	waiting machineWait // the runner owns it

	mu      sync.Mutex
	state   state
	abandon context.CancelFunc // ends the attempt's wait for the broker
}

// Signals returns a handshake's trigger, confirm and, with a reply, ready.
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
	h.topic = flow.Topic(contract)
	h.station = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendln(nil, flow.Spool.ID(), source.Endpoint, c.Trigger)))
	if err := h.restore(); err != nil {
		// The machine still shows what it waits for, so that is taken again.
		flow.Log.Warn().Err(err).Str("topic", h.topic).Msg("can't read a handshake's state")
		h.state = state{}
	}
	return h
}

// step does the one thing that the watched nodes' values call for, if any.
func (h *Handshake) step(ctx context.Context, watched [][]opcua.Value, tick bool) (acted bool, err error) {
	l, err := h.levels(watched)
	if err != nil {
		return false, err
	}
	s := h.change(func(*state) {})
	h.notePending(s, l)
	if l.keyErr != nil && l.counters == nil { // a counter's reset needs no key
		return false, l.keyErr
	}
	switch s.next(l, tick) {
	case rest:
		return false, h.rest(ctx, s, l)
	case lower:
		return true, h.lower(ctx, s, l)
	case lowerReady:
		return true, h.lowerReady(ctx, l)
	case take:
		return h.take(ctx, s, l)
	case confirm:
		return true, h.confirm(ctx, s.key, l)
	case answer:
		return true, h.answer(ctx, s, l)
	case markAnswered:
		h.change(func(s *state) { s.reply, s.answered = nil, true })
		return false, nil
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

func (h *Handshake) lower(ctx context.Context, s state, l levels) error {
	if err := h.rest(ctx, s, l); err != nil {
		return err
	}
	// Ready falls first, for a machine that goes by confirm alone.
	var writes []plc.Write
	for i, node := range slices.Backward(Signals(h.Handshake)[1:]) {
		writes = append(writes, plc.Write{Node: node, JSON: l.cleared()[i]})
	}
	if err := h.runner.link.Write(ctx, writes...); err != nil {
		return fmt.Errorf("lower confirm: %w", err)
	}
	h.change(func(s *state) { s.lowered = true })
	return nil
}

func (h *Handshake) lowerReady(ctx context.Context, l levels) error {
	if err := h.runner.link.Write(ctx, plc.Write{Node: h.Reply.Ready, JSON: l.loweredReady()}); err != nil {
		return fmt.Errorf("lower ready: %w", err)
	}
	h.change(func(s *state) { s.lowered = true })
	return nil
}

// take stores the message that l shows, unless that changes while it is read.
func (h *Handshake) take(ctx context.Context, s state, l levels) (taken bool, err error) {
	if l.keyErr != nil {
		return false, l.keyErr
	}
	payload, err := h.readPayload(ctx, l)
	if payload == nil {
		return false, err
	}
	next := state{phase: sending, key: l.key, position: l.position(), sinceMS: h.waiting.sinceMS}
	h.begin(next) // before the commit: the reply can be back sooner than Append
	result, err := h.flow.Spool.Append(ctx, spool.Commit{
		Messages: []spool.Message{{Source: h.source.Name, Topic: h.topic, Key: l.key, Station: h.station, Payload: payload}},
		Gaps:     h.skipped(s, l),
		State:    h.stored(next),
	})
	switch {
	case err != nil:
		h.change(func(failed *state) { *failed = state{position: s.position} })
		return false, fmt.Errorf("%s isn't confirmed: %w", l.key, err)
	case h.contract == uns.ContractRecord:
		h.change(func(s *state) { s.phase = safe })
	default:
		h.awaitBroker(ctx, result.Ticket)
	}
	return true, nil
}

// skipped returns the gap for the numbers that a counter has left out, if there are any.
func (h *Handshake) skipped(s state, l levels) []spool.Gap {
	if l.counters == nil || s.lost(l.counters) == 0 {
		return nil
	}
	location, _, name, _ := uns.SplitTopic(h.topic)
	from := cmp.Or(s.MS, l.confirmMS)
	return []spool.Gap{{
		Location: location, Source: h.source.Name, Cause: causeSkipped, Tags: []string{name},
		From: min(from, l.ms), Until: max(from, l.ms), Values: s.lost(l.counters),
	}}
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

func (h *Handshake) confirm(ctx context.Context, key string, l levels) error {
	if err := h.runner.link.Write(ctx, plc.Write{Node: h.Confirm, JSON: l.raisedConfirm()}); err != nil {
		return fmt.Errorf("raise confirm: %w", err)
	}
	h.change(func(s *state) { s.phase = confirmed })
	h.flow.Note(journal.Outcome{Result: "confirmed", OK: true, Key: key})
	return nil
}
