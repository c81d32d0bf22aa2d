//go:build interop

package interop

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/uabridge/uabridge/internal/cable"
)

// A Stack is an implementation of OPC UA.
type Stack string

// The stacks that StartServer can start.
const (
	// NodeOPCUA grants item queues of up to 5,000.
	NodeOPCUA Stack = "node-opcua"
	// Asyncua grants item queues of up to 10,000.
	Asyncua Stack = "asyncua"
	// Open62541 grants item queues of up to 100, so a long outage needs a low Rate. It lacks the deprecated
	// policies and the options Types and TokenLifetime, and without a licence o6 ends after ten minutes.
	Open62541 Stack = "open62541"
	// Milo grants item queues of up to 65,535. It has only the folder Driven, and no security.
	Milo Stack = "milo"
)

// Stacks lists the stacks that have the whole plant, which are all but Milo.
var Stacks = []Stack{NodeOPCUA, Asyncua, Open62541}

// Namespace is the URI of the plant's nodes.
const Namespace = "urn:plant"

// Node returns the node id of a folder or tag of the plant, such as "Counters" or "Station.Ask".
func Node(name string) string { return "nsu=" + Namespace + ";s=" + name }

// ServerOptions describes a server. The zero value gives an open one with ten counters at 10 Hz.
type ServerOptions struct {
	Counters int     // default 10
	Rate     float64 // counts a second, up to 1,000; default 10
	Paused   bool    // the counters stay at 0 until Resume
	Types    bool    // adds the folder Types
	Presses  bool    // adds the folder Hall, on node-opcua
	Twins    bool    // adds the folders P1 and P2, on node-opcua
	Driven   int     // adds the folder Driven, with that many variables
	History  bool    // the folder Driven has one, until the server ends; not on Milo

	Secure        bool          // offers every policy and mode that the stack has, besides None
	SecureOnly    bool          // the same, without None
	TrustNoClient bool          // refuses each client certificate that wasn't given to Trust
	TokenLifetime time.Duration // the longest lifetime that a channel's token is granted

	// Calls is a loopback address that the server keeps calling by reverse connect; not on asyncua or Milo.
	// Then open62541 can't be dialled.
	Calls string

	// With a user of either kind, anonymous sessions are refused.
	Username, Password string
	UserCertificate    bool // accepts the certificate Server.User
}

// A Server is a running OPC UA server with the plant that the package's comment describes.
type Server struct {
	Endpoint    string   // opc.tcp://127.0.0.1:PORT
	Addr        string   // its host and port
	Certificate Identity // the server's own
	Fingerprint string   // of that certificate: SHA-1, in hex
	User        Identity // with the option UserCertificate

	t        testing.TB
	stack    Stack
	settings settings
	process  atomic.Pointer[process]
	observer atomic.Pointer[Observer]
}

// settings is a server script's one argument, as JSON.
type settings struct {
	ServerOptions
	TokenLifetimeMS int64
	Port            int
	Dir             string // the script's own
	Own, User       Identity
	Trusted         [][]byte // client certificates
}

// StartServer starts a server and waits until it listens.
func StartServer(t testing.TB, stack Stack, options ServerOptions) *Server {
	t.Helper()
	if stack == Open62541 && (options.Types || options.TokenLifetime != 0) {
		t.Fatal("open62541 lacks the options Types and TokenLifetime; it grants a short lifetime to a client that asks for one")
	}
	options.Counters, options.Rate = cmp.Or(options.Counters, 10), cmp.Or(options.Rate, 10)
	options.Secure = options.Secure || options.SecureOnly
	s := &Server{t: t, stack: stack, Certificate: NewIdentity(t, string(stack))}
	s.Fingerprint = fmt.Sprintf("%X", sha1.Sum(s.Certificate.DER))
	if options.UserCertificate {
		s.User = NewIdentity(t, "user")
	}
	s.settings = settings{
		ServerOptions:   options,
		TokenLifetimeMS: cmp.Or(options.TokenLifetime, time.Hour).Milliseconds(),
		Dir:             t.TempDir(),
		Own:             s.Certificate,
		User:            s.User,
		Trusted:         [][]byte{},
	}
	s.SetClock(0)
	s.StartElsewhere()
	if stack == Open62541 && options.Calls != "" { // its calls can't leave its network namespace by themselves
		go cable.KeepCalling(t.Context(), s.Addr, options.Calls, nil)
	}
	return s
}

