package spool

import (
	"cmp"
	"maps"
	"slices"
)

const (
	// Past maxOpenGaps of one location and cause, gaps merge even if they don't
	// adjoin. Past maxGapTags, a gap is for all tags.
	maxOpenGaps = 32
	maxGapTags  = 1000
	// Sent gaps are kept for RecentGaps, and more of them for going back.
	recentGaps  = 100
	maxSentGaps = 1000
)

type gapState uint8

const (
	gapOpen   gapState = iota // may still grow
	gapSealed                 // may have reached the broker, so it never changes
	gapSent
)

type gapEntry struct {
	Gap
	id    uint64
	state gapState
	dirty bool
}

// gapBook holds a reader's unsent gaps and its recent ones, oldest first. A
// Tags slice in it is never changed, only replaced.
type gapBook struct {
	reader  uint64
	entries []*gapEntry
	deleted []uint64 // ids that are still on disk
	dirty   bool

	// Of the last gap that was sealed, sent, and deleted after that.
	sealedTime, sentTime, forgottenTime int64
}

// A reader's gaps are numbered from its id times gapIDsPerReader.
const gapIDsPerReader = 1 << 36

func (b *gapBook) unsent() (n int) {
	for _, e := range b.entries {
		if e.state != gapSent {
			n++
		}
	}
	return n
}

func (b *gapBook) setState(e *gapEntry, state gapState) {
	e.state, e.dirty, b.dirty = state, true, true
}

// put stores what has changed.
func (b *gapBook) put(t *transaction) {
	if !b.dirty {
		return
	}
	for _, id := range b.deleted {
		t.delete(numberKey(gapPrefix, id))
	}
	for _, e := range b.entries {
		if e.dirty {
			t.set(numberKey(gapPrefix, e.id), record(nil).uint(uint64(e.state)).gap(e.Gap))
			e.dirty = false
		}
	}
	b.deleted, b.dirty = nil, false
}

func (s *Spool) addGapForAll(gap Gap) {
	for _, r := range s.readers {
		r.addGap(gap)
	}
}

// addGap needs mu. The gap is stored by the next commit.
func (r *Reader) addGap(gap Gap) {
	gap.Time, gap.Epoch, gap.Count, gap.Tags = 0, 0, 0, boundTags(slices.Clone(gap.Tags))
	gap.From, gap.Until = min(gap.From, gap.Until), max(gap.From, gap.Until)
	r.spool.exposure.recent.add(gap.From)
	r.spool.exposure.recent.add(gap.Until)
	if e := r.gaps.mergeable(gap); e == nil {
		r.gaps.add(gap, gapOpen)
	} else if e.merge(gap) {
		r.gaps.setState(e, gapOpen)
	}
}

func (b *gapBook) add(gap Gap, state gapState) {
	e := &gapEntry{Gap: gap, id: b.reader*gapIDsPerReader + 1}
	if n := len(b.entries); n > 0 {
		e.id = b.entries[n-1].id + 1
	}
	b.entries = append(b.entries, e)
	b.setState(e, state)
}

// mergeable returns the open gap that should take gap in, or nil. Evictions
// adjoin whatever their times: each starts at the value after the last.
func (b *gapBook) mergeable(gap Gap) *gapEntry {
	var newest *gapEntry
	open := 0
	for _, e := range b.entries {
		if e.state != gapOpen || e.Location != gap.Location || e.Source != gap.Source || e.Cause != gap.Cause {
			continue
		}
		if gap.Cause == CauseFull || gap.From-1 <= e.Until && e.From-1 <= gap.Until {
			return e
		}
		newest = e
		open++
	}
	if open < maxOpenGaps {
		return nil
	}
	return newest
}

func (g *Gap) merge(other Gap) (changed bool) {
	old := *g
	g.From, g.Until = min(g.From, other.From), max(g.Until, other.Until)
	if g.Values < 0 || other.Values < 0 {
		g.Values = -1
	} else {
		g.Values += other.Values
	}
	if g.Tags == nil || other.Tags == nil {
		g.Tags = nil
	} else {
		g.Tags = boundTags(slices.Concat(g.Tags, other.Tags))
	}
	return g.From != old.From || g.Until != old.Until || g.Values != old.Values || len(g.Tags) != len(old.Tags)
}

func boundTags(tags []string) []string {
	slices.Sort(tags)
	if tags = slices.Compact(tags); len(tags) == 0 || len(tags) > maxGapTags || tags[0] == "" {
		return nil
	}
	return tags
}

// seal fixes a gap, numbers it, and gives it a time that no other of the
// reader's has, whatever our clock does.
func (r *Reader) seal(t *transaction, e *gapEntry) {
	b := &r.gaps
	b.sealedTime = max(t.stamp.wall, b.sealedTime+1)
	if e.Time = b.sealedTime; e.Location != "" {
		e.Epoch, e.Count = t.stamp.epoch, r.spool.counts.next(t, string(record{0}.text(r.name).text(e.Location).text(e.Cause)))
	}
	b.setState(e, gapSealed)
}

// unsend makes the gaps that were sent after a time unsent again.
func (b *gapBook) unsend(after int64) {
	for _, e := range b.entries {
		if e.state == gapSent && e.Time > after {
			b.setState(e, gapSealed)
		}
	}
	b.sentTime = max(after, b.forgottenTime)
}

// forget deletes the sent gaps that are neither recent nor kept for going back.
func (b *gapBook) forget(keptAfter int64) {
	older := len(b.entries)
	b.deleteWhere(func(e *gapEntry) bool {
		older--
		old := e.state == gapSent && (older >= maxSentGaps || older >= recentGaps && e.Time <= keptAfter)
		if old {
			b.forgottenTime = max(b.forgottenTime, e.Time)
		}
		return old
	})
}

func (b *gapBook) deleteWhere(unwanted func(*gapEntry) bool) {
	b.entries = slices.DeleteFunc(b.entries, func(e *gapEntry) bool {
		gone := unwanted(e)
		if gone {
			b.deleted, b.dirty = append(b.deleted, e.id), true
		}
		return gone
	})
}

func (e *gapEntry) clone() Gap {
	gap := e.Gap
	gap.Tags = slices.Clone(gap.Tags)
	return gap
}

// RecentGaps returns the reader's last 100 gaps, oldest first, across restarts.
// One that the broker hasn't confirmed has no Time.
func (r *Reader) RecentGaps() []Gap {
	r.spool.mu.Lock()
	defer r.spool.mu.Unlock()
	var gaps []Gap
	for _, e := range r.gaps.entries[max(len(r.gaps.entries)-recentGaps, 0):] {
		gap := e.clone()
		if e.state != gapSent {
			gap.Time = 0
		}
		gaps = append(gaps, gap)
	}
	return gaps
}

// RecentGaps returns those of the first reader.
func (s *Spool) RecentGaps() []Gap { return s.firstReader().RecentGaps() }

// losses sums up lost values by location.
type losses map[place]*Gap

func (l losses) add(at place, cause string, ms int64) *Gap {
	gap := l[at]
	if gap == nil {
		gap = &Gap{Location: at.location, Source: at.source, Cause: cause, From: ms, Until: ms}
		l[at] = gap
	}
	gap.From, gap.Until = min(gap.From, ms), max(gap.Until, ms)
	gap.Values++
	return gap
}

func (r *Reader) addLosses(l losses) {
	for _, at := range slices.SortedFunc(maps.Keys(l), comparePlaces) {
		r.addGap(*l[at])
	}
}

func comparePlaces(a, b place) int {
	return cmp.Or(cmp.Compare(a.source, b.source), cmp.Compare(a.location, b.location))
}
