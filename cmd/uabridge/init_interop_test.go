//go:build interop && linux

package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/kafka"
)

func TestANewUserBringsAFolderIntoKafkaWithoutAnEditor(t *testing.T) {
	server := interop.StartServer(t, interop.NodeOPCUA, interop.ServerOptions{
		SecureOnly: true, TrustNoClient: true, Username: "bridge", Password: "s3cret",
	})
	umh := interop.StartKafka(t)
	n := &newcomer{T: t, path: filepath.Join(t.TempDir(), "uabridge.yaml")}

	d := n.sitDown(server.Addr, "--listen", "0")
	d.answer("[line1]", "")
	d.answer("same fingerprint", "y")
	n.says(strings.ReplaceAll(d.screen, ":", ""), server.Fingerprint)
	d.logIn("bridge", "s3cret")
	d.await("doesn't seem to trust our certificate")
	ours, err := os.ReadFile(filepath.Join(filepath.Dir(n.path), "uabridge.der"))
	n.must(err)
	server.Trust(ours)
	d.answer("Press Enter", "")
	d.answer("Which to forward", "Counters")
	d.answer("location", "acme.cologne")
	d.answer("broker", umh.Addr())
	d.await("uabridge tail")
	d.ends(0)

	n.says(n.run(0, "check"), "sign_and_encrypt", "10 tags subscribed", "line1: no loss if the bridge is away for up to", "the spool holds about")

	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan int)
	go func() { ended <- execute(ctx, []string{"run", "-c", n.path}, nil, io.Discard, t.Output()) }()
	defer func() {
		if stop(); <-ended != 0 {
			t.Error("run failed")
		}
	}()
	for deadline := time.Now().Add(2 * time.Minute); countersIn(t, umh) < 10; time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("not all counters reached Kafka")
		}
	}
	n.says(n.run(0, "check"), "line1: no loss if", "the topic has 1 partition")
}

func TestInitReachesAServerWithoutOpenDiscovery(t *testing.T) {
	server := interop.StartServer(t, interop.Open62541, interop.ServerOptions{SecureOnly: true})
	n := newNewcomer(t, sim.Options{})
	n.says(n.script(1, server.Addr), "--server-certificate FILE")
	n.script(0, server.Addr, "--folder", "Counters", "--server-certificate", n.file("plc.der", string(server.Certificate.DER)))
	n.says(n.run(0, "check"), "sign_and_encrypt", "10 tags subscribed")
}

// countersIn counts the topics of the folder that have several values, as kcat sees them.
func countersIn(t *testing.T, umh *interop.Kafka) (count int) {
	if report, _ := kafka.Inspect(t.Context(), uns.Options{Brokers: []string{umh.Addr()}}); !report.TopicExists {
		return 0
	}
	values := map[string]int{}
	for _, record := range umh.Read(uns.DefaultTopic) {
		if values[record.Key]++; values[record.Key] == 3 && strings.HasPrefix(record.Key, "umh.v1.acme.cologne.line1._raw.Counters.c") {
			count++
		}
	}
	return count
}
