package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	xterm "golang.org/x/term"

	"github.com/uabridge/uabridge/opcua/term"
)

// ErrInterrupted is Ctrl-C, or the end of the input, in place of an answer.
var ErrInterrupted = errors.New("stopped")

// Prompt talks to the person who runs a command. It escapes all that it prints.
type Prompt struct {
	In  io.Reader
	Out io.Writer
}

// Interactive reports whether somebody is there to answer.
func (p Prompt) Interactive() bool { return IsTerminal(p.In) }

// Say tells the person what is going on.
func (p Prompt) Say(format string, args ...any) {
	fmt.Fprintln(p.Out, term.SafeLines(fmt.Sprintf(format, args...)))
}

// Confirm is false where nobody can be asked.
func (p Prompt) Confirm(ctx context.Context, question string) bool {
	if !p.Interactive() {
		return false
	}
	fmt.Fprintf(p.Out, "%s [y/N] ", term.Safe(question))
	line, _ := p.await(ctx, p.readLine)
	line = strings.ToLower(strings.TrimSpace(line))
	return line == "y" || line == "yes"
}

// Ask repeats a question until check takes the answer. An empty one means usual.
func (p Prompt) Ask(ctx context.Context, question, usual string, check func(string) error) (string, error) {
	if usual != "" {
		question += " [" + usual + "]"
	}
	for {
		fmt.Fprintf(p.Out, "%s: ", term.Safe(question))
		line, err := p.await(ctx, p.readLine)
		if err != nil {
			return "", err
		}
		answer := cmp.Or(strings.TrimSpace(line), usual)
		if err = check(answer); err == nil {
			return answer, nil
		}
		p.Say("  %v", err)
	}
}

// Password reads a line without showing it.
func (p Prompt) Password(ctx context.Context) (string, error) {
	terminal := int(p.In.(*os.File).Fd())
	state, err := xterm.GetState(terminal)
	if err != nil {
		return "", err
	}
	defer func() { _ = xterm.Restore(terminal, state) }() // after Ctrl-C the read never returns to do so
	fmt.Fprint(p.Out, "Password (not shown): ")
	return p.await(ctx, func() (string, error) {
		password, err := xterm.ReadPassword(terminal)
		if err == nil {
			fmt.Fprintln(p.Out)
		}
		return string(password), err
	})
}

// await returns what read does, unless Ctrl-C or the end of the input comes first.
func (p Prompt) await(ctx context.Context, read func() (string, error)) (string, error) {
	lines := make(chan string, 1)
	go func() {
		defer close(lines)
		if line, err := read(); err == nil {
			lines <- line
		}
	}()
	select {
	case line, ok := <-lines:
		if ok {
			return line, nil
		}
	case <-ctx.Done():
	}
	fmt.Fprintln(p.Out)
	return "", ErrInterrupted
}

// readLine can drop its buffer, since a terminal hands over one line a read.
func (p Prompt) readLine() (string, error) { return bufio.NewReader(p.In).ReadString('\n') }
