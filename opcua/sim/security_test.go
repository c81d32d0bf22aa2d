package sim

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/gopcua/opcua"
	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/gopcua/opcua/uapolicy"
	"github.com/gopcua/opcua/uasc"

	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim/internal/identity"
)

func clientIdentity() identity.Identity { return must(identity.New(clientURI, 1, identity.Options{})) }

func secured(s *Server, me identity.Identity, mode ua.MessageSecurityMode) *uasc.Config {
	server, _ := s.Certificate()
	return &uasc.Config{
		SecurityPolicyURI: ua.SecurityPolicyURIBasic256Sha256, SecurityMode: mode,
		Certificate: me.Leaf, LocalKey: me.Key, RemoteCertificate: server, Thumbprint: uapolicy.Thumbprint(server),
	}
}

func endpointsOf(t *testing.T, s *Server) []*ua.EndpointDescription {
	t.Helper()
	return ask[*ua.GetEndpointsResponse](dial(t, s), &ua.GetEndpointsRequest{}).Endpoints
}

func connectTo(t *testing.T, s *Server, e *ua.EndpointDescription, kind ua.UserTokenType, user ...opcua.Option) (*opcua.Client, error) {
	t.Helper()
	me := clientIdentity()
	return connect(t, s, append(user, opcua.Certificate(me.Leaf), opcua.PrivateKey(me.Key), opcua.SecurityFromEndpoint(e, kind))...)
}

func TestEveryEndpointCarriesLargeMessagesAcrossRenewals(t *testing.T) {
	for _, lifetime := range []time.Duration{0, 10 * time.Minute} { // the second has tokens reissued
		s := start(t, Options{
			Security: append(Policies(), "None"), Users: map[string]string{"ann": "secret"}, ChunkSize: 8192, TokenLifetime: lifetime,
		})
		must(s.Add(Node{ID: "Text", Value: ""}))
		endpoints := endpointsOf(t, s)
		equal(t, "endpoints", len(endpoints), 11)
		for _, e := range endpoints {
			t.Run(fmt.Sprint(lifetime, strings.TrimPrefix(e.SecurityPolicyURI, ua.SecurityPolicyURIPrefix), e.SecurityMode), func(t *testing.T) {
				c := must(connectTo(t, s, e, ua.UserTokenTypeUserName, opcua.AuthUsername("ann", "secret")))
				for round := range 2 {
					text := strings.Repeat(fmt.Sprint(t.Name(), round), 1000)
					equal(t, "write", must(c.Write(t.Context(), writeRequest("Text", text))).Results[0], ua.StatusOK)
					equal(t, "read", must(c.Node(plant("Text")).Value(t.Context())).String() == text, true)
					ok(t, c.SecureChannel().Renew(t.Context()))
				}
			})
		}
		equal(t, "renewals", s.Stats().Renewals, 22)
	}
}

func writeRequest(name string, value any) *ua.WriteRequest {
	return &ua.WriteRequest{NodesToWrite: []*ua.WriteValue{{
		NodeID: plant(name), AttributeID: ua.AttributeIDValue,
		Value: &ua.DataValue{EncodingMask: ua.DataValueValue, Value: ua.MustVariant(value)},
	}}}
}

func TestShortTokensMakeTheClientRenew(t *testing.T) {
	s := start(t, Options{Security: []string{"Basic256Sha256"}, TokenLifetime: 1500 * time.Millisecond})
	must(dialWith(t, s, secured(s, clientIdentity(), ua.MessageSecurityModeSignAndEncrypt)))
	wait.Until(t, "the client renews", func() bool { return s.Stats().Renewals > 0 })
}

func TestUsersMustProveWhoTheyAre(t *testing.T) {
	known, stranger := clientIdentity(), must(identity.New(clientURI, 0, identity.Options{}))
	s := start(t, Options{Security: []string{"Basic256Sha256"}, Users: map[string]string{"ann": "secret"}, UserCertificates: [][]byte{known.Leaf}})
	e := endpointsOf(t, s)[0]
	_, err := connectTo(t, s, e, ua.UserTokenTypeUserName, opcua.AuthUsername("ann", "wrong"))
	fails(t, err, ua.StatusBadUserAccessDenied)
	equal(t, "passwords", s.Stats().Passwords, []string{"wrong"})
	_, err = connectTo(t, s, e, ua.UserTokenTypeAnonymous)
	fails(t, err, ua.StatusBadIdentityTokenInvalid)
	for _, c := range []struct {
		certificate, key identity.Identity
		want             error
	}{{known, known, nil}, {known, stranger, ua.StatusBadUserSignatureInvalid}, {stranger, stranger, ua.StatusBadIdentityTokenRejected}} {
		_, err = connectTo(t, s, e, ua.UserTokenTypeCertificate, opcua.AuthCertificate(c.certificate.Leaf), opcua.AuthPrivateKey(c.key.Key))
		fails(t, err, c.want)
	}
	fails(t, dial(t, s).create(time.Hour, nil), ua.StatusBadSecurityPolicyRejected)
}

