package bridge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/exchange"
	"github.com/uabridge/uabridge/bridge/internal/export"
	"github.com/uabridge/uabridge/spool"
)

// The spool is one process's alone. So while a bridge runs, these commands ask it, through a
// socket in the data folder that only the folder's owner can use.

// invocation is what a command works with.
type invocation struct {
	cfg      *config.Config
	spool    *spool.Spool
	exchange *exchange.Exchange
	args     url.Values
}

type command func(context.Context, invocation, io.Writer) error

// commands are what can be done to a spool, by name.
var commands = map[string]command{
	"export": func(_ context.Context, in invocation, out io.Writer) error {
		return export.Write(out, in.cfg, in.spool, in.args.Get("destination"))
	},
	"retry": counting(func(ctx context.Context, in invocation) (int, error) {
		rejected, err := in.spool.Retry(ctx)
		if err != nil {
			return 0, err
		}
		refused, err := in.exchange.Retry(ctx)
		return rejected + refused, err
	}),
	"clear": counting(func(ctx context.Context, in invocation) (int, error) { return in.exchange.Clear(ctx) }),
	"copy": func(_ context.Context, in invocation, _ io.Writer) error {
		for _, name := range in.spool.Readers() {
			if reader := in.spool.Reader(name); reader != nil {
				reader.CopyEvery(0)
			}
		}
		return nil
	},
	"forget": counting(func(ctx context.Context, in invocation) (int, error) {
		return in.exchange.Forget(ctx, in.args.Get("call"), in.args.Get("key"))
	}),
}

// counting makes a command whose output is a number.
func counting(count func(context.Context, invocation) (int, error)) command {
	return func(ctx context.Context, in invocation, out io.Writer) error {
		n, err := count(ctx, in)
		if err == nil {
			_, err = fmt.Fprint(out, n)
		}
		return err
	}
}

// errorTrailer follows a command's output if it failed.
const errorTrailer = "Command-Error"

// Export writes all that a destination hasn't confirmed as JSON lines, whether or not a bridge runs. "" is the first.
func Export(ctx context.Context, cfg *config.Config, log zerolog.Logger, destination string, out io.Writer) error {
	return runCommand(ctx, "export", url.Values{"destination": {destination}}, cfg, log, out)
}

// Retry puts what a broker rejected, or a call set aside, back into its queue, and returns how many
// messages those are.
func Retry(ctx context.Context, cfg *config.Config, log zerolog.Logger) (int, error) {
	return runCounting(ctx, "retry", nil, cfg, log)
}

// Clear deletes all that is set aside, and returns how many things those were.
func Clear(ctx context.Context, cfg *config.Config, log zerolog.Logger) (int, error) {
	return runCounting(ctx, "clear", nil, cfg, log)
}

// Forget lets a call post a key again, and returns under how many topics it knew that key.
func Forget(ctx context.Context, cfg *config.Config, log zerolog.Logger, call, key string) (int, error) {
	return runCounting(ctx, "forget", url.Values{"call": {call}, "key": {key}}, cfg, log)
}

// RecentLog writes the last lines that the running bridge has logged.
func RecentLog(ctx context.Context, cfg *config.Config, out io.Writer) error {
	conn, err := net.Dial("unix", controlPath(cfg))
	if err != nil {
		return fmt.Errorf("no bridge runs, or this user may not ask it: %w", err)
	}
	return askBridge(ctx, conn, "log", out)
}

func runCounting(ctx context.Context, name string, args url.Values, cfg *config.Config, log zerolog.Logger) (int, error) {
	var out strings.Builder
	if err := runCommand(ctx, name, args, cfg, log, &out); err != nil {
		return 0, err
	}
	return strconv.Atoi(out.String())
}

func controlPath(cfg *config.Config) string { return filepath.Join(cfg.DataDir, "control") }

func runCommand(ctx context.Context, name string, args url.Values, cfg *config.Config, log zerolog.Logger, out io.Writer) error {
	if _, err := os.Stat(cfg.SpoolDir()); err != nil {
		return fmt.Errorf("there is no spool to be read: %w", err)
	}
	if conn, err := net.Dial("unix", controlPath(cfg)); err == nil {
		return askBridge(ctx, conn, name+"?"+args.Encode(), out)
	}
	sp, err := openSpool(cfg, Options{Log: log})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = sp.Close() })()
	return errors.Join(commands[name](ctx, invocation{cfg, sp, exchange.New(cfg, sp, log), args}, out), sp.Close())
}

func askBridge(ctx context.Context, conn net.Conn, route string, out io.Writer) error {
	defer conn.Close()
	client := http.Client{Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://bridge/"+route, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("ask the running bridge: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return errors.New("the running bridge is older than this command: restart it")
	}
	if _, err := io.Copy(out, response.Body); err != nil {
		return fmt.Errorf("the output is incomplete: %w", err)
	}
	if failure := response.Trailer.Get(errorTrailer); failure != "" {
		return errors.New(failure)
	}
	return nil
}

// serveControl answers on the socket until the returned function is called.
func (b *Bridge) serveControl() (end func()) {
	if b.options.Disk != nil {
		return func() {}
	}
	path := controlPath(b.config)
	_ = os.Remove(path) // a killed bridge left it: we have the spool's lock
	listener, err := net.Listen("unix", path)
	if err == nil {
		if err = os.Chmod(path, 0o600); err != nil {
			_ = listener.Close()
		}
	}
	if err != nil {
		b.log.Warn().Err(err).Msg("`uabridge spool` and `uabridge calls` will work only while the bridge is stopped")
		return func() {}
	}
	routes := http.NewServeMux()
	for name, command := range commands {
		routes.HandleFunc("POST /"+name, func(w http.ResponseWriter, r *http.Request) {
			b.mu.Lock()
			cfg := b.config
			b.mu.Unlock()
			x := b.exchange.Load()
			if x == nil { // it is yet to start
				x = exchange.New(cfg, b.spool, b.log)
			}
			w.Header().Set("Trailer", errorTrailer)
			if err := command(r.Context(), invocation{cfg, b.spool, x, r.URL.Query()}, w); err != nil {
				w.Header().Set(errorTrailer, err.Error())
			}
		})
	}
	if recent := b.options.RecentLog; recent != nil {
		routes.HandleFunc("POST /log", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(recent()) })
	}
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // it ends only by Close
	return func() { _ = server.Close() }
}
