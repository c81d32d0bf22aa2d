package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/channel"
	"github.com/uabridge/uabridge/opcua/internal/pki"
)

// discover asks for the server's endpoints, at least one, on a channel of its own without security.
func (t target) discover(ctx context.Context) ([]*ua.EndpointDescription, error) {
	offers, err := t.endpoints(ctx, channel.Config{Policy: ua.SecurityPolicyURINone, Mode: ua.MessageSecurityModeNone})
	if refusesSecurity(err) {
		return nil, fmt.Errorf("the server shows its certificate only to those who have it already: %w. "+
			"Export it on the server, configure a source with security, and run: "+
			"uabridge trust accept SOURCE --file FILE", err)
	}
	if err != nil {
		return nil, t.explain(ctx, err)
	}
	return offers, nil
}

// discover asks over a secured channel, with each accepted certificate, where a server opens no other.
func (o *opener) discover(ctx context.Context) ([]*ua.EndpointDescription, error) {
	offers, err := o.target.discover(ctx)
	if !refusesSecurity(err) || o.Certificates == nil || o.wanted.policy == ua.SecurityPolicyURINone {
		return offers, err
	}
	trusted, unreadable := o.Certificates.Trusted(o.Name)
	err = errors.Join(err, unreadable)
	for _, accepted := range trusted {
		if offers, err = o.discoverWith(ctx, accepted); err == nil {
			break
		}
	}
	return offers, err
}

func (o *opener) discoverWith(ctx context.Context, accepted *pki.Certificate) (offers []*ua.EndpointDescription, err error) {
	if o.chain, err = pki.ParseChain(accepted.DER); err != nil {
		return nil, err
	}
	if o.own, err = pki.OwnIdentity(o.Certificates); err != nil {
		return nil, err
	}
	// Whichever guess works, the list is the server's own, and the session's security is chosen from it.
	for _, guess := range o.wanted.guesses() {
		if offers, err = o.target.endpoints(ctx, o.channelConfig(guess)); !refusesSecurity(err) {
			break
		}
	}
	if rejectsCertificate(err) {
		return nil, fmt.Errorf("%w. If the server has a new certificate, accept that with --file", o.explain(ctx, err))
	}
	if err != nil {
		return nil, o.explain(ctx, err)
	}
	return offers, nil
}

func refusesSecurity(err error) bool {
	status := statusOf(err)
	return status == ua.StatusBadSecurityPolicyRejected || status == ua.StatusBadSecurityModeRejected
}

// guesses lists the secured endpoints that the wanted security allows, strongest first.
func (w security) guesses() []*ua.EndpointDescription {
	var allowed []*ua.EndpointDescription
	for _, policy := range policies {
		for mode := range modeNames {
			if guess := (&ua.EndpointDescription{SecurityPolicyURI: policy, SecurityMode: mode}); w.allows(guess) {
				allowed = append(allowed, guess)
			}
		}
	}
	return ranked(allowed)
}

func (t target) endpoints(ctx context.Context, config channel.Config) ([]*ua.EndpointDescription, error) {
	c, err := t.dial(ctx, config)
	if err != nil {
		return nil, err
	}
	defer t.putAway(c, config)
	response, err := call[*ua.GetEndpointsResponse](ctx, c, nil, &ua.GetEndpointsRequest{EndpointURL: t.ownURL()})
	if err != nil {
		return nil, fmt.Errorf("ask for the server's endpoints: %w", err)
	}
	offers := overTCP(response.Endpoints)
	if len(offers) == 0 {
		return nil, fmt.Errorf("the server offers no opc.tcp endpoint at %s. Check the address's path, "+
			"and that an endpoint is enabled on the server", t.ownURL())
	}
	if offers[0].Server.ApplicationType == ua.ApplicationTypeDiscoveryServer {
		return nil, fmt.Errorf("%s is a discovery server, which only lists other servers. "+
			"Use the port of the server that has the data", t.address)
	}
	return offers, nil
}

// overTCP drops the endpoints for HTTPS and other transports.
func overTCP(offers []*ua.EndpointDescription) []*ua.EndpointDescription {
	return slices.DeleteFunc(offers, func(offer *ua.EndpointDescription) bool {
		return offer.EndpointURL != "" && !strings.HasPrefix(strings.ToLower(offer.EndpointURL), "opc.tcp:")
	})
}
