//go:build interop

package e2e

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/internal/promise"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
)

func TestKillsLoseNothingOfASecuredServerThatCalls(t *testing.T) {
	t.Parallel()
	program.Path(t)
	var running sync.WaitGroup
	for _, stack := range []interop.Stack{interop.NodeOPCUA, interop.Open62541} {
		running.Go(func() { t.Run(string(stack), func(t *testing.T) { testCalls(t, stack) }) })
	}
	running.Wait()
}

func testCalls(t *testing.T, stack interop.Stack) {
	hub, err := broker.Start(broker.Options{Partitions: 1})
	must(t, err)
	t.Cleanup(hub.Close)
	listen := callAddress(t)
	o := interop.ServerOptions{Counters: 20, Rate: 2, Paused: true, SecureOnly: true, Username: "operator", Password: "s3cret", Calls: listen}
	l := &stackLine{t: t, name: string(stack), tags: o.Counters, server: interop.StartServer(t, stack, o), checker: promise.New()}
	l.counters = l.checker.Counters(counterTopics("line1", l.tags), 0)
	follow(t, l.checker, hub.Options())
	source := callingSource("line1", listen, l.server.Certificate.URI, "username: "+o.Username, "password: "+o.Password)
	l.bridge = program.New(t, siteConfig(hub.Addr(), uns.DefaultTopic, source))
	if stack == interop.NodeOPCUA {
		succeed(t, l.bridge, "trust", "accept", "line1", "--fingerprint", l.server.Fingerprint)
	} else { // it shows its certificate to no stranger
		must(t, os.WriteFile(filepath.Join(l.bridge.Dir, "server.der"), l.server.Certificate.DER, 0o600))
		succeed(t, l.bridge, "trust", "accept", "line1", "--file", "server.der")
	}
	l.bridge.Start()
	l.awaitValues(l.tags)
	l.server.Resume()
	l.killRepeatedly(*stackKills)
	l.awaitCollecting()
	l.counters.Reached(l.server.Pause())
	must(t, l.checker.Await(wait.Patience))
	s := l.bridge.Await("a guarantee", func(s status.Status) bool { return s.Sources[0].Guarantee != nil }).Sources[0]
	if s.Resumed != "reactivated" || s.Security == "none" {
		t.Errorf("the connection is %s, with %s", s.Resumed, s.Security)
	}
	t.Logf("%s: %+v", s.Security, l.checker.Counts())
}
