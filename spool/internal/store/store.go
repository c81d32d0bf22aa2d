// Package store keeps one Pebble database usable on a disk that fills up,
// fails or corrupts files.
//
// Its invariants:
//   - Every commit is synced before the next begins. So a power cut tears at
//     most the last record of the newest log, and any other flaw is damage.
//   - Pebble never sees a write fail. A write waits while the disk is full;
//     any other error fails the store, and no later write reaches the disk.
//   - A file is kept in the folder "damaged" before it is repaired, and Damaged
//     stays true, across restarts, until the loss was announced.
//
// Of the keys it knows only that those from LogPrefix on are written once, in
// rising order.
package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"
)

// ErrLocked means that another process has the folder.
var ErrLocked = errors.New("another process is using the spool")

// ErrClosed means that the store was closed.
var ErrClosed = errors.New("the spool is closed")

// ErrDamaged means that a read met a damaged table. Repair it, then read again.
var ErrDamaged = errors.New("a file of the spool is damaged")

// Store is a folder with a Pebble database. One goroutine, the writer, calls
// its methods; any goroutine may call Scan, Failed, Err, Full, WaitWhenFull and
// Unlock.
type Store struct {
	*guard
	lock io.Closer

	// mu keeps readers out while the writer replaces or closes db.
	mu sync.RWMutex
	db *pebble.DB

	witness     Witness
	witnessFile vfs.File
}

// Lock takes the folder for this process. A nil disk is the real one.
func Lock(disk vfs.FS, dir string, log zerolog.Logger) (*Store, error) {
	g := newGuard(disk, dir, log)
	if err := g.makeRoot(); err != nil {
		return nil, err
	}
	lock, err := g.lockRoot()
	if errors.Is(err, syscall.EAGAIN) {
		return nil, fmt.Errorf("%w in %s: stop it, or give each bridge a data_dir of its own", ErrLocked, dir)
	}
	if err != nil {
		return nil, err
	}
	return &Store{guard: g, lock: lock}, nil
}

// Unlock gives the folder up. It follows Close or a failure.
func (s *Store) Unlock() error { return s.lock.Close() }

// Open opens the database, after repairing what would keep it from opening or
// what opening would delete.
func (s *Store) Open() error {
	if err := s.checkFormat(); err != nil {
		return err
	}
	seen := s.readWitnessFile()
	if err := s.recover(seen); err != nil {
		return err
	}
	var err error
	if s.db, err = s.openDatabase(); err != nil {
		return err
	}
	if s.witness, err = readWitness(s.db); err != nil && !s.Suspect() {
		return err
	}
	if seen.commit > s.witness.commit {
		s.witness = seen
	}
	if s.witnessFile, err = s.OpenReadWrite(s.path(witnessName), vfs.WriteCategoryUnspecified); err != nil {
		return err
	}
	return errors.Join(s.markFormat(), s.syncDir(s.dir))
}

// Close closes the database.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if s.db != nil {
		err = s.db.Close()
		s.db = nil
	}
	if s.witnessFile != nil {
		err = errors.Join(err, s.witnessFile.Sync(), s.witnessFile.Close())
	}
	return err
}

// NewBatch returns a batch for Commit.
func (s *Store) NewBatch() *pebble.Batch { return s.db.NewBatch() }

// Commit returns once the batch is synced.
func (s *Store) Commit(b *pebble.Batch, w Witness) error {
	w.commit = s.witness.commit + 1
	encoded := w.encode()
	if err := errors.Join(b.Set(witnessKey, encoded, nil), s.fillPage(b)); err != nil {
		return err
	}
	if err := b.Commit(pebble.Sync); err != nil {
		return err
	}
	s.witness = w
	_, err := s.witnessFile.WriteAt(encoded, 0)
	return err
}

// Witness returns that of the newest commit known, even if the commit is lost.
func (s *Store) Witness() Witness { return s.witness }

// Scan visits the keys in [lower, upper) until visit returns false. It shows
// a commit before that is durable. Key and value are valid during the visit.
func (s *Store) Scan(lower, upper []byte, visit func(key, value []byte) bool) error {
	if err := s.Err(); err != nil {
		return err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.db == nil {
		return ErrClosed
	}
	iter, err := s.db.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return s.classify(err)
	}
	for ok := iter.First(); ok; ok = iter.Next() {
		value, err := iter.ValueAndErr()
		if err != nil || !visit(iter.Key(), value) {
			break
		}
	}
	return s.classify(iter.Close())
}

// Size estimates what the keys in [lower, upper) take in tables.
func (s *Store) Size(lower, upper []byte) (int64, error) {
	size, err := s.db.EstimateDiskUsage(lower, upper)
	return int64(size), s.classify(err)
}

// Drop removes the keys in [lower, upper) by dropping whole tables, which
// frees their space at once and rewrites nothing.
func (s *Store) Drop(lower, upper []byte) error {
	return s.classify(s.db.Excise(context.Background(), pebble.KeyRange{Start: lower, End: upper}))
}

func (s *Store) classify(err error) error {
	if err != nil && s.Suspect() {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return err
}

// Usage says how much of the disk is taken.
type Usage struct {
	Bytes   int64 // the database's files
	Tables  int64 // of those, the tables
	Leaving int64 // files about to be deleted, not counted in Bytes
	Free    int64 // what the disk has left
	Floor   int64 // with less free than this, the spool should stop growing
	// Shrink is what a byte that was committed since Open takes in a table, or 0 before the first.
	Shrink float64
}

// Measure returns the usage. It also gives the ballast up when the disk is
// nearly full, and takes it back when there is room again.
func (s *Store) Measure() (Usage, error) {
	disk, err := s.GetDiskUsage(s.dir)
	if err != nil {
		return Usage{}, fmt.Errorf("measure the free disk space: %w", err)
	}
	m := s.db.Metrics()
	u := Usage{
		Tables:  int64(m.Table.Local.LiveSize),
		Leaving: int64(m.Table.Local.ObsoleteSize + m.Table.Local.ZombieSize),
		Free:    int64(disk.AvailBytes),
		Floor:   min(maxFloor, int64(disk.TotalBytes)/8),
	}
	// PhysicalSize has the newest log as it was opened, which may have been empty.
	u.Bytes = u.Tables + int64(max(m.WAL.PhysicalSize, m.WAL.Size)+m.WAL.ObsoletePhysicalSize)
	if flushed := m.Levels[0]; flushed.TableBytesIn >= MemTableSize/4 {
		u.Shrink = float64(flushed.TableBytesFlushed) / float64(flushed.TableBytesIn)
	}
	ballast := min(maxBallast, u.Floor/2)
	switch {
	case u.Free < u.Reserve() && s.dropBallast():
		return s.Measure()
	case u.Free > u.Floor+ballast:
		s.keepBallast(ballast)
	}
	return u, nil
}

// Reserve is the free space kept for gaps, messages and trimming.
func (u Usage) Reserve() int64 { return u.Floor / 4 }
