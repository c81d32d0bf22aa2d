package uns

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// probeInterval is how often a reader asks after the broker and the log. Tests shorten it.
var probeInterval = 5 * time.Second

// fetchOptions bound what a reader holds. A broker sends one whole batch whatever the limit, and
// our batches grow tenfold when they are unpacked.
func fetchOptions() []kgo.Opt {
	const fetchBytes = 64 << 10
	return []kgo.Opt{
		kgo.FetchMaxWait(probeInterval), // a message ends the wait at once
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxPartitionBytes(fetchBytes),
		kgo.MaxDecompressBatchBytes(2 * cluster.MaxMessage),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // they take up offsets, and may be a log's last
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.RetryBackoffFn(func(failures int) time.Duration { return min(backoff(failures), 2*time.Second) }),
	}
}

// backoff is the pause after that many failures in a row.
func backoff(failures int) time.Duration {
	return min(50*time.Millisecond<<min(failures, 10), 30*time.Second)
}

// messageOf shares the record's bytes, and with them those of its whole batch.
func messageOf(r *kgo.Record) Message {
	headers := make([]Header, len(r.Headers))
	for i, h := range r.Headers {
		headers[i] = Header(h)
	}
	return Message{
		Topic: string(r.Key), Payload: r.Value, Headers: headers,
		Partition: r.Partition, Offset: r.Offset, Time: r.Timestamp,
	}
}
