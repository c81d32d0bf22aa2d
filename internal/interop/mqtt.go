//go:build interop

package interop

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// An MQTTBroker is Mosquitto or HiveMQ, on loopback, with its data on disk.
type MQTTBroker struct {
	t       testing.TB
	name    string
	port    int
	command func() *exec.Cmd
	ready   string
	process *process
}

// mosquittoConfig runs it as the test's own user, who owns the folder. Its queue for a subscriber is
// long, as the manual advises. With 0 for no limit, 2.0.11 hangs up after each refusal.
const mosquittoConfig = `listener %d 127.0.0.1
user root
allow_anonymous true
persistence true
persistence_location %s/
max_queued_messages 10000000
set_tcp_nodelay true
`

// StartMosquitto starts an empty broker. Each of lines is a further one of its configuration, and
// replaces ours with the same key.
func StartMosquitto(t testing.TB, lines ...string) *MQTTBroker {
	t.Helper()
	dir := t.TempDir()
	b := &MQTTBroker{t: t, name: "Mosquitto", port: freePorts(t, 1)[0], ready: " running"}
	file := filepath.Join(dir, "mosquitto.conf")
	check(t, os.WriteFile(file, []byte(fmt.Sprintf(mosquittoConfig, b.port, dir)+strings.Join(lines, "\n")+"\n"), 0o600))
	program, _ := exec.LookPath("mosquitto")
	b.command = func() *exec.Cmd { return command(cmp.Or(program, "/usr/sbin/mosquitto"), "-c", file) }
	b.Start()
	return b
}

const hiveMQConfig = `<?xml version="1.0"?>
<hivemq>
  <listeners><tcp-listener><port>%d</port><bind-address>127.0.0.1</bind-address></tcp-listener></listeners>
  <mqtt><queued-messages><max-queue-size>10000000</max-queue-size></queued-messages></mqtt>
  <anonymous-usage-statistics><enabled>false</enabled></anonymous-usage-statistics>
</hivemq>
`

// StartHiveMQ starts an empty HiveMQ Community Edition that admits everybody and reports to nobody.
func StartHiveMQ(t testing.TB) *MQTTBroker {
	t.Helper()
	dir := t.TempDir()
	b := &MQTTBroker{t: t, name: "HiveMQ", port: freePorts(t, 1)[0], ready: "HiveMQ is listening"}
	check(t, os.WriteFile(filepath.Join(dir, "config.xml"), fmt.Appendf(nil, hiveMQConfig, b.port), 0o600))
	b.command = func() *exec.Cmd { return javaMain(t, "hivemq", dir, "Broker", dir) }
	b.Start()
	return b
}

// javaMain runs one of our classes beside the jars of a tool, in a JVM that is tuned to start quickly.
func javaMain(t testing.TB, tool, dir, class string, args ...string) *exec.Cmd {
	cmd := command("java", append([]string{
		"-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Djava.io.tmpdir=" + dir,
		"-cp", installed(t, tool+"/classes") + ":" + filepath.Join(installed(t, tool+"/libs"), "*"), class,
	}, args...)...)
	cmd.Dir = dir
	return cmd
}

// Addr returns the broker's host and port, which stay the same over restarts.
func (b *MQTTBroker) Addr() string { return fmt.Sprint("127.0.0.1:", b.port) }

// Start starts the broker again on the same data, after Stop or Kill.
func (b *MQTTBroker) Start() {
	b.t.Helper()
	b.process = start(b.t, b.name, b.command(), nil)
	b.process.await(b.ready)
}

// Stop shuts the broker down in good order.
func (b *MQTTBroker) Stop() { b.process.end(syscall.SIGTERM) }

// Reload makes Mosquitto read its access list again.
func (b *MQTTBroker) Reload() {
	b.t.Helper()
	check(b.t, b.process.cmd.Process.Signal(syscall.SIGHUP))
	b.process.await("Reloading config")
}

// Kill ends the broker as kill -9 does.
func (b *MQTTBroker) Kill() { b.process.end(syscall.SIGKILL) }

// A Publication is a message as mosquitto_sub reads it.
type Publication struct {
	Topic, Payload string
}

// Subscribe runs mosquitto_sub at QoS 1, with a session that outlasts its connection, until the test
// ends. It returns once that has subscribed. visit gets the messages in order.
func (b *MQTTBroker) Subscribe(filter string, visit func(Publication)) Subscriber {
	b.t.Helper()
	cmd := command("stdbuf", "-oL", "mosquitto_sub", "-h", "127.0.0.1", "-p", strconv.Itoa(b.port), "-V", "5",
		"-q", "1", "-c", "-i", "subscriber", "-t", filter, "-F", "%j", "-d", "--nodelay", "-D", "connect", "receive-maximum", "1000")
	p := start(b.t, "mosquitto_sub", cmd, func(line string) bool {
		var m Publication
		if json.Unmarshal([]byte(line), &m) != nil {
			return strings.HasPrefix(line, "Client subscriber")
		}
		visit(m)
		return true
	})
	p.await("Subscribed")
	return Subscriber{p}
}

// A Subscriber is a running mosquitto_sub.
type Subscriber struct{ process *process }

// Leave ends it. The broker goes on queueing for it.
func (s Subscriber) Leave() { s.process.end(syscall.SIGKILL) }
