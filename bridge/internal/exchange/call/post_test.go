package call

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
)

func posterFor(t *testing.T, c config.Call, handler http.HandlerFunc) *poster {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	c.URL, c.Timeout = server.URL+c.URL, time.Minute
	return newPoster(c, func(error) {})
}

func TestOnlyALastWordEndsTheRetries(t *testing.T) {
	for status, final := range map[int]bool{
		200: true, 201: true, 204: true, 400: true, 404: true, 409: true, 422: true,
		301: false, 401: false, 403: false, 407: false, 408: false, 425: false, 429: false, 500: false, 503: false,
	} {
		var calls atomic.Int64
		p := posterFor(t, config.Call{}, func(w http.ResponseWriter, _ *http.Request) {
			if calls.Add(1) == 1 {
				w.WriteHeader(status)
			}
		})
		if r, err := p.post(t.Context(), keyed("[1]")); err != nil || final != (calls.Load() == 1) || final && r.status != status {
			t.Errorf("%d gave %d, %v after %d calls", status, r.status, err, calls.Load())
		}
	}
}

func TestRetryAfterPausesEveryMessageOfTheCall(t *testing.T) {
	p := posterFor(t, config.Call{}, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Idempotency-Key") != "[1]" {
			t.Error("the MES is called during the pause that it asked for")
		}
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	if _, err := p.tryWithSlot(t.Context(), keyed("[1]")); err == nil {
		t.Fatal("429 passed for an answer")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := p.post(ctx, keyed("[2]")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("it ended with %v", err)
	}
}

func TestRetryAfterMayBeADateByTheMESsClock(t *testing.T) {
	header := http.Header{"Date": {"Thu, 01 Jan 1970 00:00:00 GMT"}, "Retry-After": {"Thu, 01 Jan 1970 00:00:30 GMT"}}
	if got := retryAfter(header); got != 30*time.Second {
		t.Errorf("the pause is %s", got)
	}
}

func TestARedirectIsFollowedOnlyAsAPostToTheSameServer(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another server was called") }))
	defer other.Close()
	for _, test := range []struct {
		status   int
		to       string
		followed bool
	}{{308, "/new", true}, {302, "/new", false}, {307, other.URL, false}, {307, "/old", false}} {
		p := posterFor(t, config.Call{URL: "/old"}, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/old" {
				http.Redirect(w, r, test.to, test.status)
				return
			}
			body, _ := io.ReadAll(r.Body)
			fmt.Fprint(w, r.Header.Get("Idempotency-Key"), string(body))
		})
		if r, err := p.try(t.Context(), keyed("[1]")); test.followed != (err == nil) || err == nil && string(r.body) != "[1]{}" {
			t.Errorf("%d to %s gave %s, %v", test.status, test.to, r.body, err)
		}
	}
}

func TestAnAnswerThatBreaksOffOrNeverComesIsNone(t *testing.T) {
	p := posterFor(t, config.Call{}, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Idempotency-Key") == "silent" {
			_, _ = io.ReadAll(r.Body) // or the server wouldn't notice that we hang up
			<-r.Context().Done()
		}
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, `{"approved":true}`)
	})
	if _, err := p.try(t.Context(), keyed("short")); err == nil {
		t.Error("half an answer passed")
	}
	p.client.Timeout = 50 * time.Millisecond
	if _, err := p.try(t.Context(), keyed("silent")); !strings.Contains(fmt.Sprint(err), "timeout of 50ms") {
		t.Errorf("silence gave %v", err)
	}
}

func TestAnEndlessAnswerIsCutOff(t *testing.T) {
	p := posterFor(t, config.Call{}, func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 4096))
		}
	})
	if r, err := p.try(t.Context(), keyed("[1]")); err != nil || len(r.body) != maxAnswer+1 {
		t.Errorf("it read %d bytes, %v", len(r.body), err)
	}
}

func TestCredentialsReachTheMESAndNoMessage(t *testing.T) {
	login := "Basic " + base64.StdEncoding.EncodeToString([]byte("line1:hunter2"))
	p := posterFor(t, config.Call{URL: "/?token=s3cret", Authorization: login}, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Idempotency-Key") == "hang up" {
			panic(http.ErrAbortHandler)
		}
		_, password, _ := r.BasicAuth()
		http.Error(w, fmt.Sprintln(r.Header.Get("Authorization"), password, r.URL), http.StatusBadRequest)
	})
	post := keyed("[1]")
	post.header.Set("Authorization", login)
	r, err := p.try(t.Context(), post)
	refusal, _ := p.refusal(r)
	if want := "the MES refuses with 400 Bad Request: Basic [hidden] [hidden] /?[hidden]"; err != nil || refusal != want {
		t.Errorf("it says %s, %v", refusal, err)
	}
	if _, err := p.try(t.Context(), keyed("hang up")); err == nil || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("it says %v", err)
	}
}

func TestTheMESsCertificateMustBeTrusted(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	c := config.Call{URL: server.URL, Timeout: time.Minute}
	if _, err := newPoster(c, nil).try(t.Context(), keyed("[1]")); !strings.Contains(fmt.Sprint(err), "ca_file") {
		t.Errorf("an unknown authority gave %v", err)
	}
	c.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	c.TLS.RootCAs.AddCert(server.Certificate())
	if _, err := newPoster(c, nil).try(t.Context(), keyed("[1]")); err != nil {
		t.Error(err)
	}
}
