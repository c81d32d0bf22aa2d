package bridge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/export"
	"github.com/uabridge/uabridge/spool"
)

// The spool is one process's alone. So while a bridge runs, Export and Retry ask it, through a
// socket in the data folder that only the folder's owner can use.

// commands are what can be done to a spool, by name.
var commands = map[string]func(context.Context, *config.Config, *spool.Spool, io.Writer) error{
	"export": func(_ context.Context, cfg *config.Config, sp *spool.Spool, out io.Writer) error {
		return export.Write(out, cfg, sp)
	},
	"retry": func(ctx context.Context, _ *config.Config, sp *spool.Spool, out io.Writer) error {
		n, err := sp.Retry(ctx)
		if err == nil {
			_, err = fmt.Fprint(out, n)
		}
		return err
	},
}

// errorTrailer follows a command's output if it failed.
const errorTrailer = "Command-Error"

// Export writes all that the broker hasn't confirmed as JSON lines, whether or not a bridge runs.
func Export(ctx context.Context, cfg *config.Config, log zerolog.Logger, out io.Writer) error {
	return runCommand(ctx, "export", cfg, log, out)
}

// Retry puts what the broker rejected back into the queue, and returns how many messages those are.
func Retry(ctx context.Context, cfg *config.Config, log zerolog.Logger) (int, error) {
	var out strings.Builder
	if err := runCommand(ctx, "retry", cfg, log, &out); err != nil {
		return 0, err
	}
	return strconv.Atoi(out.String())
}

func controlPath(cfg *config.Config) string { return filepath.Join(cfg.DataDir, "control") }

func runCommand(ctx context.Context, name string, cfg *config.Config, log zerolog.Logger, out io.Writer) error {
	if _, err := os.Stat(cfg.SpoolDir()); err != nil {
		return fmt.Errorf("there is no spool to be read: %w", err)
	}
	if conn, err := net.Dial("unix", controlPath(cfg)); err == nil {
		return askBridge(ctx, conn, name, out)
	}
	sp, err := openSpool(cfg, Options{Log: log})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = sp.Close() })()
	return errors.Join(commands[name](ctx, cfg, sp, out), sp.Close())
}

func askBridge(ctx context.Context, conn net.Conn, name string, out io.Writer) error {
	defer conn.Close()
	client := http.Client{Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://bridge/"+name, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("ask the running bridge: %w", err)
	}
	defer response.Body.Close()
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
		b.log.Warn().Err(err).Msg("`uabridge spool` will work only while the bridge is stopped")
		return func() {}
	}
	routes := http.NewServeMux()
	for name, command := range commands {
		routes.HandleFunc("POST /"+name, func(w http.ResponseWriter, r *http.Request) {
			b.mu.Lock()
			cfg := b.config
			b.mu.Unlock()
			w.Header().Set("Trailer", errorTrailer)
			if err := command(r.Context(), cfg, b.spool, w); err != nil {
				w.Header().Set(errorTrailer, err.Error())
			}
		})
	}
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // it ends only by Close
	return func() { _ = server.Close() }
}
