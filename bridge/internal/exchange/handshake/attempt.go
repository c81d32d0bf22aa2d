package handshake

import (
	"context"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/exchange/journal"
	"github.com/uabridge/uabridge/spool"
)

// The spool's state of a handshake stands under these, and its topic. A message is stored in one
// commit with all three.
const (
	takenState   = "exchange/taken/"   // the last key that was taken
	replyState   = "exchange/reply/"   // its reply
	attemptState = "exchange/attempt/" // a storedAttempt
)

type storedAttempt struct {
	position
	SinceMS  int64 `json:"since_ms,omitempty"`
	Answered bool  `json:"answered,omitempty"`
}

func (h *Handshake) restore() error {
	var a storedAttempt
	if err := h.flow.Load(attemptState+h.topic, &a); err != nil {
		return err
	}
	h.state = state{position: a.position}
	key, err := h.flow.Spool.State(takenState + h.topic)
	if err != nil || key == nil {
		return err
	}
	h.state = state{phase: restored, key: string(key), position: a.position, sinceMS: a.SinceMS, answered: a.Answered}
	payload, err := h.flow.Spool.State(replyState + h.topic)
	if err != nil || payload == nil || h.Reply == nil || a.Answered {
		return err
	}
	if r, err := h.parseReply(payload); err == nil && r.answers(h.state.key) {
		h.state.reply = r
	}
	return nil
}

// stored returns s for a commit, without its reply.
func (h *Handshake) stored(s state) map[string][]byte {
	var key []byte
	if s.phase != idle {
		key = []byte(s.key)
	}
	return map[string][]byte{
		takenState + h.topic: key, replyState + h.topic: nil,
		attemptState + h.topic: journal.Encode(storedAttempt{s.position, s.sinceMS, s.answered}),
	}
}

func (h *Handshake) store(ctx context.Context, s state) error {
	_, err := h.flow.Spool.Append(ctx, spool.Commit{State: h.stored(s)})
	return err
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

// rest ends the attempt s. A counter that has moved without a message is stored, since skipped
// numbers are counted from there.
func (h *Handshake) rest(ctx context.Context, s state, l levels) error {
	next := state{position: l.position()}
	if next.Counted && (s.phase != idle || !s.Counted || s.Number != next.Number) {
		if err := h.store(ctx, next); err != nil {
			return err
		}
	}
	h.begin(next)
	return nil
}

// change applies f to the state, and returns the result.
func (h *Handshake) change(f func(*state)) state {
	h.mu.Lock()
	defer h.mu.Unlock()
	f(&h.state)
	return h.state
}

// machineWait is a machine's wait for confirm or for its reply.
type machineWait struct {
	key     string
	number  int64
	sinceMS int64 // by our clock; 0 if it doesn't wait
}

// notePending tells the status whether the machine waits, and since when, also over a restart.
func (h *Handshake) notePending(s state, l levels) {
	now := machineWait{key: l.key, number: l.position().Number, sinceMS: time.Now().UnixMilli()}
	switch {
	case !s.machineWaits(l, h.Reply != nil):
		now = machineWait{}
	case s.isShown(l) && !s.answered && s.sinceMS != 0:
		now.key, now.sinceMS = s.key, s.sinceMS
	case h.waiting.sinceMS != 0 && h.waiting.key == now.key && h.waiting.number == now.number:
		now = h.waiting
	}
	h.waiting = now
	h.flow.SetPending(h.topic, now.key, now.sinceMS)
}
