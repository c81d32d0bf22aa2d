package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// session is what a producer knows of the cluster, and its connections to the leaders.
type session struct {
	*producer
	link       *cluster.Link
	topic      cluster.Layout
	heartbeats heartbeatTopic
	mayRead    bool
	askedTime  bool

	leaders map[int32]*leader // by node id; empty after a hang-up
	// sealed holds the request's record batches. The client may still read it after an error, so a
	// hang-up lets go of it.
	sealed []byte
}

// leader is a connection to a broker that leads partitions.
type leader struct {
	*kgo.Broker
	close context.CancelFunc
	// confirmed is when it last confirmed something. While the connection lasts, the broker can't
	// have restarted since.
	confirmed time.Time
}

func openSession(ctx context.Context, p *producer) (*session, error) {
	link, err := cluster.Connect(ctx, p.options, p.meter)
	if err != nil {
		return nil, err
	}
	s := &session{producer: p, link: link, leaders: map[int32]*leader{}}
	if s.topic, err = ensureTopic(ctx, link, link.Topic, messageSettings); err != nil {
		link.Close()
		return nil, err
	}
	s.mayRead = s.topic.Allows(kmsg.ACLOperationRead)
	s.settings.expire()
	return s, nil
}

// leader returns the connection for a partition. It dials the address that it knows, without asking
// the cluster first.
func (s *session) leader(topic cluster.Layout, partition int32) (*leader, error) {
	node := topic.Leaders[partition]
	if l := s.leaders[node]; l != nil {
		return l, nil
	}
	address, ok := s.link.Addresses[node]
	if !ok {
		return nil, kerr.LeaderNotAvailable
	}
	life, end := context.WithCancel(s.link.Life)
	// The meter's watch limits each request. The client's own clock can't see a slow link.
	client, err := s.link.NewClient(life, kgo.SeedBrokers(address), kgo.RequestTimeoutOverhead(15*time.Minute))
	if err != nil {
		end()
		return nil, err
	}
	s.leaders[node] = &leader{Broker: client.SeedBrokers()[0], close: end}
	return s.leaders[node], nil
}

func (s *session) hangUp() {
	for _, l := range s.leaders {
		l.close()
	}
	clear(s.leaders)
	s.sealed = nil
}

// ask sends a request to the leader of one of the topic's partitions.
func (s *session) ask(ctx context.Context, partition int32, request func(context.Context, *leader) error) error {
	l, err := s.leader(s.topic, partition)
	if err != nil {
		return err
	}
	return s.link.Call(ctx, func(ctx context.Context) error { return request(ctx, l) })
}

// prepare does what has to come before a request to l.
func (s *session) prepare(ctx context.Context, l *leader) error {
	// The client replaces an idle connection unasked, and the broker may have restarted meanwhile.
	if time.Since(l.confirmed) > cluster.IdleTimeout/2 || s.sequences.generation != s.receipts.generation() {
		var warming sync.WaitGroup
		if s.uplink.slow && l.confirmed.IsZero() {
			warming.Go(func() { s.warm(ctx, l) })
		}
		err := s.verify(ctx)
		if warming.Wait(); err != nil {
			return err
		}
	}
	if err := s.reviewSettings(ctx); err != nil {
		return err
	}
	return s.ensureSequences(ctx)
}

// warm has the client open its separate connection for writes, which takes several round trips.
func (s *session) warm(ctx context.Context, l *leader) {
	_ = s.link.Call(ctx, func(ctx context.Context) error { // the real request will meet any failure
		nothing := kmsg.NewPtrProduceRequest()
		nothing.Acks = -1
		_, err := nothing.RequestWith(ctx, l)
		return err
	})
}

func (s *session) ping(ctx context.Context) error {
	now, err := s.link.Describe(ctx, s.topic.Name)
	if err != nil {
		return err
	}
	if now.ID != s.topic.ID || !slices.Equal(now.Leaders, s.topic.Leaders) {
		return kerr.NotLeaderForPartition
	}
	if err := s.verify(ctx); err != nil {
		return err
	}
	return s.reviewSettings(ctx)
}

// isRefusal tells a broker's answer from a failure of the network.
func isRefusal(err error) bool {
	_, ok := errors.AsType[*kerr.Error](err)
	return ok
}
