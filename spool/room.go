package spool

import (
	"slices"
	"time"

	"github.com/uabridge/uabridge/spool/internal/store"
)

const (
	// The disk is measured after so many bytes or so much time.
	measureBytes = 128 << 10
	measureEvery = time.Second
	// workingSize is what the spool may take even below the floor.
	workingSize = 8 << 20
	// Eviction goes in steps that don't hold up intake for long.
	minEvictionBytes = 64 << 10
	maxEvictionBytes = 4 << 20
	// evictionQuiet without an eviction ends the problem.
	evictionQuiet = time.Minute
	// recentBytes is about over how much the size of a value is averaged.
	recentBytes = 4 << 20
)

// room is what the writer knows about space. It changes what Stats reads under mu.
type room struct {
	store.Usage
	limit      int64 // on Bytes
	belowFloor int64 // Bytes when the disk went below the floor; 0 above it
	diskFull   bool  // values must wait
	unmeasured int
	measured   time.Time
	evicted    time.Time

	unfreed     bool            // what is deleted may still take space
	trimmedMore bool            // since that was last sized
	sized       time.Time       // when that was
	swept       map[byte]uint64 // by key prefix: below this number nothing takes space
	unswept     int

	recent struct{ bytes, values float64 } // of the last commits with values
}

func (r *room) count(bytes int, values int64) {
	r.unmeasured += bytes
	r.unswept += bytes
	if values > 0 {
		fade := recentBytes / (recentBytes + float64(bytes))
		r.recent.bytes, r.recent.values = r.recent.bytes*fade+float64(bytes), r.recent.values*fade+float64(values)
	}
}

// measure sets the limit. Below the floor the spool stops growing, but doesn't
// shrink: a program that fills the disk would only take that space, too.
func (s *Spool) measure() error {
	usage, err := s.store.Measure()
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &s.room
	r.Usage, r.unmeasured, r.measured = usage, 0, time.Now()
	spare := r.Free + r.Leaving - r.Floor
	if spare >= 0 {
		r.belowFloor = 0
	} else if r.belowFloor == 0 {
		r.belowFloor = max(r.Bytes, workingSize)
	}
	r.limit = min(s.maxSize.Load(), max(r.Bytes+spare, r.belowFloor, workingSize))
	if full := r.Free < r.Reserve(); full != r.diskFull {
		if r.diskFull = full; full {
			s.log.Error().Int64("free_bytes", r.Free).Msg(problemDiskFull)
		} else {
			s.log.Info().Msg("the spool's disk has room again")
		}
	}
	return nil
}

// makeRoom frees space until the spool is within its limits or has nothing
// left to give: first what is deleted, then what is kept for going back, then,
// only for values that are waiting to come in, the oldest of the backlog.
func (s *Spool) makeRoom() error {
	r := &s.room
	if r.unmeasured >= measureBytes || time.Since(r.measured) >= measureEvery {
		if err := s.measure(); err != nil {
			return err
		}
	}
	for r.Bytes > r.limit || r.Free+r.Leaving < r.Reserve() {
		s.mu.Lock()
		confirmed := s.slowest().batch > s.values.trimmed.batch
		wanted := slices.ContainsFunc(s.requests, func(r *request) bool { return r.needsRoom })
		s.mu.Unlock()
		var (
			freed = true
			err   error
		)
		switch {
		case r.unfreed:
			err = s.sweep()
		case confirmed:
			err = s.commit(func(t *transaction) { s.trim(t, s.nextTrim()) })
		case wanted:
			freed, err = s.evict()
		default:
			freed = false
		}
		if err != nil || !freed {
			return err
		}
	}
	return nil
}

// nextTrim returns the end of the oldest period that is kept for going back. It needs mu.
func (s *Spool) nextTrim() position {
	at := s.slowest()
	for _, r := range s.readers {
		for _, p := range r.history.points {
			if p.mark.batch > s.values.trimmed.batch {
				at = earlier(at, p.mark.whole())
			}
		}
	}
	return later(at, s.keptFrom())
}

// An eviction is what one reader loses.
type eviction struct {
	reader *Reader
	from   view
	stretch
	lost  losses
	count int64
}

// evict deletes the oldest batches, in one commit with the gaps of the readers that
// it passes. It leaves a backlog of less than one step alone, which would free next to nothing.
func (s *Spool) evict() (bool, error) {
	step := int(min(max(s.maxSize.Load()/32, minEvictionBytes), maxEvictionBytes))
	s.mu.Lock()
	all, end := make([]eviction, len(s.readers)), s.values.synced
	for i, r := range s.readers {
		all[i] = eviction{reader: r, from: r.view, stretch: stretch{following: s.now()}, lost: losses{}}
	}
	s.mu.Unlock()
	slices.SortFunc(all, func(a, b eviction) int { return int(int64(a.from.mark.batch) - int64(b.from.mark.batch)) })
	rows, size := s.topics.snapshot(), 0
	for i := range all {
		e := &all[i]
		if !e.from.mark.before(end) {
			all = all[:i]
			break
		}
		// The slowest reader sets the end. What isn't for it takes room too.
		enough := func() bool { return i == 0 && size+int(e.found)*valueKeySize >= step }
		err := e.from.walk(s.store, &e.stretch, end, enough, func(v *Stored, _ uint64) {
			e.lost.add(rows.place(v.Topic), CauseFull, v.Time)
			size, e.count = size+len(v.Data), e.count+1
		})
		if err != nil || i == 0 && !enough() {
			return false, err
		}
		if end = e.end; i > 0 {
			e.following = all[0].following
		}
	}
	if len(all) == 0 {
		return false, nil
	}
	return true, s.commit(func(t *transaction) { s.applyEviction(t, all) })
}

func (s *Spool) applyEviction(t *transaction, all []eviction) {
	if slices.ContainsFunc(all, func(e eviction) bool { return e.reader.view != e.from }) {
		return // a broker took some meanwhile: no gap may claim those
	}
	for i := range all {
		e := &all[i]
		r := e.reader
		r.addLosses(e.lost)
		if e.hasHole(e.from.mark) {
			s.announceHole(t, e.from.mark)
		}
		r.pass(&e.stretch, e.end)
		// Of the latest values that format 1 left, the batch isn't known.
		r.copies.add(e.from.mark.batch+1, max(e.end.batch, s.values.migrated), true)
		r.moving, r.evicted = true, r.evicted+e.count
	}
	s.trim(t, all[0].end)
	t.sweep = true
	if !s.room.evicting() {
		s.log.Warn().Int64("bytes", s.room.Bytes).Msg(problemEvicting)
	}
	s.room.evicted = time.Now()
}

func (r *room) evicting() bool { return !r.evicted.IsZero() && time.Since(r.evicted) < evictionQuiet }
