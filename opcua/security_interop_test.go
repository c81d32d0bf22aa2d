//go:build interop

package opcua

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"
	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/opcua/internal/session"
)

// A stack is a server under test.
type stack struct {
	*interop.Server
	name interop.Stack
}

func eachStack(t *testing.T, options interop.ServerOptions, test func(*testing.T, stack)) {
	options.Paused = true
	for _, name := range interop.Stacks {
		t.Run(string(name), func(t *testing.T) {
			t.Parallel()
			test(t, stack{interop.StartServer(t, name, options), name})
		})
	}
}

// large is a size that takes several chunks in both directions. asyncua's requests end at 64 KiB,
// and its chunks are set to 8 KiB.
func (s stack) large() int {
	if s.name == interop.Asyncua {
		return 40_000
	}
	return 150_000
}

// eachEndpoint runs a test for every policy and mode that the server offers and we speak, all at once.
func (s stack) eachEndpoint(t *testing.T, test func(*testing.T, Options)) {
	endpoints := slices.DeleteFunc(orPanic(Endpoints(t.Context(), s.Endpoint)), func(e Endpoint) bool { return !e.Supported })
	if want := map[interop.Stack]int{interop.NodeOPCUA: 11, interop.Asyncua: 11, interop.Open62541: 7}[s.name]; len(endpoints) != want {
		t.Fatalf("the server offers %+v", endpoints)
	}
	base := acceptServer(t, untrusting(t, s.Endpoint))
	var tests sync.WaitGroup
	for _, endpoint := range endpoints {
		options := base
		options.Security, options.Mode = endpoint.Policy, endpoint.Mode
		tests.Go(func() { t.Run(endpoint.Policy+"-"+endpoint.Mode, func(t *testing.T) { test(t, options) }) })
	}
	tests.Wait()
}

func (s stack) certified(options Options) Options {
	options.UserCertificate, options.UserKey = s.User.CertFile, s.User.KeyFile
	return options
}

func stationBlob(t *testing.T, s *session.Session) *ua.NodeID {
	namespaces, err := readValue(t.Context(), s, ua.NewNumericNodeID(0, id.Server_NamespaceArray))
	if err != nil {
		t.Fatal(err)
	}
	return ua.NewStringNodeID(uint16(slices.Index(namespaces.([]string), interop.Namespace)), "Station.Blob")
}

func (s stack) echoAndClose(t *testing.T, open *session.Session) {
	t.Helper()
	if err := errors.Join(echo(t.Context(), open, stationBlob(t, open), s.large()), open.Close(t.Context(), true)); err != nil {
		t.Fatal(err)
	}
}

func TestEveryEndpointOfEveryStack(t *testing.T) {
	users := interop.ServerOptions{Secure: true, Username: "operator", Password: "sésame", UserCertificate: true}
	eachStack(t, users, func(t *testing.T, server stack) {
		t.Run("renews its token under load", func(t *testing.T) { server.eachEndpoint(t, server.renewTwice) })
		t.Run("resumes for every user", func(t *testing.T) {
			server.eachEndpoint(t, func(t *testing.T, options Options) {
				server.resumeTwice(t, asOperator(options))
				server.resumeTwice(t, server.certified(options))
				options.Username, options.Password = "operator", "wrong"
				wantAdvice(t, connectOnce(t, options), "Check the username and password")
			})
		})
	})
}

func (s stack) renewTwice(t *testing.T, options Options) {
	var renewals atomic.Int32
	options.TokenLifetime = 10 * time.Second // a busy machine needs seconds of the last quarter
	options.Log = zerolog.New(io.Discard).Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
		if message == "renewed the security token" {
			renewals.Add(1)
		}
	}))
	open, start := new(ticketFile).mustOpen(t, asOperator(options), false), time.Now()
	underLoad(t, open, stationBlob(t, open), s.large(), func() bool { return renewals.Load() >= 2 || time.Since(start) > time.Minute })
	if renewals.Load() < 2 {
		t.Errorf("%d renewals", renewals.Load())
	}
	s.echoAndClose(t, open)
}

// resumeTwice gives the session a subscription: asyncua keeps no session that has none.
func (s stack) resumeTwice(t *testing.T, options Options) {
	// node-opcua can't compare two certificate users, and so moves no such session to another channel.
	reactivates := s.name != interop.NodeOPCUA || options.UserCertificate == ""
	var ticket ticketFile
	open := ticket.mustOpen(t, options, false)
	created, err := open.Call(t.Context(), &ua.CreateSubscriptionRequest{
		RequestedPublishingInterval: 1000, RequestedLifetimeCount: 600, RequestedMaxKeepAliveCount: 10,
	})
	if err != nil {
		t.Fatal(err)
	}
	ids := []uint32{created.(*ua.CreateSubscriptionResponse).SubscriptionID}
	for range 2 {
		open.Disconnect()
		if open = ticket.mustOpen(t, options, reactivates); reactivates {
			continue
		}
		moved, err := open.Call(t.Context(), &ua.TransferSubscriptionsRequest{SubscriptionIDs: ids})
		if err != nil || moved.(*ua.TransferSubscriptionsResponse).Results[0].StatusCode != ua.StatusGood {
			t.Fatalf("transfer: %v, %s", err, orPanic(json.Marshal(moved)))
		}
	}
	kept, err := open.Call(t.Context(), &ua.SetPublishingModeRequest{PublishingEnabled: true, SubscriptionIDs: ids})
	if err != nil || kept.(*ua.SetPublishingModeResponse).Results[0] != ua.StatusGood {
		t.Fatalf("the subscription is gone: %v, %+v", err, kept)
	}
	s.echoAndClose(t, open)
}

