package promise

import "slices"

// A span is the timestamps from one until another, with both.
type span struct{ from, until int64 }

func (s span) has(ms int64) bool { return s.from <= ms && ms <= s.until }

func (s span) overlaps(other span) bool { return s.from <= other.until && other.from <= s.until }

// A run is the steps from one number up to, but without, another.
type run struct{ from, to int }

// without returns what is left of runs when cut is taken out.
func without(runs []run, cut run) []run {
	if cut.from >= cut.to {
		return runs
	}
	var left []run
	for _, r := range runs {
		if before := (run{r.from, min(r.to, cut.from)}); before.from < before.to {
			left = append(left, before)
		}
		if after := (run{max(r.from, cut.to), r.to}); after.from < after.to {
			left = append(left, after)
		}
	}
	return left
}

// only returns the steps of runs that are wanted.
func only(runs []run, wanted func(step int) bool) (kept []run) {
	for _, r := range runs {
		for n := r.from; n < r.to; n++ {
			switch last := len(kept) - 1; {
			case !wanted(n):
			case last >= 0 && kept[last].to == n:
				kept[last].to++
			default:
				kept = append(kept, run{n, n + 1})
			}
		}
	}
	return kept
}

func length(runs []run) (steps int64) {
	for _, r := range runs {
		steps += int64(r.to - r.from)
	}
	return steps
}

// absent returns the steps whose values haven't arrived.
func (t *tag) absent() []run {
	if t.next == len(t.times) {
		return t.holes
	}
	return append(slices.Clone(t.holes), run{t.next, len(t.times)})
}

// outside returns those of some absent steps that a gap's span doesn't announce.
func (t *tag) outside(runs []run, s span) []run {
	switch {
	case len(runs) == 0:
		return nil
	case t.log != nil:
		return only(runs, func(n int) bool { return !slices.ContainsFunc(t.log.wouldHave(n), s.overlaps) })
	}
	return without(runs, t.between(s))
}

// inside returns those of some absent steps that a heartbeat's span speaks for.
func (t *tag) inside(runs []run, s span) []run {
	switch {
	case len(runs) == 0:
		return nil
	case t.log != nil:
		return only(runs, func(n int) bool { return t.log.surelyIn(n, s) })
	}
	within := t.between(s)
	return without(without(runs, run{0, within.from}), run{within.to, len(t.times)})
}
