package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/internal/cluster"
	"github.com/uabridge/uabridge/uns/internal/wire"
)

// reviewInterval is how soon a changed setting shows in the Condition. Tests shorten it.
var reviewInterval = time.Minute

// settings is a Kafka topic's configuration. It is nil if the user may not see it.
type settings map[string]string

func readSettings(ctx context.Context, broker kmsg.Requestor, topic string) (settings, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
		ConfigNames: []string{
			"cleanup.policy", "retention.ms", "retention.bytes", "min.insync.replicas", "message.timestamp.type",
			"unclean.leader.election.enable", "write.caching",
		},
	}}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return nil, err
	}
	found := settings{}
	for _, resource := range response.Resources {
		if err := kerr.ErrorForCode(resource.ErrorCode); err != nil {
			return nil, err
		}
		for _, config := range resource.Configs {
			if config.Value != nil {
				found[config.Name] = *config.Value
			}
		}
	}
	return found, nil
}

// number is -1, which Kafka reads as "no limit", for a setting that the broker doesn't have.
func (s settings) number(key string) int64 {
	n, err := strconv.ParseInt(s[key], 10, 64)
	if err != nil {
		return -1
	}
	return n
}

func (s settings) takesBrokerTime() bool { return s["message.timestamp.type"] == "LogAppendTime" }

// judge names the settings that lose confirmed messages, or can.
func (s settings) judge(l *cluster.Link, topic cluster.Layout) (c uns.Condition) {
	warn := func(risky bool, format string, args ...any) {
		if risky {
			c.Warnings = append(c.Warnings, "the topic "+topic.Name+" "+fmt.Sprintf(format, args...))
		}
	}
	// No min.compaction.lag.ms helps: Redpanda 24.3 accepts it and compacts all the same.
	if strings.Contains(s["cleanup.policy"], "compact") {
		c.Unsafe = fmt.Sprintf("the topic %s is compacted, so the broker deletes values and records that nobody has "+
			"read yet: run `%s`", topic.Name, command(l, "cleanup.policy=delete"))
	}
	warn(s == nil, "may be compacted or expire early, which can't be checked: have DescribeConfigs granted on it")
	deletes, kept := strings.Contains(s["cleanup.policy"], "delete"), s.number("retention.ms")
	warn(deletes && kept >= 0 && kept < day.Milliseconds(), "deletes messages after %v, read or not: "+
		"raise retention.ms", time.Duration(kept)*time.Millisecond)
	warn(deletes && s.number("retention.bytes") >= 0, "deletes the oldest messages past %d bytes, and a backlog "+
		"arrives fast: raise retention.bytes, or set it to -1", s.number("retention.bytes"))
	warn(len(l.Addresses) > 1 && topic.Replicas == 1, "has one replica on a cluster of %d brokers, so one broker's "+
		"failure can lose messages: raise its replication factor", len(l.Addresses))
	warn(topic.Replicas > 1 && s.number("min.insync.replicas") == 1, "confirms messages that only one broker has: "+
		"set min.insync.replicas to 2")
	warn(s["unclean.leader.election.enable"] == "true", "lets a replica that lacks confirmed messages become "+
		"the leader: set unclean.leader.election.enable to false")
	warn(s["write.caching"] == "true" && topic.Replicas == 1, "confirms messages before they are on disk: "+
		"set write.caching to false")
	return c
}

// command is the one that changes a setting of the topic, with this kind of broker's own tool.
func command(l *cluster.Link, setting string) string {
	if strings.HasPrefix(l.ClusterID, "redpanda.") {
		return fmt.Sprintf("rpk topic alter-config %s --set %s -X brokers=%s", l.Topic, setting, l.Brokers[0])
	}
	return fmt.Sprintf("kafka-configs.sh --bootstrap-server %s --alter --topic %s --add-config %s", l.Brokers[0], l.Topic, setting)
}

// watchedSettings is the last verdict on the topic's settings.
type watchedSettings struct {
	mu      sync.Mutex
	verdict uns.Condition
	read    time.Time
}

func (w *watchedSettings) condition() uns.Condition {
	w.mu.Lock()
	defer w.mu.Unlock()
	return uns.Condition{Warnings: slices.Clone(w.verdict.Warnings), Unsafe: w.verdict.Unsafe}
}

func (w *watchedSettings) due() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.read) >= reviewInterval
}

func (w *watchedSettings) set(verdict uns.Condition) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.verdict, w.read = verdict, time.Now()
}

func (w *watchedSettings) expire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.read = time.Time{}
}

// reviewSettings reads the topic's settings now and then, and the broker's time if they call for it.
func (s *session) reviewSettings(ctx context.Context) error {
	if !s.settings.due() {
		return nil
	}
	var found settings
	led := int32(max(slices.IndexFunc(s.topic.Leaders, func(node int32) bool { return node >= 0 }), 0))
	err := s.ask(ctx, led, func(ctx context.Context, l *leader) (err error) {
		found, err = readSettings(ctx, l, s.topic.Name)
		return err
	})
	if isStale(err) || cluster.IsHangUp(err) || cluster.IsDialError(err) || errors.Is(err, wire.ErrSilent) || ctx.Err() != nil {
		return err // any other failure stops nothing: sending needs no DescribeConfigs
	}
	if !found.takesBrokerTime() && !s.clock.known() && !s.askedTime {
		if err := s.askTime(ctx); err != nil {
			return err
		}
		s.askedTime = true
	}
	s.settings.set(found.judge(s.link, s.topic))
	return nil
}
