// Package stranger is another client of a test's server, on gopcua's secure channel. After a restart
// it can take the session token and the subscription id that the bridge had before.
package stranger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/gopcua/opcua/uasc"
)

// maxTries is how many sessions or subscriptions a Client uses up to reach a number.
const maxTries = 100

// A Client has one session without security.
type Client struct {
	// SameToken and SameSubscription say what Subscribe could take of what it was to take.
	SameToken, SameSubscription bool

	conn    *uacp.Conn
	channel *uasc.SecureChannel
	token   *ua.NodeID
	user    *ua.ExtensionObject
	values  atomic.Int64
}

// Dial opens a channel, with a session that is to have a token. Only a server that numbers its
// tokens can be brought to that. token may be nil.
func Dial(ctx context.Context, endpoint string, token *ua.NodeID) (*Client, error) {
	conn, err := uacp.Dial(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	config := &uasc.Config{
		SecurityPolicyURI: ua.SecurityPolicyURINone, SecurityMode: ua.MessageSecurityModeNone, Lifetime: 3_600_000, RequestTimeout: time.Minute,
	}
	c := &Client{conn: conn}
	if c.channel, err = uasc.NewSecureChannel(endpoint, conn, config, make(chan error, 1)); err == nil {
		err = c.channel.Open(ctx)
	}
	for tries := 0; err == nil; tries++ {
		if err = c.openSession(ctx, endpoint); err != nil {
			break
		}
		if c.SameToken = token != nil && c.token.String() == token.String(); token == nil || c.token.IntID() >= token.IntID() || tries == maxTries {
			return c, nil
		}
		err = c.closeSession(ctx)
	}
	return nil, errors.Join(err, conn.Close())
}

func ask[R ua.Response](ctx context.Context, c *Client, request ua.Request) (response R, err error) {
	err = c.channel.SendRequest(ctx, request, c.token, func(r ua.Response) error {
		var expected bool
		if response, expected = r.(R); !expected {
			return fmt.Errorf("the answer is %T", r)
		}
		return nil
	})
	if err != nil {
		err = fmt.Errorf("the other client's %T: %w", request, err)
	}
	return response, err
}

func (c *Client) openSession(ctx context.Context, endpoint string) error {
	c.token = nil
	created, err := ask[*ua.CreateSessionResponse](ctx, c, &ua.CreateSessionRequest{
		ClientDescription: &ua.ApplicationDescription{ApplicationURI: "urn:stranger", ApplicationName: &ua.LocalizedText{}},
		EndpointURL:       endpoint, SessionName: "stranger", ClientNonce: make([]byte, 32), RequestedSessionTimeout: 60_000,
	})
	if err != nil {
		return err
	}
	for _, offered := range created.ServerEndpoints {
		for _, policy := range offered.UserIdentityTokens {
			if policy.TokenType == ua.UserTokenTypeAnonymous {
				c.user = ua.NewExtensionObject(&ua.AnonymousIdentityToken{PolicyID: policy.PolicyID})
			}
		}
	}
	c.token = created.AuthenticationToken
	return c.activate(ctx)
}

func (c *Client) activate(ctx context.Context) error {
	_, err := ask[*ua.ActivateSessionResponse](ctx, c, &ua.ActivateSessionRequest{
		ClientSignature: &ua.SignatureData{}, UserIdentityToken: c.user, UserTokenSignature: &ua.SignatureData{},
	})
	return err
}

func (c *Client) closeSession(ctx context.Context) error {
	_, err := ask[*ua.CloseSessionResponse](ctx, c, &ua.CloseSessionRequest{DeleteSubscriptions: true})
	return err
}

// Subscribe watches nodes of the namespace urn:plant, by their string ids, with client handles from 1.
// It tries for a subscription with that id, and then publishes until ctx or the session ends.
func (c *Client) Subscribe(ctx context.Context, subscription uint32, nodes ...string) error {
	namespaces, err := ask[*ua.ReadResponse](ctx, c, &ua.ReadRequest{NodesToRead: []*ua.ReadValueID{valueOf(ua.NewNumericNodeID(0, id.Server_NamespaceArray))}})
	if err != nil {
		return err
	}
	uris, _ := namespaces.Results[0].Value.Value().([]string)
	items := &ua.CreateMonitoredItemsRequest{TimestampsToReturn: ua.TimestampsToReturnBoth}
	if items.SubscriptionID, err = c.createSubscription(ctx, subscription); err != nil {
		return err
	}
	c.SameSubscription = items.SubscriptionID == subscription
	for i, node := range nodes {
		items.ItemsToCreate = append(items.ItemsToCreate, &ua.MonitoredItemCreateRequest{
			ItemToMonitor: valueOf(ua.NewStringNodeID(uint16(slices.Index(uris, "urn:plant")), node)), MonitoringMode: ua.MonitoringModeReporting,
			RequestedParameters: &ua.MonitoringParameters{
				ClientHandle: uint32(i + 1), SamplingInterval: 200, QueueSize: 10, DiscardOldest: true, Filter: ua.NewExtensionObject(nil),
			},
		})
	}
	if _, err := ask[*ua.CreateMonitoredItemsResponse](ctx, c, items); err != nil {
		return err
	}
	go c.publish(ctx)
	return nil
}

func valueOf(node *ua.NodeID) *ua.ReadValueID {
	return &ua.ReadValueID{NodeID: node, AttributeID: ua.AttributeIDValue, DataEncoding: &ua.QualifiedName{}}
}

func (c *Client) createSubscription(ctx context.Context, wanted uint32) (uint32, error) {
	for {
		created, err := ask[*ua.CreateSubscriptionResponse](ctx, c, &ua.CreateSubscriptionRequest{
			RequestedPublishingInterval: 250, RequestedMaxKeepAliveCount: 4, RequestedLifetimeCount: 240, PublishingEnabled: true,
		})
		if err != nil {
			return 0, err
		}
		got := created.SubscriptionID
		if got >= wanted || wanted-got > maxTries {
			return got, nil
		}
		if _, err := ask[*ua.DeleteSubscriptionsResponse](ctx, c, &ua.DeleteSubscriptionsRequest{SubscriptionIDs: []uint32{got}}); err != nil {
			return 0, err
		}
	}
}

func (c *Client) publish(ctx context.Context) {
	for request := new(ua.PublishRequest); ; {
		response, err := ask[*ua.PublishResponse](ctx, c, request)
		if err != nil {
			return
		}
		request = new(ua.PublishRequest)
		if message := response.NotificationMessage; len(message.NotificationData) > 0 {
			c.values.Add(1)
			request.SubscriptionAcknowledgements = []*ua.SubscriptionAcknowledgement{
				{SubscriptionID: response.SubscriptionID, SequenceNumber: message.SequenceNumber},
			}
		}
	}
}

// Notifications counts those that have arrived. It stands still once the session is taken away.
func (c *Client) Notifications() int64 { return c.values.Load() }

// Close drops the connection, and leaves the session to its timeout.
func (c *Client) Close() { _ = c.conn.Close() }

// EndSession closes a session that a stopped client of the test has left, with its subscriptions,
// so that a server can be used again.
func EndSession(ctx context.Context, endpoint string, token *ua.NodeID) error {
	c, err := Dial(ctx, endpoint, nil)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.closeSession(ctx); err != nil {
		return err
	}
	c.token = token
	if err := c.activate(ctx); err != nil {
		return err
	}
	return c.closeSession(ctx)
}
