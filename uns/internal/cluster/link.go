// Package cluster connects to Kafka's brokers, for the consumer and the producer alike: logins, TLS,
// what the brokers say of a topic and its offsets, and errors in words that name the fix.
package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/uabridge/uabridge/uns/internal/wire"
)

// Patience is how long a broker may move no byte before it counts as silent. Tests shorten it.
var Patience = 15 * time.Second

// Now is this computer's clock. Tests set it wrong.
var Now = time.Now

// IdleTimeout is how long a client keeps a connection that it doesn't use.
const IdleTimeout = 4 * time.Minute

// Options are uns.Options, with the Topic filled in.
type Options struct {
	Brokers []string
	Topic   string
	TLS     *tls.Config
	SASL    SASL
	Log     zerolog.Logger
}

// SASL is a login at the broker.
type SASL struct {
	Mechanism string // "" for no login, "plain", "scram-sha-256" or "scram-sha-512"
	Username  string
	Password  string
}

// Link is one attempt at working with the brokers. After any doubt it is closed, with all its
// clients and connections, and another is made: no request of an old link can overtake a new one's.
type Link struct {
	Options
	Meter  *wire.Meter
	Life   context.Context
	Close  context.CancelFunc
	Client *kgo.Client
	// What the first answer said of the cluster.
	ClusterID string
	Addresses map[int32]string // of the brokers, by node id

	// aliases maps an advertised address to the configured one that is dialled in its place.
	aliases sync.Map
	seeds   []string // the configured addresses, and after the greeting the one that answered
}

// Connect logs in at the first of the configured brokers that answers.
func Connect(ctx context.Context, o Options, meter *wire.Meter, extra ...kgo.Opt) (*Link, error) {
	if len(o.Brokers) == 0 {
		return nil, errors.New("no broker is given: set uns.brokers")
	}
	l := &Link{Options: o, Meter: meter, seeds: o.Brokers}
	l.Life, l.Close = context.WithCancel(context.WithoutCancel(ctx))
	var err error
	if l.Client, err = l.NewClient(l.Life, append(extra, kgo.RequestRetries(1))...); err == nil {
		err = l.Call(ctx, l.greet)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// NewClient makes a client that ends with life, which is the link's or a part of it.
func (l *Link) NewClient(life context.Context, extra ...kgo.Opt) (*kgo.Client, error) {
	opts := []kgo.Opt{
		kgo.SeedBrokers(l.seeds...),
		kgo.ClientID("uabridge"),
		kgo.WithContext(life),
		kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) { return l.dial(ctx, life, address) }),
		kgo.DisableClientMetrics(),
		kgo.ConnIdleTimeout(IdleTimeout),
		kgo.MetadataMinAge(250 * time.Millisecond),
	}
	user, password := l.SASL.Username, l.SASL.Password
	switch l.SASL.Mechanism {
	case "":
	case "plain":
		opts = append(opts, kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism()))
	case "scram-sha-256":
		opts = append(opts, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha256Mechanism()))
	case "scram-sha-512":
		opts = append(opts, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
	default:
		return nil, fmt.Errorf("the SASL mechanism %q is unknown: use plain, scram-sha-256 or scram-sha-512",
			l.SASL.Mechanism)
	}
	client, err := kgo.NewClient(append(opts, extra...)...)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(life, client.Close)
	return client, nil
}

func (l *Link) dial(ctx, life context.Context, address string) (net.Conn, error) {
	if alias, ok := l.aliases.Load(address); ok {
		address, _ = alias.(string)
	}
	ctx, stop := l.Meter.Watch(ctx, Patience)
	defer stop()
	conn, err := l.Meter.Dial(ctx, life, address)
	if err != nil || l.TLS == nil {
		return conn, Cause(ctx, err)
	}
	config := l.TLS.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(address)
	}
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, Cause(ctx, err)
	}
	return secured, nil
}

// greet asks all configured brokers at once, so that a dead one costs no time.
func (l *Link) greet(ctx context.Context) error {
	type answer struct {
		address string
		cluster *kmsg.MetadataResponse
		err     error
	}
	seeds := l.Client.SeedBrokers()
	answers := make(chan answer, len(seeds))
	for i, seed := range seeds {
		go func() {
			request := kmsg.NewPtrMetadataRequest()
			request.Topics = []kmsg.MetadataRequestTopic{} // nil would ask for all
			cluster, err := request.RequestWith(ctx, seed)
			answers <- answer{l.Brokers[i], cluster, err}
		}()
	}
	var failure error
	for range seeds {
		a := <-answers
		if a.err == nil {
			l.meet(a.address, a.cluster)
			return l.Client.UpdateSeedBrokers(l.seeds...)
		}
		// A broker that is there and objects says more than one that is down.
		if failure == nil || IsDialError(failure) {
			failure = a.err
		}
	}
	return failure
}

// meet takes note of the cluster. An only broker is the one that just answered, whatever it calls
// itself: umh-core's advertises 127.0.0.1, and one in a container often a name of its own network.
func (l *Link) meet(configured string, cluster *kmsg.MetadataResponse) {
	l.seeds, l.Addresses = []string{configured}, map[int32]string{}
	for _, broker := range cluster.Brokers {
		l.Addresses[broker.NodeID] = net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
	}
	if cluster.ClusterID != nil {
		l.ClusterID = *cluster.ClusterID
	}
	if len(cluster.Brokers) != 1 {
		return
	}
	if _, _, err := net.SplitHostPort(configured); err != nil {
		configured = net.JoinHostPort(strings.Trim(configured, "[]"), "9092")
	}
	l.aliases.Store(l.Addresses[cluster.Brokers[0].NodeID], configured)
}

// Call runs requests, and gives up on a silent broker.
func (l *Link) Call(ctx context.Context, requests func(context.Context) error) error {
	ctx, stop := l.Meter.Watch(ctx, Patience)
	defer stop()
	return Cause(ctx, requests(ctx))
}

// Cause replaces the error of an interrupted call with the reason for the interruption.
func Cause(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Sleep waits for d, and returns the context's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
