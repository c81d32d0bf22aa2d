package uns

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// place is how far a partition is handled. The exported fields are committed beside the offset.
type place struct {
	offset int64 // of the first message that isn't handled
	void   bool  // the log was seen to go back behind offset

	MS         int64  `json:"ms"`         // no unhandled message was sent before this; 0 if unknown
	TopicID    []byte `json:"topic_id"`   // tells a topic from an earlier one of the same name
	Partitions int    `json:"partitions"` // tells a partition that was added since from one of a new group
}

// resume says where to go on in a log that reaches from start to end, and whether messages were
// lost on the way there. It does no I/O.
func (p place) resume(topicID [16]byte, start, end int64) (offset int64, lost *Expiry) {
	recreated := p.TopicID != nil && string(p.TopicID) != string(topicID[:])
	rewound := p.void || recreated || p.offset > end
	if !rewound && p.offset >= start {
		return p.offset, nil
	}
	lost = &Expiry{Offset: p.offset, Resume: start, Rewound: rewound}
	if p.MS > 0 {
		lost.From = time.UnixMilli(p.MS)
	}
	return start, lost
}

// greet describes the topic. The first time, it also settles where a new group would begin:
// joining takes seconds, and what is sent meanwhile counts.
func (m *member) greet(ctx context.Context, l *cluster.Link) (cluster.Layout, error) {
	found, err := l.Describe(ctx, l.Topic)
	m.placing.Lock()
	defer m.placing.Unlock()
	switch {
	case m.greeted:
	case m.FromStart, errors.Is(err, kerr.UnknownTopicOrPartition):
		m.greeted = true
	case err == nil && !m.Since.IsZero():
		m.firsts, err = l.Since(ctx, m.Since)
		m.greeted = err == nil
	case err == nil && m.late:
		// By way of the monotonic clock, since a box without a battery sets its clock after booting.
		m.firsts, err = l.Since(ctx, time.Now().Add(-time.Since(m.began)))
		m.greeted = err == nil
	case err == nil:
		m.firsts, err = l.Ends(ctx)
		m.greeted = err == nil
	}
	return found, err
}

// remember keeps places, since a broker forgets a group's offsets when their topic is deleted.
func (m *member) remember(places map[int32]place) {
	m.placing.Lock()
	defer m.placing.Unlock()
	maps.Copy(m.places, places)
}

// lastPlace returns how far a partition was handled. Without one, it is read from its start.
func (m *member) lastPlace(partition int32, start int64, committed map[int32]place) (place, bool) {
	m.placing.Lock()
	defer m.placing.Unlock()
	remembered, known := m.places[partition]
	if at, ok := committed[partition]; ok {
		at.void = remembered.void
		return at, true
	}
	if known {
		return remembered, true
	}
	for _, other := range committed {
		if other.Partitions > 0 && int(partition) >= other.Partitions {
			return place{}, false
		}
	}
	first, ok := m.firsts[partition]
	if ok && !m.Since.IsZero() {
		return m.placeSince(first.Offset, start), true
	}
	if ok {
		m.Log.Info().Str("group", m.Group).Int32("partition", partition).
			Msg("the group has no offset, and begins with the messages sent from now on")
	}
	return place{offset: first.Offset, MS: m.began.UnixMilli()}, ok
}

// placeSince is the place of a group without an offset, whose first message since Since is at first.
// If no older message is left, the broker may have deleted newer ones too: a place before the log's
// start has that told.
func (m *member) placeSince(first, start int64) place {
	const shortestRetention = time.Hour // a group that is only just new has lost nothing
	if first == start && start > 0 && time.Since(m.Since) > shortestRetention {
		first = 0
	}
	return place{offset: first, MS: m.Since.UnixMilli()}
}

type startOffsets = map[string]map[int32]kgo.Offset

// placeOptions make each assignment start where settle says.
func (s *stay) placeOptions(life context.Context) []kgo.Opt {
	var client *kgo.Client // the two callbacks run one after the other
	return []kgo.Opt{
		kgo.OnOffsetsFetched(func(_ context.Context, c *kgo.Client, _ *kmsg.OffsetFetchResponse) error {
			client = c
			return nil
		}),
		kgo.AdjustFetchOffsetsFn(func(ctx context.Context, assigned startOffsets) (startOffsets, error) {
			s.release(false) // one that was settled too late for its own revocation
			places, err := s.settle(ctx, assigned[s.topic()])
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

// settle finds the place in each partition, and tells of what is gone.
func (s *stay) settle(ctx context.Context, partitions map[int32]kgo.Offset) (map[int32]place, error) {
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
	places := map[int32]place{}
	for partition := range partitions {
		at := place{offset: starts[partition].Offset, TopicID: s.topicID[:], Partitions: len(ends)}
		if last, ok := s.lastPlace(partition, at.offset, committed); ok {
			var lost *Expiry
			at.offset, lost = last.resume(s.topicID, at.offset, ends[partition].Offset)
			if at.MS = last.MS; lost != nil {
				lost.Partition = partition
				if err := s.expire(ctx, *lost); err != nil {
					return nil, err
				}
			}
		}
		places[partition] = at
	}
	s.remember(places)
	return places, nil
}

func (s *stay) committed(ctx context.Context) (map[int32]place, error) {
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

// expire returns once the user has taken note of a loss.
func (s *stay) expire(ctx context.Context, lost Expiry) error {
	oldest, err := s.link.Since(ctx, time.Time{})
	if err != nil {
		return err
	}
	if lost.Until = time.Now(); oldest[lost.Partition].Timestamp > 0 {
		lost.Until = time.UnixMilli(oldest[lost.Partition].Timestamp)
	}
	if lost.From.After(lost.Until) {
		lost.From, lost.Until = lost.Until, lost.From
	}
	message := "the broker deleted messages before they were read"
	if lost.Rewound {
		message = "the topic was created anew or lost its end, and is read again from its start"
	}
	s.Log.Warn().Str("group", s.Group).Int32("partition", lost.Partition).
		Int64("offset", lost.Offset).Int64("resume", lost.Resume).Msg(message)
	for failures := 0; s.Expired != nil; failures++ {
		err := s.Expired(ctx, lost)
		if err == nil {
			break
		}
		s.setProblem(err)
		if err := cluster.Sleep(ctx, backoff(failures)); err != nil {
			return err
		}
	}
	return nil
}

// begin starts work on an assignment, whose places are committed at once.
func (s *stay) begin(life context.Context, client *kgo.Client, places map[int32]place) error {
	s.polling.Lock()
	defer s.polling.Unlock()
	if err := life.Err(); err != nil {
		return err
	}
	s.work = newAssignment(life, s.member, client, places)
	signal(s.placed)
	return nil
}
