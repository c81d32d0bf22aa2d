package promise

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/uns"
)

// Forget bounds the memory of a run without end. It drops the values given to Made before a time,
// up to each tag's first that is neither delivered nor announced. Counts and findings stay, but a
// further copy of a forgotten value counts as a repeat, whatever its content.
func (c *Checker) Forget(before time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	firstAbsent := map[*tag]int{}
	c.count(func(t *tag, r run) {
		if _, seen := firstAbsent[t]; !seen {
			firstAbsent[t] = r.from
		}
	})
	for _, t := range c.tags {
		n, _ := slices.BinarySearch(t.times, before.UnixMilli())
		if absent, ok := firstAbsent[t]; ok {
			n = min(n, absent)
		}
		// The latest value stays: each new subscription starts with it.
		if n = min(n, len(t.values)-1); n > 0 {
			t.forget(n)
			c.forgotten += int64(n)
		}
	}
	for _, folders := range c.folders {
		for _, f := range folders { // the latest claim of a span says all that the earlier ones did
			for len(f.claims) > 1 && f.claims[0].from == f.claims[1].from && f.claims[1].until < before.UnixMilli() {
				f.claims = f.claims[1:]
			}
		}
	}
	maps.DeleteFunc(c.others, func(at moment, _ string) bool {
		return at.ms < before.UnixMilli() && !strings.Contains(at.topic, "."+uns.ContractGap+".")
	})
}

// forget drops the first n steps, and numbers the rest from 0.
func (t *tag) forget(n int) {
	t.forgottenMS = t.times[n-1]
	t.times, t.values = slices.Clone(t.times[n:]), slices.Clone(t.values[n:])
	t.first, t.next, t.holes = t.first+n, max(t.next-n, 0), without(t.holes, run{0, n})
	for i, hole := range t.holes {
		t.holes[i] = run{hole.from - n, hole.to - n}
	}
}
