package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/day"
	"github.com/uabridge/uabridge/bridge/internal/deliver"
	"github.com/uabridge/uabridge/bridge/internal/exchange"
	"github.com/uabridge/uabridge/bridge/internal/source"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

const (
	// announceTime is how long a stop waits for the disk to take the news of it.
	announceTime = time.Second
	// fullDiskPoll is how often a stop looks whether it waits for a full disk.
	fullDiskPoll = 2 * time.Second
)

// Options are what a Bridge needs besides its configuration.
type Options struct {
	Log     zerolog.Logger
	Disk    spool.Disk // nil means the real one
	Version string
	// RecentLog returns the last lines of Log, for `uabridge support`. It may be nil.
	RecentLog func() []byte
}

// Bridge is the service. Its methods are safe for concurrent use.
type Bridge struct {
	options      Options
	log          zerolog.Logger
	started      time.Time
	spool        *spool.Spool
	day          *day.Log
	certificates *opcua.Certificates
	exchange     atomic.Pointer[exchange.Exchange]
	reloads      chan reload
	failed       chan error    // a part can't go on
	stopped      chan struct{} // Run has ended

	removals map[string]*task // Run's goroutine owns it

	mu         sync.Mutex // Run's goroutine changes the following under it, and may read them without
	config     *config.Config
	loaded     status.Config
	sources    map[string]runningSource
	deliveries map[string]delivery // by reader
}

type runningSource struct {
	*source.Source
	*task
}

// task is a goroutine that can be stopped.
type task struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func startTask(run func(context.Context)) *task {
	ctx, cancel := context.WithCancel(context.Background())
	t := &task{cancel, make(chan struct{})}
	go func() {
		defer close(t.done)
		run(ctx)
	}()
	return t
}

// stopAll stops tasks side by side, and waits for them.
func stopAll(tasks ...*task) {
	for _, t := range tasks {
		t.cancel()
	}
	for _, t := range tasks {
		<-t.done
	}
}

// New opens the data folder, which Run closes. It is refused if another bridge has it open.
func New(cfg *config.Config, o Options) (*Bridge, error) {
	certificates, err := cfg.Certificates()
	if err != nil {
		return nil, err
	}
	sp, err := openSpool(cfg, o)
	if err != nil {
		return nil, err
	}
	lastDay, err := day.Open(sp, time.Now().UnixMilli())
	if err != nil {
		return nil, errors.Join(err, sp.Close())
	}
	return &Bridge{
		options: o, log: o.Log, started: time.Now(), spool: sp, day: lastDay, certificates: certificates,
		reloads: make(chan reload), failed: make(chan error, 1), stopped: make(chan struct{}), removals: map[string]*task{},
		config: cfg, loaded: status.Config{Path: cfg.Path, LoadedMS: time.Now().UnixMilli()}, sources: map[string]runningSource{},
	}, nil
}

func openSpool(cfg *config.Config, o Options) (*spool.Spool, error) {
	if info, err := os.Stat(cfg.SpoolDir()); err == nil {
		if err := checkOwner(info, cfg.SpoolDir()); err != nil {
			return nil, err
		}
	}
	return spool.Open(spool.Options{Dir: cfg.SpoolDir(), MaxSize: cfg.Spool.MaxSize, Keep: deliver.Keep, Log: o.Log, Disk: o.Disk})
}

// Run works until ctx ends, and then stops within seconds whatever the servers and the broker do.
// It fails only when the disk does. Call it once.
func (b *Bridge) Run(ctx context.Context) error {
	defer close(b.stopped)
	defer context.AfterFunc(ctx, b.closeIfDiskFull)()
	closeControl := b.serveControl()
	b.apply(ctx, b.config, b.certificates)
	remembering := startTask(func(ctx context.Context) { b.day.Run(ctx, b.Status) })
	err := b.serve(ctx)
	stopAll(remembering)
	closeControl()
	b.stop()
	if closeErr := b.spool.Close(); err == nil {
		err = closeErr
	}
	return err
}

// closeIfDiskFull ends a stop that waits for a full disk, as it may during a start or a reload.
func (b *Bridge) closeIfDiskFull() {
	for {
		select {
		case <-b.stopped:
			return
		case <-time.After(fullDiskPoll):
			if b.spool.Stats().DiskFull {
				_ = b.spool.Close() // Run gets the same error from its own Close
			}
		}
	}
}

func (b *Bridge) serve(ctx context.Context) error {
	ticker := time.NewTicker(30 * time.Second)
	defer ticker.Stop()
	warned := false
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-b.spool.Failed():
			return fmt.Errorf("the spool's disk has failed, so nothing more can be acknowledged: %w", b.spool.Err())
		case err := <-b.failed:
			return err
		case r := <-b.reloads:
			r.done <- b.reload(ctx, r.config, r.err)
		case <-ticker.C:
			warning := ""
			for _, d := range b.Status().Destinations {
				warning = cmp.Or(warning, d.Warning)
			}
			if warning != "" && !warned {
				b.log.Warn().Msg(warning)
			}
			warned = warning != ""
		}
	}
}

func (b *Bridge) fail(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		select {
		case b.failed <- err:
		default:
		}
	}
}

// stop ends all parts, and tells the UNS that the sources are away if the broker is there to hear it.
func (b *Bridge) stop() {
	b.exchange.Load().Stop()
	var tasks []*task
	for _, s := range b.sources {
		tasks = append(tasks, s.task)
	}
	for _, removal := range b.removals {
		tasks = append(tasks, removal)
	}
	stopAll(tasks...)
	ctx, cancel := context.WithTimeout(context.Background(), announceTime)
	defer cancel()
	for _, s := range b.sources {
		s.Announce(ctx, false)
	}
	b.finishDeliveries()
}
