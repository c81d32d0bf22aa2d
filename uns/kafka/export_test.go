package kafka

import (
	"testing"
	"time"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// AddRaw adds a message with any key.
func AddRaw(to uns.Batch, key, payload string) { to.(*batch).add([]byte(key), []byte(payload), nil) }

// Empty empties a batch unsent.
func Empty(b uns.Batch) { b.(*batch).reset() }

// A test that changes one of these can't be a parallel one.

// SetPatience shortens the wait for a silent broker.
func SetPatience(t *testing.T, d time.Duration) { replace(t, &cluster.Patience, d) }

// SetReviewInterval shortens the time between two looks at the topic's settings.
func SetReviewInterval(t *testing.T, d time.Duration) { replace(t, &reviewInterval, d) }

// SetClock makes this computer's clock wrong by that much.
func SetClock(t *testing.T, by time.Duration) {
	replace(t, &cluster.Now, func() time.Time { return time.Now().Add(by) })
}

func replace[T any](t *testing.T, variable *T, value T) {
	was := *variable
	*variable = value
	t.Cleanup(func() { *variable = was })
}
