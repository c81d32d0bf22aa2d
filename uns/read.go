package uns

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/uabridge/uabridge/uns/internal/cluster"
	"github.com/uabridge/uabridge/uns/internal/wire"
)

// Read visits the messages that were sent from one time until another, each partition's in order.
// It joins no group and commits nothing. An error from visit ends it and is returned.
//
// A zero from is the start of the log. With a zero until, Read follows the log through broker
// outages until ctx ends. Otherwise it stops at the end that the log had when Read began, or earlier.
func Read(ctx context.Context, o Options, from, until time.Time, visit func(Message) error) error {
	l, err := cluster.Connect(ctx, o.cluster(), wire.NewMeter(0))
	if err != nil {
		return o.explain(err)
	}
	defer l.Close()
	r := &reader{Link: l, until: until, visit: visit}
	if err := r.open(ctx, from); err != nil {
		return o.explain(err)
	}
	for until.IsZero() || len(r.unread) > 0 {
		if err := r.poll(ctx); err != nil {
			return err
		}
	}
	return nil
}

type reader struct {
	*cluster.Link
	until   time.Time
	visit   func(Message) error
	fetcher *kgo.Client
	known   cluster.Layout
	// unread holds the end of each partition that isn't read to it yet. Producers' clocks differ,
	// so a message that was sent after until doesn't mean that no earlier one follows.
	unread cluster.Offsets
	stalls int  // polls in a row that brought nothing
	lost   bool // the broker is out of reach, and the log has said so
}

func (r *reader) open(ctx context.Context, from time.Time) (err error) {
	if r.known, err = r.Describe(ctx, r.Topic); err != nil {
		return err
	}
	if r.unread, err = r.Ends(ctx); err != nil {
		return err
	}
	firsts, err := r.Since(ctx, from)
	if err != nil {
		return err
	}
	partitions := map[int32]kgo.Offset{}
	for partition, first := range firsts {
		if first.Offset >= r.unread[partition].Offset && !r.until.IsZero() {
			delete(r.unread, partition)
			continue
		}
		partitions[partition] = kgo.NewOffset().At(first.Offset)
	}
	if len(partitions) > 0 {
		r.fetcher, err = r.NewClient(r.Life, append(fetchOptions(),
			kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{r.Topic: partitions}))...)
	}
	return err
}

func (r *reader) poll(ctx context.Context) error {
	received := r.Meter.Received()
	wait, cancel := context.WithTimeout(ctx, probeInterval)
	fetches := r.fetcher.PollFetches(wait)
	cancel()
	switch err := fetches.Err(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		return r.idle(ctx, r.Meter.Received()-received)
	case errors.Is(err, kerr.OffsetOutOfRange), errors.Is(err, kerr.UnknownTopicID):
		return r.errOvertaken()
	case err != nil:
		return r.Explain(err)
	}
	r.stalls = 0
	for record := range fetches.RecordsAll() {
		if r.selects(record) {
			if err := r.visit(messageOf(record)); err != nil {
				return err
			}
		}
	}
	return nil
}

// selects reports whether a record is to be visited, and notes a partition's end.
func (r *reader) selects(record *kgo.Record) bool {
	if r.until.IsZero() {
		return !record.Attrs.IsControl()
	}
	end, unread := r.unread[record.Partition]
	if unread && record.Offset+1 >= end.Offset {
		delete(r.unread, record.Partition)
		r.fetcher.RemoveConsumePartitions(map[string][]int32{r.Topic: {record.Partition}})
	}
	return unread && record.Offset < end.Offset && !record.Attrs.IsControl() && !record.Timestamp.After(r.until)
}

// idle finds out why no message came: the client itself retries in silence.
func (r *reader) idle(ctx context.Context, received int64) error {
	topic, err := r.Describe(ctx, r.Topic)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil && topic.ID.Differs(r.known.ID):
		return r.errOvertaken()
	case !r.until.IsZero() && err == nil:
		return r.checkStall(received)
	case !r.until.IsZero():
		return r.Explain(err)
	case err != nil && !r.lost:
		r.Log.Warn().Err(r.Explain(err)).Msg("waiting for the broker")
	case err == nil && r.lost:
		r.Log.Info().Msg("the broker is back")
	}
	r.lost = err != nil
	for len(r.known.Leaders) < len(topic.Leaders) {
		added := len(r.known.Leaders)
		r.known.Leaders = topic.Leaders[:added+1]
		r.fetcher.AddConsumePartitions(map[string]map[int32]kgo.Offset{
			r.Topic: {int32(added): kgo.NewOffset().AtStart()},
		})
	}
	return nil
}

// checkStall keeps a bounded Read from waiting for ever. A fetch that crawls over a thin link
// brings more bytes in that time than empty answers do.
func (r *reader) checkStall(received int64) error {
	const stalls = 6
	if received >= int64(wire.Slowest*probeInterval.Seconds()) {
		r.stalls = 0
	}
	if r.stalls++; r.stalls > stalls {
		return r.Explain(errors.New("the last messages of the range don't arrive: check that all brokers run"))
	}
	return nil
}

func (r *reader) errOvertaken() error {
	return fmt.Errorf("the broker deleted messages of the topic %s before they were read: start again", r.Topic)
}
