package uns

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// place is how far a partition is handled. The exported fields are committed beside the offset.
type place struct {
	offset int64 // of the first message that isn't handled

	MS         int64  `json:"ms"`         // no unhandled message was sent before this; 0 if unknown
	TopicID    []byte `json:"topic_id"`   // tells a topic from an earlier one of the same name
	Partitions int    `json:"partitions"` // tells a partition that was added since from one of a new group
	// BeforeMS is the time of the message before offset, or 0. If that has another now, the log has
	// lost its end and used the offsets again.
	BeforeMS  int64  `json:"before_ms,omitempty"`
	BeganMS   int64  `json:"began_ms,omitempty"`   // older messages were never the group's business
	HoleUntil int64  `json:"hole_until,omitempty"` // the log's end when offsets were last found skipped
	Numbers   []byte `json:"numbers,omitempty"`
}

// clockSpread is how far the clocks of a topic's producers are taken to differ.
const clockSpread = 10 * time.Minute

// rereadFrom is the time from which a log that went back is read again. What was written after its
// loss is no older than what had been read.
func (p place) rereadFrom() time.Time {
	return time.UnixMilli(max(min(p.MS, cluster.Now().UnixMilli())-clockSpread.Milliseconds(), p.BeganMS, 0))
}

func (p place) inOtherTopic(id cluster.TopicID) bool {
	return len(p.TopicID) == len(id) && id.Differs(cluster.TopicID(p.TopicID))
}

// remember keeps places, since a broker forgets a group's offsets when their topic is deleted.
func (m *member) remember(places map[int32]place) {
	m.placing.Lock()
	defer m.placing.Unlock()
	maps.Copy(m.places, places)
}

// lastPlace returns how far a partition was handled. Without one, it is read from its start.
func (m *member) lastPlace(partition int32, oldest int64, committed map[int32]place) (place, bool) {
	m.placing.Lock()
	defer m.placing.Unlock()
	if at, ok := committed[partition]; ok {
		return at, true
	}
	if at, ok := m.places[partition]; ok {
		return at, true
	}
	for _, other := range committed {
		if other.Partitions > 0 && int(partition) >= other.Partitions {
			return place{}, false
		}
	}
	return m.firstPlace(partition, oldest)
}

type startOffsets = map[string]map[int32]kgo.Offset

// placeOptions make each assignment start where findPlaces says.
func (s *membership) placeOptions(life context.Context) []kgo.Opt {
	var client *kgo.Client // the two callbacks run one after the other
	return []kgo.Opt{
		kgo.OnOffsetsFetched(func(_ context.Context, c *kgo.Client, _ *kmsg.OffsetFetchResponse) error {
			client = c
			return nil
		}),
		kgo.AdjustFetchOffsetsFn(func(ctx context.Context, assigned startOffsets) (startOffsets, error) {
			s.release(false) // one that began too late for its own revocation
			places, err := s.findPlaces(ctx, assigned[s.topic()])
			if err != nil {
				return nil, err
			}
			for partition, at := range places {
				assigned[s.topic()][partition] = kgo.NewOffset().At(at.offset)
			}
			return assigned, s.begin(life, client, places)
		}),
	}
}

// findPlaces finds the place in each partition, and tells of what is gone.
func (s *membership) findPlaces(ctx context.Context, partitions map[int32]kgo.Offset) (map[int32]place, error) {
	committed, err := s.committed(ctx)
	if err != nil {
		return nil, err
	}
	starts, err := s.link.Starts(ctx)
	if err != nil {
		return nil, err
	}
	ends, err := s.link.Ends(ctx)
	if err != nil {
		return nil, err
	}
	topic, err := s.link.Describe(ctx, s.topic())
	if err != nil {
		return nil, err
	}
	places := map[int32]place{}
	for partition := range partitions {
		oldest := starts[partition].Offset
		at, ok := s.lastPlace(partition, oldest, committed)
		if !ok {
			at = place{offset: oldest}
		}
		if at, err = s.resume(ctx, topic, partition, at, oldest, ends[partition].Offset); err != nil {
			return nil, err
		}
		at.TopicID, at.Partitions = topic.ID[:], len(ends)
		places[partition] = at
	}
	s.remember(places)
	return places, nil
}

