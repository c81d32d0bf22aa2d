package web

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/net/netutil"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
)

// maxConnections keeps browsers from using up the file descriptors that the spool needs.
const maxConnections = 256

// Bridge is what the server reports on. Its methods are called from many goroutines.
type Bridge interface {
	Status() status.Status
	Tags(status.TagQuery) status.TagPage
	Day() status.Day
}

// Demo is the plant behind the demo's buttons. Its methods are called from many goroutines.
type Demo interface {
	State() DemoState
	// Press takes "cable" or "uplink", which toggle, or "kill".
	Press(action string) error
}

// DemoState compares the values that the demo's plant made with those that reached the UNS.
type DemoState struct {
	Made      int64 `json:"made"`
	Delivered int64 `json:"delivered"`
	InFlight  int64 `json:"in_flight"`
	Announced int64 `json:"announced"` // missing, and inside a gap
	Lost      int64 `json:"lost"`      // missing, with no gap

	CablePulled bool `json:"cable_pulled"`
	UplinkCut   bool `json:"uplink_cut"`
	BridgeDown  bool `json:"bridge_down"` // the page ignores the bridge's status meanwhile
}

// Options says what a Server serves.
type Options struct {
	Bridge Bridge
	Demo   Demo // nil outside the demo
	Log    zerolog.Logger
}

// Server is a running HTTP server.
type Server struct {
	http *http.Server
	addr string
	done chan struct{}
}

// Start listens on cfg.Listen, and serves until Close.
func Start(cfg config.HTTP, o Options) (*Server, error) {
	listener, err := listen(cfg)
	if err != nil {
		return nil, err
	}
	s := &Server{addr: listener.Addr().String(), done: make(chan struct{}), http: &http.Server{
		Handler:           guard(cfg, routes(o)),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       10 * time.Second,
		WriteTimeout:      30 * time.Second,
		IdleTimeout:       30 * time.Second,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.New(debugLog{o.Log}, "", 0),
	}}
	go func() {
		defer close(s.done)
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			o.Log.Error().Err(err).Msg("the status page has stopped; restart the bridge to get it back")
		}
	}()
	return s, nil
}

func listen(cfg config.HTTP) (net.Listener, error) {
	addr, err := net.ResolveTCPAddr("tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("http.listen: %w. Write an address of this machine, such as 127.0.0.1:8480", err)
	}
	// The configuration checks this too, but only here is it known what a host's name stands for.
	if cfg.Password == "" && !addr.IP.IsLoopback() {
		return nil, fmt.Errorf("http.listen %s can be reached from other machines: set http.password_file", cfg.Listen)
	}
	listener, err := net.Listen("tcp", addr.String())
	if err != nil {
		return nil, fmt.Errorf("the status page can't be served: %w. "+
			"Stop what uses that address, or set another one as http.listen", err)
	}
	listener = netutil.LimitListener(listener, maxConnections)
	if cfg.TLS != nil {
		listener = tls.NewListener(listener, cfg.TLS)
	}
	return listener, nil
}

// Addr returns the HOST:PORT that the server listens on.
func (s *Server) Addr() string { return s.addr }

// Close drops every connection at once: no answer is worth delaying a stop.
func (s *Server) Close() {
	_ = s.http.Close()
	<-s.done
}

// debugLog takes net/http's complaints about clients, which a port scan makes by the hundred.
type debugLog struct{ log zerolog.Logger }

func (d debugLog) Write(line []byte) (int, error) {
	level := zerolog.DebugLevel
	if strings.HasPrefix(string(line), "http: panic") {
		level = zerolog.ErrorLevel
	}
	d.log.WithLevel(level).Str("detail", strings.TrimSpace(string(line))).Msg("a request to the status page failed")
	return len(line), nil
}
