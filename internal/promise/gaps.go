package promise

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/uns"
)

type gap struct {
	uns.Gap
	span
	place
	location string // ends with the source
}

// concerns reports whether the gap is for a tag. A structure's name covers its leaves.
func (g gap) concerns(t *tag) bool {
	return g.location == t.location && (g.Tags == nil || slices.ContainsFunc(g.Tags, func(name string) bool {
		rest, ok := strings.CutPrefix(t.name, name)
		return ok && (rest == "" || rest[0] == '.')
	}))
}

// An allowance is a fault that may cause a gap.
type allowance struct {
	span
	cause string
	topic string // "" for all
}

// Allow lets gaps of a cause lie within a span, or within several that overlap. A zero time leaves
// that end open. It may be called after such a gap was read.
func (c *Checker) Allow(cause string, from, until time.Time) { c.AllowTag("", cause, from, until) }

// AllowTag is Allow for one topic. A gap may name only tags that are allowed some of its span.
func (c *Checker) AllowTag(topic, cause string, from, until time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := allowance{span{math.MinInt64, math.MaxInt64}, cause, topic}
	if !from.IsZero() {
		a.from = from.UnixMilli()
	}
	if !until.IsZero() {
		a.until = until.UnixMilli()
	}
	i, _ := slices.BinarySearchFunc(c.allowed, a, func(a, b allowance) int { return cmp.Compare(a.from, b.from) })
	c.allowed = slices.Insert(c.allowed, i, a)
}

// objection says what is wrong with a gap, or returns "".
func (c *Checker) objection(g gap) string {
	explained, from := map[string]bool{}, g.from
	for _, a := range c.allowed {
		if t := c.tags[a.topic]; a.cause != g.Cause || !a.overlaps(g.span) || t != nil && !g.concerns(t) {
			continue
		}
		explained[a.topic] = true
		if a.has(from) {
			from = min(a.until, g.until) + 1
		}
	}
	switch {
	case len(explained) == 0:
		return "no fault explains it, since what the server granted sufficed"
	case from <= g.until:
		return fmt.Sprint("it is far wider than its cause: no fault explains ", from)
	}
	for topic, t := range c.tags {
		if g.Tags != nil && g.concerns(t) && !explained[""] && !explained[topic] {
			return "no fault explains it for " + t.name + ", since what the server granted sufficed"
		}
	}
	return ""
}

// Gaps returns each gap that was read, once.
func (c *Checker) Gaps() []uns.Gap {
	c.mu.Lock()
	defer c.mu.Unlock()
	gaps := make([]uns.Gap, len(c.gaps))
	for i, g := range c.gaps {
		gaps[i] = g.Gap
	}
	return gaps
}
