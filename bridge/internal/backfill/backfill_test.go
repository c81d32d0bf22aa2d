package backfill_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/internal/backfill"
	"github.com/uabridge/uabridge/bridge/internal/ingest"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/spool/spooltest"
)

const zero = 1_700_000_000_000

// A rig plays the subscription. Each tag's history has the value n at each second n from zero on.
type rig struct {
	*testing.T
	plant  *sim.Server
	spool  *spool.Spool
	ingest *ingest.Ingest
	items  []opcua.Item
	ctx    context.Context
	tasks  sync.WaitGroup

	mu   sync.Mutex
	late []string // as TAG:VALUE, in the order of the first reader
}

func everySecond(from time.Time) iter.Seq2[time.Time, any] {
	return func(yield func(time.Time, any) bool) {
		for n := (from.UnixMilli() - zero + 999) / 1000; yield(time.UnixMilli(zero+1000*n), n); {
			n++
		}
	}
}

func newRig(t *testing.T, o sim.Options, names ...string) *rig {
	t.Parallel()
	r := &rig{T: t, ctx: t.Context()}
	var err error
	r.plant, err = sim.Start(o)
	r.must(err)
	t.Cleanup(r.plant.Close)
	r.spool, err = spool.Open(spool.Options{Dir: "spool", Disk: spooltest.NewDisk(), MaxSize: 16 << 20})
	r.must(err)
	t.Cleanup(func() { r.tasks.Wait(); r.must(r.spool.Close()) })
	for _, name := range names {
		_, err = r.plant.Add(sim.Node{ID: name, Value: 0, Past: everySecond})
		r.must(err)
		node, _ := opcua.ParseNodeID("nsu=urn:plant;s=" + name)
		r.items = append(r.items, opcua.Item{Key: "_raw." + name, Node: node, Label: `{"h":true}`})
	}
	r.ingest = ingest.New("line1", r.spool, ingest.Settings{Site: "acme", Locations: []string{"acme.line1"}, Backfill: 1000 * time.Hour}, nil, zerolog.Nop())
	r.must(r.ingest.Want(r.ctx, r.items, nil, nil))
	r.keep(0, opcua.Verdict{}, names...)
	r.tasks.Go(r.deliver)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) deliver() {
	for reader := r.spool.Reader(spool.MainReader); r.ctx.Err() == nil; {
		values, _ := reader.Next(r.ctx, 5000)
		r.mu.Lock()
		for _, v := range values {
			if value, _, _ := strings.Cut(string(v.Data), "\x00"); v.Late {
				r.late = append(r.late, r.spool.Topic(v.Topic).Name+":"+value)
			}
		}
		r.mu.Unlock()
		if len(values) > 0 {
			_ = reader.Confirm(r.ctx, spool.Confirmation{Count: len(values)})
		}
		reader.ConfirmCopies(len(reader.NextCopies(5000, func(spool.Topic) bool { return true })))
	}
}

// connect runs the loop, and connects again whenever the server has hung up.
func (r *rig) connect(answer time.Duration, tries int) {
	work := r.ingest.Backfill()
	work.Hurry(answer, tries)
	r.tasks.Go(func() {
		for r.ctx.Err() == nil {
			client, err := opcua.Connect(r.ctx, opcua.Options{Endpoint: r.plant.Endpoint(), Security: "none"})
			if err != nil {
				continue
			}
			ctx, cancel := context.WithCancel(r.ctx)
			go func() {
				defer cancel()
				for err := error(nil); err == nil; time.Sleep(5 * time.Millisecond) {
					err = client.Refresh(ctx)
				}
			}()
			work.Run(ctx, client, r.ingest.ShapeHistory)
			client.Disconnect()
		}
	})
}

