package store

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"
)

// fullRetry is how often a write tries a full disk again.
const fullRetry = 100 * time.Millisecond

// guard is the file system as Pebble sees it: one whose writes succeed or
// never return. Pebble answers a failed write with a panic, an exit or a hot
// loop, depending on the file.
type guard struct {
	vfs.FS
	real bool
	dir  string
	log  zerolog.Logger

	patient atomic.Bool // wait while the disk is full; not while opening or closing
	full    atomic.Int32
	ballast atomic.Bool
	logEnd  atomic.Int64 // what Pebble has written of its newest log

	failOnce sync.Once
	failed   chan struct{}
	err      error

	suspectMu sync.Mutex
	suspects  map[string]bool // tables in which a read failed
	alarm     chan struct{}
}

func newGuard(disk vfs.FS, dir string, log zerolog.Logger) *guard {
	g := &guard{
		FS: disk, dir: dir, log: log,
		failed: make(chan struct{}), suspects: map[string]bool{}, alarm: make(chan struct{}, 1),
	}
	if disk == nil {
		g.FS, g.real = vfs.Default, true
	}
	return g
}

// Failed is closed when the store can't go on.
func (g *guard) Failed() <-chan struct{} { return g.failed }

// Err says why Failed is closed, and is nil before.
func (g *guard) Err() error {
	select {
	case <-g.failed:
		return g.err
	default:
		return nil
	}
}

// Fail stops all writing for good.
func (g *guard) Fail(err error) {
	g.failOnce.Do(func() {
		advice := "check the disk"
		if outOfSpace(err) {
			advice = "free some space on its disk"
		}
		g.err = fmt.Errorf("the spool in %s failed; %s: %w", g.dir, advice, err)
		close(g.failed)
	})
}

// halt fails the store and parks the caller. Unwinding instead would run
// Pebble's deferred calls in a state that they don't expect.
func (g *guard) halt(err error) {
	g.Fail(err)
	select {}
}

// WaitWhenFull says whether a write to a full disk waits or fails the store.
func (g *guard) WaitWhenFull(wait bool) { g.patient.Store(wait) }

// Full says whether a write is waiting for disk space.
func (g *guard) Full() bool { return g.full.Load() > 0 }

// persist repeats a write while the disk is full, and halts on other errors.
func (g *guard) persist(write func() error) {
	for waiting := false; ; {
		if err := g.Err(); err != nil {
			g.halt(err)
		}
		err := write()
		switch {
		case err == nil:
			if waiting && g.full.Add(-1) == 0 {
				g.log.Info().Msg("writes to the spool go on")
			}
			return
		case !outOfSpace(err):
			g.halt(err)
		case g.dropBallast():
		case g.patient.Load():
			if !waiting && g.full.Add(1) == 1 {
				g.log.Error().Err(err).Msg("writes to the spool wait, because its disk is full: free some space")
			}
			waiting = true
			time.Sleep(fullRetry)
		default:
			g.halt(err)
		}
	}
}

func outOfSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// once is persist for a sync, which can't be repeated: after a failure the
// kernel may have dropped the data, and report the next sync as good.
func (g *guard) once(sync func() error) error {
	err := g.Err()
	if err == nil {
		err = sync()
	}
	if err != nil {
		g.halt(err)
	}
	return nil
}

func (g *guard) create(name string, open func() (vfs.File, error)) (vfs.File, error) {
	var f vfs.File
	g.persist(func() (err error) {
		f, err = open()
		return err
	})
	g.restrict(name, 0o600)
	return asLog(&guardedFile{File: f, guard: g, name: name}), nil
}

// restrict leaves a file to its owner, on file systems that have modes.
func (g *guard) restrict(name string, mode os.FileMode) {
	if g.real {
		_ = os.Chmod(name, mode)
	}
}

func (g *guard) Create(name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	// In a new database, Pebble lets the marker reach the disk before the
	// manifest that it names.
	if strings.HasPrefix(g.PathBase(name), manifestMarker) {
		if err := g.syncDir(g.PathDir(name)); err != nil {
			return nil, err
		}
	}
	return g.create(name, func() (vfs.File, error) { return g.FS.Create(name, c) })
}

func (g *guard) OpenReadWrite(name string, c vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return g.create(name, func() (vfs.File, error) { return g.FS.OpenReadWrite(name, c, opts...) })
}

func (g *guard) ReuseForWrite(old, name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return g.create(name, func() (vfs.File, error) { return g.FS.ReuseForWrite(old, name, c) })
}

func (g *guard) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := g.FS.Open(name, opts...)
	if errors.Is(err, os.ErrNotExist) {
		g.suspect(name)
	}
	if err != nil {
		return nil, err
	}
	return &guardedFile{File: f, guard: g, name: name}, nil
}

func (g *guard) OpenDir(name string) (vfs.File, error) {
	f, err := g.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return &guardedFile{File: f, guard: g, name: name}, nil
}

func (g *guard) MkdirAll(dir string, _ os.FileMode) error {
	g.persist(func() error { return g.FS.MkdirAll(dir, 0o700) })
	return nil
}

func (g *guard) Rename(old, name string) error {
	g.persist(func() error { return g.FS.Rename(old, name) })
	return nil
}

func (g *guard) Remove(name string) error {
	if err := g.Err(); err != nil {
		g.halt(err)
	}
	return g.FS.Remove(name)
}

// Lock does nothing: the store holds the lock of the whole folder, and can
// give that up when Pebble is past closing.
func (g *guard) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func (g *guard) suspect(path string) {
	if !strings.HasSuffix(path, tableSuffix) {
		return
	}
	g.suspectMu.Lock()
	defer g.suspectMu.Unlock()
	g.suspects[path] = true
	select {
	case g.alarm <- struct{}{}:
	default:
	}
}

// Suspect says whether a read has failed in a table since the last Repair.
func (g *guard) Suspect() bool {
	g.suspectMu.Lock()
	defer g.suspectMu.Unlock()
	return len(g.suspects) > 0
}

// Alarm receives when Suspect may have become true.
func (g *guard) Alarm() <-chan struct{} { return g.alarm }

func (g *guard) takeSuspects() []string {
	g.suspectMu.Lock()
	defer g.suspectMu.Unlock()
	paths := slices.Sorted(maps.Keys(g.suspects))
	clear(g.suspects)
	return paths
}

type guardedFile struct {
	vfs.File
	guard *guard
	name  string
}

func (f *guardedFile) Write(p []byte) (int, error) {
	rest := p
	f.guard.persist(func() error {
		n, err := f.File.Write(rest)
		rest = rest[n:]
		return err
	})
	return len(p), nil
}

func (f *guardedFile) WriteAt(p []byte, offset int64) (int, error) {
	f.guard.persist(func() error {
		_, err := f.File.WriteAt(p, offset)
		return err
	})
	return len(p), nil
}

// ReadAt treats a bad sector like a bad checksum. Otherwise every start would
// fail at the same place.
func (f *guardedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if errors.Is(err, syscall.EIO) {
		f.guard.suspect(f.name)
	}
	return n, err
}

func (f *guardedFile) Sync() error     { return f.guard.once(f.File.Sync) }
func (f *guardedFile) SyncData() error { return f.guard.once(f.File.SyncData) }

func (f *guardedFile) SyncTo(length int64) (full bool, err error) {
	err = f.guard.once(func() (err error) {
		full, err = f.File.SyncTo(length)
		return err
	})
	return full, err
}

// Preallocate does nothing: Pebble would reserve twice what a log holds.
func (f *guardedFile) Preallocate(int64, int64) error { return nil }
