// Package program builds the uabridge binary and runs it, for tests that drive it as a user does.
//
// The binary is built once for a test process, whose TestMain must call [Main]. Every process ends
// with its test, and a failed test prints the end of each one's log. The variable UABRIDGE_BINARY
// names another binary by its absolute path, such as a release.
package program

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uabridge/uabridge/internal/wait"
)

var (
	buildDir     string
	startedIn, _ = os.Getwd() // before any test can change it
	build        = sync.OnceValues(buildBinary)
)

// Main runs a package's tests, and then removes the binary.
func Main(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "uabridge-test"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir) //nolint:errcheck // It is a temporary folder.
	m.Run()
}

// Path returns the binary's path.
func Path(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func buildBinary() (string, error) {
	if path := os.Getenv("UABRIDGE_BINARY"); path != "" {
		return path, nil
	}
	if buildDir == "" {
		return "", errors.New("this package's TestMain must call program.Main")
	}
	list := exec.Command("go", "list", "-m", "-f", "{{.Dir}}")
	list.Dir = startedIn
	out, err := list.Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	path := filepath.Join(buildDir, "uabridge")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./cmd/uabridge")
	cmd.Dir, cmd.Env = strings.TrimSpace(string(out)), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build uabridge: %w\n%s", err, out)
	}
	// go test keeps a result until a folder that the test opened changes. It doesn't see the build.
	return path, filepath.WalkDir(cmd.Dir, func(_ string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	})
}

// Result is how a command ended.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// Run runs a command in a folder, to its end.
func Run(t testing.TB, dir string, args ...string) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := command(t, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	limit := time.AfterFunc(wait.Patience, func() { _ = cmd.Process.Kill() })
	_ = cmd.Wait() // The status is the result.
	if !limit.Stop() {
		t.Fatalf("uabridge %s still ran after %s:\n%s%s", args, wait.Patience, &stdout, &stderr)
	}
	return Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Path(t), args...)
	dieWithParent(cmd)
	return cmd
}
