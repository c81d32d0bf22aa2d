package check

import (
	"context"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/uns/mqtt"
	"github.com/uabridge/uabridge/uns/sparkplug"
)

// longRoundTrip is where a broker's window begins to limit the rate more than its processor does.
const longRoundTrip = 2 * time.Millisecond

// tryMQTT publishes nothing, since subscribers would take it for data. So it can't try the access list.
func tryMQTT(ctx context.Context, p *Part, to config.Destination) {
	facts, err := mqtt.Inspect(ctx, to.Broker)
	if err != nil {
		p.addAt(Problem, to.At, "%v", err)
		return
	}
	brokers, _ := to.Where()
	p.add(OK, "logged in to %s over MQTT 5; nothing was published", brokers[0])
	if to.Broker.TLS == nil && to.Broker.Password != "" {
		p.addAt(Warning, to.At, "the password travels unencrypted: use mqtts://")
	}
	switch {
	case facts.Dropped > 0:
		p.add(Warning, "since its start the broker has dropped %s that it had taken, because a subscriber's queue was full: "+
			"raise max_queued_messages in mosquitto.conf", count(int(facts.Dropped), "message"))
	case facts.Dropped == 0:
		p.add(OK, "the broker has dropped no message since its start")
	default:
		p.add(Note, "it doesn't say whether it drops messages. Mosquitto does, to a user who may read $SYS/#")
	}
	if to.Kind == config.KindSparkplug {
		tryPrimaryHost(ctx, p, to)
		return
	}
	if facts.RoundTrip >= longRoundTrip {
		p.add(Note, "it takes %s in each round trip of %s, so about %s a second. For more, raise its Receive Maximum",
			count(facts.Window, "message"), short(facts.RoundTrip), count(int(float64(facts.Window)/facts.RoundTrip.Seconds()), "value"))
	}
	for _, warning := range facts.Warnings {
		p.add(Warning, "%s", warning)
	}
	p.add(Note, "the promise ends when the broker acknowledges a message. By default Mosquitto and HiveMQ keep 1,000 for a subscriber "+
		"that is away or slow, and drop the rest. Give one that must have all a persistent session, QoS 1 and a longer queue")
}

func tryPrimaryHost(ctx context.Context, p *Part, to config.Destination) {
	if to.PrimaryHost == "" {
		p.addAt(Warning, to.At, "the promise ends at the broker, which keeps nothing for a host that is away: set primary_host")
		return
	}
	switch online, known, err := sparkplug.HostOnline(ctx, to.Broker, to.PrimaryHost); {
	case err != nil:
		p.addAt(Problem, to.At, "%v", err)
	case online:
		p.add(OK, "the primary host %s is online", to.PrimaryHost)
	case known:
		p.add(Warning, "the primary host %s is offline, so values would wait in the spool: start it", to.PrimaryHost)
	default:
		p.addAt(Problem, to.At, "the broker has no Sparkplug 3.0 STATE of the host %q, so nothing would be sent: check primary_host, "+
			"that the host has run, and that this user may read spBv1.0/STATE/", to.PrimaryHost)
	}
}
