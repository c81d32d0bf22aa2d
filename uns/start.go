package uns

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// start is where a group without an offset begins.
type start struct {
	chosen  bool
	offsets cluster.Offsets // nil for the log's start
	ms      int64           // when the messages that count were sent, at the earliest
}

// describe describes the topic. The first time, it also chooses the start: joining takes seconds,
// and what is sent meanwhile counts.
func (m *member) describe(ctx context.Context, l *cluster.Link) (cluster.Layout, error) {
	topic, err := l.Describe(ctx, l.Topic)
	m.placing.Lock()
	defer m.placing.Unlock()
	switch {
	case m.start.chosen:
	case m.FromStart, errors.Is(err, kerr.UnknownTopicOrPartition):
		m.start = start{chosen: true}
	case err == nil && !m.Since.IsZero():
		m.start.offsets, err = l.Since(ctx, m.Since)
		m.start.chosen, m.start.ms = err == nil, m.Since.UnixMilli()
	case err == nil:
		m.start, err = m.startOfRun(ctx, l, topic)
	}
	return topic, err
}

// startOfRun finds where the log ended when Run was called. A box without a battery may have any
// time until it has set its clock, so the clock counts only if the newest message doesn't contradict it.
func (m *member) startOfRun(ctx context.Context, l *cluster.Link, topic cluster.Layout) (start, error) {
	ends, err := l.Ends(ctx)
	if err != nil {
		return start{}, err
	}
	var newest int64
	for partition, end := range ends {
		ms, err := timeAt(ctx, l, topic, partition, end.Offset-1)
		if err != nil {
			return start{}, err
		}
		newest = max(newest, ms)
	}
	const tolerance = time.Second
	running := time.Since(m.began)
	began := cluster.Now().Add(-running)
	if behind := newest > cluster.Now().Add(tolerance).UnixMilli(); behind && m.late {
		began = time.UnixMilli(newest).Add(-running)
	} else if behind || newest < began.UnixMilli() {
		return start{true, ends, max(began.UnixMilli(), newest+1)}, nil
	}
	firsts, err := l.Since(ctx, began)
	return start{err == nil, firsts, began.UnixMilli()}, err
}

// timeAt returns the time of the message at an offset, or 0 if the log has none there.
func timeAt(ctx context.Context, l *cluster.Link, topic cluster.Layout, partition int32, offset int64) (int64, error) {
	if offset < 0 || int(partition) >= len(topic.Leaders) {
		return 0, nil
	}
	record, err := l.RecordAt(ctx, l.Client.Broker(int(topic.Leaders[partition])), topic, partition, offset)
	if record == nil {
		return 0, err
	}
	return record.Timestamp.UnixMilli(), nil
}

// firstPlace is the place of a group without an offset, in a partition whose oldest offset is oldest.
func (m *member) firstPlace(partition int32, oldest int64) (place, bool) {
	first, ok := m.start.offsets[partition]
	at := place{offset: first.Offset, MS: m.start.ms, BeganMS: m.start.ms}
	const shortestRetention = time.Hour // a group that is only just new has lost nothing
	switch {
	case !ok:
	case m.Since.IsZero():
		m.Log.Info().Str("group", m.Group).Int32("partition", partition).
			Msg("the group has no offset, and begins with the messages sent from now on")
	case first.Offset == oldest && oldest > 0 && cluster.Now().Sub(m.Since) > shortestRetention:
		// No older message is left, so the broker may have deleted newer ones too: a place before
		// the log's start has that told.
		at.offset = 0
	}
	return at, ok
}
