package call

import (
	"context"
	"fmt"

	"github.com/uabridge/uabridge/bridge/internal/exchange/journal"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// retryPrefix holds the messages that `spool retry` has taken from among those set aside, until
// their call has handled them.
const retryPrefix = "exchange/retry/"

// CanRetry reports whether the call could post a message that was set aside.
func (c *Call) CanRetry(a journal.Aside) bool {
	d, err := read(a.Message())
	return err == nil && !d.isRequest() && c.Match(a.Topic)
}

// Queue adds a to the state that makes RunRetries post it. One message is queued once.
func (c *Call) Queue(a journal.Aside, state map[string][]byte) {
	state[fmt.Sprintf("%s%s/%d/%020d", retryPrefix, c.Name, a.Partition, a.Offset)+a.Key] = a.Encode()
}

// WakeRetries says that more is queued. It never blocks.
func (c *Call) WakeRetries() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// RunRetries posts what is queued, in the order of the UNS, until ctx ends or the spool fails.
func (c *Call) RunRetries(ctx context.Context) error {
	for {
		err := c.flow.Spool.EachState(retryPrefix+c.Name+"/", func(key string, value []byte) error {
			a, _ := journal.ParseAside(value) // what doesn't parse is set aside as unreadable
			return c.retry(ctx, key, a.Message())
		})
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-c.wake:
		}
	}
}

func (c *Call) retry(ctx context.Context, stateKey string, m uns.Message) error {
	if err := c.handle(ctx, m, true); err != nil {
		return err
	}
	_, err := c.flow.Spool.Append(ctx, spool.Commit{State: map[string][]byte{stateKey: nil}})
	return err
}
