package spool

import (
	"context"
	"fmt"
	"slices"
)

// maxRoundBytes ends a round.
const maxRoundBytes = 1 << 20

// A round holds the values that are out, so that they can be confirmed part by
// part, and the rejected ones set aside even after they were evicted.
type round struct {
	stretch
	from      view // the reader's, when it was read or last confirmed
	overtakes bool // it was read ahead of the mark
	more      bool // values were left after it
	hole      bool // values are missing from it

	values  []Stored
	parts   []uint32 // each value's place in its batch
	step    int      // values in the last confirmation
	done    int      // so many are confirmed
	orphans []Stored // their topic was lost to damage
	data    []byte
}

// Next waits for synced values that the reader hasn't confirmed. It returns the
// oldest whole batches, up to about limit values or 1 MiB of data, or else events
// and statuses that would have to wait for more than that. Until they are
// confirmed it gives the same again, unless they are evicted or overtaken. It
// returns none if only copies are due. They are valid until the next call.
func (r *Reader) Next(ctx context.Context, limit int) ([]Stored, error) {
	s, out := r.spool, &r.round
	for ctx.Err() == nil {
		var (
			from            view
			head            position
			idle, overtakes bool
		)
		err := r.await(ctx, func() bool {
			from, head, idle = r.view, s.values.synced, r.unread() == 0
			// There is nothing to overtake while all goes out in one step.
			waits := r.unread() > uint64(limit) || out.more || out.done > 0 && out.done < len(out.values)
			overtakes = waits && s.values.syncedOvertaking > later(r.mark, r.ahead).batch && r.mark.batch >= s.values.migrated
			return !r.moving && (!idle || r.copies.ready(r.mark))
		})
		if err != nil || idle {
			return nil, err
		}
		// A short rest would cost a thin link a round trip of its own.
		rest := len(out.values) - out.done
		if rest == 0 || out.more && rest < out.step/2 || out.from != from || out.overtakes != overtakes {
			if err := s.read(ctx, func() error { return r.load(from, head, max(limit, 1), overtakes) }); err != nil {
				return nil, fmt.Errorf("read the backlog: %w", err)
			}
			if !r.stillAt(from) {
				out.done = len(out.values)
				continue
			}
		}
		if out.done < len(out.values) {
			return out.values[out.done:], nil
		}
		if err := r.Confirm(ctx, Confirmation{}); err != nil { // nothing in it is left to send
			return nil, err
		}
	}
	return nil, ctx.Err()
}

// stillAt reports whether no eviction has come between.
func (r *Reader) stillAt(from view) bool {
	r.spool.mu.Lock()
	defer r.spool.mu.Unlock()
	return r.view == from
}

func (r *Reader) load(from view, head position, limit int, overtakes bool) (err error) {
	s, out, rows := r.spool, &r.round, r.spool.topics.snapshot()
	if cap(out.data) > 4*maxRoundBytes {
		out.data = nil
	}
	clear(out.values)
	*out = round{
		stretch: stretch{batches: out.batches[:0], following: s.now()}, from: from, overtakes: overtakes,
		values: out.values[:0], parts: out.parts[:0], data: out.data[:0],
	}
	enough := func() bool {
		return len(out.values)+len(out.orphans) >= limit || len(out.data) >= maxRoundBytes || len(out.batches) >= max(limit, maxBatchValues)
	}
	keep := func(v *Stored, part uint64) {
		start, kept := len(out.data), *v
		out.data = append(out.data, v.Data...)
		kept.Data = slices.Clip(out.data[start:])
		if rows.known(v.Topic) {
			out.values, out.parts = append(out.values, kept), append(out.parts, uint32(part))
		} else {
			out.orphans = append(out.orphans, kept)
		}
	}
	if overtakes {
		out.more, err = true, r.walkOvertaking(head, enough, keep)
	} else {
		err = from.walk(s.store, &out.stretch, head, enough, keep)
		out.hole, out.more = out.hasHole(from.mark), out.end.values < head.values
	}
	if err != nil {
		out.from, out.done = view{}, len(out.values)
	}
	return err
}

// walkOvertaking fills the round from the batches that the index lists.
func (r *Reader) walkOvertaking(head position, enough func() bool, visit func(*Stored, uint64)) error {
	s, out := r.spool, &r.round
	from := later(out.from.mark, out.from.ahead)
	listed, err := s.scanPage(numberKey(overtakingPrefix, from.batch+1), numberKey(overtakingPrefix, head.batch+1))
	if out.end = head; err != nil {
		return err
	}
	var one stretch
	for _, it := range listed {
		if enough() {
			break
		}
		number, first := keyNumber(it.key), len(out.values)
		at := view{id: r.id, mark: later(from, position{batch: number - 1})}
		if err := at.walk(s.store, &one, position{batch: number}, func() bool { return false }, visit); err != nil {
			return err
		}
		out.batches = append(out.batches, walkedBatch{start: position{batch: number - 1}, first: first})
		out.end = position{batch: number}
	}
	return nil
}

// after returns the position that follows the round's first n values.
func (out *round) after(n int) position {
	if n == len(out.values) {
		return out.end
	}
	// The last batch that starts at or before the value has it.
	i, _ := slices.BinarySearchFunc(out.batches, n+1, func(b walkedBatch, n int) int { return b.first - n })
	at := out.batches[i-1].start
	at.part = uint64(out.parts[n])
	return at
}

// Confirm says that the broker has the first values that Next gave, except the
// rejected. Those it sets aside, with a gap, before it returns. The mark itself
// rides in a later commit, so a crash can bring confirmed values again.
func (r *Reader) Confirm(ctx context.Context, c Confirmation) error {
	s, out := r.spool, &r.round
	reasons, err := c.reasons(len(out.values) - out.done)
	if err != nil {
		return err
	}
	values := out.values[out.done:][:c.Count]
	var times extent
	for i := range values {
		times.add(values[i].Time)
	}
	if len(reasons)+len(out.orphans) == 0 && !out.hole {
		s.mu.Lock()
		r.advance(c.Count, c.Count, times)
		waiting := s.room.diskFull
		s.mu.Unlock()
		if waiting {
			s.wakeWriter()
		}
		return nil
	}
	return s.change(ctx, func(t *transaction) {
		r.setValuesAside(t, values, reasons)
		r.setOrphansAside(t, out.orphans)
		if out.hole {
			s.announceHole(t, out.from.mark)
		}
		out.orphans, out.hole, t.force = nil, false, true
		r.advance(c.Count, c.Count-len(reasons), times)
	})
}

// advance passes the round's next n values. It needs mu.
func (r *Reader) advance(n, delivered int, times extent) {
	out := &r.round
	unmoved, backlog := r.view == out.from, r.backlog()
	out.done, out.step = out.done+n, n
	if to := out.after(out.done); !out.overtakes {
		r.pass(&out.stretch, to)
	} else if passed := later(r.mark, r.ahead); passed.before(to) {
		for i := out.done - n; i < out.done; i++ {
			if !out.after(i).before(passed) { // else an eviction has passed it
				r.overtaken++
			}
		}
		r.ahead = to
	}
	if unmoved {
		out.from = r.view
	}
	r.confirmed += min(int64(backlog)-int64(r.backlog()), int64(delivered))
	r.history.confirm(r.spool.now(), times)
}
