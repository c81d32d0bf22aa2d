package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/channel"
)

const (
	dialTimeout = 10 * time.Second
	openTimeout = 20 * time.Second // a small PLC takes seconds for its RSA operations
)

var errSilent = fmt.Errorf("no answer within %s: %w", openTimeout, context.DeadlineExceeded)

// target is where a server is, as the user gave it.
type target struct {
	url     string
	host    string
	address string  // host and port
	caller  *caller // if it connects to us; then there is only address, which names it
	worked  bool
}

func parseTarget(endpoint string) (target, error) {
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "opc.tcp" || u.Hostname() == "" {
		return target{}, fmt.Errorf("%q is not an OPC UA address: write it as opc.tcp://HOST:4840", endpoint)
	}
	if u.User != nil {
		return target{}, errors.New("an OPC UA address can't hold a user or password: give them as username and password")
	}
	return target{url: endpoint, host: u.Hostname(), address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "4840"))}, nil
}

var urlInText = regexp.MustCompile(`opc\.tcp://[^\s"',;)]*[^\s"',;).]`)

// dial opens a channel to the target's address. When the server refuses the URL in Hello, it tries
// the configured one, and any that the server names in refusing.
func (t target) dial(ctx context.Context, config channel.Config) (*channel.Channel, error) {
	if t.caller != nil {
		return t.caller.answer(ctx, config)
	}
	const maxTries = 3
	urls := []string{cmp.Or(config.URL, t.url)}
	for try := 0; ; try++ {
		config.URL = urls[try]
		c, err := t.dialOnce(ctx, config)
		refusal, ok := errors.AsType[*channel.Refusal](err)
		if !ok || refusal.Status != ua.StatusBadTCPEndpointURLInvalid {
			return c, err
		}
		for _, other := range append(urlInText.FindAllString(refusal.Reason, maxTries), t.url) {
			if !slices.Contains(urls, other) {
				urls = append(urls, other)
			}
		}
		if try+1 == min(len(urls), maxTries) {
			return nil, err
		}
	}
}

func (t target) dialOnce(ctx context.Context, config channel.Config) (*channel.Channel, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", t.address)
	if err != nil {
		return nil, err
	}
	return openChannel(ctx, conn, config)
}

func openChannel(ctx context.Context, conn net.Conn, config channel.Config) (*channel.Channel, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, openTimeout, errSilent)
	defer cancel()
	return channel.Open(ctx, conn, config)
}
