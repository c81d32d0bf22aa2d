// Package stranger is another client of a test's server, on gopcua's messages. After a restart
// it can take the session token and the subscription id that the bridge had before.
package stranger

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"
)

// maxTries is how many sessions or subscriptions a Client uses up to reach a number.
const maxTries = 100

// A Client has one session without security.
type Client struct {
	// SameToken and SameSubscription say what Subscribe could take of what it was to take.
	SameToken, SameSubscription bool

	channel *channel
	token   *ua.NodeID
	user    *ua.ExtensionObject
	values  atomic.Int64
}

// Dial opens a channel, with a session that is to have a token. Only a server that numbers its
// tokens can be brought to that. token may be nil.
func Dial(ctx context.Context, endpoint string, token *ua.NodeID) (*Client, error) {
	opened, err := openChannel(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	c := &Client{channel: opened}
	for tries := 0; err == nil; tries++ {
		if err = c.openSession(endpoint); err != nil {
			break
		}
		if c.SameToken = token != nil && c.token.String() == token.String(); token == nil || c.token.IntID() >= token.IntID() || tries == maxTries {
			return c, nil
		}
		err = c.closeSession()
	}
	return nil, errors.Join(err, opened.conn.Close())
}

func (c *Client) openSession(endpoint string) error {
	c.token = nil
	created, err := ask[*ua.CreateSessionResponse](c, &ua.CreateSessionRequest{
		ClientDescription: &ua.ApplicationDescription{ApplicationURI: "urn:stranger", ApplicationName: &ua.LocalizedText{}},
		EndpointURL:       endpoint, SessionName: "stranger", ClientNonce: make([]byte, 32), RequestedSessionTimeout: 600_000,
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
	return c.activate()
}

func (c *Client) activate() error {
	_, err := ask[*ua.ActivateSessionResponse](c, &ua.ActivateSessionRequest{
		ClientSignature: &ua.SignatureData{}, UserIdentityToken: c.user, UserTokenSignature: &ua.SignatureData{},
	})
	return err
}

func (c *Client) closeSession() error {
	_, err := ask[*ua.CloseSessionResponse](c, &ua.CloseSessionRequest{DeleteSubscriptions: true})
	return err
}

// Subscribe watches nodes of the namespace urn:plant, by their string ids, with client handles from 1.
// It tries for a subscription with that id, and then publishes until Close or the session's end.
func (c *Client) Subscribe(subscription uint32, nodes ...string) error {
	err := c.watch(subscription, nodes)
	if err == nil {
		go c.publish()
	}
	return err
}

// Park is Subscribe without publishing, so that the first values wait for whoever takes the session.
func (c *Client) Park(nodes ...string) error { return c.watch(0, nodes) }

func (c *Client) watch(subscription uint32, nodes []string) error {
	namespaces, err := ask[*ua.ReadResponse](c, &ua.ReadRequest{NodesToRead: []*ua.ReadValueID{valueOf(ua.NewNumericNodeID(0, id.Server_NamespaceArray))}})
	if err != nil {
		return err
	}
	uris, _ := namespaces.Results[0].Value.Value().([]string)
	items := &ua.CreateMonitoredItemsRequest{TimestampsToReturn: ua.TimestampsToReturnBoth}
	if items.SubscriptionID, err = c.createSubscription(subscription); err != nil {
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
	_, err = ask[*ua.CreateMonitoredItemsResponse](c, items)
	return err
}

func valueOf(node *ua.NodeID) *ua.ReadValueID {
	return &ua.ReadValueID{NodeID: node, AttributeID: ua.AttributeIDValue, DataEncoding: &ua.QualifiedName{}}
}

func (c *Client) createSubscription(wanted uint32) (uint32, error) {
	for {
		created, err := ask[*ua.CreateSubscriptionResponse](c, &ua.CreateSubscriptionRequest{
			RequestedPublishingInterval: 250, RequestedMaxKeepAliveCount: 4, RequestedLifetimeCount: 120, PublishingEnabled: true,
		})
		if err != nil {
			return 0, err
		}
		got := created.SubscriptionID
		if got >= wanted || wanted-got > maxTries {
			return got, nil
		}
		if _, err := ask[*ua.DeleteSubscriptionsResponse](c, &ua.DeleteSubscriptionsRequest{SubscriptionIDs: []uint32{got}}); err != nil {
			return 0, err
		}
	}
}

func (c *Client) publish() {
	for request := new(ua.PublishRequest); ; {
		response, err := ask[*ua.PublishResponse](c, request)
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
func (c *Client) Close() { _ = c.channel.conn.Close() }

// EndSession closes a session that a stopped client of the test has left, with its subscriptions,
// so that a server can be used again.
func EndSession(ctx context.Context, endpoint string, token *ua.NodeID) error {
	c, err := Dial(ctx, endpoint, nil)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.closeSession(); err != nil {
		return err
	}
	c.token = token
	if err := c.activate(); err != nil {
		return err
	}
	return c.closeSession()
}