// resume returns where to go on in a log that reaches from oldest to end, once it has told of a loss.
func (s *membership) resume(ctx context.Context, topic cluster.Layout, partition int32, at place, oldest, end int64) (place, error) {
	before, err := timeAt(ctx, s.link, topic, partition, at.offset-1)
	if err != nil {
		return at, err
	}
	lost := Expiry{Partition: partition, Offset: at.offset, Resume: oldest, Until: cluster.Now()}
	lost.Rewound = at.inOtherTopic(topic.ID) || at.offset > end || differ(before, at.BeforeMS)
	if !lost.Rewound && at.offset >= oldest {
		at.BeforeMS = before
		return at, nil
	}
	var from time.Time
	if lost.Rewound && !at.inOtherTopic(topic.ID) {
		from = at.rereadFrom()
	}
	firsts, err := s.link.Since(ctx, from)
	if err != nil {
		return at, err
	}
	if first := firsts[partition]; !from.IsZero() {
		lost.Resume = min(first.Offset, max(at.offset-1, oldest))
	} else if first.Timestamp > 0 {
		lost.Until = time.UnixMilli(first.Timestamp)
	}
	if at.MS > 0 {
		lost.From = time.UnixMilli(at.MS)
	}
	at.offset, at.HoleUntil = lost.Resume, 0
	if at.BeforeMS, err = timeAt(ctx, s.link, topic, partition, at.offset-1); err != nil {
		return at, err
	}
	return at, s.tell(ctx, lost)
}

// differ compares two times of which either may be unknown.
func differ(a, b int64) bool { return a != b && a != 0 && b != 0 }

func (s *membership) committed(ctx context.Context) (map[int32]place, error) {
	places := map[int32]place{}
	return places, s.link.Call(ctx, func(ctx context.Context) error {
		fetched, err := kadm.NewClient(s.link.Client).FetchOffsets(ctx, s.Group)
		for partition, commit := range fetched[s.topic()] {
			if err = errors.Join(err, commit.Err); commit.At >= 0 {
				at := place{offset: commit.At}
				_ = json.Unmarshal([]byte(commit.Metadata), &at) // an offset that a tool has set comes without
				places[partition] = at
			}
		}
		return err
	})
}

// tell returns once the user has taken note of a loss.
func (m *member) tell(ctx context.Context, lost Expiry) error {
	if lost.From.After(lost.Until) {
		lost.From, lost.Until = lost.Until, lost.From
	}
	event, message := m.Log.Warn(), "the broker deleted messages before they were read"
	if lost.Rewound {
		message = "the topic was created anew or lost its end, and is read again from an earlier offset"
	} else if lost.Topic != "" {
		event, message = event.Str("topic", lost.Topic).Int64("count", lost.Count), "numbered messages are missing"
	}
	event.Str("group", m.Group).Int32("partition", lost.Partition).
		Int64("offset", lost.Offset).Int64("resume", lost.Resume).Msg(message)
	for failures := 0; m.Expired != nil; failures++ {
		err := m.Expired(ctx, lost)
		if err == nil {
			break
		}
		m.setProblem(err)
		if err := cluster.Sleep(ctx, backoff(failures)); err != nil {
			return err
		}
	}
	return nil
}

// begin starts work on an assignment, whose places are committed at once.
func (s *membership) begin(life context.Context, client *kgo.Client, places map[int32]place) error {
	s.polling.Lock()
	defer s.polling.Unlock()
	if err := life.Err(); err != nil {
		return err
	}
	s.work = newAssignment(life, s.member, client, places)
	signal(s.placed)
	return nil
}
