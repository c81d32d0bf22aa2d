package source

import (
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

// topicRoom bounds the memory of a source's topics. The spool never forgets one, and a server can
// invent names without end, for a folder's variables or a structure's fields.
const topicRoom = 256 << 20

const problemCrowded = "the source has had too many different topics, so values under new names are announced as a gap: " +
	"exclude the names that keep changing, and once the backlog is empty, start with an empty spool folder"

func (s *Source) crowded() bool { return s.spool.TopicBytes(s.name) > s.topicRoom }

// noteHomeless widens the round's one gap for the values that get no topic.
func (s *Source) noteHomeless(c *commit, t *tag, ms int64) {
	gap := &c.homeless
	if gap.Tags == nil {
		*gap = spool.Gap{Location: s.location, Source: s.name, Cause: opcua.Unreadable, From: ms, Until: ms}
	}
	gap.From, gap.Until, gap.Values = min(gap.From, ms), max(gap.Until, ms), gap.Values+1
	gap.Tags = append(gap.Tags, tags.Name(t.key))
}

// forgetUnwanted drops the tags that have left, once they outnumber the wanted ones.
func (s *Source) forgetUnwanted(wanted []*tag) {
	if len(s.tags) <= 2*len(wanted)+1000 {
		return
	}
	s.tags = make(map[string]*tag, len(wanted))
	for _, t := range wanted {
		s.tags[t.key] = t
	}
}
