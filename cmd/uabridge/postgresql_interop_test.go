//go:build interop && linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
)

// startPostgreSQL starts Debian's on a socket of its own, and points psql at that.
func startPostgreSQL(t *testing.T) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		t.Fatal("this needs Debian's package postgresql")
	}
	dir, err := os.MkdirTemp("", "postgresql")
	noError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() == 0 { // which it refuses to run as
		const nobody = 65534
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		noError(t, os.Chown(dir, nobody, nobody))
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(filepath.Dir(found[0]), name), append(args, "-D", dir+"/data")...)
		cmd.Dir, cmd.SysProcAttr = dir, attributes
		return cmd
	}
	if out, err := command("initdb", "--no-sync", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-locale").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	server := command("postgres", "-F", "-h", "", "-k", dir, "-p", "5432")
	noError(t, server.Start())
	t.Cleanup(func() { _ = server.Process.Signal(syscall.SIGINT); _ = server.Wait() })
	for name, value := range map[string]string{"PGHOST": dir, "PGPORT": "5432", "PGUSER": "postgres", "PGDATABASE": "postgres"} {
		t.Setenv(name, value)
	}
	wait.Until(t, "PostgreSQL", func() bool { return exec.Command("psql", "-c", "select").Run() == nil })
}

func TestTheManualsRecipeFillsPostgreSQLAndTellsAQuietTagFromADeadBox(t *testing.T) {
	page, err := os.ReadFile("../../docs/postgresql.md")
	noError(t, err)
	blocks := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	schema, loader, final, states := blocks[0][1], blocks[1][1], blocks[2][1], blocks[3][1]
	run := func(name string, args ...string) string {
		t.Helper()
		out, err := exec.Command(name, args...).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", name, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	sql := func(query string) string { t.Helper(); return run("psql", "-XAtq", "-c", query) }
	expect := func(query, want string) {
		t.Helper()
		if got := sql(query); got != want {
			t.Fatalf("%s\ngave %q, not %q", query, got, want)
		}
	}
	startPostgreSQL(t)
	sql(schema)
	s := newSite(t, 2, "")
	writeBrowseFile(t, "uns-load", loader)
	load := func() { t.Helper(); run("bash", "uns-load", s.Addr()) }
	finalSince := func(from time.Time) string {
		at := func(t time.Time) string { return t.Format(time.RFC3339Nano) }
		return strings.NewReplacer("2026-03-02 06:00", at(from), "2026-03-02 07:00", at(time.Now())).Replace(final)
	}
	const counts = "select string_agg(value::text, ' ' order by at) from uns.value where topic like '%.count'"
	stateOfStill := "select state from (" + strings.TrimSuffix(states, ";\n") + ") s where topic like '%.still'"

	s.startBox()
	began := time.Now()
	s.count(1, 3)
	counted := finalSince(began)
	s.send("_raw.foreign", "\x00\xff\n\\.\n")
	s.send("_raw.text", `{"timestamp_ms":1,"value":"a\u0000\\u0000,\"ö"}`, uns.Header{Key: "bridged_by", Value: []byte("uabridge_line1")})
	s.awaitHeartbeat()
	load()
	expect(counts, "0 1 2 3")
	expect("select value #>> '{}' from uns.value where topic like '%.text'", "a\ufffd\\u0000,\"ö")
	expect(counted, "f") // the other partition may have been read before the heartbeat was sent
	load()
	expect(counted, "t")
	wait.Until(t, "a quiet tag", func() bool { load(); return sql(stateOfStill) == "quiet" })

	s.plant.Restart()
	wait.Until(t, "a gap", func() bool { return len(s.on("_gap.subscription_lost")) > 0 })
	restarted := finalSince(began)
	s.awaitHeartbeat()
	load()
	load()
	expect(restarted, "f")

	s.Cut()
	before := time.Now()
	s.count(4, 5)
	backlog, after := finalSince(before), time.Now().Add(time.Second).UnixMilli()
	s.await("the span to pass the backlog", func(st status.Status) bool { return st.Sources[0].ProvenMS > after })
	s.stop()
	s.Restore()
	wait.Until(t, "a dead box", func() bool { load(); return sql(stateOfStill) == "dead box" })
	expect(backlog, "f")
	expectRun(t, "spool send", 0)
	load()
	sql("truncate uns.progress") // so that everything comes twice
	load()
	expect(counts+" and value <> '3'", "0 1 2 4 5")
	expect(backlog, "t")
	expect(stateOfStill, "dead box")

	refuses := func(why string) {
		t.Helper()
		if out, err := exec.Command("bash", "uns-load", s.Addr()).CombinedOutput(); err == nil || !strings.Contains(string(out), why) {
			t.Errorf("it didn't stop with %q: %v: %s", why, err, out)
		}
	}
	sql("update uns.progress set sent = sent - 1") // as if the offset had been used again
	refuses("lost messages")
	for partition := range int32(2) {
		noError(t, s.Expire(partition, s.End(partition)))
	}
	refuses("Offset out of range")
}
