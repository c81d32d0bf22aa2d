// Package write carries commands from the UNS to nodes.
//
// It is idempotent by setting state: a node gets a command only if that is newer than its last.
// Its invariants:
//   - Before a command's offset moves, either its outcome is on disk, together with the node's new
//     time, or the command itself is, to wait for a PLC that is down. So no PLC holds up another.
//   - Only a node's newest command waits, and only until its max_age.
package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/exchange/journal"
	"github.com/uabridge/uabridge/bridge/internal/exchange/plc"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

const retryInterval = time.Second

// Writer serves the writes of one source.
type Writer struct {
	targets []*Target
	wake    chan struct{}
}

// Target is one configured write. The configuration gives each its own node.
type Target struct {
	config.Write
	flow     *journal.Flow
	link     *plc.Link
	stateKey string

	mu     sync.Mutex // held from judging a command until its outcome is on disk
	loaded bool
	memory memory
}

// memory is what is on disk of a node.
type memory struct {
	AppliedMS int64    `json:"applied_ms"`
	Waiting   *command `json:"waiting,omitempty"`
}

// NewWriter takes up a source's writes where the last start left them.
func NewWriter(source config.Source, link *plc.Link, j *journal.Journal) *Writer {
	w := &Writer{wake: make(chan struct{}, 1)}
	for _, c := range source.Writes {
		_, contract, name, _ := uns.SplitTopic(c.From)
		w.targets = append(w.targets, &Target{
			Write: c, flow: j.MachineFlow("write", source.Name, c.Machine, cmp.Or(name, contract)), link: link,
			stateKey: "exchange/write/" + source.Name + "/" + c.Node.String(),
		})
	}
	return w
}

// Targets returns the writes in the configuration's order.
func (w *Writer) Targets() []*Target { return w.targets }

// Wake makes the writer try the commands that wait. It never blocks.
func (w *Writer) Wake() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Run tries the commands that wait, until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	for len(w.targets) > 0 {
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		case <-time.After(retryInterval):
		}
		for _, t := range w.targets {
			if err := t.retry(ctx); err != nil && ctx.Err() == nil {
				t.flow.SetProblem(err)
			}
		}
	}
}

// Accept returns once the command in m has its outcome, or waits on disk.
func (t *Target) Accept(ctx context.Context, m uns.Message) error {
	c, err := parseCommand(m.Topic, m.Payload)
	if err != nil {
		return t.flow.SetAside(ctx, m, err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.load(); err != nil {
		return err
	}
	kept := t.memory
	latest := kept.AppliedMS
	if kept.Waiting != nil {
		latest = kept.Waiting.MS
	}
	if result, detail := c.judge(time.Now(), t.Write, latest); result != "" {
		return t.finish(ctx, c, result, detail, kept)
	}
	if kept.Waiting != nil { // the PLC is known to fail, so c doesn't wait to see it fail again
		return t.finish(ctx, *kept.Waiting, "superseded", "a newer command came while it waited for the source", memory{kept.AppliedMS, &c})
	}
	if done, err := t.apply(ctx, c); done || err != nil {
		return err
	}
	kept.Waiting = &c
	if _, err = t.flow.Store(ctx, t.commit(kept)); err == nil {
		t.remember(kept)
	}
	return err
}

func (t *Target) load() (err error) {
	if !t.loaded {
		var m memory
		err = t.flow.Load(t.stateKey, &m)
		t.loaded = err == nil
		t.remember(m)
	}
	return err
}

func (t *Target) remember(m memory) {
	t.memory = m
	t.flow.SetPending(t.From, "", cmp.Or(m.Waiting, &command{}).MS)
}

func (t *Target) retry(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.load(); err != nil {
		return err
	}
	kept := t.memory
	if kept.Waiting == nil {
		return nil
	}
	if result, detail := kept.Waiting.judge(time.Now(), t.Write, kept.AppliedMS); result != "" {
		t.flow.SetProblem(nil)
		return t.finish(ctx, *kept.Waiting, result, detail+"; until then the source confirmed no write of it", memory{AppliedMS: kept.AppliedMS})
	}
	_, err := t.apply(ctx, *kept.Waiting)
	return err
}

// apply writes c and stores its outcome. It isn't done if the PLC gave no answer.
func (t *Target) apply(ctx context.Context, c command) (done bool, err error) {
	withinMaxAge, cancel := context.WithDeadline(ctx, time.UnixMilli(c.MS).Add(t.MaxAge))
	defer cancel()
	err = t.link.Write(withinMaxAge, plc.Write{Node: t.Node, JSON: c.Value, Scale: t.Scale})
	_, refused := errors.AsType[*opcua.NodeError](err)
	switch {
	case err == nil:
		t.flow.SetProblem(nil)
		return true, t.finish(ctx, c, "written", "", memory{AppliedMS: c.MS})
	case refused || errors.Is(err, plc.ErrWrongType):
		t.flow.SetProblem(nil)
		return true, t.finish(ctx, c, "refused", err.Error(), memory{AppliedMS: t.memory.AppliedMS})
	case ctx.Err() == nil:
		t.flow.SetProblem(fmt.Errorf("a command waits: %w", err))
	}
	return false, ctx.Err()
}

// finish announces c's outcome, in one commit with what the node is to remember.
func (t *Target) finish(ctx context.Context, c command, result, detail string, next memory) error {
	err := t.flow.Announce(ctx, journal.Outcome{
		Result: result, OK: result == "written" || result == "repeat", Detail: detail,
		Topic: c.Topic, Node: t.Node.String(), CommandMS: c.MS,
	}, t.commit(next))
	if err == nil {
		t.remember(next)
	}
	return err
}

func (t *Target) commit(m memory) spool.Commit {
	return spool.Commit{State: map[string][]byte{t.stateKey: journal.Encode(m)}}
}
