package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// HeartbeatSuffix follows the Kafka topic's name in that of the small compacted topic, which has each
// source's last heartbeat. A record without a payload in it only asked for the broker's time.
const HeartbeatSuffix = ".heartbeats"

// heartbeatTopic is what a session knows of that topic. Nothing depends on writing to it.
type heartbeatTopic struct {
	cluster.Layout           // zero until it was found
	refused        time.Time // when the broker last refused it
}

func (s *session) copyHeartbeats(ctx context.Context, b *batch) error {
	return s.toHeartbeatTopic(ctx, b, b.heartbeats)
}

// askTime writes a deletion of a key that holds nothing, since only the answer to a write tells the
// broker's time.
func (s *session) askTime(ctx context.Context) error {
	const noPayload, noHeaders = -1, 0
	b := &batch{starts: []int{0}, arena: appendField(nil, "uabridge.clock")}
	b.arena = binary.AppendVarint(binary.AppendVarint(b.arena, noPayload), noHeaders)
	return s.toHeartbeatTopic(ctx, b, []int32{0})
}

// toHeartbeatTopic fails only if the network does.
func (s *session) toHeartbeatTopic(ctx context.Context, b *batch, messages []int32) error {
	const pause = 10 * time.Minute // a broker logs each refusal
	if time.Since(s.heartbeats.refused) < pause {
		return nil
	}
	err := s.writeHeartbeats(ctx, b, messages)
	if !isRefusal(err) && !errors.Is(err, errNotCreated) {
		return err
	}
	s.options.Log.Debug().Err(err).Msg("can't write to the heartbeats' topic")
	if s.heartbeats = (heartbeatTopic{}); !kerr.IsRetriable(err) {
		s.heartbeats.refused = time.Now()
	}
	return nil
}

func (s *session) writeHeartbeats(ctx context.Context, b *batch, messages []int32) (err error) {
	to := &s.heartbeats
	if to.Leaders == nil {
		if to.Layout, err = ensureTopic(ctx, s.link, s.topic.Name+HeartbeatSuffix, heartbeatSettings); err != nil {
			return err
		}
	}
	for partition, queue := range b.partition(nil, messages, len(to.Leaders)) {
		for len(queue) > 0 {
			c := chunk{partition: int32(partition)}
			c.count, c.size = s.encoder.take(b, queue, s.uplink.limit())
			c.sealed = s.encoder.seal(nil, c.count, identity{-1, -1, -1}, s.clock.stamp()) // a repeat does no harm
			answers, err := s.produce(ctx, to.Layout, []chunk{c})
			switch {
			case err != nil:
				return err
			case blamesCodec(answers[0].err) && s.encoder.stepDown():
				continue
			case answers[0].err != nil:
				return answers[0].err
			case answers[0].appended > 0:
				s.clock.set(answers[0].appended)
			}
			queue = queue[c.count:]
		}
	}
	return nil
}
