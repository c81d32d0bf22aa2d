// Package cli is what the commands' packages share: asking a person, flags for times, and marking an error as wrong usage.
package cli

import (
	"errors"
	"os"

	xterm "golang.org/x/term"
)

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Usage marks an error as wrong usage or configuration, which ends a command with status 2.
func Usage(err error) error { return usageError{err} }

// IsUsage reports whether err has passed through Usage.
func IsUsage(err error) bool { return errors.As(err, &usageError{}) }

// IsTerminal reports whether a person is at the other end of a standard stream.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && xterm.IsTerminal(int(file.Fd()))
}
