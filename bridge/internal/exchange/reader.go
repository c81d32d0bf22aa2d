package exchange

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/exchange/call"
	"github.com/uabridge/uabridge/bridge/internal/exchange/journal"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

const (
	causeExpired  = "expired"
	firstRealYear = 2025
)

// reader is a consumer with what the spool keeps for it.
type reader struct {
	uns.Consumer
	journal  *journal.Journal
	stateKey string
	group    func(id string) string
	gaps     []spool.Gap // whose messages it reads, to announce that some expired
	close    func()

	progress atomic.Pointer[uns.Progress]
	reached  time.Time // Progress owns it while the consumer runs
}

// groupStart outlives the consumer's group, which a broker forgets after a week without members.
type groupStart struct {
	ID      string `json:"id"`       // tells this bridge from others with the same location
	SinceMS int64  `json:"since_ms"` // before firstRealYear, it was noted under an unset clock
}

func (x *Exchange) newReader(cfg *config.Config, name string) *reader {
	r := &reader{journal: x.journal, stateKey: "exchange/reader/" + name, close: func() {}}
	r.Options, r.Expired = cfg.UNS.Options(), r.announceExpiry
	r.Log = x.journal.Log
	r.progress.Store(&uns.Progress{})
	r.Progress = func(p uns.Progress) {
		r.progress.Store(&p)
		x.keys.SetStarts(p.Starts)
		if p.Reached.After(r.reached) {
			r.reached = p.Reached
		}
	}
	x.readers = append(x.readers, r)
	return r
}

type handler = func(context.Context, uns.Message) error

// readForMachines adds the consumer of replies and commands, if any source waits for some.
func (x *Exchange) readForMachines(cfg *config.Config) {
	routes := map[string][]handler{}
	var gaps []spool.Gap
	for _, source := range cfg.Sources {
		topics := map[string][]string{} // by place
		route := func(m *config.Machine, topic string, accept handler) {
			routes[topic], topics[source.Place(m)] = append(routes[topic], accept), append(topics[source.Place(m)], topic)
		}
		for _, h := range x.machines[source.Name].runner.Handshakes() {
			if topic := h.ReplyTopic(); topic != "" {
				route(h.Machine, topic, h.Accept)
			}
		}
		for _, t := range x.machines[source.Name].writer.Targets() {
			route(t.Machine, t.From, t.Accept)
		}
		for _, place := range source.Places() {
			if topics[place] != nil {
				gaps = append(gaps, spool.Gap{Location: cfg.Location + "." + place, Source: source.Name, Tags: topics[place]})
			}
		}
	}
	if len(routes) == 0 {
		return
	}
	r := x.newReader(cfg, "machines")
	r.gaps = gaps
	r.group = func(id string) string { return "uabridge." + cfg.Location + ".machines." + id }
	r.Match = func(topic string) bool { return routes[topic] != nil }
	r.Handle = func(ctx context.Context, m uns.Message) error { return handleAll(ctx, m, routes[m.Topic]) }
}

// handleAll runs the handlers side by side, as they may write to different PLCs.
func handleAll(ctx context.Context, m uns.Message, handlers []handler) error {
	errs := make([]error, len(handlers))
	var running sync.WaitGroup
	for i, handle := range handlers {
		running.Go(func() { errs[i] = handle(ctx, m) })
	}
	running.Wait()
	return errors.Join(errs...)
}

// readForCall adds a call's consumer. Bridges share its group only if their calls are the same in
// name, topics and URL: each message goes to one member alone.
func (x *Exchange) readForCall(cfg *config.Config, c config.Call) {
	r, caller := x.newReader(cfg, "call/"+c.Name), call.New(c, x.keys, x.journal)
	r.gaps = []spool.Gap{{Location: cfg.Location + "." + c.Name, Source: c.Name, Tags: []string{c.From.String()}}}
	x.calls = append(x.calls, caller)
	address, _, _ := strings.Cut(c.URL, "?") // a query may hold a token
	sum := sha256.Sum256([]byte(c.From.String() + " " + address))
	r.group = func(string) string { return fmt.Sprintf("uabridge.%s.call.%s.%x", cfg.Location, c.Name, sum[:4]) }
	r.Match, r.Key, r.Handle, r.close = caller.Match, call.Lane, caller.Handle, caller.Close
}

// loadGroup names the group, and fixes where it begins if the broker doesn't know it.
func (r *reader) loadGroup(ctx context.Context) {
	var b groupStart
	err := r.journal.Load(r.stateKey, &b)
	first := b.ID == ""
	if first {
		b = groupStart{ID: strings.ToLower(rand.Text()[:8]), SinceMS: time.Now().UnixMilli()}
		err = errors.Join(err, r.save(ctx, b))
	}
	if err != nil && ctx.Err() == nil {
		r.Log.Error().Err(err).Msg("can't keep a consumer's position in the spool")
	}
	r.Group, r.Instance, r.Began = r.group(b.ID), b.ID, time.Now()
	// At the first start the consumer finds the present by itself, whatever the clock says.
	if since := time.UnixMilli(b.SinceMS); !first && since.Year() >= firstRealYear {
		r.Since = since
	}
}

func (r *reader) save(ctx context.Context, b groupStart) error {
	_, err := r.journal.Spool.Append(ctx, spool.Commit{State: map[string][]byte{r.stateKey: journal.Encode(b)}})
	return err
}

func (r *reader) run(ctx context.Context) {
	defer r.close()
	consumer := r.Consumer
	consumer.Match = func(topic string) bool { return r.Match(topic) && !isAboutDelivery(topic) }
	consumer.Handle = func(ctx context.Context, m uns.Message) error {
		if m.Header(uns.HeaderCopy) != nil { // it was acted on when it was new, if ever
			return nil
		}
		return r.Handle(ctx, m)
	}
	saved := !r.Since.IsZero()
	consumer.Progress = func(p uns.Progress) {
		if r.Progress(p); !saved && p.Ready && !r.reached.IsZero() { // the log's time replaces our clock's
			saved = r.save(ctx, groupStart{r.Instance, r.reached.UnixMilli()}) == nil
		}
	}
	if err := consumer.Run(ctx); err != nil {
		r.progress.Store(&uns.Progress{Problem: err.Error()})
	}
	if r.reached.After(r.Since) {
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = r.save(stopping, groupStart{r.Instance, r.reached.UnixMilli()}) // an older one only makes it read more
	}
}

// isAboutDelivery reports whether a topic has a bridge's notes on its own work, which no wide pattern means.
func isAboutDelivery(topic string) bool {
	_, contract, name, _ := uns.SplitTopic(topic)
	return contract == uns.ContractHeartbeat && name == uns.HeartbeatName || contract == uns.ContractRecovered
}

func (r *reader) announceExpiry(ctx context.Context, e uns.Expiry) error {
	from := max(cmp.Or(e.From, r.Since).UnixMilli(), 0)
	gaps := slices.Clone(r.gaps)
	if e.Topic != "" && len(gaps) > 1 {
		gaps = slices.DeleteFunc(gaps, func(gap spool.Gap) bool { return !slices.Contains(gap.Tags, e.Topic) })
	}
	for i := range gaps {
		gaps[i].Cause, gaps[i].Values = causeExpired, -1
		gaps[i].From, gaps[i].Until = min(from, e.Until.UnixMilli()), e.Until.UnixMilli()
		if e.Topic != "" {
			gaps[i].Tags, gaps[i].Values = []string{e.Topic}, e.Count
		}
	}
	_, err := r.journal.Spool.Append(ctx, spool.Commit{Gaps: gaps})
	return err
}
