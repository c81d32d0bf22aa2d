package source

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/backoff"
	"github.com/uabridge/uabridge/bridge/internal/fault"
	"github.com/uabridge/uabridge/bridge/internal/ingest"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

// maxPatience bounds the seconds of silence that a slow link is allowed beyond the usual.
const maxPatience = 120

// Hooks tell the handshakes about a source. They must not block.
type Hooks struct {
	Wake      func()              // when a trigger has changed
	Connected func(*opcua.Client) // nil when the connection has ended
}

// Options are what a Source works with.
type Options struct {
	Location     string
	DataDir      string
	Spool        *spool.Spool
	Certificates *opcua.Certificates
	Hooks        Hooks
	Log          zerolog.Logger
}

// Source is one server. Its methods are safe for concurrent use.
type Source struct {
	name         string
	site         string // the bridge's location
	dataDir      string
	spool        *spool.Spool
	certificates *opcua.Certificates
	hooks        Hooks
	log          zerolog.Logger
	portLog      zerolog.Logger // without the source's name, since others may share its port
	stale        chan struct{}  // the tags must be looked up again
	ingest       *ingest.Ingest
	announcing   sync.Mutex // until a change of _status is stored

	mu       sync.Mutex
	config   config.Source
	client   *opcua.Client // nil while there is no connection
	held     map[string]string
	problems []tags.Problem
	report   opcua.Report
	status   status.Source // the parts that aren't derived
	causes   fault.Causes
}

// New returns a Source that does nothing until it is run.
func New(cfg config.Source, o Options) *Source {
	s := &Source{
		name: cfg.Name, site: o.Location, dataDir: o.DataDir, config: cfg,
		spool: o.Spool, certificates: o.Certificates, hooks: o.Hooks, portLog: o.Log, log: o.Log.With().Str("source", cfg.Name).Logger(),
		stale: make(chan struct{}, 1), status: status.Source{Problem: "connecting", SinceMS: time.Now().UnixMilli()},
	}
	s.ingest = ingest.New(cfg.Name, o.Spool, s.settings(), o.Hooks.Wake, s.log)
	s.logNotes(cfg.Notes)
	return s
}

func (s *Source) settings() ingest.Settings {
	bridge := config.Config{Location: s.site}
	return ingest.Settings{Site: s.site, Locations: bridge.Locations(s.config), ServerTime: s.config.ServerTime, Backfill: s.config.Backfill}
}

func (s *Source) logNotes(notes []config.Note) {
	for _, note := range notes {
		s.log.Warn().Msgf("%s: %s", note.At, note.Text)
	}
}

// Update applies a changed configuration, unless that needs a new connection: then it returns false.
func (s *Source) Update(cfg config.Source) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if connectionOf(cfg) != connectionOf(s.config) || cfg.Password != s.config.Password || cfg.Delay != s.config.Delay {
		return false
	}
	if !slices.Equal(cfg.Notes, s.config.Notes) {
		s.logNotes(cfg.Notes)
	}
	s.config = cfg
	s.ingest.Configure(s.settings())
	s.markStale()
	return true
}

// Introduce calls Hooks.Connected again, for handshakes that have been started anew.
func (s *Source) Introduce() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hooks.Connected(s.client)
}

func (s *Source) configuration() config.Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.config
}

// Run collects until ctx ends. It leaves the session open, for the next start.
func (s *Source) Run(ctx context.Context) {
	pauses := backoff.Backoff{Min: 200 * time.Millisecond, Max: 10 * time.Second}
	patience := 0
	var stopListening func() // nil until the port is open, if the server calls one
	defer func() {
		if stopListening != nil {
			stopListening()
		}
	}()
	for {
		began := time.Now()
		var err error
		if stopListening == nil {
			options := s.configuration().Options()
			options.Log = s.portLog
			stopListening, err = opcua.Listen(options)
		}
		if err == nil {
			err = s.collect(ctx, patience)
		}
		if ctx.Err() != nil {
			return
		}
		s.noteLost(ctx, err)
		if time.Since(began) > 30*time.Second {
			pauses.Reset()
		}
		if errors.Is(err, opcua.ErrSilent) { // the link may be too slow for a whole notification
			patience = min(2*patience+1, maxPatience)
		} else if time.Since(began) > time.Hour {
			patience = 0
		}
		if !pauses.Wait(ctx) {
			return
		}
	}
}

// collect runs one connection.
func (s *Source) collect(ctx context.Context, patience int) error {
	cfg := s.configuration()
	// Storing the options also waits for a commit that an earlier connection left under way.
	if err := s.remember(ctx, cfg); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	options := cfg.Options()
	options.Certificates, options.TempDir, options.Log = s.certificates, s.dataDir, s.log
	s.mu.Lock()
	options.Worked = s.status.Connects > 0
	followed := s.report.Settled
	s.mu.Unlock()
	client, stream, err := opcua.Resume(ctx, options, s.ingest, opcua.StreamOptions{
		Hold: cfg.Hold, Delay: cfg.Delay, Patience: patience, Followed: followed, Stale: s.markStale, Renews: ingest.Renews, Log: s.log,
		Report: func(report opcua.Report) { s.noteReport(ctx, report) },
	})
	if err != nil {
		return err
	}
	s.setClient(client)
	s.clearStale() // the stream says when: resuming comes first
	memory := &tags.Memory{Items: stream.Items()}
	var resolver sync.WaitGroup
	resolver.Go(func() { cancel(s.keepResolving(ctx, client, stream, memory)) })
	resolver.Go(func() { s.ingest.Backfill().Run(ctx, client, s.ingest.ShapeHistory) })
	cancel(stream.Run(ctx))
	s.setClient(nil)
	client.Disconnect()
	resolver.Wait()
	return context.Cause(ctx)
}

func (s *Source) setClient(client *opcua.Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.client = client
	s.hooks.Connected(client)
}

// noteReport takes what the server has granted. The first report shows that the connection works.
func (s *Source) noteReport(ctx context.Context, report opcua.Report) {
	s.mu.Lock()
	regained, before := !s.status.Connected, len(s.report.Refused)
	s.report = report
	info, server := s.client.Info(), s.client.Server()
	if regained {
		s.status.Connected, s.status.Problem, s.status.SinceMS = true, "", time.Now().UnixMilli()
		s.status.Connects++
		s.causes = nil
	}
	s.mu.Unlock()
	if regained {
		s.log.Info().Str("server", server.Product).Str("security", info.Policy).Str("how", report.Resumed).Msg("connected")
		s.Announce(ctx, true)
	}
	if refused := len(report.Refused); refused != before && report.Settled {
		s.logRefusals(report)
	}
}

// noteLost logs a fault when it starts or changes, not on every try.
func (s *Source) noteLost(ctx context.Context, err error) {
	s.mu.Lock()
	news := s.causes.New(err)
	if s.status.Connected {
		s.status.Connected, s.status.SinceMS = false, time.Now().UnixMilli()
	}
	s.status.Problem = err.Error()
	s.mu.Unlock()
	if news {
		s.log.Warn().Msg("not connected: " + err.Error())
	}
	s.Announce(ctx, false)
}

// Announce stores _status.connected, if it is a change.
func (s *Source) Announce(ctx context.Context, connected bool) {
	s.announcing.Lock()
	defer s.announcing.Unlock()
	if err := s.ingest.Announce(ctx, connected); err != nil {
		s.log.Debug().Err(err).Msg("the connection's state wasn't stored") // the run or the spool has ended
	}
}
