package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	xterm "golang.org/x/term"

	"github.com/uabridge/uabridge/opcua/term"
)

var errAbandoned = errors.New("stopped; no configuration was written")

// say tells the person what is going on.
func (s *setup) say(format string, args ...any) {
	fmt.Fprintln(s.stderr, term.SafeLines(fmt.Sprintf(format, args...)))
}

// confirm is false where nobody can be asked.
func (s *setup) confirm(ctx context.Context, question string) bool {
	if !s.asks {
		return false
	}
	fmt.Fprintf(s.stderr, "%s [y/N] ", term.Safe(question))
	return saysYes(ctx, s.stdin)
}

// ask repeats a question until check takes the answer. An empty one means usual.
func (s *setup) ask(ctx context.Context, question, usual string, check func(string) error) (string, error) {
	if usual != "" {
		question += " [" + usual + "]"
	}
	for {
		fmt.Fprintf(s.stderr, "%s: ", term.Safe(question))
		// A terminal hands over one line a read, so the buffer keeps nothing from the next question.
		line, err := s.await(ctx, func() (string, error) { return bufio.NewReader(s.stdin).ReadString('\n') })
		if err != nil {
			return "", err
		}
		answer := cmp.Or(strings.TrimSpace(line), usual)
		if err = check(answer); err == nil {
			return answer, nil
		}
		s.say("  %v", err)
	}
}

func anyAnswer(string) error { return nil }

// askPassword reads a line without showing it.
func (s *setup) askPassword(ctx context.Context) (string, error) {
	terminal := int(s.stdin.(*os.File).Fd())
	state, err := xterm.GetState(terminal)
	if err != nil {
		return "", err
	}
	defer func() { _ = xterm.Restore(terminal, state) }() // after Ctrl-C the read never returns to do so
	fmt.Fprint(s.stderr, "Password (not shown): ")
	return s.await(ctx, func() (string, error) {
		password, err := xterm.ReadPassword(terminal)
		if err == nil {
			fmt.Fprintln(s.stderr)
		}
		return string(password), err
	})
}

// await returns what read does, unless Ctrl-C or the end of the input comes first.
func (s *setup) await(ctx context.Context, read func() (string, error)) (string, error) {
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
	fmt.Fprintln(s.stderr)
	return "", errAbandoned
}
