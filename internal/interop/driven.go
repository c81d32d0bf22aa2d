//go:build interop

package interop

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// A Sample is a value of the folder Driven that the server has put into a monitored item's queue.
type Sample struct {
	Item     string // differs for each item of a variable; on open62541 only for each session
	Value    float64
	ServerMS int64 // the server's clock
}

// An Observer is told what a server prints about the folder Driven, one call at a time.
type Observer interface {
	Sampled(Sample)
	Echoed(number int64)
}

// Observe replaces the observer. It stays over restarts.
func (s *Server) Observe(o Observer) { s.observer.Store(&o) }

// Set changes a variable of the folder Driven to a value above 0, and doesn't wait for that.
// A server that is down misses it. node-opcua and open62541 give samples their own server timestamp.
func (s *Server) Set(variable int, value float64, sourceMS, serverMS int64) {
	s.tell("set %d %.0f %d %d\n", variable, value, sourceMS, serverMS)
}

// Echo has the server repeat a number once it has obeyed all earlier orders.
func (s *Server) Echo(number int64) { s.tell("echo %d\n", number) }

func (s *Server) tell(format string, args ...any) {
	_, _ = fmt.Fprintf(s.process.Load().stdin, format, args...) // It may be down.
}

// observe reports whether a line of output was for the observer.
func (s *Server) observe(line string) bool {
	if !strings.HasPrefix(line, "plant: sampled ") && !strings.HasPrefix(line, "plant: echo ") {
		return false
	}
	var sample Sample
	var number int64
	observer := s.observer.Load()
	if observer == nil {
		return true
	}
	if _, err := fmt.Sscanf(line, "plant: sampled %s %g %d", &sample.Item, &sample.Value, &sample.ServerMS); err == nil {
		(*observer).Sampled(sample)
	} else if _, err := fmt.Sscanf(line, "plant: echo %d", &number); err == nil {
		(*observer).Echoed(number)
	}
	return true
}

func (s *Server) clockFile() string { return filepath.Join(s.settings.Dir, "clock") }

// SetClock puts the wall clock of a server with the option Driven that far ahead of the machine's,
// at once. It stays so over restarts.
func (s *Server) SetClock(offset time.Duration) {
	s.t.Helper()
	file, err := os.OpenFile(s.clockFile(), os.O_WRONLY|os.O_CREATE, 0o600) // not truncated, since it is mapped
	check(s.t, err)
	defer file.Close()
	check(s.t, binary.Write(file, binary.NativeEndian, offset.Milliseconds()))
}

// Freeze stops the process as SIGSTOP does, until Thaw.
func (s *Server) Freeze() { check(s.t, s.process.Load().cmd.Process.Signal(syscall.SIGSTOP)) }

// Thaw ends a Freeze.
func (s *Server) Thaw() { check(s.t, s.process.Load().cmd.Process.Signal(syscall.SIGCONT)) }
