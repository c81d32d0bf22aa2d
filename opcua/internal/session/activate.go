package session

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/pki"
)

const (
	nonceSize      = 32
	defaultTimeout = time.Minute
	maxTimeout     = 365 * 24 * time.Hour
	grace          = 2 * time.Second
	productURI     = "urn:uabridge"
)

// withGrace returns a context that ends a little after ctx. An answer that is on its way may hold
// the only handle to a session, or its only valid nonce.
func withGrace(ctx context.Context) (context.Context, func()) {
	late, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, func() { cancel(context.Cause(ctx)) }) })
	return late, func() {
		stop()
		cancel(nil)
	}
}

func (o *opener) reactivate(ctx context.Context, ticket Ticket) (*Session, error) {
	ctx, cancel := withGrace(ctx)
	defer cancel()
	s, err := o.activate(ctx, &ticket)
	if err != nil {
		return nil, err
	}
	s.reactivated = true
	if err := o.save(ticket); err != nil {
		o.Log.Warn().Err(err).Msg("the session couldn't be stored, so it can't be reactivated again")
	}
	return s, nil
}

func (o *opener) create(ctx context.Context) (*Session, error) {
	// What can be known to fail shouldn't take one of the server's few sessions first.
	rule, err := o.chooseLogin(o.offer)
	if err != nil {
		return nil, err
	}
	if err := o.prepareLogin(rule); err != nil {
		return nil, err
	}
	late, cancel := withGrace(ctx)
	defer cancel()
	request := o.createRequest()
	response, err := call[*ua.CreateSessionResponse](late, o.channel, nil, request)
	if err != nil {
		return nil, o.explain(ctx, fmt.Errorf("%w: %w", ErrCreate, err))
	}
	s, err := o.complete(late, request, response, rule)
	if err != nil {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
		defer cancel()
		_, _ = o.channel.Call(cleanup, response.AuthenticationToken, &ua.CloseSessionRequest{DeleteSubscriptions: true})
	}
	return s, err
}

func (o *opener) createRequest() *ua.CreateSessionRequest {
	request := &ua.CreateSessionRequest{
		ClientDescription: &ua.ApplicationDescription{
			ApplicationURI:  productURI,
			ProductURI:      productURI,
			ApplicationName: ua.NewLocalizedText("uabridge"),
			ApplicationType: ua.ApplicationTypeClient,
		},
		EndpointURL:             cmp.Or(o.offer.EndpointURL, o.target.ownURL()),
		SessionName:             "uabridge " + o.Name,
		ClientNonce:             make([]byte, nonceSize),
		RequestedSessionTimeout: float64(cmp.Or(o.Timeout, defaultTimeout).Milliseconds()),
		MaxResponseMessageSize:  o.channel.MaxResponseSize(),
	}
	_, _ = rand.Read(request.ClientNonce)
	if o.secured() {
		request.ClientCertificate = o.own.Certificate.Raw
		request.ClientDescription.ApplicationURI = pki.ApplicationURI(o.own.Certificate)
	}
	return request
}

// complete checks, activates and stores a session that the server has just created.
func (o *opener) complete(
	ctx context.Context, request *ua.CreateSessionRequest, response *ua.CreateSessionResponse, rule login,
) (s *Session, err error) {
	if o.secured() {
		if err := o.checkProof(request, response); err != nil {
			return nil, err
		}
		if rule, err = o.checkEndpoints(overTCP(response.ServerEndpoints), rule); err != nil {
			return nil, err
		}
	}
	ticket := Ticket{
		Scope:          o.scope(),
		Nonce:          response.ServerNonce,
		Login:          rule,
		Timeout:        cmp.Or(o.Timeout, defaultTimeout),
		MaxRequestSize: response.MaxRequestMessageSize,
	}
	if ms := response.RevisedSessionTimeout; ms > 0 {
		ticket.Timeout = time.Duration(min(ms*float64(time.Millisecond), float64(maxTimeout)))
	}
	if ticket.Offer, err = o.offerToKeep(); err != nil {
		return nil, err
	}
	if ticket.Token, err = response.AuthenticationToken.Encode(); err != nil {
		return nil, err
	}
	if s, err = o.activate(ctx, &ticket); err != nil {
		return nil, o.explainLogin(ctx, err)
	}
	if err := o.save(ticket); err != nil {
		return nil, fmt.Errorf("store the session: %w", err)
	}
	return s, nil
}

