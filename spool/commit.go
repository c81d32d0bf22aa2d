package spool

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/uabridge/uabridge/spool/internal/store"
)

const (
	// groupSize ends a group of requests that share a sync.
	groupSize = 1 << 20
	// idleAfter is how long the writer rests before it stores the marks alone. A
	// slow trickle of values thus doesn't pay two syncs for each.
	idleAfter = 5 * time.Second
	// diskFullPoll is how often a writer without room looks for some.
	diskFullPoll = 100 * time.Millisecond
)

// run is the writer, the only goroutine that changes the store.
func (s *Spool) run(ready chan<- struct{}) {
	if err := s.start(); err != nil {
		s.stopErr = errors.Join(err, s.store.Close())
		close(s.stopped)
		return
	}
	s.store.WaitWhenFull(true)
	close(ready)
	if err := s.serve(); err != nil {
		s.store.Fail(err)
		return
	}
	s.stopErr = s.store.Close()
	close(s.stopped)
}

func (s *Spool) serve() error {
	timer := time.NewTimer(idleAfter)
	defer timer.Stop()
	for {
		var err error
		select {
		case <-s.closing:
			return s.repairing(func() error { return s.storeMarks(0) })
		case <-s.wake:
		case <-s.store.Alarm():
		case <-timer.C:
			err = s.repairing(func() error { return s.storeMarks(storeAdvanceEvery) })
		}
		if err == nil {
			err = s.repairing(s.commitRequests)
		}
		if err != nil {
			return err
		}
		if s.room.diskFull {
			timer.Reset(diskFullPoll)
		} else {
			timer.Reset(idleAfter)
		}
	}
}

// commitRequests makes room, then commits the requests that are waiting, with one sync.
func (s *Spool) commitRequests() error {
	if err := s.makeRoom(); err != nil {
		return err
	}
	var group []*request
	err := s.commit(func(t *transaction) {
		s.requests = slices.DeleteFunc(s.requests, func(r *request) bool {
			if r.needsRoom && s.room.diskFull {
				return false
			}
			if t.batch.Len() > groupSize {
				s.wakeWriter()
				return false
			}
			r.err, group = r.apply(t), append(group, r)
			return true
		})
		s.trimIfDue(t)
	})
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return err
	}
	for _, r := range group {
		close(r.done)
	}
	if err == nil {
		err = s.trimOutbox()
	}
	if err != nil {
		return err
	}
	return s.boundAside()
}

// commit runs build under mu, syncs what it made, and only then lets readers
// see it. If it returns store.ErrDamaged, the commit itself has succeeded.
func (s *Spool) commit(build func(*transaction)) error {
	t := &transaction{batch: s.store.NewBatch(), stamp: s.now()}
	defer func() { _ = t.batch.Close() }()
	s.mu.Lock()
	build(t)
	for _, r := range s.readers {
		r.gaps.put(t)
	}
	if t.batch.Empty() && !t.force {
		s.mu.Unlock()
		return nil
	}
	witness := s.seal(t)
	s.commitStart, s.commitKeys = time.Now(), t.watched
	s.mu.Unlock()

	size := t.batch.Len()
	if err := s.store.Commit(t.batch, witness); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	s.publish(t, size)
	if t.sweep || s.room.unswept >= sweepBytes {
		return s.sweep()
	}
	return s.sweepIfWorthIt()
}

// seal adds what every commit carries: new topics, and where each reader is.
func (s *Spool) seal(t *transaction) store.Witness {
	topics := s.topics.putNew(t)
	delivered := true
	for _, r := range s.readers {
		r.claims.catchUp(s.cursors.byName, r.mark)
		r.claims.put(t, r.id)
		r.history.put(t, r.id)
		delivered = delivered && r.mark.batch >= s.exposure.boundary && r.urgentBacklog() == 0
	}
	s.storedMarks = s.appendMarks(s.storedMarks[:0])
	t.set([]byte{marksPrefix}, s.storedMarks)
	exposed := s.exposure.advance(delivered, s.values.head.batch)
	return store.Witness{From: exposed.from, Until: exposed.until, Topics: topics}
}

func (s *Spool) publish(t *transaction, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.readers {
		if r.unread() == 0 {
			r.oldest = t.stamp
		}
	}
	s.values.publish(t.stored)
	s.latest.publish()
	s.cursors.publish()
	s.outbox.synced = s.outbox.last
	for _, r := range s.readers {
		r.moving = false
		r.skipEmptyBatches()
	}
	s.room.count(size, t.stored)
	took := time.Since(s.commitStart)
	s.commitStart, s.commitKeys = time.Time{}, nil
	s.syncs++
	s.syncTime += (took - s.syncTime) / time.Duration(min(s.syncs, 8))
	s.broadcast()
}
