package uns

import (
	"bytes"
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/uabridge/uabridge/uns/internal/cluster"
)

const maxPendingBytes = 8 << 20

// assignment is the work on a member's partitions between two rebalances.
type assignment struct {
	member  *member
	client  *kgo.Client
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	freed   chan struct{} // a message was handled, for the poller
	moved   chan struct{} // the same, for the committer

	mu           sync.Mutex
	marks        map[int32]*mark
	lanes        map[string][]*task // each key's pending messages; a goroutine works on the first
	failing      map[string]error   // the lanes whose handler failed last time
	pending      int
	pendingBytes int
	committed    map[int32]int64 // nil until the first commit
	commitError  error
}

type task struct {
	Message
	size int
	held *list.Element
}

func newAssignment(ctx context.Context, m *member, client *kgo.Client, places map[int32]place) *assignment {
	a := &assignment{
		member: m, client: client,
		freed: make(chan struct{}, 1), moved: make(chan struct{}, 1),
		marks: map[int32]*mark{}, lanes: map[string][]*task{}, failing: map[string]error{},
	}
	for partition, at := range places {
		a.marks[partition] = &mark{fetched: at, numbers: decodeNumbers(at.Numbers)}
	}
	a.ctx, a.cancel = context.WithCancel(ctx)
	a.running.Go(a.keepCommitting)
	return a
}

// stop returns once no handler runs. No message may be admitted during or after it.
func (a *assignment) stop() {
	a.cancel()
	a.running.Wait()
}

// waitForRoom returns how many more messages may be pending, or 1 when the assignment has ended.
func (a *assignment) waitForRoom() int {
	for {
		a.mu.Lock()
		room, full := a.member.MaxPending-a.pending, a.pendingBytes >= maxPendingBytes
		a.mu.Unlock()
		if room > 0 && !full {
			return room
		}
		select {
		case <-a.freed:
		case <-a.ctx.Done():
			return 1
		}
	}
}

// admit takes a partition's fetched records. It fails with errMoved if the log has gone back.
func (a *assignment) admit(fetched kgo.FetchPartition) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	mark := a.marks[fetched.Partition]
	if mark == nil {
		return nil
	}
	_, truncated := errors.AsType[*kgo.ErrDataLoss](fetched.Err)
	if truncated || len(fetched.Records) > 0 && fetched.Records[0].Offset < mark.fetched.offset {
		return errMoved
	}
	mark.end = max(mark.end, fetched.LastStableOffset)
	for _, record := range fetched.Records {
		afterHole := mark.afterHole(record.Offset)
		if !a.selects(record) {
			mark.pass(record.Offset, record.Timestamp.UnixMilli())
			continue
		}
		t := newTask(record)
		if err := a.count(mark, t.Message, afterHole); err != nil {
			return err
		}
		t.held = mark.hold(record.Offset, record.Timestamp.UnixMilli())
		a.enqueue(t)
	}
	return nil
}

// count takes note of a message's number, once it has told of those that are missing before it.
// It lets go of a.mu meanwhile.
func (a *assignment) count(mark *mark, m Message, afterHole bool) error {
	next, ok := numberOf(m)
	if !ok {
		return nil
	}
	if count, sinceMS := mark.numbers.missing(next, afterHole); count != 0 {
		lost := Expiry{Partition: m.Partition, Offset: m.Offset, Resume: m.Offset, Until: m.Time, Topic: m.Topic, Count: count}
		if ms := cmp.Or(sinceMS, mark.fetched.BeganMS); ms > 0 {
			lost.From = time.UnixMilli(ms)
		}
		a.mu.Unlock()
		err := a.member.tell(a.ctx, lost)
		a.mu.Lock()
		if err != nil {
			return err
		}
	}
	mark.numbers = mark.numbers.with(next)
	return nil
}

func (a *assignment) selects(record *kgo.Record) bool {
	// Most of a UNS isn't selected, so its keys aren't copied. The client never reuses their bytes.
	topic := unsafe.String(unsafe.SliceData(record.Key), len(record.Key))
	return !record.Attrs.IsControl() && (a.member.Match == nil || !skimmed(record) && a.member.Match(topic))
}

// newTask copies a record, which would otherwise keep its whole batch in memory while it is pending.
func newTask(record *kgo.Record) *task {
	t := &task{Message: messageOf(record), size: len(record.Key) + len(record.Value)}
	t.Payload = bytes.Clone(t.Payload)
	for i, h := range t.Headers {
		t.Headers[i] = Header{string([]byte(h.Key)), bytes.Clone(h.Value)}
		t.size += len(h.Key) + len(h.Value)
	}
	return t
}

func (a *assignment) enqueue(t *task) {
	key := t.Topic
	if a.member.Key != nil {
		key = a.member.Key(t.Message)
	}
	a.pending++
	a.pendingBytes += t.size
	if a.lanes[key] = append(a.lanes[key], t); len(a.lanes[key]) == 1 {
		a.running.Go(func() {
			for next := t; next != nil && a.handle(key, next); {
				next = a.finish(key)
			}
		})
	}
}

// handle calls the handler until it succeeds. It returns false if the assignment ends first.
func (a *assignment) handle(key string, t *task) bool {
	for failures := 0; a.ctx.Err() == nil; failures++ {
		err := a.member.Handle(a.ctx, t.Message)
		if err == nil {
			return true
		}
		if a.ctx.Err() == nil {
			a.fail(key, fmt.Errorf("%s: %w", t.Topic, err))
			_ = cluster.Sleep(a.ctx, backoff(failures)) // the loop's condition sees the end
		}
	}
	return false
}

func (a *assignment) fail(key string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.failing) == 0 {
		a.member.Log.Warn().Str("group", a.member.Group).Err(err).Msg("a message can't be handled yet, and is retried")
		signal(a.moved)
	}
	a.failing[key] = err
}

// finish takes the handled message off its lane, and returns the next one or nil.
func (a *assignment) finish(key string) *task {
	a.mu.Lock()
	defer a.mu.Unlock()
	lane := a.lanes[key]
	a.marks[lane[0].Partition].done(lane[0].held)
	a.pending--
	a.pendingBytes -= lane[0].size
	if a.failing[key] != nil {
		if delete(a.failing, key); len(a.failing) == 0 {
			a.member.Log.Info().Str("group", a.member.Group).Msg("messages are handled again")
		}
	}
	signal(a.freed)
	signal(a.moved)
	if lane[0] = nil; len(lane) == 1 {
		delete(a.lanes, key)
		return nil
	}
	a.lanes[key] = lane[1:]
	return lane[1]
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
