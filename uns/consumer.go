package uns

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// Consumer hands the UNS's messages to a handler, at least once each.
//
// It handles different keys side by side and one key in order, and commits only up to the first
// message that isn't handled yet. After a crash or a rebalance that message comes again, and so
// do the later ones, handled or not.
type Consumer struct {
	Options

	// Group names the Kafka consumer group, which keeps the offsets and shares out the partitions.
	Group string
	// Instance, if set, names this member of the group, so that it has its partitions back at once
	// after a crash. No two members that run at the same time may have the same.
	Instance string
	// FromStart makes a new group begin with the oldest message, instead of the log's end as Run
	// is called. What is sent while it waits for the broker counts too.
	FromStart bool
	// Since, if set, makes it begin with the first message that was sent at that time or later. A
	// broker forgets a group that has long had no members: keep Progress.Reached, and give it here.
	Since time.Time
	// Began, a recent time.Now(), stands for the moment at which Run is called. Set it if Run gets a
	// goroutine, and what you send from then on has to count.
	Began time.Time
	// MaxPending bounds the messages that are fetched and not yet handled, and so the handlers that
	// run at once. The default is 1024. Fetching also pauses while they hold 8 MiB.
	MaxPending int

	// Match selects messages by their topic. Nil selects all. It is called concurrently, and must
	// clone a topic that it keeps.
	Match func(topic string) bool
	// Key says which messages must be handled in order. Nil means those of one topic.
	Key func(Message) string
	// Handle returns nil once the message's effect is durable. After an error it is called again,
	// with backoff, for ever. It must return soon when ctx ends.
	Handle func(ctx context.Context, m Message) error
	// Expired, if set, is told of messages that are gone unhandled, before the offset moves past
	// them. An error is retried as Handle's is.
	Expired func(ctx context.Context, e Expiry) error
	// Progress, if set, is called after commits and every few seconds, never twice at once.
	Progress func(Progress)
}

// Expiry describes messages of one partition that the broker deleted before they were handled.
// Without a Topic, it is unknown whether Match would have selected any of them.
type Expiry struct {
	Partition int32
	// Offset is where the group was, and Resume is where it goes on.
	Offset, Resume int64
	// The lost messages were sent between From and Until. From is zero if it is unknown.
	From, Until time.Time
	// Rewound means that the log isn't the one that was read before: the topic was created anew, or
	// lost its end. Offsets that the caller has kept for this partition are void.
	Rewound bool
	// Topic is set when the numbers of selected records, requests, replies or gaps show that some of
	// that topic are missing, as after compaction. Count is how many, or -1 if that is unknown.
	Topic string
	Count int64
}

// Progress is a Consumer's state.
type Progress struct {
	Ready   bool            // it has partitions, and its place in them is committed
	Pending int             // messages that are fetched and not yet handled
	Lag     int64           // messages, selected or not, from the first unhandled one to the log's end
	Reached time.Time       // no unhandled message was sent before this; zero if unknown
	Problem string          // why the broker or a handler fails at present, or ""
	Starts  map[int32]int64 // each partition's oldest offset: no earlier message can come again
}

// Run consumes until ctx ends, and then commits, leaves the group and returns nil. It rides out
// broker outages and a topic that doesn't exist yet. It fails only if c is incomplete.
func (c Consumer) Run(ctx context.Context) error {
	if c.Group == "" || c.Handle == nil || len(c.Brokers) == 0 {
		return errors.New("a consumer needs Brokers, a Group and a Handle function")
	}
	if c.MaxPending <= 0 {
		c.MaxPending = 1024
	}
	m := &member{Consumer: c, began: cmp.Or(c.Began, time.Now()), places: map[int32]place{}}
	for failures := 0; ctx.Err() == nil; failures++ {
		began := time.Now()
		if err := m.serve(ctx); ctx.Err() == nil {
			m.fail(err)
		}
		if time.Since(began) > time.Minute {
			failures = 0
		}
		_ = cluster.Sleep(ctx, min(backoff(failures), 2*time.Second)) // the loop's condition sees the end
	}
	return nil
}
