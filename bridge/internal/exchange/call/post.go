package call

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/backoff"
)

const (
	maxAnswer     = 256 << 10 // so that a reply fits the spool's queue and a broker's default limit
	maxPosts      = 16        // at once, to one MES
	maxRedirects  = 5
	maxRetryAfter = time.Hour
)

// response is an MES's final answer to a message.
type response struct {
	status int
	body   []byte // cut off just past maxAnswer
}

// poster posts to one MES until that gives a final answer.
type poster struct {
	config.Call
	client  *http.Client
	report  func(error) // why the MES gives no final answer, or nil
	slots   chan struct{}
	waiting atomic.Int64              // messages
	resume  atomic.Pointer[time.Time] // the MES has asked for a pause until then
}

func newPoster(c config.Call, report func(error)) *poster {
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.TLS.Clone(),
		MaxIdleConnsPerHost: maxPosts, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: maxAnswer,
	}
	p := &poster{Call: c, report: report, slots: make(chan struct{}, maxPosts)}
	p.client = &http.Client{Transport: transport, CheckRedirect: checkRedirect, Timeout: cmp.Or(c.Timeout, 10*time.Second)}
	p.resume.Store(&time.Time{})
	return p
}

// checkRedirect follows only a redirect that keeps the server, and the method: a GET of a login
// page would pass for an answer.
func checkRedirect(next *http.Request, via []*http.Request) error {
	first := via[0].URL
	if next.Method != http.MethodPost || next.URL.Scheme != first.Scheme || next.URL.Host != first.Host || len(via) > maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// post fails only when ctx ends.
func (p *poster) post(ctx context.Context, r request) (response, error) {
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	pauses := backoff.Backoff{Min: 50 * time.Millisecond}
	for {
		answer, err := p.tryWithSlot(ctx, r)
		if err != nil && ctx.Err() != nil {
			return response{}, ctx.Err()
		}
		p.report(err)
		if err == nil {
			return answer, nil
		}
		// One waiting machine soon learns that the MES is back, and a thousand don't overload it.
		pauses.Max = max(2*time.Second, time.Duration(p.waiting.Load())*30*time.Millisecond)
		if !pauses.Wait(ctx) {
			return response{}, ctx.Err()
		}
	}
}

func (p *poster) tryWithSlot(ctx context.Context, r request) (response, error) {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return response{}, ctx.Err()
	}
	for time.Until(*p.resume.Load()) > 0 {
		if err := sleep(ctx, time.Until(*p.resume.Load())); err != nil {
			return response{}, err
		}
	}
	return p.try(ctx, r)
}

func (p *poster) try(ctx context.Context, r request) (response, error) {
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, p.URL, bytes.NewReader(r.body))
	if err != nil {
		return response{}, p.explain(err)
	}
	post.Header = r.header
	answer, err := p.client.Do(post)
	if err != nil {
		return response{}, p.explain(err)
	}
	defer answer.Body.Close()
	body, readErr := io.ReadAll(io.LimitReader(answer.Body, maxAnswer+1))
	if err := notFinal(answer); err != nil {
		p.pauseFor(retryAfter(answer.Header))
		return response{}, err
	}
	if readErr != nil {
		return response{}, p.explain(readErr)
	}
	return response{answer.StatusCode, body}, nil
}

// notFinal says why a message is to be posted again after this answer.
func notFinal(answer *http.Response) error {
	var advice string
	switch code := answer.StatusCode; {
	case code == http.StatusUnauthorized || code == http.StatusForbidden || code == http.StatusProxyAuthRequired:
		advice = "check the call's credentials"
	case code/100 == 3:
		advice = "a redirect is followed only if it is a 307 or 308 within one server, so set the call's url to where it leads"
	case code >= 500 || code < 200, code == http.StatusRequestTimeout, code == http.StatusTooEarly, code == http.StatusTooManyRequests,
		code == http.StatusConflict && answer.Header.Get("Retry-After") != "": // it still works on the first attempt
		advice = "messages wait in the UNS"
	default:
		return nil
	}
	return fmt.Errorf("the MES answers %s: %s", statusText(answer.StatusCode), advice)
}

func statusText(code int) string {
	return strings.TrimSpace(fmt.Sprint(code, " ", http.StatusText(code)))
}

// retryAfter takes a date by the MES's own clock where it tells that, as ours may differ.
func retryAfter(header http.Header) time.Duration {
	if seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(header.Get("Retry-After"))
	if err != nil {
		return 0
	}
	if now, err := http.ParseTime(header.Get("Date")); err == nil {
		return until.Sub(now)
	}
	return time.Until(until)
}

func (p *poster) pauseFor(d time.Duration) {
	until := time.Now().Add(min(d, maxRetryAfter))
	for was := p.resume.Load(); until.After(*was) && !p.resume.CompareAndSwap(was, &until); {
		was = p.resume.Load()
	}
}

// explain leaves out the URL, whose query may hold a token.
func (p *poster) explain(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		if wrapped.Timeout() {
			return fmt.Errorf("the MES gives no answer within the call's timeout of %s: messages wait in the UNS", p.client.Timeout)
		}
		err = wrapped.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the MES's certificate is not trusted (%w): give its authority as the call's ca_file", err)
	}
	return fmt.Errorf("the MES gives no answer (%s): messages wait in the UNS", p.redact(err.Error()))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
