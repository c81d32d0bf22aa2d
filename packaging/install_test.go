//go:build packages

package packaging_test

import (
	"crypto/sha256"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/internal/wait"
)

const (
	program    = "/usr/bin/uabridge"
	configFile = "/etc/uabridge/uabridge.yaml"
	dataDir    = "/var/lib/uabridge"
	// olderVersion is below any that packaging/build takes from git.
	olderVersion = "0.0.0-older"
)

// A packager is dpkg or rpm.
type packager struct {
	pattern         string // of the amd64 package
	install, remove []string
}

func TestTheDebIsInstalledUpgradedAndPurgedWithoutLosingAValue(t *testing.T) {
	lifeCycle(t, packager{"*_amd64.deb", []string{"dpkg", "--install"}, []string{"dpkg", "--purge", "uabridge"}})
}

// Debian's rpm knows of no installed package, hence --nodeps.
func TestTheRPMIsInstalledUpgradedAndErasedWithoutLosingAValue(t *testing.T) {
	rpm := func(args ...string) []string {
		return append([]string{"rpm", "--dbpath=/var/lib/rpm", "--nodeps"}, args...)
	}
	lifeCycle(t, packager{"*.x86_64.rpm", rpm("--force-debian", "--upgrade"), rpm("--force-debian", "--erase", "uabridge")})
}

func lifeCycle(t *testing.T, p packager) {
	if os.Getenv(sandboxVariable) == "" {
		t.Setenv("DIST", t.TempDir())
		run(t, "env", "VERSION="+olderVersion, "./build", "amd64")
	}
	inSandbox(t, func() {
		if _, err := os.Stat(filepath.Dir(configFile)); err == nil {
			t.Fatal("this test needs a machine on which uabridge isn't installed")
		}
		older, newer := only(t, os.Getenv("DIST"), p.pattern), only(t, dist, p.pattern)
		r, service := newRig(t), newSystemd(t)

		run(t, append(p.install, older)...)
		service.asked("try-restart uabridge.service")
		checkInstallation(t, service)
		commission(t, r, service)
		service.start()
		r.startCounting()
		reload(t, r, service)

		r.growBacklog()
		if exported := service.run(program + " spool export"); strings.Count(exported, "\n") < 100 {
			t.Errorf("the export lacks the backlog:\n%s", exported)
		}
		service.forget()
		service.hear("WATCHDOG=1") // although the broker is away
		run(t, append(p.install, newer)...)
		service.asked("try-restart uabridge.service")
		service.stop()
		service.start()
		wait.Until(t, "the new version", func() bool { return r.status().Version == version(t) })
		r.awaitDelivery()

		r.growBacklog()
		service.stop()
		remove(t, p, service)
		run(t, append(p.install, newer)...)
		service.start()
		r.finish()
		service.stop()
	})
}

func checkInstallation(t *testing.T, service *systemd) {
	if out := run(t, program, "--version"); !strings.Contains(out, olderVersion) {
		t.Errorf("--version says %q, want %s", out, olderVersion)
	}
	// It exits with 0 after a mere warning.
	if findings := run(t, "systemd-analyze", "verify", unitFile); findings != "" {
		t.Errorf("systemd-analyze verify:\n%s", findings)
	}
	service.run(program + " check --offline -c /etc/uabridge/uabridge.example.yaml")
	registered := run(t, "bash", "-c", "source /usr/share/bash-completion/completions/uabridge; complete -p uabridge")
	if !strings.Contains(registered, "uabridge") {
		t.Errorf("bash has no completion: %q", registered)
	}
	if got := run(t, "stat", "--format=%U %a", dataDir); got != "uabridge 700\n" {
		t.Errorf("%s is %q, want it private to the service", dataDir, got)
	}
}

// commission does what docs/install.md says: root writes the files, and the service's user needs them.
func commission(t *testing.T, r *rig, service *systemd) {
	run(t, program, "init", r.server.Endpoint(), "-c", configFile, "--location", "acme", "--broker", r.uplink.Addr(),
		"--folder", "Counters", "--fingerprint", r.fingerprint())
	service.run(program + " check")
	must(t, os.WriteFile(configFile, r.config(dataDir), 0o644))
}

func reload(t *testing.T, r *rig, service *systemd) {
	must(t, os.WriteFile(configFile, append(r.config(dataDir), "    colour: blue\n"...), 0o644))
	service.run(service.setting("ExecReload"))
	wait.Until(t, "the bad file's refusal", func() bool { return strings.Contains(r.status().Config.Problem, "colour") })
	must(t, os.WriteFile(configFile, r.config(dataDir), 0o644))
	service.run(service.setting("ExecReload"))
	wait.Until(t, "the good file", func() bool { s := r.status(); return s.Collecting && s.Config.Problem == "" })
}

func remove(t *testing.T, p packager, service *systemd) {
	before := userFiles(t)
	run(t, p.remove...)
	service.asked("disable --now uabridge.service")
	for _, path := range []string{program, unitFile} {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s is still there", path)
		}
	}
	if after := userFiles(t); !maps.Equal(before, after) {
		t.Fatalf("the removal changed the user's files:\nbefore %x\nafter  %x", before, after)
	}
}

// userFiles hashes the configuration, the certificates and the spool.
func userFiles(t *testing.T) map[string][sha256.Size]byte {
	files := map[string][sha256.Size]byte{}
	for _, root := range []string{configFile, dataDir + "/certificates", dataDir + "/spool"} {
		must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files[path] = sha256.Sum256([]byte(read(t, path)))
			}
			return err
		}))
	}
	return files
}

// version is that of the packages in dist.
func version(t *testing.T) string {
	return strings.Split(filepath.Base(only(t, dist, "*_amd64.tar.gz")), "_")[1]
}
