//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// kafkaProperties describes a single node. Its short broker session lets it register again soon
// after a kill.
const kafkaProperties = `process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://127.0.0.1:%[1]d,CONTROLLER://127.0.0.1:%[2]d
advertised.listeners=PLAINTEXT://127.0.0.1:%[1]d
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:%[2]d
log.dirs=%[3]s
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=5000
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.cleaner.dedupe.buffer.size=8388608
`

// Kafka is an Apache Kafka broker in KRaft mode.
type Kafka struct {
	t          testing.TB
	addr       string
	properties string // the file
	process    *process
}

// StartKafka starts an empty broker. Each of properties is a further line of its configuration,
// such as "message.max.bytes=2000".
func StartKafka(t testing.TB, properties ...string) *Kafka {
	t.Helper()
	dir, ports := t.TempDir(), freePorts(t, 2)
	k := &Kafka{t: t, addr: fmt.Sprint("127.0.0.1:", ports[0]), properties: filepath.Join(dir, "server.properties")}
	text := fmt.Sprintf(kafkaProperties, ports[0], ports[1], filepath.Join(dir, "data"))
	check(t, os.WriteFile(k.properties, []byte(text+strings.Join(properties, "\n")), 0o600))
	output(t, k.java("kafka.tools.StorageTool", "format", "--cluster-id", "dWFicmlkZ2UtaW50ZXJvcA", "--config", k.properties))
	k.Start()
	return k
}

// Addr returns the broker's host and port, which stay the same over restarts.
func (k *Kafka) Addr() string { return k.addr }

// Start starts the broker again on the same data, after Stop or Kill.
func (k *Kafka) Start() {
	k.t.Helper()
	k.process = start(k.t, "Kafka", k.java("kafka.Kafka", k.properties), nil)
	k.process.await("Kafka Server started")
}

// Stop shuts the broker down in good order.
func (k *Kafka) Stop() { k.process.end(syscall.SIGTERM) }

// Kill ends the broker as kill -9 does.
func (k *Kafka) Kill() { k.process.end(syscall.SIGKILL) }

// CreateTopic creates a topic with configs such as "cleanup.policy=compact".
func (k *Kafka) CreateTopic(topic string, partitions int, configs ...string) {
	k.t.Helper()
	args := []string{"--create", "--topic", topic, "--partitions", strconv.Itoa(partitions)}
	for _, config := range configs {
		args = append(args, "--config", config)
	}
	k.Tool("TopicCommand", args...)
}

// Tool runs a class of org.apache.kafka.tools against the broker, and returns what it printed.
func (k *Kafka) Tool(class string, args ...string) string {
	k.t.Helper()
	args = append([]string{"--bootstrap-server", k.addr}, args...)
	return string(output(k.t, k.java("org.apache.kafka.tools."+class, args...)))
}

// Configs does what kafka-configs.sh does with those arguments.
func (k *Kafka) Configs(args ...string) {
	k.t.Helper()
	output(k.t, k.java("kafka.admin.ConfigCommand", args...))
}

// A Record is a Kafka record as kcat reads it.
type Record struct {
	Key, Payload string
	Headers      map[string]string
	Partition    int32
	Offset       int64
	Time         time.Time
}

// Read returns all that a topic holds now, each partition in order. The topic must exist.
func (k *Kafka) Read(topic string) []Record {
	k.t.Helper()
	lines := output(k.t, k.kcat(topic, "-C", "-e", "-J", "-X", "fetch.wait.max.ms=10"))
	var records []Record
	for line := range bytes.Lines(lines) {
		var printed struct {
			Record
			Headers []string // names and values in turn
			TS      int64
		}
		check(k.t, json.Unmarshal(line, &printed))
		record := printed.Record
		record.Time, record.Headers = time.UnixMilli(printed.TS), map[string]string{}
		for i := 0; i+1 < len(printed.Headers); i += 2 {
			record.Headers[printed.Headers[i]] = printed.Headers[i+1]
		}
		records = append(records, record)
	}
	return records
}

// Write produces one record with kcat. Its payload is one line; a header is "name=value".
func (k *Kafka) Write(topic, key, payload string, headers ...string) {
	k.t.Helper()
	args := []string{"-P", "-k", key}
	for _, header := range headers {
		args = append(args, "-H", header)
	}
	cmd := k.kcat(topic, args...)
	cmd.Stdin = strings.NewReader(payload + "\n")
	output(k.t, cmd)
}

func (k *Kafka) kcat(topic string, args ...string) *exec.Cmd {
	return command("kcat", append([]string{"-q", "-b", k.addr, "-t", topic, "-m", "60"}, args...)...)
}

// java runs one of Kafka's classes in a JVM that is tuned to start quickly.
func (k *Kafka) java(class string, args ...string) *exec.Cmd {
	return command("java", append([]string{
		"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-Djava.io.tmpdir=" + filepath.Dir(k.properties),
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
		"-cp", filepath.Join(installed(k.t, "kafka/libs"), "*"), class,
	}, args...)...)
}
