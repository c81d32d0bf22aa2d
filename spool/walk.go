package spool

import "github.com/uabridge/uabridge/spool/internal/store"

// A view is where a reader stands in the log, and so says which values are still for it.
type view struct {
	id    uint64
	mark  position // up to here values are confirmed, set aside or in a gap
	ahead position // and up to here those that overtake
}

// A stretch is a row of batches that were walked.
type stretch struct {
	batches   []walkedBatch
	end       position
	following stamp  // of the next batch, or no later than it
	found     uint64 // values after the mark, whoever they are for
}

type walkedBatch struct {
	start     position
	stamp     stamp
	cursor    string // the name of the source that is complete for span after this batch
	span      Span
	first     int    // how many values were visited before it
	overtaken uint64 // its values after the mark that were confirmed ahead
}

// walk visits the reader's values after its mark and up to the batch of head, and
// stops before a batch once enough returns true. The value is valid during the visit,
// and part says how many come before it in its batch.
func (w view) walk(st *store.Store, into *stretch, head position, enough func() bool, visit func(v *Stored, part uint64)) error {
	var (
		h       header
		at      position
		v       Stored
		visited int
	)
	into.batches, into.end, into.found = into.batches[:0], head, 0
	return st.Scan(numberKey(logPrefix, w.mark.batch+1), numberKey(logPrefix, head.batch+1), func(key, value []byte) bool {
		isValue := len(key) == valueKeySize
		if number := keyNumber(key); number != at.batch+1 || len(into.batches) == 0 {
			if isValue { // damage took its header
				h = header{before: max(at.total(), w.mark.values), stamp: h.stamp}
			} else {
				h = decodeHeader(value)
			}
			if at = (position{batch: number - 1, values: h.before}); !isValue && enough() {
				into.end, into.following = at, h.stamp
				return false
			}
			into.batches = append(into.batches, walkedBatch{start: at, stamp: h.stamp, cursor: h.cursor.Name, span: h.cursor.Complete, first: visited})
		}
		if !isValue {
			return true
		}
		here := at
		at.part++
		if here.before(w.mark) {
			return true
		}
		into.found++
		switch {
		case h.overtakes && here.before(w.ahead):
			into.batches[len(into.batches)-1].overtaken++
		case h.only == 0 || h.only == w.id+1:
			v.Epoch = h.stamp.epoch
			v.Data, _ = decodeValue(&v, v.Data[:0], key, value)
			visit(&v, here.part)
			visited++
		}
		return true
	})
}

// hasHole reports whether values are missing from a stretch that began at from.
func (s *stretch) hasHole(from position) bool { return from.total()+s.found < s.end.total() }
