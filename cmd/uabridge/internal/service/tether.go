package service

import (
	"context"
	"io"
	"os"
	"os/signal"
)

// Tether ties the demo's bridge to the demo, which holds the other end of its standard input: every
// system closes that pipe when the demo ends, however it ends. Ctrl-C reaches both processes, and
// the bridge ignores it because it has yet to drain its backlog.
func Tether(ctx context.Context, stdin io.Reader) context.Context {
	signal.Ignore(os.Interrupt)
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, stdin)
	}()
	return ctx
}