// StartElsewhere is Start on a new port: while a server is down, another program can take its old one.
func (s *Server) StartElsewhere() {
	s.t.Helper()
	s.settings.Port = freePorts(s.t, 1)[0]
	s.Addr = fmt.Sprint("127.0.0.1:", s.settings.Port)
	s.Endpoint = "opc.tcp://" + s.Addr
	s.Start()
}

// Start starts the server again after Stop or Kill, with the same endpoint and certificate. Its
// sessions are gone, and its counters start at 0.
func (s *Server) Start() {
	s.t.Helper()
	cmd := s.command()
	if s.stack == Open62541 { // o6 can't be told to listen on loopback alone.
		listener := s.isolate(cmd)
		defer listener.Close()
	}
	p := start(s.t, string(s.stack), cmd, s.observe)
	p.await("plant: listening")
	s.process.Store(p)
}

// Stop shuts the server down in good order.
func (s *Server) Stop() { s.process.Load().end(syscall.SIGTERM) }

// Kill ends the server as kill -9 does.
func (s *Server) Kill() { s.process.Load().end(syscall.SIGKILL) }

// Trust restarts a server that has the option TrustNoClient, trusting one more certificate.
func (s *Server) Trust(der []byte) {
	s.t.Helper()
	s.settings.Trusted = append(s.settings.Trusted, der)
	s.Kill()
	s.Start()
}

// Pause stops the counters and the events, and returns the count that every counter now shows.
func (s *Server) Pause() int {
	s.t.Helper()
	return s.order("pause")
}

// Resume lets the counters and the events go on.
func (s *Server) Resume() {
	s.t.Helper()
	s.order("resume")
}

// Count returns the present count.
func (s *Server) Count() int {
	s.t.Helper()
	return s.order("count")
}

// order gives the script a line of input. It answers each with the count.
func (s *Server) order(line string) int {
	s.t.Helper()
	_, err := fmt.Fprintln(s.process.Load().stdin, line)
	check(s.t, err)
	count, err := strconv.Atoi(s.process.Load().await("plant: count"))
	check(s.t, err)
	return count
}

// command returns the command that runs the stack's script.
func (s *Server) command() *exec.Cmd {
	argument, err := json.Marshal(s.settings)
	check(s.t, err)
	var cmd *exec.Cmd
	env := os.Environ()
	switch s.stack {
	case Milo:
		// The flags make it start with little CPU and memory.
		cmd = command("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx192m",
			"-cp", installed(s.t, "milo/classes")+":"+installed(s.t, "milo/libs")+"/*",
			"MiloServer", strconv.Itoa(s.settings.Port), strconv.Itoa(s.settings.Driven))
	case NodeOPCUA:
		args := []string{"servers/node_server.js", string(argument)}
		if bytes.HasPrefix(output(s.t, command("node", "--version")), []byte("v20.")) {
			// Node 20 otherwise refuses the RSA padding of Basic128Rsa15. Later ones don't know the flag.
			args = append([]string{"--security-revert=CVE-2023-46809"}, args...)
		}
		cmd = command("node", args...)
		env = append(env, "NODE_PATH="+installed(s.t, "node/node_modules"))
	default:
		// As a module, since a script's folder would put types.py in place of Python's own.
		module := "servers." + string(s.stack) + "_server"
		cmd = command(installed(s.t, "python/bin/python"), "-u", "-m", module, string(argument))
	}
	if s.settings.Driven > 0 {
		env = append(env, "LD_PRELOAD="+installed(s.t, "clock/clock.so"), "PLANT_CLOCK="+s.clockFile())
	}
	cmd.Dir, cmd.Env = filepath.Join(root, "internal", "interop"), env
	return cmd
}

// isolate gives cmd a network namespace of its own, and a listener in ours as its descriptor 3.
// The caller closes that file once cmd has started.
func (s *Server) isolate(cmd *exec.Cmd) *os.File {
	listener, err := net.Listen("tcp", s.Addr)
	check(s.t, err)
	defer listener.Close()
	file, err := listener.(*net.TCPListener).File()
	check(s.t, err)
	cmd.ExtraFiles = []*os.File{file}
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET
	cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
	cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	return file
}
