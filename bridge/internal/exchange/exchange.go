// Package exchange runs a bridge's records, requests, writes and calls, each taking effect once.
//
// It only wires the parts together: handshake faces the machines, write sets their nodes, call
// faces an MES, and journal records the outcomes of all three. Whatever they send goes through the spool's urgent
// queue, and whatever they remember is spool state under "exchange/".
//
// Each consumer reads the whole Kafka topic, so there are as few as can be without one flow holding
// up another: one for all sources, whose handlers never wait for a PLC that is down, and one for
// each call, whose messages wait in the UNS while its MES is down.
package exchange

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/exchange/call"
	"github.com/uabridge/uabridge/bridge/internal/exchange/handshake"
	"github.com/uabridge/uabridge/bridge/internal/exchange/journal"
	"github.com/uabridge/uabridge/bridge/internal/exchange/plc"
	"github.com/uabridge/uabridge/bridge/internal/exchange/write"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

// Exchange is the running flows of one configuration. It is safe for concurrent use.
type Exchange struct {
	journal  *journal.Journal
	machines map[string]*machine // by source
	keys     *call.Keys
	calls    []*call.Call
	readers  []*reader
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// machine is the flows of one source.
type machine struct {
	link   *plc.Link
	runner *handshake.Runner
	writer *write.Writer
}

// New returns cfg's flows without running them, for Retry, Clear and Forget on a bridge that is stopped.
func New(cfg *config.Config, sp *spool.Spool, log zerolog.Logger) *Exchange {
	x := &Exchange{
		journal:  &journal.Journal{Spool: sp, Location: cfg.Location, Log: log},
		machines: map[string]*machine{}, keys: call.NewKeys(sp),
	}
	for _, source := range cfg.Sources {
		link := plc.NewLink(source.Name, nodesOf(source), sp)
		x.machines[source.Name] = &machine{link, handshake.NewRunner(source, link, x.journal), write.NewWriter(source, link, x.journal)}
	}
	x.readForMachines(cfg)
	for _, c := range cfg.Calls {
		x.readForCall(cfg, c)
	}
	return x
}

// Start runs cfg's flows until ctx ends or Stop is called. No source is connected yet.
func Start(ctx context.Context, cfg *config.Config, sp *spool.Spool, log zerolog.Logger) *Exchange {
	x := New(cfg, sp, log)
	ctx, x.cancel = context.WithCancel(ctx)
	x.journal.CountAside()
	x.running.Go(func() { x.countAside(ctx) })
	if len(x.calls) > 0 {
		x.runUntilFailure(ctx, x.keys.Run, "the keys of calls can't be pruned until the next start")
	}
	for _, c := range x.calls {
		x.runUntilFailure(ctx, c.RunRetries, "retries wait on disk until the next start")
	}
	for _, r := range x.readers {
		// Its start is fixed first: a new group must not begin after the first request or reply.
		r.loadGroup(ctx)
		x.running.Go(func() { r.run(ctx) })
	}
	for _, m := range x.machines {
		x.running.Go(func() { m.runner.Run(ctx) })
		x.running.Go(func() { m.writer.Run(ctx) })
	}
	return x
}

func (x *Exchange) runUntilFailure(ctx context.Context, run func(context.Context) error, consequence string) {
	x.running.Go(func() {
		if err := run(ctx); err != nil && ctx.Err() == nil {
			x.journal.Log.Error().Err(err).Msg(consequence)
		}
	})
}

// nodesOf returns every node that a source's flows read or write.
func nodesOf(source config.Source) (nodes []config.Address) {
	for _, h := range slices.Concat(source.Records, source.Requests) {
		nodes = append(nodes, handshake.Signals(h)...)
		for _, f := range slices.Concat(h.Fields, cmp.Or(h.Reply, &config.Reply{}).Fields) {
			if f.Constant == "" {
				nodes = append(nodes, f.Node)
			}
		}
	}
	for _, w := range source.Writes {
		nodes = append(nodes, w.Node)
	}
	return nodes
}

// Stop returns once no flow uses the spool or a client any more. Call it before the spool is closed.
func (x *Exchange) Stop() {
	x.cancel()
	x.running.Wait()
}

// Connected gives a source's new client, or nil when it is lost.
func (x *Exchange) Connected(source string, client *opcua.Client) {
	if m := x.machines[source]; m != nil {
		m.link.Set(client)
		m.runner.Wake()
		m.writer.Wake()
	}
}

// Wake says that one of a source's triggers may have changed. It never blocks.
func (x *Exchange) Wake(source string) {
	if m := x.machines[source]; m != nil {
		m.runner.Wake()
	}
}

// Status does no I/O.
func (x *Exchange) Status() status.Exchange {
	s := x.journal.Status()
	s.Keys = x.keys.Len()
	for _, r := range x.readers {
		s.Problem = cmp.Or(s.Problem, r.progress.Load().Problem)
	}
	return s
}
