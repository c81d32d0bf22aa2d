package deliver_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/deliver"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/kafka"
)

const (
	oneSource = "sources: [{name: line1, endpoint: 'opc.tcp://127.0.0.1:1', security: none, tags: [{node: i=1}]}]"
	epochMS   = int64(1_700_000_000_000)
)

// A rig delivers a spool to the embedded broker, and plays ingest itself.
type rig struct {
	t       *testing.T
	broker  *broker.Broker
	address string // by which the broker is reached
	disk    *spooltest.Disk
	options spool.Options
	spool   *spool.Spool
	top     string // the file's keys, apart from location and uns
	maxRate int64
	ticks   int64

	*deliver.Deliverer
	stop func()
}

func newRig(t *testing.T, o broker.Options) *rig {
	t.Parallel()
	r := &rig{t: t, disk: spooltest.NewDisk(), top: "heartbeat: 100ms\n" + oneSource, options: spool.Options{Dir: "spool", Keep: deliver.Keep}}
	o.Partitions = 1
	var err error
	r.broker, err = broker.Start(o)
	must(t, err)
	t.Cleanup(r.broker.Close)
	r.address = r.broker.Addr()
	return r
}

func (r *rig) open() {
	r.options.Disk = r.disk
	sp, err := spool.Open(r.options)
	must(r.t, err)
	r.t.Cleanup(func() { _ = sp.Close() })
	r.spool = sp
}

func (r *rig) start() {
	if r.spool == nil {
		r.open()
	}
	cfg, err := config.Parse(filepath.Join(r.t.TempDir(), "uabridge.yaml"), fmt.Appendf(nil, "location: acme\nuns: {brokers: [%q]}\n%s\n", r.address, r.top))
	must(r.t, err)
	d := deliver.New(r.spool, r.spool.Reader(spool.MainReader), zerolog.Nop())
	describe := func() status.Status {
		st := status.Status{Version: "1.2.3", Collecting: true, Sources: []status.Source{{Name: "line1", Connected: true, IntervalMS: 100}}}
		st.UNS, _ = d.Status()
		st.Delivering = st.UNS.Connected
		return st
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() {
		ended <- d.Run(ctx, deliver.Options{Config: cfg, Destination: kafka.New(cfg.UNS.Options(), r.maxRate), Status: describe})
	}()
	r.Deliverer, r.stop = d, sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			r.t.Error(err)
		}
	})
	r.t.Cleanup(r.stop)
}

func (r *rig) topic(contract, name string, kind spool.Kind) spool.TopicID {
	return r.spool.Register(spool.Topic{Location: "acme.line1", Source: "line1", Contract: contract, Name: name, Kind: kind})
}

func (r *rig) append(c spool.Commit) {
	r.t.Helper()
	_, err := r.spool.Append(r.t.Context(), c)
	must(r.t, err)
}

// tick stores a noisy number for each of so many tags, a millisecond after the last, and is complete up to it.
func (r *rig) tick(tags int) {
	r.t.Helper()
	r.ticks++
	c := spool.Commit{Cursor: spool.Cursor{Name: "line1", Complete: spool.Span{From: epochMS + 1, Until: epochMS + r.ticks}}}
	for n := range tags {
		data := strconv.AppendFloat(nil, rand.Float64(), 'g', -1, 64)
		c.Entries = append(c.Entries, spool.Entry{Topic: r.topic("_raw", fmt.Sprint("t", n), spool.KindValue), Time: epochMS + r.ticks, Data: data})
	}
	r.append(c)
}

func (r *rig) awaitDrained() {
	r.t.Helper()
	wait.Until(r.t, "an empty spool", func() bool { s := r.spool.Stats(); return s.Backlog+s.UrgentBacklog == 0 })
}

// log returns what the broker has now.
func (r *rig) log() (messages []uns.Message) {
	r.t.Helper()
	end := r.broker.End(0)
	ctx, cancel := context.WithTimeout(r.t.Context(), wait.Patience)
	defer cancel()
	if end > 0 {
		_ = uns.Read(ctx, r.broker.Options(), time.Time{}, time.Time{}, func(m uns.Message) error {
			if messages = append(messages, m); m.Offset >= end-1 {
				cancel()
			}
			return nil
		})
	}
	if int64(len(messages)) < end {
		r.t.Fatalf("read %d of %d messages", len(messages), end)
	}
	return messages
}

// on returns the messages whose topic contains part.
func on(messages []uns.Message, part string) []uns.Message {
	return slices.DeleteFunc(slices.Clone(messages), func(m uns.Message) bool { return !strings.Contains(m.Topic, part) })
}

func withoutCopies(messages []uns.Message) []uns.Message {
	return slices.DeleteFunc(slices.Clone(messages), func(m uns.Message) bool { return m.Header(uns.HeaderCopy) != nil })
}

func distinct(messages []uns.Message) int {
	seen := map[string]bool{}
	for _, m := range messages {
		seen[m.Topic+string(m.Payload)] = true
	}
	return len(seen)
}

func decode[T any](t *testing.T, m uns.Message) (payload T) {
	t.Helper()
	must(t, json.Unmarshal(m.Payload, &payload))
	return payload
}

// awaitBeat returns the first heartbeat from now on that is wanted.
func (r *rig) awaitBeat(what string, wanted func(uns.Heartbeat) bool) (beat uns.Heartbeat) {
	r.t.Helper()
	from := r.broker.End(0)
	wait.Until(r.t, what, func() bool {
		return slices.ContainsFunc(on(r.log(), "._heartbeat."), func(m uns.Message) bool {
			beat = decode[uns.Heartbeat](r.t, m)
			return m.Offset >= from && wanted(beat)
		})
	})
	return beat
}

func (r *rig) awaitComplete() {
	r.t.Helper()
	r.awaitBeat("a heartbeat that covers all", func(b uns.Heartbeat) bool {
		return b.CompleteUntilMS != nil && *b.CompleteUntilMS == epochMS+r.ticks
	})
}

// checkClaims holds each heartbeat to what the broker had before it.
func (r *rig) checkClaims(tags int) {
	r.t.Helper()
	var gaps []uns.Gap
	have := map[int64]map[string]bool{}
	for _, m := range r.log() {
		switch _, contract, name, _ := uns.SplitTopic(m.Topic); contract {
		case "_raw":
			ms := decode[uns.Heartbeat](r.t, m).TimestampMS
			if have[ms] == nil {
				have[ms] = map[string]bool{}
			}
			have[ms][name] = true
		case "_gap":
			gaps = append(gaps, decode[uns.Gap](r.t, m))
		case "_heartbeat":
			beat := decode[uns.Heartbeat](r.t, m)
			if beat.CompleteFromMS == nil {
				continue
			}
			for ms := *beat.CompleteFromMS; ms <= *beat.CompleteUntilMS; ms++ {
				if len(have[ms]) < tags && !slices.ContainsFunc(gaps, func(g uns.Gap) bool { return g.FromMS <= ms && ms <= g.UntilMS }) {
					r.t.Fatalf("%s follows only %d values of %d, and the gaps %+v", m.Payload, len(have[ms]), ms, gaps)
				}
			}
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
