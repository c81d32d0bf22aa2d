package bridge

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/deliver"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/kafka"
	"github.com/uabridge/uabridge/uns/mqtt"
	"github.com/uabridge/uabridge/uns/sparkplug"
)

// A delivery serves one destination, and waits for no other.
type delivery struct {
	*deliver.Deliverer
	*task
	to     config.Destination
	reader *spool.Reader
}

// deliverTo brings the deliveries in line with cfg. One whose destination is unchanged keeps its connection.
func (b *Bridge) deliverTo(ctx context.Context, cfg *config.Config) error {
	destinations, next := cfg.Destinations(), map[string]delivery{}
	var ending []*task
	for name, d := range b.deliveries {
		at := slices.IndexFunc(destinations, func(to config.Destination) bool { return to.Reader() == name })
		if at >= 0 && d.to.Same(destinations[at]) && cfg.Location == b.config.Location {
			d.Configure(cfg)
			next[name] = d
		} else {
			ending = append(ending, d.task)
		}
	}
	stopAll(ending...)
	startKnown := func() {
		for _, to := range destinations {
			if reader := b.spool.Reader(to.Reader()); reader != nil && next[to.Reader()].task == nil {
				next[to.Reader()] = b.startDelivery(cfg, to, reader)
			}
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.deliveries, next = next, maps.Clone(next)
	}
	startKnown() // first, since a change of the readers may have to wait for a full disk
	err := b.setReaders(ctx, destinations)
	startKnown()
	return err
}

func (b *Bridge) setReaders(ctx context.Context, destinations []config.Destination) error {
	var names []string
	for _, to := range destinations {
		names = append(names, to.Reader())
	}
	before := b.spool.Readers()
	if slices.Equal(before, names) {
		return nil
	}
	for _, name := range before {
		if stats := b.spool.Reader(name).Stats(); !slices.Contains(names, name) && stats.Backlog+stats.UrgentBacklog > 0 {
			b.log.Warn().Str("destination", name).Int64("values", stats.Backlog).Int64("urgent", stats.UrgentBacklog).
				Msg("a destination is no longer configured, so its backlog is deleted")
		}
	}
	return b.spool.SetReaders(ctx, names...)
}

func (b *Bridge) startDelivery(cfg *config.Config, to config.Destination, reader *spool.Reader) delivery {
	d, log := delivery{Deliverer: b.deliveries[to.Reader()].Deliverer, to: to, reader: reader}, b.log
	if to.Kind != config.KindUNS {
		log = log.With().Str("destination", to.Name).Logger()
	}
	if d.Deliverer == nil {
		d.Deliverer = deliver.New(b.spool, reader, log)
	}
	var destination uns.Destination
	broker := to.Broker
	// The data folder's id tells twin boxes apart, and the location those that were cloned with their folder.
	broker.ClientID = cmp.Or(broker.ClientID, fmt.Sprintf("uabridge%s%07x", b.spool.ID(), crc32.ChecksumIEEE([]byte(cfg.Location+" "+to.Name))>>4))
	switch broker.Log = log; to.Kind {
	case config.KindUNS:
		options := to.UNS.Options()
		options.Log = log
		destination = kafka.New(options, to.UNS.MaxRate)
	case config.KindMQTT:
		destination = mqtt.New(broker)
	case config.KindSparkplug:
		destination = sparkplug.New(sparkplug.Options{
			Broker: broker, Group: to.Group, Node: to.Node, PrimaryHost: to.PrimaryHost, Location: cfg.Location, Plant: d.Present(to),
		})
	}
	d.Configure(cfg)
	d.task = startTask(func(ctx context.Context) {
		b.fail(d.Run(ctx, deliver.Options{To: to, Destination: destination, Status: b.Status}))
	})
	return d
}

// finishDeliveries gives each destination a moment for its backlog and a last heartbeat.
func (b *Bridge) finishDeliveries() {
	var tasks []*task
	for _, d := range b.deliveries {
		d.Finish()
		tasks = append(tasks, d.task)
	}
	stopAll(tasks...)
}
