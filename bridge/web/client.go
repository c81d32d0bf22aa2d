package web

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
)

const (
	clientTimeout = 10 * time.Second
	maxAnswer     = 32 << 20
)

// ErrNotRunning is in a Client's error if nothing listens at the address.
var ErrNotRunning = errors.New("no bridge is running")

// Client reads a bridge that runs on this machine.
type Client struct {
	base     url.URL
	password string
	http     *http.Client
}

// NewClient returns a client of the server that Start makes from the same configuration.
func NewClient(cfg config.HTTP) *Client {
	// No proxy and no redirect: the password goes to the bridge and nowhere else.
	transport := &http.Transport{DisableKeepAlives: true}
	c := &Client{base: url.URL{Scheme: "http", Host: reachable(cfg.Listen)}, password: cfg.Password, http: &http.Client{
		Transport:     transport,
		Timeout:       clientTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if cfg.TLS != nil {
		c.base.Scheme = "https"
		transport.TLSClientConfig = pinned(cfg.TLS.Certificates)
	}
	return c
}

// reachable turns "every address" into loopback.
func reachable(listen string) string {
	host, port, err := net.SplitHostPort(listen)
	if err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return listen
}

// pinned trusts the configured certificates and no others. They seldom name the address that the
// client uses, and are often self-signed, so the usual check would refuse them.
func pinned(own []tls.Certificate) *tls.Config {
	return &tls.Config{
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			shown := state.PeerCertificates[0].Raw
			if slices.ContainsFunc(own, func(c tls.Certificate) bool { return bytes.Equal(c.Certificate[0], shown) }) {
				return nil
			}
			return errors.New("its certificate isn't the one under http.tls. If that was renewed, reload the bridge")
		},
	}
}

// Status returns the bridge's status.
func (c *Client) Status(ctx context.Context) (status.Status, error) {
	var s status.Status
	err := c.get(ctx, "/api/status", nil, &s)
	return s, err
}

// Day returns the rates and the backlog of the last day.
func (c *Client) Day(ctx context.Context) (status.Day, error) {
	var day status.Day
	err := c.get(ctx, "/api/day", nil, &day)
	return day, err
}

// Tags returns a page of tags: 100 if the query has no Limit, which may be 1,000 at most.
func (c *Client) Tags(ctx context.Context, q status.TagQuery) (status.TagPage, error) {
	values := url.Values{"search": {q.Search}, "bad": {strconv.FormatBool(q.Bad)}, "offset": {strconv.Itoa(q.Offset)}}
	if q.Limit != 0 {
		values.Set("limit", strconv.Itoa(q.Limit))
	}
	var page status.TagPage
	err := c.get(ctx, "/api/tags", values, &page)
	return page, err
}

func (c *Client) get(ctx context.Context, path string, query url.Values, into any) error {
	target := c.base
	target.Path, target.RawQuery = path, query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return err
	}
	if c.password != "" {
		request.SetBasicAuth("uabridge", c.password)
	}
	response, err := c.http.Do(request)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("%w at %s", ErrNotRunning, &c.base)
	}
	if err != nil {
		return fmt.Errorf("%s gives no answer: %w", &c.base, errors.Unwrap(err))
	}
	defer response.Body.Close()
	return c.decode(response, into)
}

func (c *Client) decode(response *http.Response, into any) error {
	const other = "Check that http.listen and http.tls are what the bridge runs with"
	switch response.StatusCode {
	case http.StatusOK:
		if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(into); err != nil {
			return fmt.Errorf("%s doesn't answer as a bridge does (%w). %s", &c.base, err, other)
		}
		return nil
	case http.StatusUnauthorized:
		return fmt.Errorf("%s wants another password. If http.password_file has changed, reload the bridge", &c.base)
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 200))
	line, _, _ := strings.Cut(string(text), "\n")
	return fmt.Errorf("%s answers %s (%q). %s", &c.base, response.Status, line, other)
}
