package spool

import (
	"cmp"
	"slices"
	"time"

	"github.com/uabridge/uabridge/spool/internal/store"
)

const (
	problemDiskFull   = "the spool's disk is full, so no values are taken in: free some space"
	problemEvicting   = "the spool is full, so the oldest values are deleted: restore the connection to the broker, raise spool.max_size or free disk space"
	problemLowDisk    = "the spool's disk is nearly full, so the spool can't grow: free some space"
	problemOutboxFull = "the queue of records and requests is nearly full: restore the connection to the broker, or run uabridge spool retry"

	// usualBytesPerValue stands in until a value has come.
	usualBytesPerValue = 20
	// logFileBytes is what Pebble's write-ahead logs come to take, as it reuses them.
	logFileBytes = 3 * store.MemTableSize
)

// Stats returns those of the first reader.
func (s *Spool) Stats() Stats { return s.firstReader().Stats() }

// AllStats returns those of each reader, in order.
func (s *Spool) AllStats() (all []Stats) {
	s.mu.Lock()
	readers := slices.Clone(s.readers)
	s.mu.Unlock()
	for _, r := range readers {
		all = append(all, r.Stats())
	}
	return all
}

func (s *Spool) firstReader() *Reader {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.readers[0]
}

// Stats does no I/O, and doesn't wait for a commit.
func (r *Reader) Stats() Stats {
	s := r.spool
	s.mu.Lock()
	defer s.mu.Unlock()
	room, l := &s.room, &s.values
	stats := Stats{
		Backlog: int64(r.backlog()), UrgentBacklog: int64(s.outbox.synced-min(r.sent.ticket, s.outbox.synced)) + int64(r.gaps.unsent()),
		Rejected: int64(r.rejected), Unreadable: int64(s.aside.unreadable.count),
		Bytes: room.Bytes, MaxBytes: s.maxSize.Load(), FreeBytes: room.Free, RoomBytes: room.limit - max(room.Bytes, room.Tables+logFileBytes),
		BytesPerValue: usualBytesPerValue,
		Stored:        l.stored, Confirmed: r.confirmed, Evicted: r.evicted, Discarded: s.aside.discarded,
		Syncs: s.syncs, SyncTime: s.syncTime, DiskFull: s.diskFull(), Problem: s.problem(),
	}
	if held := l.head.values - l.trimmed.values; held > 0 { // what the reader has confirmed is deleted before its backlog
		stats.RoomBytes += int64(float64(room.Tables) * float64(r.mark.values-min(l.trimmed.values, r.mark.values)) / float64(held))
	}
	stats.RoomBytes = max(stats.RoomBytes, 0)
	if room.recent.values > 0 {
		stats.BytesPerValue = room.recent.bytes / room.recent.values * cmp.Or(room.Shrink, 1)
	}
	if stats.Backlog > 0 {
		stats.OldestAge = s.age(r.oldest)
	}
	if !s.commitStart.IsZero() && !s.store.Full() {
		stats.Stalled = time.Since(s.commitStart)
	}
	return stats
}

// age trusts the wall clock only for the time before this Open.
func (s *Spool) age(of stamp) time.Duration {
	uptime := time.Since(s.opened)
	if of.epoch == s.epoch {
		return uptime - time.Duration(of.uptime)*time.Millisecond
	}
	return uptime + max(s.opened.Sub(time.UnixMilli(of.wall)), 0)
}

func (s *Spool) diskFull() bool { return s.room.diskFull || s.store.Full() }

func (s *Spool) problem() string {
	switch {
	case s.store.Err() != nil:
		return s.store.Err().Error()
	case s.diskFull():
		return problemDiskFull
	case s.room.evicting() && s.room.Bytes > s.room.limit/2:
		return problemEvicting
	case s.room.belowFloor > 0:
		return problemLowDisk
	case s.outboxBytes() > s.outboxRoom()/10*9:
		return problemOutboxFull
	}
	return ""
}
