package spool

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/spool/internal/store"
)

const defaultMaxSize = 2 << 30

// Spool is a durable log of values, gaps and messages. Its methods are safe for
// concurrent use.
type Spool struct {
	*writer
	log       zerolog.Logger
	maxSize   atomic.Int64
	keep      time.Duration
	epoch     uint32
	opened    time.Time
	closeOnce func() error
	asideMu   sync.Mutex // one at a time takes things from what is set aside
	topics    topicTable // has a lock of its own

	// writer.mu guards these. They are ahead of the disk during a commit, except
	// for the fields named synced, by which readers go.
	id         uint32
	values     valueLog
	latest     latestValues
	cursors    cursorTable
	outbox     outbox
	counts     topicCounts
	aside      setAside
	readers    []*Reader // the first one's messages are never evicted
	nextReader uint64
	exposure   exposure
	room       room
}

// Open opens the spool in a folder, creating it if need be. It repairs damage by
// itself, and announces what that lost as a gap.
func Open(o Options) (*Spool, error) {
	st, err := store.Lock(o.Disk, o.Dir, o.Log)
	if err != nil {
		return nil, fmt.Errorf("open the spool: %w", err)
	}
	s := &Spool{
		writer: newWriter(st), log: o.Log, keep: o.Keep,
		epoch: rand.Uint32(), opened: time.Now(), //nolint:gosec // an epoch is no secret
		room: room{swept: map[byte]uint64{}},
	}
	s.SetMaxSize(o.MaxSize)
	s.closeOnce = sync.OnceValue(s.close)
	ready := make(chan struct{})
	go s.run(ready)
	select {
	case <-ready:
		return s, nil
	case <-s.stopped:
	case <-st.Failed():
	}
	return nil, fmt.Errorf("open the spool in %s: %w", o.Dir, s.Close())
}

// ID returns eight hexadecimal digits that are random for each new spool.
func (s *Spool) ID() string { return fmt.Sprintf("%08x", s.id) }

// SetMaxSize changes Options.MaxSize. It takes effect when the spool next measures its room.
func (s *Spool) SetMaxSize(bytes int64) { s.maxSize.Store(cmp.Or(bytes, defaultMaxSize)) }

// Close stores the readers' marks and closes the spool. Calls that are waiting
// return ErrClosed.
func (s *Spool) Close() error { return s.closeOnce() }

func (s *Spool) close() error {
	s.store.WaitWhenFull(false)
	close(s.closing)
	select {
	case <-s.stopped:
		return errors.Join(s.stopErr, s.store.Unlock())
	case <-s.store.Failed():
		return errors.Join(s.store.Err(), s.store.Unlock())
	}
}

// Failed is closed when a write to the disk has failed. From then on the spool
// stores nothing, and the program should end: the next Open finds all that was
// synced.
func (s *Spool) Failed() <-chan struct{} { return s.store.Failed() }

// Err says why Failed is closed, and is nil before.
func (s *Spool) Err() error { return s.store.Err() }

func (s *Spool) now() stamp {
	now := time.Now()
	return stamp{epoch: s.epoch, wall: now.UnixMilli(), uptime: now.Sub(s.opened).Milliseconds()}
}
