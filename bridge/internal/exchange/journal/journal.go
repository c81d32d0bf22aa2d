// Package journal keeps what becomes of each flow's messages: in the status, in the log and, where
// somebody has to hear of it, in the UNS.
//
// An announcement is stored in the same commit as the state that goes with it, and before the
// offset of its message may move.
package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/exchange/message"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// ContractOutcome is the contract of announcements.
const ContractOutcome = "_outcome"

// The results with which a message is set aside.
const (
	Refused    = "refused"
	Conflict   = "conflict"
	Unreadable = "unreadable"
)

const maxRecent = 50

// Journal is shared by all flows of a bridge. It is safe for concurrent use.
type Journal struct {
	Spool    *spool.Spool
	Location string
	Log      zerolog.Logger

	mu     sync.Mutex // guards the flows' content too
	flows  []*Flow
	recent []status.Outcome
	lastMS int64

	setAside []status.SetAside // replaced, never changed
	aside    asideCount        // has a lock of its own
}

// Flow is the journal of one record, request, write or call.
type Flow struct {
	*Journal
	state       status.Flow
	place, name string // in its topics; a call has no place
	pending     map[*pending]bool
	only        pending // of SetPending
}

// Outcome is what became of one message.
type Outcome struct {
	Result string `json:"result"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail,omitempty"`
	Key    string `json:"key,omitempty"`
	// Approved is what an answer says, if it says yes or no.
	Approved *bool `json:"-"`

	// These say which message is meant, in an announcement.
	Topic     string `json:"topic"`
	Node      string `json:"node,omitempty"`
	CommandMS int64  `json:"command_ms,omitempty"`
}

// Answered is the outcome of a reply that is an answer, be it yes or no.
func Answered(fields message.Object) Outcome {
	o := Outcome{Result: "answered", OK: true, Approved: fields.Approval()}
	switch {
	case fields.Refuses():
		o.Approved, o.Detail = new(false), fmt.Sprintf("%.300s", cmp.Or(fields.Why(), "the reply is a refusal"))
	case fields.Declines():
		o.Detail = strings.TrimSuffix(fmt.Sprintf("not approved: %.300s", fields.Why()), ": ")
	}
	return o
}

// Flow adds a flow to the status.
func (j *Journal) Flow(kind, source, name string) *Flow {
	return j.MachineFlow(kind, source, nil, name)
}

// MachineFlow is Flow for what m carries. Twins' flows share a name, so the status shows LOCATION/NAME.
func (j *Journal) MachineFlow(kind, source string, m *config.Machine, name string) *Flow {
	j.mu.Lock()
	defer j.mu.Unlock()
	f := &Flow{Journal: j, state: status.Flow{Kind: kind, Source: source, Name: name, Results: map[string]int64{}}, place: source, name: name}
	f.pending = map[*pending]bool{}
	if m != nil {
		f.place, f.state.Name = m.Location, m.Location+"/"+name
	}
	j.flows = append(j.flows, f)
	return f
}

// Status returns the flows and their recent outcomes.
func (j *Journal) Status() status.Exchange {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := status.Exchange{Flows: make([]status.Flow, len(j.flows)), Recent: append([]status.Outcome{}, j.recent...)}
	for i, f := range j.flows {
		s.Flows[i] = f.state
		s.Flows[i].Results = maps.Clone(f.state.Results)
	}
	s.SetAside = append([]status.SetAside{}, j.setAside...)
	j.countPending(&s, time.Now().UnixMilli())
	return s
}

// Store appends c to the spool, and waits for room if the urgent queue is full.
func (j *Journal) Store(ctx context.Context, c spool.Commit) (spool.Result, error) {
	for {
		result, err := j.Spool.Append(ctx, c)
		if !errors.Is(err, spool.ErrFull) {
			return result, err
		}
		select {
		case <-ctx.Done():
			return result, err
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// Load reads the state that Encode made into value, and leaves value alone if there is none.
func (j *Journal) Load(key string, value any) error {
	data, err := j.Spool.State(key)
	if err != nil || data == nil {
		return err
	}
	return json.Unmarshal(data, value)
}

// Encode returns a plain struct as JSON.
func Encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // only a type that JSON can't hold fails, whatever its content
	}
	return data
}

// Topic returns the flow's topic under a contract.
func (f *Flow) Topic(contract string) string { return f.topic(contract + "." + f.name) }

func (f *Flow) topic(rest string) string {
	if f.place == "" {
		return uns.Prefix + f.Location + "." + rest
	}
	return uns.Prefix + f.Location + "." + f.place + "." + rest
}

func (f *Flow) log(e *zerolog.Event) *zerolog.Event {
	if f.state.Source != "" {
		e = e.Str("source", f.state.Source)
	}
	return e.Str(f.state.Kind, f.state.Name)
}

// SetProblem shows why the flow is held up, or with nil that it isn't. It logs the start and the end.
func (f *Flow) SetProblem(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	was := f.state.Problem
	if f.state.Problem = ""; err != nil {
		f.state.Problem = err.Error()
	}
	switch {
	case was == "" && err != nil:
		f.log(f.Log.Warn()).Err(err).Msgf("a %s is held up", f.state.Kind)
	case was != "" && err == nil:
		f.log(f.Log.Info()).Msgf("a %s works again", f.state.Kind)
	}
}

// SetWarning shows a fault that holds nothing up, until the configuration is loaded again.
func (f *Flow) SetWarning(text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.state.Warning == "" {
		f.log(f.Log.Warn()).Msg(text)
	}
	f.state.Warning = text
}

// Note counts an outcome.
func (f *Flow) Note(o Outcome) {
	event := f.Log.Debug()
	if !o.OK {
		event = f.Log.Warn()
	}
	f.log(event).Str("key", o.Key).Str("detail", o.Detail).Msg(o.Result)

	f.mu.Lock()
	defer f.mu.Unlock()
	f.state.Results[o.Result]++
	if o.Approved != nil && !*o.Approved {
		f.state.Declined++
	}
	if len(f.recent) == maxRecent {
		f.recent = slices.Delete(f.recent, 0, 1)
	}
	f.recent = append(f.recent, status.Outcome{
		MS: time.Now().UnixMilli(), Kind: f.state.Kind, Source: f.state.Source, Name: f.state.Name,
		Key: o.Key, Result: o.Result, OK: o.OK, Approved: o.Approved, Detail: o.Detail,
	})
}

// Announce stores an outcome for the UNS in one commit with c, and counts it.
func (f *Flow) Announce(ctx context.Context, o Outcome, c spool.Commit) error {
	err := f.announce(ctx, o, c)
	if err == nil {
		f.Note(o)
	}
	return err
}

func (f *Flow) announce(ctx context.Context, o Outcome, c spool.Commit) error {
	payload := Encode(struct {
		MS int64 `json:"timestamp_ms"`
		Outcome
	}{f.nextMS(), o})
	topic := f.Topic(ContractOutcome + "." + f.state.Kind)
	c.Messages = append(c.Messages, spool.Message{Source: f.state.Source, Topic: topic, Payload: payload})
	_, err := f.Store(ctx, c)
	return err
}

// nextMS gives each announcement its own millisecond, so that no consumer takes it for a repeat.
func (j *Journal) nextMS() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lastMS = max(j.lastMS+1, time.Now().UnixMilli())
	return j.lastMS
}