// checkProof checks that the session's server is the channel's, and has signed our nonce.
func (o *opener) checkProof(request *ua.CreateSessionRequest, response *ua.CreateSessionResponse) error {
	if !bytes.HasPrefix(response.ServerCertificate, o.chain[0].Raw) {
		return errors.New("the server showed one certificate for the channel and another for the session")
	}
	if len(response.ServerNonce) < nonceSize {
		return fmt.Errorf("the server's nonce has %d bytes, and a secured session needs %d",
			len(response.ServerNonce), nonceSize)
	}
	cipher, err := o.serverCipher(o.offer.SecurityPolicyURI)
	if err != nil {
		return err
	}
	signed := slices.Concat(request.ClientCertificate, request.ClientNonce)
	if cipher.VerifySignature(signed, response.ServerSignature.Signature) != nil {
		return errors.New("the server's signature for the session is wrong")
	}
	return nil
}

// checkEndpoints makes the choice again from the list that came over the secured channel. Anyone
// on the way could have changed the first list, to strike out the strong endpoints and logins.
func (o *opener) checkEndpoints(offers []*ua.EndpointDescription, rule login) (login, error) {
	if len(offers) == 0 {
		return rule, nil // the server gives nothing to compare with
	}
	offer, err := o.wanted.choose(offers, o.userType(), o.target.address)
	if err != nil || strength(offer) != strength(o.offer) {
		return rule, errors.New("the server lists other security inside the session than it seemed to offer before. " +
			"Someone may be tampering with the connection; if not, name the source's security and mode")
	}
	if uri := offer.Server.ApplicationURI; o.CAFile != "" && uri != "" && uri != o.offer.Server.ApplicationURI {
		return rule, errors.New("the server names another application inside the session than it did before")
	}
	if len(offer.UserIdentityTokens) == 0 {
		return rule, nil
	}
	return o.chooseLogin(offer)
}

// prepareLogin gets the server's certificate, if only the login needs it.
func (o *opener) prepareLogin(rule login) error {
	if o.chain != nil || rule.Policy == ua.SecurityPolicyURINone {
		return nil
	}
	return o.checkServerCertificate()
}

// activate binds the ticket's session to the channel and the user, and puts the next nonce into the ticket.
func (o *opener) activate(ctx context.Context, ticket *Ticket) (*Session, error) {
	token, err := ticket.token()
	if err != nil {
		return nil, err
	}
	if err := o.prepareLogin(ticket.Login); err != nil {
		return nil, err
	}
	var leaf []byte
	if o.chain != nil {
		leaf = o.chain[0].Raw
	}
	nonce, err := o.prove(ctx, token, ticket, leaf)
	if len(o.chain) > 1 && errors.Is(err, ua.StatusBadApplicationSignatureInvalid) {
		// Servers from before OPC UA 1.04 may want their whole chain signed.
		nonce, err = o.prove(ctx, token, ticket, o.offer.ServerCertificate)
	}
	if err != nil {
		return nil, err
	}
	ticket.Nonce = nonce
	o.channel.LimitRequests(ticket.MaxRequestSize)
	return &Session{channel: o.channel, token: token, info: o.info(ticket)}, nil
}

// prove sends ActivateSession and returns the server's next nonce.
func (o *opener) prove(ctx context.Context, token *ua.NodeID, ticket *Ticket, serverCertificate []byte) (nonce []byte, err error) {
	request := &ua.ActivateSessionRequest{ClientSignature: &ua.SignatureData{}, UserTokenSignature: &ua.SignatureData{}}
	if o.secured() {
		request.ClientSignature, err = sign(o.offer.SecurityPolicyURI, o.own.Key, serverCertificate, ticket.Nonce)
		if err != nil {
			return nil, err
		}
	}
	if err := o.identify(request, ticket.Login, serverCertificate, ticket.Nonce); err != nil {
		return nil, err
	}
	response, err := call[*ua.ActivateSessionResponse](ctx, o.channel, token, request)
	if err != nil {
		return nil, err
	}
	return response.ServerNonce, nil
}
