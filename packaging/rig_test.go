//go:build packages

package packaging_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/bridge/web"
	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/promise"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns/broker"
)

const (
	dist     = "../dist"
	patience = 2 * time.Minute
)

// rig is a plant that counts, on an encrypted endpoint, and a broker behind an uplink. Its bridge
// serves its status at the default address, so a rig belongs in a sandbox.
type rig struct {
	t         *testing.T
	server    *sim.Server
	uplink    *cable.Cable
	checker   *promise.Checker
	count     func() // gives every tag its next value
	stopCount func()
}

func newRig(t *testing.T) *rig {
	server, err := sim.Start(sim.Options{Security: []string{"Basic256Sha256"}})
	must(t, err)
	t.Cleanup(server.Close)
	kafka, err := broker.Start(broker.Options{Partitions: 1})
	must(t, err)
	t.Cleanup(kafka.Close)
	uplink, err := cable.New(kafka.Addr())
	must(t, err)
	t.Cleanup(uplink.Close)

	r := &rig{t: t, server: server, uplink: uplink, checker: promise.New()}
	r.addCounters()
	go func() { _ = r.checker.Follow(t.Context(), kafka.Options()) }()
	return r
}

func (r *rig) addCounters() {
	_, err := r.server.Add(sim.Node{ID: "Counters", Folder: true})
	must(r.t, err)
	variables, topics := make([]*sim.Variable, 10), make([]string, 10)
	for i := range variables {
		name := fmt.Sprint("c", i)
		variables[i], err = r.server.Add(sim.Node{ID: name, Parent: "Counters", Value: -1.0})
		must(r.t, err)
		topics[i] = "umh.v1.acme.line1._raw." + name
	}
	series := r.checker.Series(topics, nil)
	r.count = func() {
		n, at := series.Next(time.Now())
		values := make([]any, len(variables))
		for i := range values {
			values[i] = float64(n)
		}
		if err := r.server.SetMany(variables, values, at); err != nil {
			r.t.Error(err)
		}
	}
	r.count()
}

func (r *rig) fingerprint() string {
	certificate, _ := r.server.Certificate()
	return fmt.Sprintf("%x", sha256.Sum256(certificate))
}

func (r *rig) config(dataDir string) []byte {
	return fmt.Appendf(nil, `location: acme
data_dir: %s
uns:
  brokers: [%s]
sources:
  - name: line1
    endpoint: %s
    fingerprint: "%s"
    hold: 10m
    tags:
      - folder: nsu=urn:plant;s=Counters
`, dataDir, r.uplink.Addr(), r.server.Endpoint(), r.fingerprint())
}

// startCounting waits for the first values, after which the bridge answers for all others.
func (r *rig) startCounting() {
	r.awaitDelivery()
	ctx, cancel := context.WithCancel(r.t.Context())
	var counting sync.WaitGroup
	counting.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			r.count()
		}
	})
	r.stopCount = func() { cancel(); counting.Wait() }
	r.t.Cleanup(r.stopCount)
}

// awaitDelivery restores the uplink, and waits for all that was made until now.
func (r *rig) awaitDelivery() {
	r.t.Helper()
	r.uplink.Restore()
	made := r.checker.Counts().Made
	wait.Until(r.t, "the values", func() bool { return r.checker.Counts().Delivered >= made })
}

// growBacklog cuts the uplink, and waits until the server has forgotten values that only the spool has.
func (r *rig) growBacklog() {
	r.t.Helper()
	r.uplink.Cut()
	enough := r.server.Stats().AcknowledgedValues + 200
	wait.Until(r.t, "a backlog", func() bool {
		return r.server.Stats().AcknowledgedValues >= enough && r.status().Spool.Backlog >= 100
	})
}

// finish checks that every value has arrived, with no gap, in one session and from one certificate.
func (r *rig) finish() {
	r.t.Helper()
	r.stopCount()
	r.uplink.Restore()
	must(r.t, r.checker.Await(patience))
	stats := r.server.Stats()
	if len(stats.ClientCertificates) != 1 || stats.Reactivations == 0 {
		r.t.Errorf("the server saw %d certificates and %d resumed sessions; want 1 and some",
			len(stats.ClientCertificates), stats.Reactivations)
	}
	r.t.Logf("%+v", r.checker.Counts())
}

// status is empty while no bridge answers.
func (r *rig) status() status.Status {
	s, _ := web.NewClient(config.HTTP{Listen: "127.0.0.1:8480"}).Status(r.t.Context())
	return s
}

// start runs a bridge until stop, which returns how it ended. Its log goes to the test's.
func start(t *testing.T, cmd *exec.Cmd) (stop func(syscall.Signal) error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	cmd.Stderr = t.Output()
	must(t, cmd.Start())
	stop = func(signal syscall.Signal) error {
		_ = cmd.Process.Signal(signal)
		return cmd.Wait()
	}
	t.Cleanup(func() { _ = stop(syscall.SIGKILL) })
	return stop
}

// run returns a command's output, and fails the test if it fails.
func run(t *testing.T, command ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(command, " "), err, out)
	}
	return string(out)
}

// only returns the one file that matches a pattern.
func only(t *testing.T, dir, pattern string) string {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(dir, pattern))
	if len(files) != 1 {
		t.Fatalf("want one %s in %s, found %v: run packaging/build", pattern, dir, files)
	}
	return files[0]
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
