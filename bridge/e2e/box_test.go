package e2e

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge"
	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/spool/spooltest"
)

// A boot is one run of the bridge inside the test's process, on a disk in memory.
type boot struct {
	bridge atomic.Pointer[bridge.Bridge] // nil until its spool is open
	cancel context.CancelFunc
	ended  chan struct{}
	err    error // once ended
}

func parseConfig(t testing.TB, yaml string) *config.Config {
	t.Helper()
	cfg, err := config.Parse(filepath.Join(t.TempDir(), "uabridge.yaml"), []byte(yaml+"\ndata_dir: data\n"))
	must(t, err)
	return cfg
}

// startBoot doesn't wait for the spool to open, which a full or stalled disk holds up.
func startBoot(cfg *config.Config, disk *spooltest.Disk, log zerolog.Logger) *boot {
	ctx, cancel := context.WithCancel(context.Background())
	b := &boot{cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(b.ended)
		opened, err := bridge.New(cfg, bridge.Options{Log: log, Disk: disk})
		for errors.Is(err, syscall.ENOSPC) { // as a service manager does
			if !pause(ctx, 200*time.Millisecond) {
				return
			}
			opened, err = bridge.New(cfg, bridge.Options{Log: log, Disk: disk})
		}
		if b.err = err; err == nil {
			b.bridge.Store(opened)
			b.err = opened.Run(ctx)
		}
	}()
	return b
}

// stop ends the run in good order, and returns how it ended.
func (b *boot) stop() error {
	b.cancel()
	<-b.ended
	return b.err
}

func (b *boot) await(t testing.TB, what string, holds func(status.Status) bool) {
	t.Helper()
	wait.Until(t, what, func() bool {
		select {
		case <-b.ended:
			t.Fatalf("the bridge has ended: %v", b.err)
		default:
		}
		opened := b.bridge.Load()
		return opened != nil && holds(opened.Status())
	})
}

// A journal keeps a log, and prints it if the test fails.
type journal struct {
	mu   sync.Mutex
	text []byte
}

func newJournal(t testing.TB) io.Writer {
	j := &journal{}
	t.Cleanup(func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		if t.Failed() {
			t.Logf("the log:\n%s", j.text)
		}
	})
	return j
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.text = append(j.text, p...)
	return len(p), nil
}
