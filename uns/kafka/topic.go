package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/uabridge/uabridge/uns/internal/cluster"
)

const day = 24 * time.Hour

// What we create topics with. The broker's own time on records keeps a box's wrong clock from expiring them.
var (
	messageSettings = settings{
		"cleanup.policy": "delete", "retention.ms": ms(7 * day), "message.timestamp.type": "LogAppendTime",
	}
	// Compaction spares the newest segment, so short ones keep the topic quick to read.
	heartbeatSettings = settings{
		"cleanup.policy": "compact", "segment.ms": ms(10 * time.Minute), "min.cleanable.dirty.ratio": "0.1",
		"message.timestamp.type": "LogAppendTime",
	}
)

func ms(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

var errNotCreated = errors.New("doesn't exist and can't be created")

// ensureTopic creates a Kafka topic if it is missing.
func ensureTopic(ctx context.Context, l *cluster.Link, name string, with settings) (cluster.Layout, error) {
	found, err := l.Describe(ctx, name)
	if !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return found, err
	}
	if err := create(ctx, l, (*kadm.Client).CreateTopics, name, with); err != nil {
		return cluster.Layout{}, err
	}
	l.Log.Info().Str("topic", name).Msg("created the Kafka topic")
	// The brokers learn of a new topic a moment after its creation.
	for deadline := time.Now().Add(cluster.Patience); ; {
		found, err = l.Describe(ctx, name)
		ready := err == nil && !slices.Contains(found.Leaders, -1)
		if ready || err != nil && !kerr.IsRetriable(err) || time.Now().After(deadline) {
			return found, err
		}
		if err := cluster.Sleep(ctx, 50*time.Millisecond); err != nil {
			return cluster.Layout{}, err
		}
	}
}

// creation is kadm's CreateTopics, or its dry run.
type creation func(*kadm.Client, context.Context, int32, int16, map[string]*string, ...string) (
	kadm.CreateTopicResponses, error)

// create makes a topic with one partition, as UMH's own producer expects.
func create(ctx context.Context, l *cluster.Link, how creation, name string, with settings) error {
	with = maps.Clone(with)
	replicas := int16(1)
	switch len(l.Addresses) {
	case 2:
		replicas = -1 // the cluster's default, which may be 1: Redpanda refuses an even number
		fallthrough
	case 1:
		with["flush.messages"] = "1" // or Kafka confirms what is only in its memory
	default:
		replicas, with["min.insync.replicas"] = 3, "2"
	}
	configs := map[string]*string{}
	for key, value := range with {
		configs[key] = &value
	}
	return l.Call(ctx, func(ctx context.Context) error {
		results, err := how(kadm.NewClient(l.Client), ctx, 1, replicas, configs, name)
		if err != nil {
			return err
		}
		switch result := results[name]; {
		case result.Err == nil, errors.Is(result.Err, kerr.TopicAlreadyExists):
			return nil
		case errors.Is(result.Err, kerr.InvalidTopicException):
			return result.Err
		default:
			return fmt.Errorf("the topic %s %w: check uns.topic, and have it created or Create granted on it (%s %q)",
				name, errNotCreated, result.Err.Error(), result.ErrMessage)
		}
	})
}
