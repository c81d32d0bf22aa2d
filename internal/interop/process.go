//go:build interop

package interop

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience is long because a JVM or Node starts slowly on a loaded machine.
const patience = 3 * time.Minute

// root is found before any test can change the working directory.
var root = moduleRoot()

func moduleRoot() string {
	dir, _ := os.Getwd()
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// installed returns the path of something that scripts/interop installs.
func installed(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(root, ".tools", name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v: run these tests with scripts/interop", err)
	}
	return path
}

// freePorts returns n different ports that nothing listens on. They lie below those that Linux hands
// out, one of which any connection could take while a server is slow to start.
func freePorts(t testing.TB, n int) (ports []int) {
	t.Helper()
	for tries := 0; len(ports) < n; tries++ {
		port := 22_000 + rand.IntN(10_000)
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil {
			defer listener.Close()
			ports = append(ports, port)
		} else if tries > 100 {
			t.Fatal(err)
		}
	}
	return ports
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// command returns a command that dies with the test's process.
func command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// output runs a command to its end and returns what it printed.
func output(t testing.TB, cmd *exec.Cmd) []byte {
	t.Helper()
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, exit.Stderr)
	}
	check(t, err)
	return out
}

// A process is one run of a server.
type process struct {
	t      testing.TB
	name   string
	cmd    *exec.Cmd
	stdin  io.Writer
	exited chan struct{}

	mu    sync.Mutex
	lines []string // stdout and stderr
	seen  int      // await has looked at lines[:seen]
}

// start keeps each line of output that taken, if not nil, doesn't take.
func start(t testing.TB, name string, cmd *exec.Cmd, taken func(line string) bool) *process {
	t.Helper()
	stdin, err := cmd.StdinPipe()
	check(t, err)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Start())
	p := &process{t: t, name: name, cmd: cmd, stdin: stdin, exited: make(chan struct{})}
	go p.collect(stdout, taken)
	t.Cleanup(func() {
		p.end(syscall.SIGKILL)
		if t.Failed() {
			t.Logf("%s ended with %s, and had printed:\n%s", name, cmd.ProcessState, strings.Join(p.lines[max(0, len(p.lines)-60):], ""))
		}
	})
	return p
}

func (p *process) collect(stdout io.Reader, taken func(line string) bool) {
	defer close(p.exited)
	lines := bufio.NewReader(stdout)
	for {
		line, err := lines.ReadString('\n')
		if err == nil && taken != nil && taken(line) {
			continue
		}
		p.mu.Lock()
		p.lines = append(p.lines, line)
		p.mu.Unlock()
		if err != nil {
			_ = p.cmd.Wait() // Being killed is the usual end.
			return
		}
	}
}

// await waits for the next line that holds marker, and returns the rest of that line.
func (p *process) await(marker string) string {
	p.t.Helper()
	deadline := time.After(patience)
	for {
		if rest, ok := p.find(marker); ok {
			return rest
		}
		select {
		case <-p.exited:
			p.t.Fatalf("%s ended (%s) while the test waited for %q", p.name, p.cmd.ProcessState, marker)
		case <-deadline:
			p.t.Fatalf("%s didn't print %q within %s", p.name, marker, patience)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (p *process) find(marker string) (string, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.seen < len(p.lines) {
		_, rest, ok := strings.Cut(p.lines[p.seen], marker)
		p.seen++
		if ok {
			return strings.TrimSpace(rest), true
		}
	}
	return "", false
}

// end sends a signal and waits until the process is gone.
func (p *process) end(signal syscall.Signal) {
	p.t.Helper()
	_ = p.cmd.Process.Signal(signal) // It may be gone already.
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s still runs %s after the signal %q", p.name, patience, signal)
	}
}