// keep stores the tags' values of a second, with a verdict of that time.
func (r *rig) keep(second int64, verdict opcua.Verdict, names ...string) {
	ms := zero + 1000*second
	update := &opcua.Update{Verdict: verdict}
	update.Verdict.NowMS = ms
	for i := range r.items {
		if slices.Contains(names, r.items[i].Key[len("_raw."):]) {
			value := &opcua.Value{Kind: opcua.Number, JSON: fmt.Append(nil, second), SourceMS: ms}
			update.Samples = append(update.Samples, opcua.Sample{Item: &r.items[i], Value: value, PublishMS: ms})
		}
	}
	r.must(r.ingest.Keep(r.ctx, update))
}

func gaps(cause string, from, until int64, keys ...string) []opcua.Gap {
	return []opcua.Gap{{Cause: cause, FromMS: zero + 1000*from, UntilMS: zero + 1000*until, LengthMS: 1000 * (until - from), Keys: keys}}
}

// await moves the mark to a second until the status is as wanted.
func (r *rig) await(what string, second int64, holds func(status.Backfill) bool) (st status.Source) {
	r.Helper()
	wait.Until(r.T, what, func() bool {
		r.keep(second, opcua.Verdict{CompleteMS: zero + 1000*second})
		st = status.Source{}
		r.ingest.Describe(&st)
		return holds(st.Backfill)
	})
	return st
}

func (r *rig) stretches() (n int) {
	r.must(r.spool.EachState(backfill.Prefix("line1")+"s/", func(string, []byte) error { n++; return nil }))
	return n
}

// expect waits until no work is left.
func (r *rig) expect(second int64, want string) {
	r.Helper()
	r.await("the work's end", second, func(status.Backfill) bool { return r.stretches() == 0 && r.spool.Stats().Backlog == 0 })
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.late, " "); got != want {
		r.Fatalf("from history came %q, want %q", got, want)
	}
}

func TestOnlyWhatLiesInAGapOfItsTagIsTakenAndOnlyOnce(t *testing.T) {
	r := newRig(t, sim.Options{History: sim.HistoryQuirks{IncludesEnd: true}}, "a", "b", "quiet")
	r.connect(wait.Patience, 3)
	open := opcua.Verdict{Open: gaps("server_overflow", 0, 10), CompleteMS: zero}
	r.keep(4, open, "a", "b")
	r.keep(7, open, "a", "b")
	r.keep(10, opcua.Verdict{Gaps: slices.Concat(gaps("server_overflow", 2, 10, "_raw.a", "_raw.quiet"), gaps("message_lost", 8, 10))}, "a", "b")
	r.expect(11, "a:2 a:3 a:5 a:6 a:8 a:9 b:8 b:9")
	r.keep(20, opcua.Verdict{Gaps: gaps("undecodable", 11, 20)}, "a", "b", "quiet")
	r.expect(21, "a:2 a:3 a:5 a:6 a:8 a:9 b:8 b:9 quiet:2 quiet:3 quiet:4 quiet:5 quiet:6 quiet:7 quiet:8 quiet:9 quiet:10")
}

func TestNothingIsTakenAfterAShiftedValueOrOneWithoutASourceTime(t *testing.T) {
	r := newRig(t, sim.Options{}, "shifted", "untimed", "plain")
	r.connect(wait.Patience, 3)
	r.must(r.ingest.Keep(r.ctx, &opcua.Update{
		Verdict: opcua.Verdict{NowMS: zero + 2000, Open: gaps("message_lost", 0, 2)},
		Samples: []opcua.Sample{
			{Item: &r.items[0], Value: &opcua.Value{JSON: []byte("7"), SourceMS: zero}, PublishMS: zero + 2000},
			{Item: &r.items[1], Value: &opcua.Value{JSON: []byte("7"), ServerMS: zero + 2000}, PublishMS: zero + 2000},
		},
	}))
	r.keep(2, opcua.Verdict{Gaps: gaps("message_lost", 0, 2)}, "shifted", "plain")
	r.expect(3, "plain:1")
}

