package probe

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/uabridge/uabridge/opcua/internal/ledger"
	"github.com/uabridge/uabridge/opcua/internal/session"
	"github.com/uabridge/uabridge/opcua/internal/space"
	"github.com/uabridge/uabridge/opcua/internal/subscription"
)

// stepTimeout bounds the wait for a notification, before the crash and after it. It is also all
// that the server is asked to hold, so that a session which can't be closed soon ends by itself.
const stepTimeout = 30 * time.Second

var errNoValue = fmt.Errorf("the server sent no value within %s", stepTimeout)

// Recovery is what a server had kept for a bridge that crashed.
type Recovery struct {
	// Resumed says how values came to flow again. With subscription.Anew nothing was kept.
	Resumed string
	// Republished says that the notification which was in flight came again.
	Republished bool
}

// crash is one run of Crash.
type crash struct {
	*trial
	options  session.Options
	ticket   session.Ticket
	sessions []*session.Session // all that were opened, the present one last
}

// Crash subscribes to one item on a new session, fails to store its first notification, and then
// comes back on another connection as a restarted bridge would. It closes its sessions.
func Crash(ctx context.Context, options session.Options, item subscription.Item) (Recovery, error) {
	options.Timeout = stepTimeout
	c := &crash{trial: newTrial(stepTimeout), options: options}
	defer c.close(ctx)
	if err := c.open(ctx); err != nil {
		return Recovery{}, err
	}
	c.onUpdate = func(update *subscription.Update) error {
		if slices.ContainsFunc(update.Samples, sent) {
			return errEnough
		}
		return nil
	}
	c.onReport = func() {
		if refused := c.report.Refused; len(refused) > 0 {
			c.stop(&space.NodeError{Node: item.Node, Status: refused[0].Status})
		}
	}
	if err := c.watch(ctx, item); err != nil {
		return Recovery{}, err
	}
	if err := c.reconnect(ctx); err != nil {
		return Recovery{}, err
	}
	return c.resume(ctx, item)
}

// open comes back to the last session, or failing that makes a new one.
func (c *crash) open(ctx context.Context) error {
	var stored *session.Ticket
	if len(c.sessions) > 0 {
		stored = new(c.ticket)
	}
	s, err := session.Open(ctx, c.options, stored, func(ticket session.Ticket) error {
		c.ticket = ticket
		return nil
	})
	if err == nil {
		c.sessions = append(c.sessions, s)
	}
	return err
}

func (c *crash) present() *session.Session { return c.sessions[len(c.sessions)-1] }

// reconnect tries a reactivation while the first connection is still open. Had that been dropped,
// a refusal would leave a session that nobody can close, on a PLC that may have only four. If the
// server agrees, both connections are dropped, since some servers end a session with its last.
func (c *crash) reconnect(ctx context.Context) error {
	if err := c.open(ctx); err != nil || !c.present().Reactivated() {
		return err
	}
	for _, s := range c.sessions {
		s.Disconnect()
	}
	// An interrupt must not end this half way: the session is closed through the next connection.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	return c.open(ctx)
}

// resume goes on, and waits for the first value of a second item. That proves the subscription
// alive even if the node never changes, and its number shows any hole before it.
func (c *crash) resume(ctx context.Context, item subscription.Item) (Recovery, error) {
	item.Key += " again"
	lost := false
	c.onUpdate = func(update *subscription.Update) error {
		lost = lost || slices.ContainsFunc(update.Verdict.Gaps, func(g ledger.Gap) bool { return g.Cause == ledger.MessageLost })
		if lost || slices.ContainsFunc(update.Samples, func(s subscription.Sample) bool { return sent(s) && s.Item.Key == item.Key }) {
			c.stop(errEnough)
		}
		return nil
	}
	c.onReport = func() {
		if len(c.report.Refused) > 0 { // no room for it; the keep-alive that came before has to do
			c.stop(errEnough)
		}
	}
	err := c.watch(ctx, item)
	if !c.present().Reactivated() && c.present().Err() != nil && ctx.Err() == nil {
		return Recovery{Resumed: subscription.Anew}, nil // it hung up on the transfer
	}
	if err != nil {
		return Recovery{}, err
	}
	resumed := c.report.Resumed
	return Recovery{Resumed: resumed, Republished: resumed != subscription.Anew && !lost}, nil
}

func (c *crash) watch(ctx context.Context, item subscription.Item) error {
	ctx, cancel := context.WithTimeoutCause(ctx, stepTimeout, errNoValue)
	defer cancel()
	addresses, err := space.Load(ctx, c.present())
	if err != nil {
		return err
	}
	return c.run(ctx, c.present(), addresses, []subscription.Item{item})
}

// close fails for the sessions whose connections were dropped, which live on in later ones.
func (c *crash) close(ctx context.Context) {
	for _, s := range slices.Backward(c.sessions) {
		_ = s.Close(ctx, true)
	}
}
