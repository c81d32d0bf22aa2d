package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/exchange"
	"github.com/uabridge/uabridge/bridge/internal/source"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua"
)

type reload struct {
	config *config.Config
	err    error
	done   chan error
}

// Reload takes what config.Load returned. It applies a good configuration to the running bridge.
// Otherwise the old one stays, and the reason goes to the log, the status and the caller.
func (b *Bridge) Reload(cfg *config.Config, loadErr error) error {
	r := reload{cfg, loadErr, make(chan error, 1)}
	select {
	case b.reloads <- r:
		return <-r.done
	case <-b.stopped:
		return errors.New("the bridge has stopped")
	}
}

func (b *Bridge) reload(ctx context.Context, cfg *config.Config, err error) error {
	certificates := b.certificates
	switch {
	case err != nil:
	case cfg.DataDir != b.config.DataDir:
		err = fmt.Errorf("%s: data_dir can't change in a running bridge: stop it, move the folder, and start it again", cfg.Path)
	case cfg.Certificate != "" || b.config.Certificate != "": // the files may be new under their old names
		certificates, err = cfg.Certificates()
	}
	if err != nil {
		b.log.Error().Msg("the configuration is refused, and the old one keeps running:\n" + err.Error())
		b.mu.Lock()
		defer b.mu.Unlock()
		b.loaded.Problem = err.Error()
		return err
	}
	if sameIdentity(certificates, b.certificates) {
		certificates = b.certificates
	}
	changes := b.config.Changes(cfg)
	if certificates != b.certificates {
		changes = append(changes, "our own certificate is new")
	}
	b.exchange.Load().Stop()
	b.spool.SetMaxSize(cfg.Spool.MaxSize)
	b.apply(ctx, cfg, certificates)
	b.log.Info().Str("file", cfg.Path).
		Msg("the configuration is applied: " + cmp.Or(strings.Join(changes, "; "), "nothing changed"))
	return nil
}

func sameIdentity(a, b *opcua.Certificates) bool {
	if a == b {
		return true
	}
	ours, err := a.Own()
	theirs, err2 := b.Own()
	return err == nil && err2 == nil && ours.SHA256 == theirs.SHA256
}

// apply starts the delivery and the exchange, and brings the sources in line with cfg. One whose
// connection is unchanged keeps it.
func (b *Bridge) apply(ctx context.Context, cfg *config.Config, certificates *opcua.Certificates) {
	b.fail(b.deliverTo(ctx, cfg)) // first, as all else may have to wait for a full disk
	reconnect := cfg.Location != b.config.Location || certificates != b.certificates
	kept := map[string]runningSource{}
	var ending []*task
	for name, s := range b.sources {
		at := slices.IndexFunc(cfg.Sources, func(c config.Source) bool { return c.Name == name })
		if at >= 0 && !reconnect && s.Update(cfg.Sources[at]) {
			kept[name] = s
		} else {
			ending = append(ending, s.task)
		}
	}
	stopAll(ending...)
	b.remove(cfg)
	b.certificates = certificates
	b.fail(relocate(ctx, b.spool, cfg))
	x := exchange.Start(context.Background(), cfg, b.spool, b.log)
	b.exchange.Store(x)
	for _, c := range cfg.Sources {
		if s, ok := kept[c.Name]; ok {
			s.Introduce()
			continue
		}
		if removal := b.removals[c.Name]; removal != nil {
			<-removal.done
		}
		s := b.newSource(cfg, c)
		kept[c.Name] = runningSource{s, startTask(s.Run)}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.config, b.sources, b.loaded = cfg, kept, status.Config{Path: cfg.Path, LoadedMS: time.Now().UnixMilli()}
}

func (b *Bridge) newSource(cfg *config.Config, c config.Source) *source.Source {
	name := c.Name
	return source.New(c, source.Options{
		Location: cfg.Location, DataDir: cfg.DataDir, Spool: b.spool, Certificates: b.certificates, Log: b.log,
		Hooks: source.Hooks{
			Wake:      func() { b.exchange.Load().Wake(name) },
			Connected: func(client *opcua.Client) { b.exchange.Load().Connected(name, client) },
		},
	})
}

// remove closes, in the background, the sessions of the sources that cfg no longer has.
func (b *Bridge) remove(cfg *config.Config) {
	removed, err := source.Removed(b.spool, cfg.Sources)
	b.fail(err)
	for _, c := range removed {
		if earlier := b.removals[c.Name]; earlier != nil {
			stopAll(earlier)
		}
		s := b.sources[c.Name].Source // which still has its password
		if s == nil {
			s = b.newSource(b.config, c)
		}
		b.removals[c.Name] = startTask(func(ctx context.Context) { b.fail(s.Remove(ctx)) })
	}
}