func TestServerWithoutACertificateTakesAPassword(t *testing.T) {
	server := interop.StartServer(t, interop.Open62541, interop.ServerOptions{Username: "operator", Password: "sésame", Paused: true})
	options := asOperator(Options{Endpoint: server.Endpoint, Security: "none"})
	mustConnectOnce(t, options)
	options.Password = "wrong"
	wantAdvice(t, connectOnce(t, options), "Check the username and password")
}

func TestCertificateUserWithoutSecurityNeedsNoTrustedClient(t *testing.T) {
	options := interop.ServerOptions{Secure: true, TrustNoClient: true, UserCertificate: true, Paused: true}
	server := stack{Server: interop.StartServer(t, interop.Asyncua, options)}
	mustConnectOnce(t, server.certified(Options{Endpoint: server.Endpoint, Security: "none"}))
}

// withLargeKey reissues an identity's files with a key of 4096 bits.
func withLargeKey(t *testing.T, identity interop.Identity, key *rsa.PrivateKey) {
	template := orPanic(x509.ParseCertificate(identity.DER))
	template.PublicKey = nil
	der := orPanic(x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key))
	for path, block := range map[string]*pem.Block{
		identity.CertFile: {Type: "CERTIFICATE", Bytes: der},
		identity.KeyFile:  {Type: "PRIVATE KEY", Bytes: orPanic(x509.MarshalPKCS8PrivateKey(key))},
	} {
		if err := os.WriteFile(path, pem.EncodeToMemory(block), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestEveryStackWorksWithALargeKeyOnEitherSide(t *testing.T) {
	key := orPanic(rsa.GenerateKey(rand.Reader, 4096))
	users := interop.ServerOptions{Secure: true, Username: "operator", Password: "sésame"}
	eachStack(t, users, func(t *testing.T, server stack) {
		try := func(options Options) {
			for _, options.Security = range []string{"Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss"} {
				server.echoAndClose(t, new(ticketFile).mustOpen(t, asOperator(acceptServer(t, options)), false))
			}
		}
		ours := interop.NewIdentity(t, "client")
		withLargeKey(t, ours, key)
		try(Options{
			Name: "line1", Endpoint: server.Endpoint,
			Certificates: orPanic(OpenCertificates(t.TempDir(), ours.CertFile, ours.KeyFile)),
		})

		server.Kill()
		withLargeKey(t, server.Certificate, key)
		server.Start()
		options := untrusting(t, server.Endpoint)
		if shown := orPanic(ServerCertificate(t.Context(), options)); !key.PublicKey.Equal(orPanic(x509.ParseCertificate(shown.DER)).PublicKey) {
			t.Fatal("the server still has its small key")
		}
		try(options)
	})
}

func TestEveryStackThatDistrustsUsTakesOurCertificateOnceTrusted(t *testing.T) {
	eachStack(t, interop.ServerOptions{SecureOnly: true, TrustNoClient: true}, func(t *testing.T, server stack) {
		options := untrusting(t, server.Endpoint)
		advice := "uabridge trust accept line1"
		if server.name == interop.Open62541 { // it opens no channel without security, not even for discovery
			advice = "uabridge trust accept SOURCE --file FILE"
		}
		wantAdvice(t, connectOnce(t, options), advice)
		if err := options.Certificates.Accept(options.Name, orPanic(ReadCertificate(server.Certificate.CertFile))); err != nil {
			t.Fatal(err)
		}
		own := orPanic(options.Certificates.Own())
		wantAdvice(t, connectOnce(t, options), own.SHA1, "uabridge trust export")
		server.Trust(own.DER)
		mustConnectOnce(t, options)
	})
}

func TestCertificateThatGoRefusesWorksOnceAcceptedOrPinned(t *testing.T) {
	t.Parallel()
	server := stack{interop.StartServer(t, interop.Open62541, interop.ServerOptions{
		Secure: true, Username: "operator", Password: "sésame", Paused: true,
	}), interop.Open62541}
	server.Kill()
	template := orPanic(x509.ParseCertificate(server.Certificate.DER))
	block, _ := pem.Decode(orPanic(os.ReadFile(server.Certificate.KeyFile)))
	template.RawSubject, template.Subject = nil, pkix.Name{ExtraNames: []pkix.AttributeTypeAndValue{
		{Type: []int{2, 5, 4, 3}, Value: asn1.RawValue{Tag: asn1.TagPrintableString, Bytes: []byte("PLC_1")}},
	}}
	der := orPanic(x509.CreateCertificate(rand.Reader, template, template, template.PublicKey, orPanic(x509.ParsePKCS8PrivateKey(block.Bytes))))
	if err := os.WriteFile(server.Certificate.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600); err != nil {
		t.Fatal(err)
	}
	server.Start()

	pinned := asOperator(untrusting(t, server.Endpoint))
	wantAdvice(t, connectOnce(t, pinned), "not trusted yet")
	shown := orPanic(ServerCertificate(t.Context(), pinned))
	if _, err := x509.ParseCertificate(shown.DER); err == nil {
		t.Fatal("the server shows a certificate that Go reads")
	}
	pinned.Fingerprint = shown.SHA1
	for _, options := range []Options{pinned, acceptServer(t, asOperator(untrusting(t, server.Endpoint)))} {
		server.echoAndClose(t, new(ticketFile).mustOpen(t, options, false))
	}
}
