//go:build interop && linux

package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
)

// namespace is all that a consumer has read, by topic after the location acme.cologne.
type namespace struct {
	mu       sync.Mutex
	messages map[string][]uns.Message
}

func (u *namespace) add(m uns.Message) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	topic := strings.TrimPrefix(m.Topic, "umh.v1.acme.cologne.")
	u.messages[topic] = append(u.messages[topic], m)
	return nil
}

// await returns a topic's different values, once value is among them, and its first message.
func (u *namespace) await(t *testing.T, topic, value string) (values []string, first uns.Message) {
	t.Helper()
	wait.Until(t, topic+" = "+value, func() bool {
		u.mu.Lock()
		defer u.mu.Unlock()
		values = nil
		for _, m := range u.messages[topic] {
			var payload struct{ Value json.RawMessage }
			_ = json.Unmarshal(m.Payload, &payload) // what isn't JSON never equals value
			values, first = append(values, string(payload.Value)), u.messages[topic][0]
		}
		return slices.Contains(values, value)
	})
	return slices.Compact(values), first
}

// This is the worked example of the manual, from which it takes the list and what must arrive.
func TestTwinPressesReachTheUNSFromOneListOverOneSession(t *testing.T) {
	page, err := os.ReadFile("../../docs/machines.md")
	n := &newcomer{T: t, path: filepath.Join(t.TempDir(), "uabridge.yaml")}
	n.must(err)
	block := func(language string) string {
		return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(string(page))[1]
	}
	server := interop.StartServer(t, interop.NodeOPCUA, interop.ServerOptions{Presses: true, SecureOnly: true, Username: "bridge", Password: "s3cret"})
	umh, err := broker.Start(broker.Options{})
	n.must(err)
	defer umh.Close()

	d := n.sitDown(server.Addr, "--listen", "0")
	d.answer("[line1]", "plc1")
	d.answer("same fingerprint", "y")
	d.logIn("bridge", "s3cret")
	d.answer("Which to forward", "Hall")
	d.answer("Make them machines", "y")
	d.answer("[press1]", "line1.press")
	d.answer("[press2]", "line2.press")
	d.answer("location", "acme.cologne")
	d.answer("broker", umh.Addr())
	d.await("uabridge tail")
	d.ends(0)
	n.says(regexp.MustCompile(`(?m)^ *#.*\n`).ReplaceAllString(n.text(), ""), block("yaml"))
	list, err := os.ReadFile(filepath.Join(filepath.Dir(n.path), "press.csv"))
	n.must(err)
	n.says(string(list), "Hydraulik/Öl Druck,Hydraulik.Oel_Druck,", ",text,", "Operating mode")
	n.file("press.csv", block("csv"))
	n.says(n.run(0, "check"), "sign_and_encrypt", "2 of 2 machines", "12 tags subscribed and Good")

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer func() { stop(); running.Wait() }()
	running.Go(func() { execute(ctx, []string{"run", "-c", n.path}, nil, io.Discard, t.Output()) })
	u := &namespace{messages: map[string][]uns.Message{}}
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) { // Read fails until the bridge has made the topic
			_ = uns.Read(ctx, umh.Options(), time.Time{}, time.Time{}, u.add)
		}
	})

	rows := regexp.MustCompile("(?m)^\\| `([\\w.]+)` \\|[^|`]*\\| `(.+)` \\|$").FindAllStringSubmatch(string(page), -1)
	if len(rows) != 8 {
		t.Fatalf("the manual's table has %d rows", len(rows))
	}
	for _, row := range rows {
		u.await(t, "line1.press._raw."+row[1], row[2])
	}
	u.await(t, "line2.press._raw.Modus", `"Manual"`)
	u.await(t, "line2.press._raw.state.fault", "true")
	u.await(t, "line2.press._status.connected", "true")
	_, oil := u.await(t, "line2.press._raw.Hydraulik.Oel_Druck", "62.5")
	n.says(string(oil.Header("engineering_unit"))+" at "+string(oil.Header("location_path")), "bar at acme.cologne.line2.press")
	const sessionCount = "i=2277"
	n.says(n.run(0, "browse", "plc1", sessionCount, "--json"), `"value": 2,`) // the bridge's, and that of browse

	server.Kill()
	server.Start()
	for press, want := range map[string][]string{"line1": {"101", "102"}, "line2": {"201", "202"}} {
		if got, _ := u.await(t, press+".press._raw.Stueckzaehler", want[1]); !slices.Equal(got, want) {
			t.Errorf("across a download that swapped the presses' ids, %s counted %s", press, got)
		}
		u.await(t, press+".press._gap.subscription_lost", "")
	}
}