func TestANonceIsGoodOnce(t *testing.T) {
	s, me := start(t, Options{Security: []string{"Basic256Sha256"}, Users: map[string]string{"ann": "secret"}}), clientIdentity()
	server, _ := s.Certificate()
	open := func(who identity.Identity) *client {
		return must(dialWith(t, s, secured(s, who, ua.MessageSecurityModeSign)))
	}
	activate := func(c *client, signedNonce, passwordNonce []byte) error {
		signature, algorithm, err := c.channel.NewSessionSignature(server, signedNonce)
		ok(t, err)
		token := &ua.UserNameIdentityToken{PolicyID: "password", UserName: "ann"}
		token.Password, token.EncryptionAlgorithm, err = c.channel.EncryptUserPassword("", "secret", server, passwordNonce)
		ok(t, err)
		return c.activate(token, &ua.SignatureData{Algorithm: algorithm, Signature: signature})
	}
	first := open(me)
	ok(t, first.create(time.Hour, me.Leaf))
	used := first.nonce
	ok(t, activate(first, used, used))

	second, other, fresh := open(me), open(clientIdentity()), first.nonce
	second.token, other.token = first.token, first.token
	fails(t, activate(second, used, fresh), ua.StatusBadApplicationSignatureInvalid)
	fails(t, activate(second, fresh, used), ua.StatusBadIdentityTokenInvalid)
	fails(t, activate(other, fresh, fresh), ua.StatusBadSecurityChecksFailed)
	ok(t, activate(second, fresh, fresh))
}

func TestUnknownClientsAreKeptOutUntilTrusted(t *testing.T) {
	s, me := start(t, Options{Security: []string{"Basic256Sha256"}}), clientIdentity()
	open := func() error {
		_, err := dialWith(t, s, secured(s, me, ua.MessageSecurityModeSign))
		return err
	}
	for _, how := range []ClientFault{ClientsRefused, ClientsDropped} {
		s.SetFaults(Faults{UnknownClients: how})
		fails(t, open(), io.EOF) // gopcua hides the reason
	}
	equal(t, "certificates shown", s.Stats().ClientCertificates, [][]byte{me.Leaf})
	s.TrustClient(me.Leaf)
	ok(t, open())
}

func TestFlawedCertificatesAreServedAndUsable(t *testing.T) {
	s := start(t, Options{Security: []string{"Basic256Sha256"}})
	old := secured(s, clientIdentity(), ua.MessageSecurityModeSign)
	expiry := time.Now().Add(-time.Hour).Truncate(time.Second)
	ok(t, s.SetCertificate(Certificate{NotAfter: expiry, NoHostName: true, Chain: true, NegativeSerial: true}))

	e := endpointsOf(t, s)[0]
	chain := must(x509.ParseCertificates(e.ServerCertificate))
	ok(t, chain[0].CheckSignatureFrom(chain[1]))
	equal(t, "serial's sign", chain[0].SerialNumber.Sign(), -1)
	equal(t, "expiry", chain[0].NotAfter, expiry.UTC())
	equal(t, "host names", len(chain[0].DNSNames)+len(chain[0].IPAddresses), 0)
	must(connectTo(t, s, e, ua.UserTokenTypeAnonymous))
	_, err := dialWith(t, s, old)
	fails(t, err, io.EOF)
}

func TestStrictHelloTakesOnlyTheAdvertisedURL(t *testing.T) {
	const url = "opc.tcp://plc.invalid:4840"
	s := start(t, Options{Faults: Faults{AdvertiseURL: url}})
	equal(t, "advertised", endpointsOf(t, s)[0].EndpointURL, url)
	s.SetFaults(Faults{AdvertiseURL: url, StrictHello: true})
	_, err := uacp.Dial(t.Context(), s.Endpoint())
	fails(t, err, ua.StatusBadTCPEndpointURLInvalid)
	ok(t, socket(t, s).Handshake(t.Context(), url))
}

func TestGarbageEndsOnlyItsOwnConnection(t *testing.T) {
	s := start(t, Options{})
	c := login(t, s, "")
	for _, garbage := range []string{"OPNF\x20\x00\x00\x00", "MSGF\x20\x00\x00\x00", "MSGF\xff\xff\xff\xff", "OPNF\x00\x00\x00\x00", "GET / HT"} {
		conn := socket(t, s)
		ok(t, conn.Handshake(t.Context(), s.Endpoint()))
		must(conn.Write(append([]byte(garbage), bytes.Repeat([]byte{0xFE}, 24)...)))
		if _, err := conn.Receive(); err == nil {
			t.Errorf("%q was answered", garbage)
		}
	}
	equal(t, "status", c.value(plant("N")).Status, ua.StatusOK)
}
