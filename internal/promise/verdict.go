package promise

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Counts say what has become of the values so far: Made = Delivered + Announced + Unclaimed + InFlight + Missing.
type Counts struct {
	Made      int64
	Delivered int64
	Announced int64 // not delivered, but inside a gap
	Unclaimed int64 // neither, but between the complete spans of two data folders
	InFlight  int64 // none of these, and no later value of the tag has arrived
	Missing   int64 // none of these, although a later one has; a gap may still be on its way
	Repeated  int64 // further copies
	Late      int64 // delivered with the header _late, after their time was called complete
	Gaps      int
}

// Add adds another run's counts.
func (c *Counts) Add(other Counts) {
	c.Made += other.Made
	c.Delivered += other.Delivered
	c.Announced += other.Announced
	c.Unclaimed += other.Unclaimed
	c.InFlight += other.InFlight
	c.Missing += other.Missing
	c.Repeated += other.Repeated
	c.Late += other.Late
	c.Gaps += other.Gaps
}

// Counts returns the present counts.
func (c *Checker) Counts() Counts {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.count(func(*tag, run) {})
}

// count also visits each run of values that are neither delivered nor announced.
func (c *Checker) count(absent func(*tag, run)) Counts {
	counts := Counts{Made: c.forgotten, Delivered: c.delivered, Repeated: c.repeated, Late: c.late, Gaps: len(c.gaps)}
	for _, t := range c.tags {
		counts.Made += int64(len(t.times))
		runs := t.absent()
		for _, g := range c.gaps {
			if g.concerns(t) {
				runs = t.outside(runs, g.span)
			}
		}
		counts.Unclaimed += length(runs)
		runs = c.claimed(t, runs)
		counts.Unclaimed -= length(runs)
		for _, r := range runs {
			if r.from < t.next {
				counts.Missing += int64(r.to - r.from)
			} else {
				counts.InFlight += int64(r.to - r.from)
			}
			absent(t, r)
		}
	}
	counts.Announced = counts.Made - counts.Delivered - counts.Unclaimed - counts.Missing - counts.InFlight
	return counts
}

// Err says how the promise is broken, if nothing more arrives. It is nil if the promise holds.
func (c *Checker) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var absent, unallowed []string
	counts := c.count(func(t *tag, r run) {
		absent = append(absent, fmt.Sprintf("%s: %s are neither in the UNS nor in a gap", t.topic, t.describe(r)))
	})
	slices.Sort(absent)
	for _, g := range c.gaps {
		if objection := c.objection(g); objection != "" {
			unallowed = append(unallowed, fmt.Sprintf("%s: the gap %s from %d until %d: %s", g.location, g.Cause, g.from, g.until, objection))
		}
	}
	findings, total := slices.Clone(c.violations), c.violated
	for _, kind := range [][]string{absent, c.overclaims(), unallowed} {
		findings, total = append(findings, kind[:min(len(kind), maxFindings)]...), total+len(kind)
	}
	switch {
	case total > 0:
		return fmt.Errorf("the promise is broken (%d findings; %+v):\n%s", total, counts, strings.Join(findings, "\n"))
	case counts.Made == 0:
		return errors.New("the plant made nothing, so nothing was checked")
	}
	return nil
}

// Await waits until every value is delivered or announced, for at most patience, and returns Err.
// It returns early if values were passed over and nothing else is to come for five seconds.
func (c *Checker) Await(patience time.Duration) error {
	const lateGap = 5 * time.Second
	deadline := time.Now().Add(patience)
	for settled := false; time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		counts := c.Counts()
		if counts.InFlight == 0 && counts.Missing == 0 {
			break
		}
		if counts.InFlight == 0 && !settled && time.Until(deadline) > lateGap {
			settled, deadline = true, time.Now().Add(lateGap)
		}
	}
	return c.Err()
}
