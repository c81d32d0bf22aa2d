package program

import (
	"cmp"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/wait"
)

// A Bridge is `uabridge run` on one folder, over any number of starts. One goroutine drives it.
type Bridge struct {
	Dir    string // holds uabridge.yaml and data/
	Config string // the path of that file
	Binary string // for the next starts, in place of this version's

	t       testing.TB
	log     log
	cmd     *exec.Cmd // nil while it is down
	exited  chan struct{}
	address string
	usage   Usage
}

// Usage is what all the processes of a Bridge took, once they have ended.
type Usage struct {
	CPU       time.Duration // user and system
	PeakBytes int64         // resident; known on Linux only
}

// New writes a configuration into a new folder. See Configure.
func New(t testing.TB, yaml string) *Bridge {
	t.Helper()
	b := &Bridge{t: t, Dir: t.TempDir()}
	b.Config = filepath.Join(b.Dir, "uabridge.yaml")
	b.Configure(yaml)
	t.Cleanup(func() {
		b.Kill()
		if t.Failed() {
			lines := strings.SplitAfter(b.Log(), "\n")
			t.Logf("uabridge logged:\n%s", strings.Join(lines[max(0, len(lines)-80):], ""))
		}
	})
	return b
}

// Configure replaces the configuration file. It adds the keys data_dir and http, with a free port.
func (b *Bridge) Configure(yaml string) {
	b.t.Helper()
	yaml += "\ndata_dir: data\nhttp: {listen: \"127.0.0.1:0\"}\n"
	if err := os.WriteFile(b.Config, []byte(yaml), 0o600); err != nil {
		b.t.Fatal(err)
	}
}

// Launch starts the process and doesn't wait for it.
func (b *Bridge) Launch() {
	b.t.Helper()
	cmd, exited := command(b.t, "run", "-c", b.Config), make(chan struct{})
	cmd.Path = cmp.Or(b.Binary, cmd.Path)
	cmd.Stdout, cmd.Stderr = &b.log, &b.log
	if err := cmd.Start(); err != nil {
		b.t.Fatal(err)
	}
	b.cmd, b.exited, b.address = cmd, exited, ""
	go func() {
		_ = cmd.Wait() // Being killed is a usual end.
		close(exited)
	}()
}

// Start starts the process and waits until it serves its status.
func (b *Bridge) Start() {
	b.t.Helper()
	from := len(b.Log())
	b.Launch()
	wait.Until(b.t, "the bridge serves its status", func() bool {
		b.checkAlive()
		for line := range strings.Lines(b.Log()[from:]) {
			var event struct{ Message, Address string }
			if json.Unmarshal([]byte(line), &event) == nil && event.Message == "serving the status page" {
				b.address = strings.TrimPrefix(event.Address, "http://")
			}
		}
		return b.address != ""
	})
}

func (b *Bridge) checkAlive() {
	b.t.Helper()
	select {
	case <-b.exited:
		b.t.Fatalf("the bridge has ended: %s", b.cmd.ProcessState)
	default:
	}
}

// Address is the host and port of the status page, since the last Start.
func (b *Bridge) Address() string { return b.address }

// Status asks for /api/status.
func (b *Bridge) Status() (s status.Status) {
	b.t.Helper()
	b.checkAlive()
	response, err := (&http.Client{Timeout: wait.Patience}).Get("http://" + b.address + "/api/status")
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&s); err != nil {
		b.t.Fatalf("/api/status: %s: %v", response.Status, err)
	}
	return s
}

// Await waits for a status, and returns it.
func (b *Bridge) Await(what string, holds func(status.Status) bool) (s status.Status) {
	b.t.Helper()
	reached := false
	defer func() {
		if !reached {
			b.t.Logf("the last status: %+v", s)
		}
	}()
	wait.Until(b.t, what, func() bool { s = b.Status(); return holds(s) })
	reached = true
	return s
}

// Reload sends SIGHUP.
func (b *Bridge) Reload() { b.signal(syscall.SIGHUP) }

// Freeze sends SIGSTOP.
func (b *Bridge) Freeze() { b.signal(syscall.SIGSTOP) }

// Thaw sends SIGCONT.
func (b *Bridge) Thaw() { b.signal(syscall.SIGCONT) }

func (b *Bridge) signal(signal syscall.Signal) {
	b.t.Helper()
	if err := b.cmd.Process.Signal(signal); err != nil {
		b.t.Fatal(err)
	}
}

// Stop sends SIGTERM, fails the test unless the status is 0, and returns how long the stop took.
func (b *Bridge) Stop() time.Duration {
	b.t.Helper()
	began := time.Now()
	if state := b.end(syscall.SIGTERM); !state.Success() {
		b.t.Fatalf("the bridge ended with %s after SIGTERM", state)
	}
	return time.Since(began)
}

// Kill ends the process as kill -9 does, if there is one. One that had ended by itself fails the test.
func (b *Bridge) Kill() {
	b.t.Helper()
	if b.cmd == nil {
		return
	}
	if state := b.end(syscall.SIGKILL); state.Exited() {
		b.t.Errorf("the bridge had ended by itself: %s", state)
	}
}

func (b *Bridge) end(signal syscall.Signal) *os.ProcessState {
	b.t.Helper()
	b.usage.PeakBytes = max(b.usage.PeakBytes, peakBytes(b.cmd.Process.Pid))
	_ = b.cmd.Process.Signal(signal) // It may be gone already.
	select {
	case <-b.exited:
	case <-time.After(wait.Patience):
		b.t.Fatalf("the bridge still runs %s after the signal %q", wait.Patience, signal)
	}
	state := b.cmd.ProcessState
	b.cmd = nil
	b.usage.CPU += state.UserTime() + state.SystemTime()
	return state
}

// Usage returns what the ended processes took.
func (b *Bridge) Usage() Usage { return b.usage }

// Log returns all that the bridge has printed, over all starts.
func (b *Bridge) Log() string {
	b.log.mu.Lock()
	defer b.log.mu.Unlock()
	return b.log.text.String()
}

type log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}