func TestAServerThatRefusesOrStallsIsAskedAgainAndThenGivenUpOn(t *testing.T) {
	const service, tries = "HistoryRead", 4
	for name, c := range map[string]struct {
		faults sim.Faults
		answer time.Duration
		says   string
	}{
		"refuses":  {sim.Faults{Refuse: map[string]sim.Status{service: sim.BadUserAccessDenied}}, wait.Patience, "BadUserAccessDenied"},
		"stalls":   {sim.Faults{Ignore: map[string]bool{service: true}}, 200 * time.Millisecond, "didn't answer within"},
		"hangs up": {sim.Faults{HangUp: map[string]bool{service: true}}, wait.Patience, "couldn't be read"},
	} {
		t.Run(name, func(t *testing.T) {
			names := strings.Fields("a b c d e f g h")
			r := newRig(t, sim.Options{Faults: c.faults}, names...)
			r.connect(c.answer, tries)
			r.keep(3, opcua.Verdict{Gaps: gaps("subscription_lost", 0, 3)}, names...)
			st := r.await("giving up", 4, func(b status.Backfill) bool { return b.Problem != "" })
			if asked := r.plant.Stats().Requests[service]; asked < 2 || asked > 3*tries {
				t.Errorf("the server was asked %d times", asked)
			}
			if warning := strings.Join(st.Warnings, "\n"); st.Backfill.GivenUp != 8 || !strings.Contains(warning, c.says) {
				t.Errorf("%d tags are given up, with %q", st.Backfill.GivenUp, warning)
			}
			r.expect(4, "")
			r.plant.SetFaults(sim.Faults{})
			r.keep(5, opcua.Verdict{Gaps: gaps("subscription_lost", 4, 5)}, "a")
			r.expect(6, "a:4")
		})
	}
}

func TestANodeThatIsRefusedCostsOnlyItself(t *testing.T) {
	names := strings.Fields("a b c d e")
	r := newRig(t, sim.Options{}, names...)
	for _, name := range names[:4] {
		r.must(r.plant.Remove(name))
	}
	r.connect(wait.Patience, 3)
	r.keep(2, opcua.Verdict{Gaps: gaps("subscription_lost", 0, 2)}, names...)
	r.await("giving up", 3, func(b status.Backfill) bool { return b.GivenUp == 4 })
	r.expect(3, "e:1")
}

func TestHistoryPushesNoValueOutOfTheSpoolOfADestinationThatIsAway(t *testing.T) {
	const seconds = 3_000_000 // several times what the spool holds
	r := newRig(t, sim.Options{}, "a")
	r.must(r.spool.SetReaders(r.ctx, spool.MainReader, "away"))
	r.connect(wait.Patience, 3)
	r.keep(seconds, opcua.Verdict{Gaps: gaps("subscription_lost", 0, seconds)}, "a")
	away := r.spool.Reader("away")
	st := r.await("waiting", seconds+1, func(b status.Backfill) bool {
		return b.State == status.BackfillWaiting && r.spool.Stats().Backlog == 0 || away.Stats().Evicted > 0
	})
	if evicted := away.Stats().Evicted; evicted > 0 || st.Backfill.Values == 0 {
		t.Errorf("%d values from history have evicted %d", st.Backfill.Values, evicted)
	}
}

func TestWorkPastItsShareOfTheSpoolIsRefusedWithAFinding(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.ingest.Backfill().SetMaxBytes(1000)
	for second := int64(2); second < 200; second += 2 {
		r.keep(second, opcua.Verdict{Gaps: gaps("message_lost", second-2, second)}, "a")
	}
	st := r.await("the finding", 200, func(b status.Backfill) bool { return b.Problem != "" })
	if kept := r.stretches(); kept == 0 || kept > 10 || !strings.Contains(st.Warnings[0], "too many gaps") {
		t.Errorf("%d stretches are kept, with %q", kept, st.Warnings)
	}
}
