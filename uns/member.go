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
	farewell       = 2 * time.Second  // for the last commit, and for leaving the group
)

// errMoved ends a stay in the group, so that the next one finds its place in the log afresh.
var errMoved = errors.New("the log has changed under the consumer")

// member is one call of Consumer.Run. It outlives connections and rebalances.
type member struct {
	Consumer
	began time.Time

	// placing guards the fields that say where to go on.
	placing sync.Mutex
	late    bool            // the first connection failed
	firsts  cluster.Offsets // where a new group begins; nil for the log's start
	greeted bool            // firsts is settled
	places  map[int32]place // the last known place in each partition

	// mu guards the rest, and is held while Progress is called.
	mu      sync.Mutex
	problem string
	starts  map[int32]int64
}

// stay is a member's time on one link.
type stay struct {
	*member
	link    *cluster.Link
	topicID [16]byte
	end     context.CancelCauseFunc
	polling sync.Mutex // guards work
	work    *assignment
	placed  chan struct{} // asks for a probe, since work is new
}

// serve takes part in the group until ctx ends or something fails.
func (m *member) serve(ctx context.Context) error {
	l, err := cluster.Connect(ctx, m.cluster(), wire.NewMeter(0), unpackOptions()...)
	if err != nil {
		m.late = true
		return err
	}
	defer l.Close()
	found, err := m.greet(ctx, l)
	if err != nil {
		m.late = true
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	s := &stay{member: m, link: l, topicID: found.ID, end: end, placed: make(chan struct{}, 1)}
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
	leaving, cancel := context.WithTimeout(l.Life, farewell)
	defer cancel()
	_ = client.LeaveGroupContext(leaving) // failing that, the session times out
	return context.Cause(ctx)
}

func (s *stay) groupOptions(ctx context.Context) []kgo.Opt {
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
func (s *stay) poll(ctx context.Context, client *kgo.Client) {
	room := s.MaxPending
	if work := s.assignment(); work != nil {
		room = work.waitForRoom()
	}
	fetches := client.PollRecords(ctx, room)
	defer client.AllowRebalance()
	s.polling.Lock()
	defer s.polling.Unlock()
	if s.work != nil && ctx.Err() == nil {
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			if err := s.work.admit(p.FetchPartition); err != nil {
				s.end(err)
			}
		})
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

func (s *stay) assignment() *assignment {
	s.polling.Lock()
	defer s.polling.Unlock()
	return s.work
}

// release stops the handlers, and commits what they finished if the partitions are still ours.
func (s *stay) release(ours bool) {
	s.polling.Lock()
	defer s.polling.Unlock()
	if s.work == nil {
		return
	}
	s.work.stop()
	if ours {
		ctx, cancel := context.WithTimeout(s.link.Life, farewell)
		defer cancel()
		if err := s.work.commit(ctx); err != nil {
			s.Log.Debug().Err(err).Msg("the last commit failed: its messages will come again")
		}
	}
	s.remember(s.work.places())
	s.work = nil
	s.report(nil)
}

// keepProbing notices what the client retries in silence, and keeps Progress up to date.
func (s *stay) keepProbing(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.placed:
		case <-time.After(probeInterval):
		}
		if err := s.probe(ctx); errors.Is(err, errMoved) {
			s.end(err)
		} else if ctx.Err() == nil {
			// An outage doesn't end the stay: handlers go on with what is fetched.
			s.setProblem(err)
			s.report(s.assignment())
		}
	}
}

func (s *stay) probe(ctx context.Context) error {
	now, err := s.link.Describe(ctx, s.link.Topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) || err == nil && now.ID != s.topicID {
		return errMoved
	}
	if err != nil {
		return err
	}
	listed, err := s.link.Starts(ctx)
	if err != nil {
		return err
	}
	starts := map[int32]int64{}
	for partition, start := range listed {
		starts[partition] = start.Offset
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.starts = starts
	return nil
}

// fail notes why a stay ended.
func (m *member) fail(err error) {
	m.mu.Lock()
	m.starts = nil
	m.mu.Unlock()
	if !errors.Is(err, errMoved) {
		m.setProblem(err)
	}
	m.report(nil)
}

// setProblem logs a fault of the broker when it starts and when it ends.
func (m *member) setProblem(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	was := m.problem
	if m.problem = ""; err != nil {
		m.problem = m.explain(err).Error()
	}
	switch {
	case was == "" && err != nil:
		m.Log.Warn().Str("group", m.Group).Str("error", m.problem).Msg("can't read the UNS")
	case was != "" && err == nil:
		m.Log.Info().Str("group", m.Group).Msg("reading the UNS again")
	}
}

// report calls Progress. work is nil while the member has no partitions.
func (m *member) report(work *assignment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := work.progress()
	if p.Starts = m.starts; m.problem != "" {
		p.Problem = m.problem
	}
	if m.Progress != nil {
		m.Progress(p)
	}
}
