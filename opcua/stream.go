package opcua

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/opcua/internal/channel"
	"github.com/uabridge/uabridge/opcua/internal/ledger"
	"github.com/uabridge/uabridge/opcua/internal/session"
	"github.com/uabridge/uabridge/opcua/internal/subscription"
)

type (
	// Stream is the subscriptions of one connection. It acknowledges only what its Store has kept.
	Stream = subscription.Stream
	// StreamOptions tune a Stream.
	StreamOptions = subscription.Options
	// Store is a source's durable memory.
	Store = subscription.Store
	// Update is what a Store must make durable together.
	Update = subscription.Update
	// Verdict says how far a source is complete, and which gaps lie before that.
	Verdict = ledger.Verdict
	// Gap is a time on the server's clock in which values may be missing.
	Gap = ledger.Gap
	// Sample is one value of an Item, or one leaf of its structure.
	Sample = subscription.Sample
	// Event is one event of an Item.
	Event = subscription.Event
	// Item is a node to watch.
	Item = subscription.Item
	// Report is what a server has granted.
	Report = subscription.Report
	// Polling says when an Item is read at its interval, and not subscribed to.
	Polling = subscription.Polling
)

// The choices of Polling.
const (
	PollIfNeeded = subscription.PollIfNeeded
	PollAlways   = subscription.PollAlways
	PollNever    = subscription.PollNever
)

// The causes of the gaps that a Store finds itself.
const (
	SubscriptionLost = ledger.SubscriptionLost
	Unreadable       = ledger.Undecodable
)

// ErrSilent ends a Stream whose server has stopped answering on an open connection.
var ErrSilent = subscription.ErrSilent

// storedSession is kept under subscription.SessionKey. Its JSON is part of the data folder's format.
type storedSession struct {
	session.Ticket
	Asked   time.Duration `json:"asked"`    // the timeout, which only a new session can change
	StartMS *int64        `json:"start_ms"` // the server's StartTime; nil until it is known
}

// guessableToken is the size below which a token may be a number that the server gives out again.
const guessableToken = 16

var errRestarted = errors.New("the server has restarted, so the stored session's token may be another client's now")

// Resume connects, to the session that store remembers if the server still has it, and returns a
// Stream that goes on with the stored subscriptions once it is run.
func Resume(ctx context.Context, options Options, store Store, o StreamOptions) (*Client, *Stream, error) {
	stored, err := resumable(ctx, options, store)
	if err != nil {
		return nil, nil, err
	}
	var ticket *session.Ticket
	next := storedSession{Asked: options.Timeout}
	if stored != nil {
		ticket = &stored.Ticket
	}
	client, err := connect(ctx, options, ticket, func(granted session.Ticket) error {
		next.Ticket = granted
		if stored != nil && bytes.Equal(granted.Token, stored.Token) {
			next.StartMS = stored.StartMS
		}
		return saveSession(ctx, store, &next)
	})
	if err != nil {
		return nil, nil, err
	}
	var stream *Stream
	switch startMS := client.Server().StartMS; {
	case client.session.Reactivated() && *stored.StartMS != startMS:
		err = errors.Join(errRestarted, saveSession(ctx, store, nil))
	case !client.session.Reactivated():
		next.StartMS = &startMS
		err = saveSession(ctx, store, &next)
	}
	if err == nil {
		stream, err = subscription.New(client.session, client.space, store, o)
	}
	if err != nil {
		client.Disconnect()
		return nil, nil, err
	}
	return client, stream, nil
}

// resumable returns the stored session, unless the server has restarted since. asyncua numbers its
// tokens from the same start each time, so an old one would take a session from another client. With no
// session to spare for asking, the token is used, and Resume checks before anything is published.
func resumable(ctx context.Context, options Options, store Store) (stored *storedSession, err error) {
	err = store.Each(subscription.SessionKey, func(_ string, value []byte) error { return json.Unmarshal(value, &stored) })
	if err != nil {
		return nil, fmt.Errorf("read the stored session: %w", err)
	}
	if stored == nil || stored.Asked != options.Timeout {
		return nil, nil
	}
	if stored.StartMS == nil {
		stored.StartMS = new(int64)
		if *stored.StartMS, err = subscription.StoredStartMS(store); err != nil {
			return nil, err
		}
	}
	if len(stored.Token) >= guessableToken {
		return stored, nil
	}
	options.Timeout, options.Log = 10*time.Second, zerolog.Nop()
	client, err := Connect(ctx, options)
	hungUp := func() bool { return errors.Is(err, session.ErrCreate) && errors.Is(err, channel.ErrDropped) }
	if hungUp() { // as some do when they are full; once, it may have been the cable
		client, err = Connect(ctx, options)
	}
	if hungUp() || NoRoom(err) && !errors.Is(err, channel.ErrDropped) {
		return stored, nil
	} else if err != nil {
		return nil, err
	}
	defer client.Close(ctx)
	if client.Server().StartMS != *stored.StartMS {
		return nil, nil
	}
	return stored, nil
}

// saveSession forgets the session for nil. The old nonce is spent, so a stop must not keep the new one
// from the disk.
func saveSession(ctx context.Context, store Store, stored *storedSession) (err error) {
	var value []byte
	if stored != nil {
		if value, err = json.Marshal(stored); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	return store.Keep(ctx, &Update{State: map[string][]byte{subscription.SessionKey: value}})
}

// Disconnect ends the connection, and leaves the session on the server for Resume.
func (c *Client) Disconnect() { c.session.Disconnect() }

// Refresh reads the server's namespaces, limits and clock again, and forgets its types.
func (c *Client) Refresh(ctx context.Context) error { return c.space.Refresh(ctx) }
