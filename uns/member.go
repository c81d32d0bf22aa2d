package uns

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/uabridge/uabridge/uns/internal/cluster"
	"github.com/uabridge/uabridge/uns/internal/wire"
)

const (
	sessionTimeout = 10 * time.Second // how long a crashed member holds up its group
	leaveTimeout   = 2 * time.Second  // for the last commit, and for leaving the group
)

// errMoved ends a membership, so that the next one finds its place in the log afresh.
var errMoved = errors.New("the log has changed under the consumer")

// member is one call of Consumer.Run. It outlives connections and rebalances.
type member struct {
	Consumer
	began time.Time

	// placing guards the fields that say where to go on.
	placing sync.Mutex
	late    bool // the first connection failed
	start   start
	places  map[int32]place // the last known place in each partition

	// mu guards the rest, and is held while Progress is called.
	mu      sync.Mutex
	problem string
	starts  map[int32]int64
}

// membership is a member's time on one link.
type membership struct {
	*member
	link    *cluster.Link
	topicID cluster.TopicID
	end     context.CancelCauseFunc
	polling sync.Mutex // guards work
	work    *assignment
	placed  chan struct{} // asks for a probe, since work is new

	// The poller owns these.
	dials      int64 // the link's count, as of the last poll
	unverified int   // how many more records may be the first from a broker that has restarted
}

// serve takes part in the group until ctx ends or something fails.
func (m *member) serve(ctx context.Context) error {
	l, err := cluster.Connect(ctx, m.cluster(), wire.NewMeter(0), unpackOptions()...)
	if err != nil {
		m.late = true
		return err
	}
	defer l.Close()
	found, err := m.describe(ctx, l)
	if err != nil {
		m.late = true
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	s := &membership{member: m, link: l, topicID: found.ID, end: end, placed: make(chan struct{}, 1)}
	client, err := l.NewClient(l.Life, s.groupOptions(ctx)...)
	if err != nil {
		return err
	}
	var probing sync.WaitGroup
	probing.Go(func() { s.keepProbing(ctx) })
	for ctx.Err() == nil {
		s.poll(ctx, client)
	}
	probing.Wait()
	s.release(true)
	leaving, cancel := context.WithTimeout(l.Life, leaveTimeout)
	defer cancel()
	_ = client.LeaveGroupContext(leaving) // failing that, the session times out
	return context.Cause(ctx)
}

func (s *membership) groupOptions(ctx context.Context) []kgo.Opt {
	opts := append(fetchOptions(),
		kgo.ConsumeTopics(s.topic()),
		kgo.ConsumerGroup(s.Group),
		kgo.SessionTimeout(sessionTimeout),
		kgo.HeartbeatInterval(sessionTimeout/5),
		kgo.DisableAutoCommit(),
		kgo.WithPools(recordSlabs),
		kgo.BlockRebalanceOnPoll(),
		// An eager balancer takes all partitions away at each rebalance, so an assignment never changes.
		kgo.Balancers(kgo.StickyBalancer()),
		kgo.OnPartitionsRevoked(func(context.Context, *kgo.Client, map[string][]int32) { s.release(true) }),
		kgo.OnPartitionsLost(func(context.Context, *kgo.Client, map[string][]int32) { s.release(false) }),
	)
	if s.Match != nil {
		opts = append(opts, kgo.WithDecompressor(newSkimmer(s.link.Client, s.Match)))
	}
	if s.Instance != "" {
		opts = append(opts, kgo.InstanceID(s.Instance))
	}
	return append(opts, s.placeOptions(ctx)...)
}

// poll fetches as many messages as there is room for. It waits for room before it polls, because
// a rebalance can't happen between a poll and AllowRebalance.
func (s *membership) poll(ctx context.Context, client *kgo.Client) {
	room := s.MaxPending
	if work := s.assignment(); work != nil {
		room = work.waitForRoom()
	}
	fetches := client.PollRecords(ctx, room)
	defer client.AllowRebalance()
	s.polling.Lock()
	defer s.polling.Unlock()
	if s.work != nil && ctx.Err() == nil {
		err := s.verify(ctx, fetches.NumRecords(), int(client.BufferedFetchRecords()))
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			if err == nil {
				err = s.work.admit(p.FetchPartition)
			}
		})
		if err != nil {
			s.end(err)
		}
	}
	fetches.EachRecord((*kgo.Record).Recycle) // admit keeps only copies
	fetches.EachError(func(_ string, _ int32, err error) {
		switch {
		case errors.Is(err, kerr.OffsetOutOfRange), errors.Is(err, kerr.UnknownTopicID):
			s.end(errMoved)
		default:
			s.end(err)
		}
	})
}

// verify fails with errMoved if the log no longer has the last messages that were admitted. It asks
// after each new connection, until all that the client had fetched before that is admitted.
func (s *membership) verify(ctx context.Context, polled, buffered int) error {
	if dials := s.link.Meter.Dials(); dials != s.dials {
		s.dials, s.unverified = dials, polled+buffered+1
	}
	if s.unverified <= 0 || polled == 0 {
		return nil
	}
	s.unverified -= polled
	// The client finds out that each of its old connections has ended only by using it.
	const oldConnections = 3
	err := s.compare(ctx)
	for i := 0; i < oldConnections && cluster.IsHangUp(err); i++ {
		err = s.compare(ctx)
	}
	return err
}

func (s *membership) compare(ctx context.Context) error {
	topic, err := s.link.Describe(ctx, s.topic())
	if err != nil {
		return err
	}
	for partition, at := range s.work.fetched() {
		before, err := timeAt(ctx, s.link, topic, partition, at.offset-1)
		if err != nil {
			return err
		}
		if differ(before, at.BeforeMS) {
			return errMoved
		}
	}
	return nil
}

func (s *membership) assignment() *assignment {
	s.polling.Lock()
	defer s.polling.Unlock()
	return s.work
}

// release stops the handlers, and commits what they finished if the partitions are still ours.
func (s *membership) release(ours bool) {
	s.polling.Lock()
	defer s.polling.Unlock()
	if s.work == nil {
		return
	}
	s.work.stop()
	if ours {
		ctx, cancel := context.WithTimeout(s.link.Life, leaveTimeout)
		defer cancel()
		if err := s.work.commit(ctx); err != nil {
			s.Log.Debug().Err(err).Msg("the last commit failed: its messages will come again")
		}
	}
	s.remember(s.work.places())
	s.work = nil
	s.report(nil)
}
