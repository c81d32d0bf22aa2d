// Package service runs a bridge as a process: with its status page, its signals, systemd, and Go's
// runtime tuned for a small box.
package service

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge"
	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/web"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
)

// Run runs the configuration at configPath until ctx ends. SIGHUP reloads it. logOut is where log writes.
func Run(ctx context.Context, configPath, version string, log zerolog.Logger, logOut io.Writer) error {
	relaxTimers()
	go paceCollector(ctx)
	s := &service{configPath: configPath}
	s.log = log.Output(io.MultiWriter(&s.recent, logOut))
	return s.run(ctx, version)
}

// stopWithin ends a stop that a hanging disk holds up. All that was acknowledged is synced by then.
const stopWithin = 9 * time.Second

// service is a bridge with its status page, its signals and systemd.
type service struct {
	configPath string
	log        zerolog.Logger
	recent     recentLog
	bridge     *bridge.Bridge
	http       config.HTTP
	page       *web.Server
}

func (s *service) run(ctx context.Context, version string) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	cfg, err := config.Load(s.configPath)
	if err != nil {
		return cli.Usage(err)
	}
	if s.bridge, err = bridge.New(cfg, bridge.Options{Log: s.log, Version: version, RecentLog: s.recent.text}); err != nil {
		return err
	}
	s.log.Info().Str("version", version).Str("config", cfg.Path).Int("sources", len(cfg.Sources)).Msg("starting")
	s.http = cfg.HTTP
	ended := make(chan error, 1)
	go func() { ended <- s.bridge.Run(ctx) }()
	s.servePage()
	defer s.closePage()
	notify(daemon.SdNotifyReady)
	watchdog := watchdogTicks()
	for {
		select {
		case err := <-ended:
			return err
		case <-ctx.Done():
			return s.awaitStop(ended)
		case <-hangups:
			s.reload()
		case <-watchdog:
			if !s.bridge.Stuck() {
				notify(daemon.SdNotifyWatchdog)
			}
		}
	}
}

// servePage doesn't fail: values matter more than the page that shows them.
func (s *service) servePage() {
	page, err := web.Start(s.http, web.Options{Bridge: s.bridge, Log: s.log})
	if err != nil {
		s.log.Error().Msg("collecting without a status page, until a reload finds http.listen free: " + err.Error())
		return
	}
	s.page = page
	s.log.Info().Str("address", page.Addr()).Msg("serving the status page")
}

func (s *service) closePage() {
	if s.page != nil {
		s.page.Close()
		s.page = nil
	}
}

func (s *service) reload() {
	notify(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
	defer notify(daemon.SdNotifyReady)
	cfg, err := config.Load(s.configPath)
	if s.bridge.Reload(cfg, err) != nil || s.page != nil && cfg.HTTP == s.http {
		return
	}
	s.closePage()
	s.http = cfg.HTTP
	s.servePage()
}

func (s *service) awaitStop(ended <-chan error) error {
	notify(daemon.SdNotifyStopping)
	select {
	case err := <-ended:
		s.log.Info().Msg("stopped")
		return err
	case <-time.After(stopWithin):
		return errors.New("stopped without closing the spool, because its disk doesn't answer")
	}
}

// notify does nothing outside systemd.
func notify(state string) { _, _ = daemon.SdNotify(false, state) }

// watchdogTicks is nil unless systemd watches us.
func watchdogTicks() <-chan time.Time {
	interval, _ := daemon.SdWatchdogEnabled(false)
	return time.Tick(interval / 3)
}
