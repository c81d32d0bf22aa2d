package e2e

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uabridge/uabridge/internal/promise"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
)

const (
	location  = "acme.cologne"
	plantStep = 50 * time.Millisecond
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A plant is a simulated server whose folder Counters changes in steps, with the checker that is
// told of each.
type plant struct {
	*sim.Server
	t         testing.TB
	name      string
	checker   *promise.Checker
	series    []*promise.Series // one for each checker
	first     time.Time         // of step 0
	variables []*sim.Variable
	value     func(tag, n int) any
}

// startPlant makes step 0. A nil value lets each tag count.
func startPlant(t testing.TB, name string, o sim.Options, tags int, value func(tag, n int) any) *plant {
	t.Helper()
	server, err := sim.Start(o)
	must(t, err)
	t.Cleanup(server.Close)
	if value == nil {
		value = func(_, n int) any { return float64(n) }
	}
	p := &plant{Server: server, t: t, name: name, checker: promise.New(), value: value}
	_, err = server.Add(sim.Node{ID: "Counters", Folder: true})
	must(t, err)
	for i := range tags {
		variable, err := server.Add(sim.Node{ID: fmt.Sprint("c", i), Parent: "Counters", Value: value(i, 0)})
		must(t, err)
		p.variables = append(p.variables, variable)
	}
	p.series = []*promise.Series{p.checker.Series(counterTopics(name, tags), value)}
	p.step()
	return p
}

// addChecker has a further one told of each step, for another destination. It comes before the second step.
func (p *plant) addChecker(checker *promise.Checker) *promise.Checker {
	series := checker.Series(counterTopics(p.name, len(p.variables)), p.value)
	series.Next(p.first)
	p.series = append(p.series, series)
	return checker
}

// noise gives a plant values of that size, which hardly compress.
func noise(size int) func(tag, n int) any {
	return func(tag, n int) any {
		data := make([]byte, size*3/4)
		_, _ = rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, tag, n))).Read(data)
		return base64.StdEncoding.EncodeToString(data)
	}
}

func counterTopics(source string, tags int) []string {
	topics := make([]string, tags)
	for i := range topics {
		topics[i] = fmt.Sprintf("%s%s.%s._raw.c%d", uns.Prefix, location, source, i)
	}
	return topics
}

func (p *plant) step() {
	n, at := p.series[0].Next(time.Now())
	for _, other := range p.series[1:] {
		other.Next(at)
	}
	if n == 0 {
		p.first = at
	}
	values := make([]any, len(p.variables))
	for i := range values {
		values[i] = p.value(i, n)
	}
	if err := p.SetMany(p.variables, values, at); err != nil {
		p.t.Error(err)
	}
}

// run makes steps until stop is called or the test ends. after, if not nil, follows each.
func (p *plant) run(after func()) (stop func()) {
	return background(p.t, func(ctx context.Context) {
		for pause(ctx, plantStep) {
			if p.step(); after != nil {
				after()
			}
		}
	})
}

// awaitAcknowledged waits until the bridge has acknowledged that many further values.
func (p *plant) awaitAcknowledged(values int64) {
	p.t.Helper()
	values += p.Stats().AcknowledgedValues
	wait.Until(p.t, p.name+" gets acknowledgements", func() bool { return p.Stats().AcknowledgedValues >= values })
}

// awaitDelivered waits until ten further values are in the UNS.
func (p *plant) awaitDelivered() {
	p.t.Helper()
	values := p.checker.Counts().Delivered + 10
	wait.Until(p.t, p.name+"'s values arrive", func() bool { return p.checker.Counts().Delivered >= values })
}

// awaitSubscribed waits for the first values. What a plant makes before that was never promised.
func (p *plant) awaitSubscribed() {
	p.t.Helper()
	wait.Until(p.t, p.name+" is subscribed", func() bool { return p.Stats().Values >= int64(len(p.variables)) })
}

// background runs work until stop is called or the test ends. stop waits for it.
func background(t testing.TB, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// follow shows a checker the UNS until the test ends.
func follow(t testing.TB, checker *promise.Checker, o uns.Options) {
	background(t, func(ctx context.Context) {
		if err := checker.Follow(ctx, o); err != nil && t.Failed() {
			t.Logf("the test couldn't read the UNS: %v", err)
		}
	})
}

// pause sleeps, and reports whether ctx still lasts.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// siteConfig is a configuration that lacks only data_dir and http.
func siteConfig(broker, topic string, sources ...string) string {
	return fmt.Sprintf("location: %s\nuns: {brokers: [%q], topic: %s}\nsources:\n%s", location, broker, topic, strings.Join(sources, ""))
}

// siteSource is a source with every change of the folder Counters. keys are its further ones.
func siteSource(name, addr string, keys ...string) string {
	if len(keys) == 0 {
		keys = []string{"security: none"}
	}
	return fmt.Sprintf(`  - name: %s
    endpoint: opc.tcp://%s
    interval: 0s
    %s
    tags:
      - folder: nsu=urn:plant;s=Counters
`, name, addr, strings.Join(keys, "\n    "))
}

// startSite starts a plant and a broker, which the plant's checker reads, and returns the
// configuration that joins them.
func startSite(t testing.TB) (*plant, *broker.Broker, string) {
	t.Helper()
	p := startPlant(t, "line1", sim.Options{}, 3, nil)
	kafka, err := broker.Start(broker.Options{Partitions: 1})
	must(t, err)
	t.Cleanup(kafka.Close)
	follow(t, p.checker, kafka.Options())
	return p, kafka, siteConfig(kafka.Addr(), uns.DefaultTopic, siteSource(p.name, p.Addr()))
}

// fingerprintKey is the key with which a source trusts its server's certificate.
func fingerprintKey(der []byte) string { return fmt.Sprintf("fingerprint: \"%X\"", sha1.Sum(der)) }
