package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/internal/cluster"
	"github.com/uabridge/uabridge/uns/internal/wire"
)

// Report is what Inspect found.
type Report struct {
	Brokers     int  // in the cluster; 0 if none answered or the login failed
	TopicExists bool // if not, and there is no error, a Destination can create it
	Partitions  int
	MayRead     bool     // false only if the broker says so
	Heartbeats  bool     // the heartbeats' topic may be written, or created
	Unsafe      string   // as in uns.Condition
	Warnings    []string // likewise
}

// Inspect finds out whether a Destination could send, and changes nothing. If it couldn't, the error
// names the cause and the fix, and the Report holds what was learnt until then.
func Inspect(ctx context.Context, o uns.Options) (Report, error) {
	options := withTopic(o)
	l, err := cluster.Connect(ctx, options, wire.NewMeter(0))
	if err != nil {
		return Report{}, options.Explain(err)
	}
	defer l.Close()
	report := Report{Brokers: len(l.Addresses), MayRead: true}
	found, err := writable(ctx, l, l.Topic, messageSettings)
	if report.TopicExists, report.Partitions = found.Leaders != nil, len(found.Leaders); report.TopicExists {
		report.MayRead = found.Allows(kmsg.ACLOperationRead)
	}
	if err != nil {
		return report, l.Explain(err)
	}
	_, err = writable(ctx, l, l.Topic+HeartbeatSuffix, heartbeatSettings)
	if report.Heartbeats = err == nil; !report.TopicExists {
		return report, nil
	}
	var set settings
	err = l.Call(ctx, func(ctx context.Context) (err error) {
		set, err = readSettings(ctx, l.Client, l.Topic)
		return err
	})
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return report, l.Explain(err)
	}
	verdict := set.judge(l, found)
	report.Unsafe, report.Warnings = verdict.Unsafe, verdict.Warnings
	if set != nil && !set.takesBrokerTime() && !report.Heartbeats {
		report.Warnings = append(report.Warnings, fmt.Sprintf("the topic %s expires messages by this computer's clock, "+
			"so a wrong one can lose them: run `%s`", l.Topic, command(l, "message.timestamp.type=LogAppendTime")))
	}
	return report, nil
}

// writable returns no error if a topic may be written, or is missing and could be created.
func writable(ctx context.Context, l *cluster.Link, name string, with settings) (cluster.Layout, error) {
	found, err := l.Describe(ctx, name)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return found, create(ctx, l, (*kadm.Client).ValidateCreateTopics, name, with)
	case err == nil && !found.Allows(kmsg.ACLOperationWrite):
		return found, kerr.TopicAuthorizationFailed
	}
	return found, err
}
