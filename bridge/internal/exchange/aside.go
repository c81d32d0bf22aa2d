package exchange

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/exchange/call"
	"github.com/uabridge/uabridge/bridge/internal/exchange/journal"
	"github.com/uabridge/uabridge/spool"
)

const (
	// recountInterval is how soon the status shows that the spool has deleted some of what was set aside.
	recountInterval = 5 * time.Second
	retryBatchBytes = 1 << 20
)

func (x *Exchange) countAside(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(recountInterval):
			x.journal.CountAside()
		}
	}
}

// Retry hands the messages that calls have set aside back to them, and returns how many those are.
// They are queued on disk before they are removed, and are posted when the exchange runs.
func (x *Exchange) Retry(ctx context.Context) (queued int, err error) {
	sp := x.journal.Spool
	state, numbers, size := map[string][]byte{}, []uint64{}, 0
	flush := func() error {
		if _, err := sp.Append(ctx, spool.Commit{State: state}); err != nil {
			return err
		}
		err := sp.RemoveUnreadable(ctx, numbers...)
		queued += len(numbers)
		state, numbers, size = map[string][]byte{}, nil, 0
		return err
	}
	err = sp.EachUnreadable(0, func(number uint64, _ int64, data []byte) error {
		a, _ := journal.ParseAside(data)
		c := x.callFor(a)
		if c == nil {
			return nil
		}
		c.Queue(a, state)
		if numbers, size = append(numbers, number), size+len(data); size < retryBatchBytes {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	x.journal.CountAside()
	for _, c := range x.calls {
		c.WakeRetries()
	}
	return queued, err
}

// callFor returns the call that set a aside or, if that is renamed or unknown, the only one that reads its topic.
func (x *Exchange) callFor(a journal.Aside) *call.Call {
	if a.Kind != "call" && a.Kind != "" {
		return nil
	}
	able := slices.DeleteFunc(slices.Clone(x.calls), func(c *call.Call) bool { return !c.CanRetry(a) })
	if at := slices.IndexFunc(able, func(c *call.Call) bool { return c.Name == a.Name }); at >= 0 {
		return able[at]
	}
	if len(able) == 1 {
		return able[0]
	}
	return nil
}

// Clear drops all that the spool has set aside, and returns how many things those were.
func (x *Exchange) Clear(ctx context.Context) (int, error) {
	defer x.journal.CountAside()
	return x.journal.Spool.Clear(ctx)
}

// Forget lets a call post a key again, and returns under how many topics it knew that key.
func (x *Exchange) Forget(ctx context.Context, name, key string) (int, error) {
	var names []string
	for _, c := range x.calls {
		names = append(names, c.Name)
	}
	switch {
	case names == nil:
		return 0, fmt.Errorf("there is no call %.80q: the configuration has no calls", name)
	case !slices.Contains(names, name):
		return 0, fmt.Errorf("there is no call %.80q: name one of %s", name, strings.Join(names, ", "))
	}
	n, err := x.keys.Forget(ctx, name, key)
	if err == nil && n == 0 {
		err = fmt.Errorf(`the call %s doesn't know the key %.200s: give all of its values, as in '["4711",3]'`, name, key)
	}
	return n, err
}
