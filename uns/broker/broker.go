// Package broker runs a Kafka broker inside the process, on loopback, for demos and tests, with
// faults that can be scripted. It is franz-go's kfake: it speaks the real protocol, and keeps its
// messages in memory unless it is given a folder.
package broker

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/uabridge/uabridge/uns"
)

// Options configure a Broker. The zero value gives one with no topic, no TLS and no login.
type Options struct {
	Port       int                        // 0 picks a free one
	Topic      string                     // the Kafka topic that the methods act on; uns.DefaultTopic if empty
	Partitions int                        // above 0, the topic is created at the start
	Settings   map[string]string          // of a topic that is created at the start, such as max.message.bytes
	Advertise  string                     // the IP:port that clients are told to use, if not the real one
	Dir        string                     // an empty folder for its messages, which ForgetTail needs
	Refuses    []kgo.CompressionCodecType // the codecs that it doesn't take
	TLS        *tls.Config
	Users      []User // with any, clients must log in
}

// User is a login.
type User struct {
	uns.SASL
	// Allowed lists Kafka's operations, such as Write or Read, that the user may do on any topic
	// and group. Nil allows everything.
	Allowed []string
}

// Broker is a running broker.
type Broker struct {
	cluster atomic.Pointer[kfake.Cluster] // ForgetTail replaces it
	gate    *gate
	id      string // of the cluster: two brokers aren't one that lost its topic
	topic   string
	options Options
}

// Start starts a Broker.
func Start(o Options) (*Broker, error) {
	gate, err := listen(o.Port, o.Advertise)
	if err != nil {
		return nil, fmt.Errorf("start the broker: %w", err)
	}
	b := &Broker{gate: gate, id: rand.Text(), topic: cmp.Or(o.Topic, uns.DefaultTopic), options: o}
	if err := b.boot(); err != nil {
		_ = gate.Close()
		return nil, fmt.Errorf("start the broker: %w", err)
	}
	if o.Partitions > 0 {
		if err := b.CreateTopic(o.Partitions, o.Settings); err != nil {
			b.Close()
			return nil, err
		}
	}
	return b, nil
}

func (b *Broker) boot() error {
	opts, err := loginOptions(b.options.Users)
	if err != nil {
		return err
	}
	if b.options.Dir != "" {
		opts = append(opts, kfake.DataDir(b.options.Dir))
	}
	cluster, err := kfake.NewCluster(append(opts,
		kfake.NumBrokers(1),
		kfake.ClusterID(b.id),
		kfake.TLS(b.options.TLS),
		kfake.GroupMinSessionTimeout(time.Second),
		kfake.ListenFn(func(_, _ string) (net.Listener, error) { return b.gate.listener(), nil }),
	)...)
	if err != nil {
		return err
	}
	if len(b.options.Refuses) > 0 {
		cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			cluster.KeepControl()
			response := refuseCodecs(request, b.options.Refuses)
			return response, nil, response != nil
		})
	}
	b.cluster.Store(cluster)
	return nil
}

func loginOptions(users []User) ([]kfake.Opt, error) {
	if len(users) == 0 {
		return nil, nil
	}
	opts := []kfake.Opt{kfake.EnableSASL(), kfake.EnableACLs()}
	for _, user := range users {
		mechanism := strings.ToUpper(user.Mechanism)
		if user.Allowed == nil {
			opts = append(opts, kfake.Superuser(mechanism, user.Username, user.Password))
			continue
		}
		var acls []kfake.ACL
		for _, name := range user.Allowed {
			operation, err := kmsg.ParseACLOperation(name)
			if err != nil {
				return nil, fmt.Errorf("user %s: %w", user.Username, err)
			}
			for _, resource := range []kmsg.ACLResourceType{kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup} {
				acls = append(acls, kfake.ACL{
					Resource: resource, Name: "*", Pattern: kmsg.ACLResourcePatternTypeLiteral,
					Operation: operation, Allow: true,
				})
			}
		}
		opts = append(opts, kfake.User(mechanism, user.Username, user.Password, acls...))
	}
	return opts, nil
}

// Addr is the host:port that the broker listens on.
func (b *Broker) Addr() string { return b.gate.Listener.Addr().String() }

// Options are a client's options for this broker, without TLS and login.
func (b *Broker) Options() uns.Options {
	return uns.Options{Brokers: []string{b.Addr()}, Topic: b.topic}
}

// Close stops the broker and drops its messages.
func (b *Broker) Close() {
	b.gate.set(cut)
	b.cluster.Load().Close()
	_ = b.gate.Close() // fails only if it is closed already
}

// Cut ends all connections, and each new one at once, until Restore. The broker keeps its
// messages, and its port, which another program could take otherwise.
func (b *Broker) Cut() { b.gate.set(cut) }

// Silence makes the broker take bytes and answer nothing, until Restore.
func (b *Broker) Silence() { b.gate.set(silent) }

// Restore ends a Cut or a Silence. Connections that were silenced end.
func (b *Broker) Restore() { b.gate.set(open) }

// Throttle makes the broker read at most that many bytes a second from each connection; 0 is no limit.
func (b *Broker) Throttle(bytesPerSecond int) { b.gate.rate.Store(int64(bytesPerSecond)) }

// TimeOutAfterWrite makes the broker store each of the next n produce requests, and then answer it
// with a timeout. A producer repeats a request once by itself, so its Send fails only if n is above 1.
func (b *Broker) TimeOutAfterWrite(n int) { b.RefuseWrites(kerr.RequestTimedOut.Code, n) }

// RefuseWrites answers the next n produce requests with one of Kafka's error codes.
func (b *Broker) RefuseWrites(code int16, n int) {
	if n > 0 {
		b.cluster.Load().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TypedErrorForCode(code), Count: n})
	}
}

// CreateTopic creates the topic.
func (b *Broker) CreateTopic(partitions int, settings map[string]string) error {
	return b.cluster.Load().CreateTopic(b.topic, int32(partitions), settings)
}

// DeleteTopic deletes the topic with its messages.
func (b *Broker) DeleteTopic() error { return b.cluster.Load().DeleteTopic(b.topic) }

// Expire deletes a partition's messages before an offset, as a retention would.
func (b *Broker) Expire(partition int32, before int64) error {
	return b.cluster.Load().DeleteRecords(b.topic, partition, before)
}

// End is the offset that a partition's next message will get.
func (b *Broker) End(partition int32) int64 {
	if info := b.cluster.Load().PartitionInfo(b.topic, partition); info != nil {
		return info.HighWatermark
	}
	return 0
}

// Committed is a group's offset in a partition, or -1 if it has none.
func (b *Broker) Committed(group string, partition int32) int64 {
	if info := b.cluster.Load().GroupInfo(group); info != nil {
		if commit, ok := info.Commits[b.topic][partition]; ok {
			return commit.Offset
		}
	}
	return -1
}
