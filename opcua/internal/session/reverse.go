package session

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/channel"
	"github.com/uabridge/uabridge/opcua/internal/guard"
	"github.com/uabridge/uabridge/opcua/internal/reverse"
)

// callWait is longer than node-opcua leaves between two calls.
const callWait = 70 * time.Second

// caller is a server that connects to us. Most keep one connection at a time, and leave seconds until
// the next, while their queues fill. So Open gets by with one call wherever it can.
type caller struct {
	line *reverse.Line
	url  string           // for Hello, from its last call
	kept *channel.Channel // without security, from discovery; a session without security goes on with it
}

// Listen keeps the port open for a server that calls, and its call waiting, between one Open and the
// next. For another server it does nothing.
func Listen(options Options) (stop func(), err error) {
	if options.Listen == "" {
		return func() {}, nil
	}
	line, err := reverse.Expect(options.Listen, options.ServerURI, options.Log)
	if err != nil {
		return nil, err
	}
	return line.Close, nil
}

// findTarget is followed by target.leave.
func (o *opener) findTarget() (err error) {
	if o.Listen == "" {
		o.target, err = parseTarget(o.Endpoint)
		o.target.worked = o.Worked
		return err
	}
	line, err := reverse.Expect(o.Listen, o.ServerURI, o.Log)
	if err == nil {
		o.target = target{address: o.Endpoint, caller: &caller{line: line}}
	}
	return err
}

func (t target) leave() {
	if t.caller != nil {
		t.caller.dropKept()
		t.caller.line.Close()
	}
}

// ownURL is the server's address, for requests that ask for one.
func (t target) ownURL() string {
	if t.caller != nil {
		return t.caller.url
	}
	return t.url
}

// putAway ends the use of a channel for discovery.
func (t target) putAway(c *channel.Channel, config channel.Config) {
	if t.caller != nil && config.Mode == ua.MessageSecurityModeNone {
		t.caller.kept = c
	} else {
		c.Close()
	}
}

func (c *caller) dropKept() {
	if c.kept != nil {
		c.kept.Close()
		c.kept = nil
	}
}

// answer opens a channel on the server's next call.
func (c *caller) answer(ctx context.Context, config channel.Config) (*channel.Channel, error) {
	if kept := c.kept; kept != nil && kept.Err() == nil && config.Mode == ua.MessageSecurityModeNone {
		c.kept = nil
		return kept, nil
	}
	c.dropKept()
	for began := time.Now(); ; {
		call, err := c.line.Next(ctx, callWait)
		if err != nil {
			return nil, err
		}
		c.url = cmp.Or(call.URL, config.URL, "opc.tcp://"+call.RemoteAddr().String())
		hello := config
		hello.URL = c.url
		opened, err := openChannel(ctx, call.Conn, hello)
		if tired := errors.Is(err, channel.ErrDropped) && !errors.Is(err, channel.ErrHandshake); !tired || call.Arrived.After(began) {
			return opened, err
		}
	}
}

// offerToKeep returns the endpoint for a ticket, if that saves a call.
func (o *opener) offerToKeep() ([]byte, error) {
	if o.target.caller == nil || !o.secured() {
		return nil, nil
	}
	return ua.Encode(o.offer)
}

// keptOffers stands in for discovery, and is trusted no more than that.
func (t *Ticket) keptOffers() []*ua.EndpointDescription {
	offer := new(ua.EndpointDescription)
	if t == nil || t.Offer == nil || guard.Decode(t.Offer, offer) != nil {
		return nil
	}
	return []*ua.EndpointDescription{offer}
}
