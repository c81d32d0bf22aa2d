package uns_test

import (
	"context"
	"slices"
	"strconv"
	"testing"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/broker"
	"github.com/uabridge/uabridge/uns/internal/unstest"
)

// ledger is what a handler keeps, and what outlives a restart.
type ledger struct {
	sum   int
	keys  []string
	state map[string]int
}

func (l *ledger) add(_ string, amount int) { l.sum += amount }

func (l *ledger) set(key string, amount int) {
	l.sum += amount - l.state[key]
	l.state[key] = amount
}

func remember(most int) func(*ledger, string, int) {
	return func(l *ledger, key string, amount int) {
		if !slices.Contains(l.keys, key) {
			l.sum += amount
			l.keys = append(l.keys, key)
			l.keys = l.keys[max(len(l.keys)-most, 0):]
		}
	}
}

// The table in docs/handshakes.md.
func TestTheDeliveryLogSumsRightOnlyWithStateOrAllKeys(t *testing.T) {
	t.Parallel()
	log := []string{"m1=100", "m2=50", "m1=100", "m3=25", "m2=50", "m1=100", "m4=200", "m3=25"}
	for name, test := range map[string]struct {
		apply     func(*ledger, string, int)
		sum, keys int
	}{
		"adding each delivery": {(*ledger).add, 650, 0},
		"setting state":        {(*ledger).set, 375, 0},
		"all keys":             {remember(len(log)), 375, 4},
		"the last key":         {remember(1), 650, 1},
		"the last two keys":    {remember(2), 500, 2},
		"the last three keys":  {remember(3), 375, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kafka := unstest.StartBroker(t, broker.Options{})
			kept := &ledger{state: map[string]int{}}
			for half := range slices.Chunk(log, 4) { // with a restart in between
				unstest.Publish(t, kafka.Options(), half...)
				stop := unstest.Run(t, uns.Consumer{
					Options: kafka.Options(), Group: "g", FromStart: true,
					Key: func(uns.Message) string { return "one ledger" },
					Handle: func(_ context.Context, m uns.Message) error {
						amount, err := strconv.Atoi(string(m.Payload))
						test.apply(kept, m.Topic, amount)
						return err
					},
				})
				waitForCommit(t, kafka, kafka.End(0))
				stop()
			}
			if kept.sum != test.sum || len(kept.keys) != test.keys {
				t.Errorf("the sum is %d with the keys %v, want %d with %d", kept.sum, kept.keys, test.sum, test.keys)
			}
		})
	}
}
