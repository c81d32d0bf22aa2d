package channel

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uapolicy"

	"github.com/uabridge/uabridge/opcua/internal/guard"
)

const (
	defaultLifetime = time.Hour
	minLifetime     = 100 * time.Millisecond // a server that grants less doesn't make us spin
	renewalTimeout  = 10 * time.Second
)

// token is the symmetric keys for one period. It never changes.
type token struct {
	sealer
	channelID, id uint32
	issued        time.Time // when we asked for it, which is no later than the server's count starts
	lifetime      time.Duration
}

func (t *token) envelope(kind string) envelope {
	return newEnvelope(kind, t.channelID, binary.LittleEndian.AppendUint32(nil, t.id), t.sealer)
}

// requestToken opens the channel, or renews its token. It keeps the turn until the answer is in:
// some servers forget the old keys at once.
func (c *Channel) requestToken(ctx context.Context) error {
	if err := c.takeTurn(ctx); err != nil {
		return err
	}
	defer c.endTurn()
	request := &ua.OpenSecureChannelRequest{
		RequestType:       ua.SecurityTokenRequestTypeIssue,
		SecurityMode:      c.config.Mode,
		ClientNonce:       make([]byte, c.asymmetric.cipher.NonceLength()),
		RequestedLifetime: uint32(c.config.Lifetime.Milliseconds()),
	}
	_, _ = rand.Read(request.ClientNonce)
	var channelID uint32
	if old := c.token.Load(); old != nil {
		request.RequestType, channelID = ua.SecurityTokenRequestTypeRenew, old.channelID
	}
	id := c.nextID()
	body, err := encode(request, id, nil, 0)
	if err != nil {
		return err
	}
	asked := time.Now()
	replies := make(chan Reply, 1)
	// The waiter outlives a timeout: once the server has issued a token, it may use it.
	w := waiter{replies, func(body []byte) error { return c.takeToken(body, request.ClientNonce, asked) }}
	if err := c.send(ctx, newEnvelope("OPN", channelID, c.securityHeader, c.asymmetric), id, body, w); err != nil {
		return err
	}
	select {
	case reply := <-replies:
		return reply.Err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// takeToken derives the keys from an OpenSecureChannel response, on the reader's goroutine.
func (c *Channel) takeToken(body, nonce []byte, asked time.Time) error {
	decoded, err := guard.Response(body)
	response, ok := decoded.(*ua.OpenSecureChannelResponse)
	if err != nil || !ok {
		return errors.New("the server's answer holds no security token")
	}
	if len(nonce) > 0 && (len(response.ServerNonce) != len(nonce) || bytes.Equal(response.ServerNonce, nonce)) {
		return fmt.Errorf("the server's nonce is unusable: the security policy needs %d fresh bytes", len(nonce))
	}
	cipher, err := uapolicy.Symmetric(c.config.Policy, nonce, response.ServerNonce)
	if err != nil {
		return err
	}
	granted := response.SecurityToken
	fresh := &token{
		sealer:    sealer{cipher, c.config.Mode == ua.MessageSecurityModeSignAndEncrypt},
		channelID: granted.ChannelID,
		id:        granted.TokenID,
		issued:    asked,
		lifetime:  max(time.Duration(granted.RevisedLifetime)*time.Millisecond, minLifetime),
	}
	if granted.RevisedLifetime == 0 {
		fresh.lifetime = c.config.Lifetime
	}
	if old := c.token.Load(); old != nil && old.channelID != fresh.channelID {
		return errors.New("the server renewed the token of another channel")
	}
	c.receiver.accept(fresh)
	c.token.Store(fresh)
	return nil
}

// keepRenewing renews each token at three quarters of its life, until the channel ends. A server
// that grants more than we asked for doesn't put off the next check of its certificate.
func (c *Channel) keepRenewing() {
	for {
		current := c.token.Load()
		if !c.sleep(min(current.lifetime, c.config.Lifetime)*3/4 - time.Since(current.issued)) {
			return
		}
		if c.config.Verify != nil {
			if err := c.config.Verify(); err != nil {
				c.fail(err)
				return
			}
		}
		if err := c.renew(current); err != nil {
			// Flattened, since the error that ends a channel must not pass for one request's fault.
			c.fail(errors.New("the security token ran out and the server didn't renew it: " + err.Error()))
			return
		}
		c.config.Log.Debug().Msg("renewed the security token")
	}
}

// renew tries until the token has been replaced or has run out.
func (c *Channel) renew(old *token) error {
	for {
		ctx, cancel := context.WithTimeoutCause(context.Background(), renewalTimeout, noAnswer(renewalTimeout))
		err := c.requestToken(ctx)
		cancel()
		if err == nil {
			return nil
		}
		c.config.Log.Debug().Err(err).Msg("renewing the security token failed")
		alive := c.sleep(old.lifetime / 50)
		if c.token.Load() != old {
			return nil // the answer came late
		}
		if !alive || time.Since(old.issued) > old.lifetime {
			return err
		}
	}
}

// sleep reports false when the channel ends first.
func (c *Channel) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-c.done:
		return false
	}
}
