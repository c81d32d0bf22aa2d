package sim

import (
	"context"
	"errors"
	"net"
	"reflect"
	"testing"
	"time"

	"github.com/gopcua/opcua"
	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/gopcua/opcua/uasc"
)

const patience = 30 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func fails(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// start gives a server with one Int64 variable, N, which is 0.
func start(t testing.TB, o Options) *Server {
	t.Helper()
	s := must(Start(o))
	t.Cleanup(s.Close)
	must(s.Add(Node{ID: "N", Value: 0}))
	return s
}

func countTo(t testing.TB, s *Server, from, to int) {
	t.Helper()
	for n := from; n <= to; n++ {
		ok(t, s.Set("N", n))
	}
}

func plant(name string) *ua.NodeID { return ua.NewStringNodeID(2, name) }

// connect uses gopcua's whole client.
func connect(t testing.TB, s *Server, options ...opcua.Option) (*opcua.Client, error) {
	t.Helper()
	c := must(opcua.NewClient(s.Endpoint(), append(options, opcua.AutoReconnect(false), opcua.RequestTimeout(patience))...))
	t.Cleanup(func() { _ = c.Close(context.Background()) })
	return c, c.Connect(t.Context())
}

// A client is gopcua's secure channel alone, which does nothing unasked.
type client struct {
	t       testing.TB
	conn    *uacp.Conn
	channel *uasc.SecureChannel
	token   *ua.NodeID
	nonce   []byte
}

func socket(t testing.TB, s *Server) *uacp.Conn {
	t.Helper()
	tcp := must(new(net.Dialer).DialContext(t.Context(), "tcp", s.Addr()))
	t.Cleanup(func() { _ = tcp.Close() })
	return must(uacp.NewConn(tcp.(*net.TCPConn), nil))
}

func dialWith(t testing.TB, s *Server, config *uasc.Config) (*client, error) {
	t.Helper()
	conn := socket(t, s)
	ok(t, conn.Handshake(t.Context(), s.Endpoint()))
	config.Lifetime, config.RequestTimeout = 3_600_000, patience
	c := &client{t: t, conn: conn, channel: must(uasc.NewSecureChannel(s.Endpoint(), conn, config, make(chan error, 1)))}
	return c, c.channel.Open(t.Context())
}

func dial(t testing.TB, s *Server) *client {
	t.Helper()
	return must(dialWith(t, s, &uasc.Config{SecurityPolicyURI: ua.SecurityPolicyURINone, SecurityMode: ua.MessageSecurityModeNone}))
}

func try[R ua.Response](c *client, request ua.Request) (response R, err error) {
	err = c.channel.SendRequest(c.t.Context(), request, c.token, func(r ua.Response) error {
		response, _ = r.(R)
		return nil
	})
	return response, err
}

func ask[R ua.Response](c *client, request ua.Request) R {
	c.t.Helper()
	response, err := try[R](c, request)
	ok(c.t, err)
	return response
}

const clientURI = "urn:test:client"

func (c *client) create(timeout time.Duration, certificate []byte) error {
	r, err := try[*ua.CreateSessionResponse](c, &ua.CreateSessionRequest{
		ClientDescription: &ua.ApplicationDescription{ApplicationURI: clientURI, ApplicationName: &ua.LocalizedText{}},
		ClientNonce:       randomBytes(nonceSize), ClientCertificate: certificate, RequestedSessionTimeout: milliseconds(timeout),
	})
	if err == nil {
		c.token, c.nonce = r.AuthenticationToken, r.ServerNonce
	}
	return err
}

func (c *client) activate(user any, signature *ua.SignatureData) error {
	r, err := try[*ua.ActivateSessionResponse](c, &ua.ActivateSessionRequest{
		ClientSignature: signature, UserIdentityToken: ua.NewExtensionObject(user), UserTokenSignature: &ua.SignatureData{},
	})
	if err == nil {
		c.nonce = r.ServerNonce
	}
	return err
}

// withUsers lets login name a user.
func withUsers(o Options) Options {
	o.Users, o.PlainPasswords, o.Anonymous = map[string]string{"ann": "ann", "bob": "bob"}, true, true
	return o
}

func userToken(name string) any {
	if name == "" {
		return &ua.AnonymousIdentityToken{PolicyID: anonymous}
	}
	return &ua.UserNameIdentityToken{PolicyID: "password", UserName: name, Password: []byte(name)}
}

func login(t testing.TB, s *Server, user string) *client {
	t.Helper()
	c := dial(t, s)
	ok(t, c.create(time.Hour, nil))
	ok(t, c.activate(userToken(user), &ua.SignatureData{}))
	return c
}

func attributeOf(node *ua.NodeID, attribute ua.AttributeID) *ua.ReadValueID {
	return &ua.ReadValueID{NodeID: node, AttributeID: attribute, DataEncoding: &ua.QualifiedName{}}
}

func readRequest(nodes ...*ua.ReadValueID) *ua.ReadRequest {
	return &ua.ReadRequest{TimestampsToReturn: ua.TimestampsToReturnBoth, NodesToRead: nodes}
}

func (c *client) read(node *ua.NodeID, attribute ua.AttributeID) *ua.DataValue {
	c.t.Helper()
	return ask[*ua.ReadResponse](c, readRequest(attributeOf(node, attribute))).Results[0]
}

func (c *client) value(node *ua.NodeID) *ua.DataValue { return c.read(node, ua.AttributeIDValue) }

func (c *client) subscribe() uint32 {
	c.t.Helper()
	return ask[*ua.CreateSubscriptionResponse](c, &ua.CreateSubscriptionRequest{
		RequestedPublishingInterval: 5, RequestedMaxKeepAliveCount: 2, RequestedLifetimeCount: 100_000, PublishingEnabled: true,
	}).SubscriptionID
}

func watch(node *ua.NodeID, queue uint32, filter any) *ua.MonitoredItemCreateRequest {
	attribute := ua.AttributeIDValue
	if _, events := filter.(*ua.EventFilter); events {
		attribute = ua.AttributeIDEventNotifier
	}
	return &ua.MonitoredItemCreateRequest{
		ItemToMonitor: attributeOf(node, attribute), MonitoringMode: ua.MonitoringModeReporting,
		RequestedParameters: &ua.MonitoringParameters{
			ClientHandle: 7, SamplingInterval: 100, QueueSize: queue, DiscardOldest: true, Filter: ua.NewExtensionObject(filter),
		},
	}
}

func monitorRequest(sub uint32, items ...*ua.MonitoredItemCreateRequest) *ua.CreateMonitoredItemsRequest {
	return &ua.CreateMonitoredItemsRequest{SubscriptionID: sub, TimestampsToReturn: ua.TimestampsToReturnBoth, ItemsToCreate: items}
}

func (c *client) monitor(sub uint32, item *ua.MonitoredItemCreateRequest) *ua.MonitoredItemCreateResult {
	c.t.Helper()
	return ask[*ua.CreateMonitoredItemsResponse](c, monitorRequest(sub, item)).Results[0]
}

// watchN subscribes to N.
func (c *client) watchN(queue uint32) uint32 {
	c.t.Helper()
	sub := c.subscribe()
	equal(c.t, "item's status", c.monitor(sub, watch(plant("N"), queue, nil)).StatusCode, ua.StatusOK)
	return sub
}

func (c *client) publish(acknowledgements ...*ua.SubscriptionAcknowledgement) *ua.PublishResponse {
	c.t.Helper()
	return ask[*ua.PublishResponse](c, &ua.PublishRequest{SubscriptionAcknowledgements: acknowledgements})
}

// notification publishes until something other than a keep-alive comes.
func (c *client) notification() *ua.PublishResponse {
	c.t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if r := c.publish(); len(r.NotificationMessage.NotificationData) > 0 {
			return r
		}
	}
	c.t.Fatal("only keep-alives came")
	return nil
}

func (c *client) republish(sub, sequence uint32) (*ua.RepublishResponse, error) {
	return try[*ua.RepublishResponse](c, &ua.RepublishRequest{SubscriptionID: sub, RetransmitSequenceNumber: sequence})
}

func changesIn(m *ua.NotificationMessage) []*ua.DataValue {
	changes := m.NotificationData[len(m.NotificationData)-1].Value.(*ua.DataChangeNotification)
	return each(changes.MonitoredItems, func(n *ua.MonitoredItemNotification) *ua.DataValue { return n.Value })
}

// numbersIn gives a message's values, negated where they have the overflow bit.
func numbersIn(m *ua.NotificationMessage) []int64 {
	return each(changesIn(m), func(d *ua.DataValue) int64 {
		if d.Status == overflowBits {
			return -d.Value.Int()
		}
		return d.Value.Int()
	})
}

func (c *client) numbers() []int64 { return numbersIn(c.notification().NotificationMessage) }
