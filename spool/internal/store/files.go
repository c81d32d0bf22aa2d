package store

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/gofrs/flock"
)

func (g *guard) path(names ...string) string {
	return g.PathJoin(append([]string{g.dir}, names...)...)
}

func (g *guard) exists(path string) bool {
	_, err := g.Stat(path)
	return err == nil
}

// makeRoot creates the folder so that it survives a power cut. It goes past
// the guard, since an error here is the user's to fix.
func (g *guard) makeRoot() error {
	var parents []string
	for dir := g.dir; !g.exists(dir) && g.PathDir(dir) != dir; dir = g.PathDir(dir) {
		parents = append(parents, g.PathDir(dir))
	}
	if err := g.FS.MkdirAll(g.dir, 0o700); err != nil {
		return err
	}
	g.restrict(g.dir, 0o700)
	for _, parent := range parents {
		if err := syncDir(g.FS, parent); err != nil {
			return err
		}
	}
	return nil
}

// lockRoot fails with EAGAIN if the lock is taken. Pebble's own lock reports
// that in several ways, one of them the same as a missing permission.
func (g *guard) lockRoot() (io.Closer, error) {
	if !g.real {
		return g.FS.Lock(g.path(lockName))
	}
	lock := flock.New(g.path(lockName))
	ok, err := lock.TryLock()
	if err == nil && !ok {
		err = syscall.EAGAIN
	}
	return lock, err
}

func (g *guard) syncDir(dir string) error { return syncDir(g, dir) }

func syncDir(fs vfs.FS, dir string) error {
	f, err := fs.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// touch makes sure, durably, that the root has a file of this name.
func (g *guard) touch(name string) error {
	if g.exists(g.path(name)) {
		return nil
	}
	f, err := g.Create(g.path(name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(f.Close(), g.syncDir(g.dir))
}

// replace gives path new contents in one step. fill syncs and closes the file.
func (g *guard) replace(path string, fill func(vfs.File) error) error {
	f, err := g.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if err := fill(f); err != nil {
		return err
	}
	return errors.Join(g.Rename(path+".new", path), g.syncDir(g.PathDir(path)))
}

// readFile reads a file, with zeros in place of bad sectors.
func (g *guard) readFile(path string) ([]byte, error) {
	f, err := g.FS.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, info.Size())
	for at := 0; at < len(data); at += page {
		_, err := f.ReadAt(data[at:min(at+page, len(data))], int64(at))
		if err != nil && !errors.Is(err, syscall.EIO) && !errors.Is(err, io.EOF) {
			return nil, err
		}
	}
	return data, nil
}

// find returns the sorted paths of the files in dir whose names contain part.
func (g *guard) find(dir, part string) ([]string, error) {
	names, err := g.List(dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	var paths []string
	for _, name := range names {
		if strings.Contains(name, part) && !strings.HasSuffix(name, ".new") {
			paths = append(paths, g.PathJoin(dir, name))
		}
	}
	slices.SortFunc(paths, func(a, b string) int {
		if len(a) != len(b) { // file numbers outgrow their padding
			return len(a) - len(b)
		}
		return strings.Compare(a, b)
	})
	return paths, nil
}

// asidePath returns an unused path in the folder for damaged files.
func (g *guard) asidePath(name string) (string, error) {
	if err := errors.Join(g.MkdirAll(g.path(damagedDir), 0o700), g.syncDir(g.dir)); err != nil {
		return "", err
	}
	for n := 1; ; n++ {
		if path := g.path(damagedDir, fmt.Sprintf("%d-%s", n, name)); !g.exists(path) {
			return path, nil
		}
	}
}

// keepAside keeps a file that is about to be replaced. A link keeps even the
// sectors that couldn't be read; data is for a file system without links.
func (g *guard) keepAside(path string, data []byte) error {
	aside, err := g.asidePath(g.PathBase(path))
	if err != nil {
		return err
	}
	g.log.Error().Str("file", path).Str("copy", aside).Msg("a file of the spool is damaged; keeping what is readable")
	if g.Link(path, aside) == nil {
		return g.syncDir(g.path(damagedDir))
	}
	return g.replace(aside, func(f vfs.File) error {
		_, err := f.Write(data)
		return errors.Join(err, f.Sync(), f.Close())
	})
}

// keepBallast reserves space that dropBallast can free, since deleting from
// Pebble takes space too. It writes no data, and does without on a file
// system that can't reserve.
func (g *guard) keepBallast(size int64) {
	if g.ballast.Swap(true) {
		return
	}
	f, err := g.FS.OpenReadWrite(g.path(ballastName), vfs.WriteCategoryUnspecified)
	if err == nil {
		g.restrict(g.path(ballastName), 0o600)
		err = errors.Join(f.Preallocate(0, size), f.Close())
	}
	if err != nil {
		g.log.Debug().Err(err).Msg("spool: no ballast")
	}
}

func (g *guard) dropBallast() bool {
	g.ballast.Store(false)
	return g.FS.Remove(g.path(ballastName)) == nil
}
