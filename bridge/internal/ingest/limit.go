package ingest

import (
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

// topicLimit bounds the memory of a source's topics. The spool never forgets one, and a server can
// invent names without end, for a folder's variables or a structure's fields.
const topicLimit = 256 << 20

const problemTopicLimit = "the source has had too many different topics, so values under new names are announced as a gap: " +
	"exclude the names that keep changing, and once the backlog is empty, start with an empty spool folder"

func (in *Ingest) overTopicLimit() bool { return in.spool.TopicBytes(in.name) > in.topicLimit }

// drop widens a tag's gap for the values that get no topic.
func (in *Ingest) drop(c *commit, t *tag, ms int64) {
	gap := c.dropped[t]
	if gap == nil {
		gap = &spool.Gap{Location: t.location, Source: in.name, Cause: opcua.Unreadable, From: ms, Until: ms, Tags: []string{t.name}}
		if c.dropped == nil {
			c.dropped = map[*tag]*spool.Gap{}
		}
		c.dropped[t] = gap
	}
	gap.From, gap.Until, gap.Values = min(gap.From, ms), max(gap.Until, ms), gap.Values+1
}

func (in *Ingest) addDropped(c *commit) {
	for _, gap := range c.dropped {
		c.Gaps = append(c.Gaps, *gap)
	}
}
