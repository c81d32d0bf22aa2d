package check

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/uns/kafka"
)

const dialTimeout = 10 * time.Second

func tryBroker(ctx context.Context, p *Part, cfg *config.Config) {
	checkForUMH(p, cfg)
	report, err := kafka.Inspect(ctx, cfg.UNS.Options())
	if err != nil {
		p.add(Problem, "%v", err)
		return
	}
	p.add(OK, "connected to %s, a cluster of %s", strings.Join(cfg.UNS.Brokers, ", "), count(report.Brokers, "broker"))
	if report.TopicExists {
		p.add(OK, "the topic has %s, and may be written", count(report.Partitions, "partition"))
	} else {
		p.add(OK, "the topic doesn't exist yet, and the bridge may create it")
	}
	if report.Unsafe != "" {
		p.add(Problem, "%s", report.Unsafe)
	}
	for _, warning := range report.Warnings {
		p.add(Warning, "%s", warning)
	}
	switch {
	case report.MayRead:
	case consumes(cfg):
		p.add(Problem, "this user may not read the topic, which replies, writes and calls need: have Read granted on it")
	default:
		p.add(Note, "this user may not read the topic, which `tail` and `audit` need. The bridge can then miss that the "+
			"broker lost confirmed messages, if other producers write on before it is back: have Read granted on it")
	}
	if !report.Heartbeats {
		p.add(Note, "this user may not write the topic %s%s, which has each source's last heartbeat: "+
			"have Create and Write granted on it", cfg.UNS.Topic, kafka.HeartbeatSuffix)
	}
}

func consumes(cfg *config.Config) bool {
	return len(cfg.Calls) > 0 || slices.ContainsFunc(cfg.Sources, func(s config.Source) bool {
		return len(s.Writes) > 0 || slices.ContainsFunc(s.Requests, func(h config.Handshake) bool { return h.Reply != nil })
	})
}

// tryCall only opens a connection: a request could release a part. It shows no more of the URL
// than its host, since the rest may hold a secret.
func tryCall(ctx context.Context, p *Part, call config.Call) {
	target, err := url.Parse(call.URL)
	if err != nil {
		p.addAt(Problem, call.At, "its url is invalid: write it as https://HOST/PATH")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	dial, port := new(net.Dialer).DialContext, "80"
	if target.Scheme == "https" {
		dial, port = (&tls.Dialer{Config: call.TLS}).DialContext, "443"
	}
	address := net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), port))
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		p.addAt(Problem, call.At, "can't connect to %s (%v): check the url, that the service runs, and for https its CA", address, err)
		return
	}
	defer conn.Close()
	p.add(OK, "%s takes a connection; nothing was posted", address)
}
