//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

// StartLegacy starts asyncua with the habits of older PLCs, which servers/legacy.py lists, and returns
// its endpoint. Node gives the ids of its folders.
func StartLegacy(t testing.TB) string {
	t.Helper()
	endpoint, _ := startModel(t, Asyncua, command(installed(t, "python/bin/python"), "-u", "-m", "servers.legacy"))
	return endpoint
}

// A ModelVariable is a variable as node-opcua's own browse finds it.
type ModelVariable struct {
	Node    string // with its namespace by URI
	Name    string
	Parents []string // the variables that hold it as a component
}

// StartCompanions starts node-opcua with a machine tool and an RFID reader, made from the Machinery,
// MachineTool and AutoID specifications with all their optional parts. It returns the endpoint, and
// the variables below Node("Plant").
func StartCompanions(t testing.TB) (endpoint string, variables []ModelVariable) {
	t.Helper()
	identity := NewIdentity(t, "companions")
	cmd := command("node", "servers/companions.js", t.TempDir(), identity.CertFile, identity.KeyFile, identity.URI)
	cmd.Env = append(os.Environ(), "NODE_PATH="+installed(t, "node/node_modules"))
	endpoint, report := startModel(t, NodeOPCUA, cmd)
	check(t, json.Unmarshal([]byte(report), &variables))
	return endpoint, variables
}

// startModel gives a script its port as the last argument, and returns what it says once it listens.
func startModel(t testing.TB, stack Stack, cmd *exec.Cmd) (endpoint, report string) {
	t.Helper()
	port := freePorts(t, 1)[0]
	cmd.Args, cmd.Dir = append(cmd.Args, strconv.Itoa(port)), filepath.Join(root, "internal", "interop")
	return fmt.Sprint("opc.tcp://127.0.0.1:", port), start(t, string(stack), cmd, nil).await("model: listening")
}
