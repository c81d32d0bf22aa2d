//go:build interop

package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/station"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
)

// releasedCommit is the last that wrote format 1.
const releasedCommit = "e40776a"

var (
	releasedBinary = flag.String("released", "", "the released program, so that it needn't be built from the history")
	keepReleased   = flag.String("keep-released", "", "copy the spool that the released program leaves, and its export, to this new folder")
)

func buildReleased(t *testing.T) string {
	dir := t.TempDir()
	build := exec.Command("sh", "-c", `git archive "$0" | tar -xC "$1" && cd "$1" && go build -buildvcs=false -o uabridge ./cmd/uabridge`, releasedCommit, dir)
	build.Dir, build.Env = "../..", append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the released program: %v\n%s", err, out)
	}
	return filepath.Join(dir, "uabridge")
}

func TestAnUpgradeTakesOverAllThatTheReleasedProgramLeft(t *testing.T) {
	released := *releasedBinary
	if released == "" {
		released = buildReleased(t)
	}
	p := startPlant(t, "line1", sim.Options{}, 3, nil)
	machine, err := station.Add(p.Server)
	must(t, err)
	_, err = p.Add(sim.Node{ID: "Text", Value: "short"})
	must(t, err)
	kafka, err := broker.Start(broker.Options{Partitions: 1, Settings: map[string]string{"max.message.bytes": "4000"}})
	must(t, err)
	t.Cleanup(kafka.Close)
	follow(t, p.checker, kafka.Options())
	line := newExchangeLine(t, machine)
	source := siteSource(p.name, p.Addr()) + "      - node: nsu=urn:plant;s=Text\n" + station.SourceYAML()
	b := program.New(t, siteConfig(kafka.Addr(), uns.DefaultTopic, source)+line.mes.CallsYAML(location, p.name))
	began := time.Now()
	for _, cause := range []string{spool.CauseRejected, "subscription_lost"} {
		p.checker.Allow(cause, began.Add(-time.Hour), began.Add(time.Hour))
	}

	b.Binary = released
	b.Start()
	p.awaitSubscribed()
	line.begin(3)() // leaves keys of calls
	line.check()
	must(t, p.Set("Text", noise(8000)(0, 0)))
	b.Await("a rejected value", func(s status.Status) bool { return s.Spool.Rejected == 1 && s.Spool.UrgentBacklog == 0 })
	kafka.Cut()
	p.Restart()
	b.Await("an unsent gap", func(s status.Status) bool { return len(s.Gaps) == 2 && s.Sources[0].Connected && s.Sources[0].Tags > 3 })
	must(t, machine.Finish(t.Context(), "unsent", 41.5))
	for range 20 {
		p.step()
	}
	before := b.Await("a backlog", func(s status.Status) bool { return s.Spool.Backlog >= 60 })
	b.Kill()
	sessions := p.Stats().SessionsCreated
	exported := exportWith(t, released, b.Dir)

	for range 20 { // the server holds these
		p.step()
	}
	b.Binary = ""
	if now := succeed(t, b, "spool", "export"); now != exported {
		t.Errorf("the released program exported\n%s\nand this one\n%s", exported, now)
	}
	kafka.Restore()
	b.Start()
	must(t, p.checker.Await(wait.Patience))
	wait.Until(t, "the record reaches the MES", func() bool { return line.mes.Keys(station.Finished, "unsent") != nil })
	after := b.Await("all is sent", func(s status.Status) bool {
		return s.Spool.Backlog+s.Spool.UrgentBacklog == 0 && s.Exchange.Keys > before.Exchange.Keys
	})
	got := fmt.Sprintln(len(after.Gaps), after.Spool.Rejected, after.Exchange.Keys, p.Stats().SessionsCreated, p.checker.Counts().Announced)
	if want := fmt.Sprintln(2, 1, before.Exchange.Keys+1, sessions, 0); got != want {
		t.Errorf("gaps, rejected, keys, sessions and values in gaps are %s, want %s%+v", got, want, after.Gaps)
	}
	line.begin(2)()
	line.check()

	b.Stop()
	refused := exec.Command(released, "spool", "export")
	refused.Dir = b.Dir
	if out, err := refused.CombinedOutput(); err == nil || !strings.Contains(string(out), "format 2") {
		t.Errorf("the released program on the converted folder: %v, %s", err, out)
	}
}

// exportWith works on a copy, so that the folder stays as the kill left it.
func exportWith(t *testing.T, binary, dir string) string {
	must(t, os.Remove(filepath.Join(dir, "data", "control")))
	must(t, os.Remove(filepath.Join(dir, "data", "spool", "ballast")))
	copied := t.TempDir()
	must(t, os.CopyFS(copied, os.DirFS(dir)))
	export := exec.Command(binary, "spool", "export")
	export.Dir = copied
	out, err := export.Output()
	must(t, err)
	kept := cmp.Or(*keepReleased, t.TempDir())
	must(t, os.CopyFS(filepath.Join(kept, "spool"), os.DirFS(filepath.Join(dir, "data", "spool"))))
	must(t, os.WriteFile(filepath.Join(kept, "export.jsonl"), out, 0o644))
	return string(out)
}
