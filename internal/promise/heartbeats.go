package promise

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/uabridge/uabridge/uns"
)

// A place is where a message stands in the UNS.
type place struct {
	partition int32
	read      int64 // how many messages were read before it
	sent      time.Time
}

// after compares times only across partitions, which have no order of their own.
func (p place) after(other place) bool {
	if p.partition == other.partition {
		return p.read > other.read
	}
	return p.sent.After(other.sent)
}

// A claim is a heartbeat's word that a span is complete.
type claim struct {
	span
	place
}

// A folder is what the heartbeats of one data folder have said for one location.
type folder struct {
	id     string
	claims []claim
	whole  span // of all claims; empty while there is none
}

// An arrival is a value that came after a heartbeat had called its time complete.
type arrival struct {
	tag   *tag
	ms    int64
	claim claim
}

// ReplacedFolder notes that the test gave the bridge a new data folder. The values between the old
// folder's last complete time and the new one's first then count as unclaimed.
func (c *Checker) ReplacedFolder() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replaced++
}

func (c *Checker) readHeartbeat(location string, payload []byte, at place) error {
	var beat struct {
		SpoolID string `json:"spool_id"`
		From    *int64 `json:"complete_from_ms"`
		Until   *int64 `json:"complete_until_ms"`
	}
	if err := json.Unmarshal(payload, &beat); err != nil {
		return err
	}
	i := slices.IndexFunc(c.folders[location], func(f *folder) bool { return f.id == beat.SpoolID })
	if i < 0 {
		i = len(c.folders[location])
		c.folders[location] = append(c.folders[location], &folder{id: beat.SpoolID, whole: span{math.MaxInt64, math.MinInt64}})
	}
	if beat.From == nil && beat.Until == nil {
		return nil
	}
	if beat.From == nil || beat.Until == nil || *beat.From > *beat.Until {
		return errors.New("a heartbeat's span must have both ends or none, and must not be empty")
	}
	f, s := c.folders[location][i], span{*beat.From, *beat.Until}
	f.claims = append(f.claims, claim{s, at})
	f.whole = span{min(f.whole.from, s.from), max(f.whole.until, s.until)}
	return nil
}

// noteArrival is told of each key's first copy. Whether a gap excuses it shows only at the end,
// since that may be in a partition that is read later.
func (c *Checker) noteArrival(t *tag, m uns.Message, ms int64, at place) {
	for _, f := range c.folders[t.location] {
		if !f.whole.has(ms) {
			continue
		}
		i := slices.IndexFunc(f.claims, func(said claim) bool { return said.has(ms) && at.after(said.place) })
		switch {
		case i < 0:
		case m.Header(uns.HeaderLate) != nil:
			c.late++
		default:
			c.arrivals = append(c.arrivals, arrival{t, ms, f.claims[i]})
		}
	}
}

// overclaims lists the heartbeats that said too much.
func (c *Checker) overclaims() (findings []string) {
	const format = "%s: a heartbeat claims too much: it calls %d to %d complete, before %s or their gap are there"
	for _, a := range c.arrivals {
		if !slices.ContainsFunc(c.gaps, func(g gap) bool { return g.concerns(a.tag) && g.has(a.ms) && !g.after(a.claim.place) }) {
			findings = append(findings, fmt.Sprintf(format, a.tag.topic, a.claim.from, a.claim.until, fmt.Sprint("the values of ", a.ms)))
		}
	}
	for _, t := range c.tags {
		if said, r, found := c.firstOverclaim(t); found {
			findings = append(findings, fmt.Sprintf(format, t.topic, said.from, said.until, t.describe(r)))
		}
	}
	for location, folders := range c.folders {
		if len(folders) > 1+c.replaced {
			findings = append(findings, fmt.Sprintf("%s: heartbeats name %d data folders, and there were %d", location, len(folders), 1+c.replaced))
		}
	}
	return findings
}

// firstOverclaim looks at the values that never arrived.
func (c *Checker) firstOverclaim(t *tag) (said claim, absent run, found bool) {
	for _, f := range c.folders[t.location] {
		for _, said := range f.claims {
			runs := t.inside(t.absent(), said.span)
			for _, g := range c.gaps {
				if g.concerns(t) && !g.after(said.place) {
					runs = t.outside(runs, g.span)
				}
			}
			if len(runs) > 0 {
				return said, runs[0], true
			}
		}
	}
	return claim{}, run{}, false
}

// claimed takes the steps between two data folders' spans out of some absent ones. A folder that
// never said anything leaves the time before the next one's span unclaimed.
func (c *Checker) claimed(t *tag, runs []run) []run {
	from, folders := int64(math.MinInt64), c.folders[t.location]
	for i, f := range folders[:min(len(folders), 1+c.replaced)] {
		if len(f.claims) == 0 {
			continue
		}
		if between := (span{from, f.claims[0].from - 1}); c.replaced > 0 && (i > 0 || len(folders) <= c.replaced) && from <= between.until {
			runs = t.outside(runs, between)
		}
		from = f.claims[len(f.claims)-1].until + 1
	}
	return runs
}

// Complete says how the latest span that a heartbeat has called complete stands to a topic: whether
// it has reached its latest value, and whether it holds that value.
func (c *Checker) Complete(topic string) (reached, holds bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tags[topic]
	for _, f := range c.folders[t.location] {
		if n := len(f.claims); n > 0 && t.next > 0 {
			reached, holds = f.claims[n-1].until >= t.latestMS, f.claims[n-1].has(t.latestMS)
		}
	}
	return reached, holds
}
