package spool

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/uabridge/uabridge/spool/internal/store"
)

// writer is how other goroutines reach the one that changes the store, and
// wait for it.
type writer struct {
	store   *store.Store
	wake    chan struct{} // there may be work
	closing chan struct{}
	stopped chan struct{} // the store is closed
	stopErr error

	// mu guards all below, and the spool's tables. It is never held during I/O.
	mu          sync.Mutex
	changed     chan struct{} // closed and replaced when a commit ends or a message is sent
	requests    []*request
	commitStart time.Time // zero between commits
	commitKeys  []string  // that commit's watched keys
	syncs       int64
	syncTime    time.Duration
	storedMarks []byte
}

func newWriter(st *store.Store) *writer {
	return &writer{
		store: st, wake: make(chan struct{}, 1),
		closing: make(chan struct{}), stopped: make(chan struct{}), changed: make(chan struct{}),
	}
}

// A request asks the writer for a change.
type request struct {
	// apply runs under mu and does no I/O. If it returns an error, it has
	// changed nothing.
	apply     func(*transaction) error
	needsRoom bool
	err       error
	done      chan struct{}
}

// A transaction is one synced commit in the making.
type transaction struct {
	batch      *pebble.Batch
	key, value []byte // scratch
	stamp      stamp
	force      bool     // commit even if only the marks have changed
	sweep      bool     // free the space of what is deleted afterwards
	watched    []string // the keys that it changes on the shelves and in the state
	stored     int64
}

// A batch without an index returns no errors.
func (t *transaction) set(key, value []byte) {
	t.watch(key)
	_ = t.batch.Set(key, value, nil)
}

func (t *transaction) delete(key []byte) {
	t.watch(key)
	_ = t.batch.Delete(key, nil)
}

func (t *transaction) watch(key []byte) {
	switch key[0] {
	case refusedPrefix, outboxPrefix, rejectedPrefix, statePrefix, unreadablePrefix:
		t.watched = append(t.watched, string(key))
	}
}

// submit returns once the request is synced. After any error but the request's
// own, it may or may not be stored; either way apply no longer runs.
func (w *writer) submit(ctx context.Context, r *request) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	r.done = make(chan struct{})
	w.mu.Lock()
	w.requests = append(w.requests, r)
	w.mu.Unlock()
	w.wakeWriter()
	if err := w.wait(ctx, r.done); err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.requests = slices.DeleteFunc(w.requests, func(other *request) bool { return other == r })
		return err
	}
	return r.err
}

// change submits a change that can't be refused and needs no room.
func (w *writer) change(ctx context.Context, apply func(*transaction)) error {
	return w.submit(ctx, &request{apply: func(t *transaction) error {
		apply(t)
		return nil
	}})
}

// wait returns nil once event is closed.
func (w *writer) wait(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-w.store.Failed():
		return w.store.Err()
	case <-w.stopped:
		return ErrClosed
	}
}

// await returns nil once ready, which it calls under mu, returns true.
func (w *writer) await(ctx context.Context, ready func() bool) error {
	for {
		w.mu.Lock()
		ok, changed := ready(), w.changed
		w.mu.Unlock()
		if ok {
			return nil
		}
		if err := w.wait(ctx, changed); err != nil {
			return err
		}
	}
}

// awaitCommit waits for the commit under way, which Pebble shows before it is
// durable.
func (w *writer) awaitCommit(ctx context.Context) error {
	w.mu.Lock()
	syncs := w.syncs
	w.mu.Unlock()
	return w.await(ctx, func() bool { return w.commitStart.IsZero() || w.syncs > syncs })
}

// broadcast needs mu.
func (w *writer) broadcast() {
	close(w.changed)
	w.changed = make(chan struct{})
}

func (w *writer) wakeWriter() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// read runs scan, and again after the writer has repaired damage that it met.
// The writer itself uses repairing.
func (w *writer) read(ctx context.Context, scan func() error) error {
	for range maxRepairs {
		if err := scan(); !errors.Is(err, store.ErrDamaged) {
			return err
		}
		// The writer repairs before it takes a request.
		if err := w.change(ctx, func(*transaction) {}); err != nil {
			return err
		}
	}
	return scan()
}
