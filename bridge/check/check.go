// Package check tries a configuration against its servers, its broker and its disk, and says what
// each server can guarantee.
//
// It changes nothing, with two exceptions in the folder of certificates: our own is made if there
// is none, and a server's that was refused is kept as pending. It writes no value, posts no call,
// and leaves a running bridge's session, subscriptions and spool alone.
package check

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/bridge/web"
	"github.com/uabridge/uabridge/opcua"
)

// rateSpan is how long values are counted.
const rateSpan = 2 * time.Second

// checker is what the checks of one configuration share.
type checker struct {
	cfg          *config.Config
	span         time.Duration
	certificates *opcua.Certificates
	running      func() (status.Status, error) // asked only when a server has no room
}

// Offline reports on what needs neither the network nor the data folder.
func Offline(cfg *config.Config) Report {
	part, _ := configuration(cfg)
	return newReport(part)
}

// Run tries everything, side by side. The report is incomplete if ctx has ended.
func Run(ctx context.Context, cfg *config.Config) Report {
	return (&checker{cfg: cfg, span: rateSpan}).run(ctx)
}

func (c *checker) run(ctx context.Context) Report {
	var first *Part
	if first, c.certificates = configuration(c.cfg); c.certificates == nil {
		return newReport(first)
	}
	c.running = sync.OnceValues(func() (status.Status, error) { return web.NewClient(c.cfg.HTTP).Status(ctx) })
	hadIdentity := !c.certificates.Expiry().IsZero()

	parts := []*Part{first}
	var group sync.WaitGroup
	start := func(kind, name string, try func(*Part)) {
		part := &Part{Kind: kind, Name: name}
		parts = append(parts, part)
		group.Go(func() { try(part) })
	}
	sources := make([]*source, len(c.cfg.Sources))
	for i, configured := range c.cfg.Sources {
		start("source", configured.Name, func(p *Part) {
			sources[i] = &source{checker: c, Part: p, cfg: configured}
			sources[i].try(ctx)
		})
	}
	for _, to := range c.cfg.Destinations() {
		if to.Kind == config.KindUNS {
			start(to.Kind, to.UNS.Topic, func(p *Part) { tryBroker(ctx, p, c.cfg) })
		} else {
			start(to.Kind, to.Name, func(p *Part) { tryMQTT(ctx, p, to) })
		}
	}
	for _, call := range c.cfg.Calls {
		start("call", call.Name, func(p *Part) { tryCall(ctx, p, call) })
	}
	var room int64
	start("spool", c.cfg.SpoolDir(), func(p *Part) { room = tryDisk(p, c.cfg) })
	group.Wait()

	if !hadIdentity && !c.certificates.Expiry().IsZero() {
		if own, err := c.certificates.Own(); err == nil {
			first.add(Note, "there was no client certificate, so one was made in %s (SHA-1 %s)", c.cfg.DataDir, own.SHA1)
		}
	}
	report := newReport(parts...)
	report.conclude(sources, room)
	return report
}

func configuration(cfg *config.Config) (*Part, *opcua.Certificates) {
	part := &Part{Kind: "configuration", Name: cfg.Path}
	certificates, err := cfg.Certificates()
	if err != nil {
		part.add(Problem, "%v", err)
		return part, nil
	}
	part.add(OK, "valid, with %s", inventory(cfg))
	for _, source := range cfg.Sources {
		for _, note := range source.Notes {
			part.addAt(Warning, note.At, "%s", note.Text)
		}
	}
	judgeCalls(part, cfg)
	return part, certificates
}

// inventory counts what a configuration names. Only a server can tell whether a path is a folder.
func inventory(cfg *config.Config) string {
	var machines, tags, folders, paths int
	for _, source := range cfg.Sources {
		machines += len(source.Machines)
		for _, tag := range source.Tags {
			switch {
			case tag.Folder:
				folders++
			case tag.Path != "":
				paths++
			default:
				tags++
			}
		}
	}
	text := count(len(cfg.Sources), "source") + ", "
	if machines > 0 {
		text += count(machines, "machine") + ", "
	}
	if paths > 0 {
		text += count(paths, "path") + ", "
	}
	return text + count(tags, "single tag") + " and " + count(folders, "folder")
}

// conclude adds the sentences that a reader takes away.
func (r *Report) conclude(sources []*source, room int64) {
	var total load
	for _, s := range sources {
		sentence := "no guarantee could be found; see above"
		if s.Guarantee != nil {
			sentence = s.Guarantee.Sentence
		}
		r.Summary = append(r.Summary, fmt.Sprintf("%s: %s", s.Name, sentence))
		total.values += s.load.values
		total.bytes += s.load.bytes
		total.syncs += s.load.syncs
		total.most += s.load.most
	}
	sentence := total.retention(room)
	if sentence == "" {
		return
	}
	if slices.ContainsFunc(sources, func(s *source) bool { return s.Guarantee == nil }) {
		sentence += ", not counting the sources that gave nothing"
	}
	r.Summary = append(r.Summary, sentence)
	if total.values > 0 {
		r.Summary = append(r.Summary, total.wear())
	}
}
