package source

import (
	"bytes"

	"github.com/uabridge/uabridge/spool"
)

type result struct{ Stored, Repeats, Shifted, JumpedBack int }

// add applies the timestamp and repeat rules. What has a key of its own is never shifted.
func (s *Source) add(c *commit, topic spool.TopicID, ms int64, data []byte, keyed bool) {
	latest, ok := s.spool.LatestOf(topic)
	repeats := s.spool.Repeats(topic, ms, data)
	if i, pending := c.last[topic]; pending {
		e := c.Entries[i]
		latest.Time, latest.Original, ok = e.Time, e.Original, true
		repeats = ms == e.Original && bytes.Equal(data, e.Data)
	}
	if repeats {
		c.result.Repeats++
		return
	}
	e := spool.Entry{Topic: topic, Time: ms, Original: ms, Data: data}
	switch {
	case !ok || keyed:
	case ms < latest.Original:
		c.result.JumpedBack++
	case ms <= latest.Time:
		c.result.Shifted++
		e.Time = latest.Time + 1
	}
	if c.last == nil {
		c.last = map[spool.TopicID]int{}
	}
	c.last[topic], c.Entries = len(c.Entries), append(c.Entries, e)
	c.result.Stored++
}
