package opcua

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/opcua/sim"
)

var (
	simBlob     = ua.NewStringNodeID(2, "Blob")
	simSecurity = []string{"None", "Basic256Sha256"}
	simUsers    = map[string]string{"operator": "sésame"}
)

func securedSim(t *testing.T, options sim.Options) *sim.Server {
	t.Helper()
	if options.Security == nil {
		options.Security = simSecurity
	}
	server := orPanic(sim.Start(options))
	t.Cleanup(server.Close)
	orPanic(server.Add(sim.Node{ID: "Blob", Value: ""}))
	return server
}

func asOperator(options Options) Options {
	options.Username, options.Password = "operator", simUsers["operator"]
	return options
}

// connectOnce connects and leaves again.
func connectOnce(t *testing.T, options Options) error {
	client, err := Connect(t.Context(), options)
	if err != nil {
		return err
	}
	return client.Close(t.Context())
}

func mustConnectOnce(t *testing.T, options Options) {
	t.Helper()
	if err := connectOnce(t, options); err != nil {
		t.Fatal(err)
	}
}

func TestEveryPolicyAndModeCarriesLargeMessagesAndEveryUser(t *testing.T) {
	server := securedSim(t, sim.Options{
		Security: append(sim.Policies(), "None"), ChunkSize: 8192,
		Anonymous: true, Users: simUsers, UserCertificates: [][]byte{ownDER()},
	})
	base := acceptServer(t, untrusting(t, server.Endpoint()))
	endpoints := orPanic(Endpoints(t.Context(), server.Endpoint()))
	if len(endpoints) != 11 || endpoints[0].Policy != "Aes256_Sha256_RsaPss" || endpoints[10].Policy != "none" {
		t.Fatalf("endpoints: %+v", endpoints)
	}
	for _, endpoint := range endpoints {
		base.Security, base.Mode = endpoint.Policy, endpoint.Mode
		certified := base
		certified.UserCertificate = fileWith(t, ownPEM())
		for _, options := range []Options{base, asOperator(base), certified} {
			var ticket ticketFile
			ticket.mustOpen(t, options, false).Disconnect()
			s := ticket.mustOpen(t, options, true)
			if info := s.Info(); info.Policy != endpoint.Policy || info.Mode != endpoint.Mode {
				t.Errorf("asked for %s %s, got %+v", endpoint.Policy, endpoint.Mode, info)
			}
			if err := errors.Join(echo(t.Context(), s, simBlob, 30_000), s.Close(t.Context(), true)); err != nil {
				t.Fatalf("%s %s: %v", endpoint.Policy, endpoint.Mode, err)
			}
		}
	}
}

func TestTokensAreRenewedUnderLoadWhateverTheServersClockSays(t *testing.T) {
	for _, skew := range []time.Duration{-time.Since(time.Unix(0, 0)), -time.Hour, time.Hour} {
		server := securedSim(t, sim.Options{TokenLifetime: 200 * time.Millisecond, Faults: sim.Faults{ClockSkew: skew}})
		s := new(ticketFile).mustOpen(t, acceptServer(t, untrusting(t, server.Endpoint())), false)
		start := time.Now()
		underLoad(t, s, simBlob, 150_000, func() bool { return server.Stats().Renewals >= 3 || time.Since(start) > time.Minute })
		if renewals := server.Stats().Renewals; renewals < 3 {
			t.Errorf("skew %s: %d renewals", skew, renewals)
		}
	}
}

func TestUnknownServerGetsNoPasswordUntilItIsAccepted(t *testing.T) {
	server := securedSim(t, sim.Options{Users: simUsers})
	options := asOperator(untrusting(t, server.Endpoint()))
	err := connectOnce(t, options)
	refusal, ok := errors.AsType[*UntrustedError](err)
	if !ok {
		t.Fatal(err)
	}
	wantAdvice(t, err, refusal.Certificate.SHA1, "uabridge trust accept line1")
	if stats := server.Stats(); len(stats.Passwords) > 0 || stats.SessionsCreated > 0 {
		t.Fatalf("the server got %d passwords and %d sessions", len(stats.Passwords), stats.SessionsCreated)
	}
	mustConnectOnce(t, acceptServer(t, options))
}

func TestConnectionEndsAtTheNextRenewalOnceTrustIsRemoved(t *testing.T) {
	server := securedSim(t, sim.Options{TokenLifetime: time.Second})
	options := acceptServer(t, untrusting(t, server.Endpoint()))
	s := new(ticketFile).mustOpen(t, options, false)
	orPanic(options.Certificates.Remove(options.Name))
	select {
	case <-s.Done():
		wantAdvice(t, s.Err(), "uabridge trust accept line1")
	case <-time.After(time.Minute):
		t.Fatal("the connection goes on")
	}
}

func TestChangedCertificateIsRefusedWithNoFallBack(t *testing.T) {
	server := securedSim(t, sim.Options{})
	options := acceptServer(t, untrusting(t, server.Endpoint()))
	if err := server.SetCertificate(sim.Certificate{}); err != nil {
		t.Fatal(err)
	}
	wantAdvice(t, connectOnce(t, options), "CHANGED", "uabridge trust accept line1")
	if n := server.Stats().SessionsCreated; n > 0 {
		t.Fatalf("%d sessions", n)
	}
}

func TestFlawedCertificateFromTheCAIsRefusedUntilAccepted(t *testing.T) {
	for objection, flaw := range map[string]sim.Certificate{
		"expired":               {Chain: true, NotAfter: time.Now().AddDate(0, 0, -1)},
		"doesn't name the host": {Chain: true, NoHostName: true},
	} {
		server := securedSim(t, sim.Options{Certificate: flaw})
		options := untrusting(t, server.Endpoint())
		_, ca := server.Certificate()
		options.CAFile = fileWith(t, ca)
		wantAdvice(t, connectOnce(t, options), objection, "trust accept")
		mustConnectOnce(t, acceptServer(t, options))
	}
}

func TestChainAndNegativeSerialWork(t *testing.T) {
	server := securedSim(t, sim.Options{Certificate: sim.Certificate{Chain: true}, Users: simUsers})
	options := asOperator(untrusting(t, server.Endpoint()))
	_, ca := server.Certificate()
	options.CAFile = fileWith(t, ca)
	mustConnectOnce(t, options)

	if err := server.SetCertificate(sim.Certificate{NegativeSerial: true}); err != nil {
		t.Fatal(err)
	}
	options.CAFile, options.Fingerprint = "", orPanic(ServerCertificate(t.Context(), options)).SHA256
	mustConnectOnce(t, options)
}

func TestServerThatDistrustsUsIsToldWhichThumbprintToTrust(t *testing.T) {
	for _, fault := range []sim.ClientFault{sim.ClientsRefused, sim.ClientsDropped} {
		server := securedSim(t, sim.Options{Faults: sim.Faults{UnknownClients: fault}})
		options := acceptServer(t, untrusting(t, server.Endpoint()))
		own := orPanic(options.Certificates.Own())
		err := connectOnce(t, options)
		wantAdvice(t, err, own.SHA1, "uabridge trust export")
		if _, ok := errors.AsType[*RejectedError](err); !ok {
			t.Errorf("%T", err)
		}
		server.TrustClient(own.DER)
		mustConnectOnce(t, options)
	}
}

func TestPasswordWithoutSecurityNeedsNoTrustAndGetsAWarning(t *testing.T) {
	for plain, warning := range map[bool]string{true: "as plain text", false: "whichever device answers"} {
		server := securedSim(t, sim.Options{Security: []string{"None"}, Users: simUsers, PlainPasswords: plain})
		var log bytes.Buffer
		options := asOperator(Options{Endpoint: server.Endpoint(), Security: "none", Log: zerolog.New(&log)})

		pinned := options
		pinned.Fingerprint = strings.Repeat("00", 20)
		wantAdvice(t, connectOnce(t, pinned), "fingerprint")
		if len(server.Stats().Passwords) > 0 {
			t.Fatal("the password went to a server with another fingerprint")
		}

		mustConnectOnce(t, options)
		if !strings.Contains(log.String(), warning) || strings.Contains(log.String(), options.Password) {
			t.Errorf("logged: %s", &log)
		}
	}
}

func TestAdvertisedURLIsSentButNeverDialled(t *testing.T) {
	faults := sim.Faults{AdvertiseURL: "opc.tcp://plc.invalid:4840/ua"}
	server := securedSim(t, sim.Options{Faults: faults})
	options := acceptServer(t, untrusting(t, server.Endpoint()))
	mustConnectOnce(t, options)

	faults.StrictHello = true
	server.OnRequest(func(string) { server.SetFaults(faults) }) // from the end of discovery on
	mustConnectOnce(t, options)
}

// serveEach returns the endpoint of a server that has one exchange with each client.
func serveEach(t *testing.T, exchange func(net.Conn)) string {
	listener := orPanic(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			exchange(conn)
			_ = conn.Close()
		}
	}()
	return "opc.tcp://" + listener.Addr().String()
}

func TestURLThatAServerNamesInRefusingIsTriedNext(t *testing.T) {
	const own = "opc.tcp://plc.invalid:4840/ua"
	heard := make(chan string, 10)
	endpoint := serveEach(t, func(conn net.Conn) {
		framed := orPanic(uacp.NewConn(conn.(*net.TCPConn), uacp.DefaultServerACK))
		var hello uacp.Hello
		orPanic(hello.Decode(orPanic(framed.Receive())[8:]))
		heard <- hello.EndpointURL
		_ = framed.Send("ERRF", &uacp.Error{ErrorCode: uint32(ua.StatusBadTCPEndpointURLInvalid), Reason: "use " + own + "."})
	})
	_, err := Endpoints(t.Context(), endpoint)
	wantAdvice(t, err, "use "+own, "Write the endpoint as")
	if len(heard) != 2 || !slices.Equal([]string{<-heard, <-heard}, []string{endpoint, own}) {
		t.Error("the two URLs weren't tried once each")
	}
}

func TestLikelyMistakesSayWhatToDoAndLeaveNoSession(t *testing.T) {
	server := securedSim(t, sim.Options{Security: []string{"None"}, Users: simUsers, MaxSessions: 1})
	good := asOperator(Options{Endpoint: server.Endpoint(), Security: "none"})
	stopped := securedSim(t, sim.Options{Security: []string{"None"}})
	stopped.Stop()
	other := serveEach(t, func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1000))
		_, _ = conn.Write([]byte("HTTP/1.1 400 Bad Request\r\n\r\n"))
	})
	for advice, mistake := range map[string]func(*Options){
		"write it as opc.tcp://":          func(o *Options) { o.Endpoint = "http://" + server.Addr() },
		"nothing listens":                 func(o *Options) { o.Endpoint = stopped.Endpoint() },
		"not an OPC UA server":            func(o *Options) { o.Endpoint = other },
		"Check its spelling":              func(o *Options) { o.Endpoint = "opc.tcp://plc..1" }, // refused without a lookup
		"Check the username and password": func(o *Options) { o.Password = "wrong" },
		"passwords of up to 64 bytes":     func(o *Options) { o.Password = strings.Repeat("x", 65) },
		"admits no anonymous user":        func(o *Options) { o.Username = "" },
		"write `security: none`":          func(o *Options) { o.Security = "" },
	} {
		options := good
		mistake(&options)
		wantAdvice(t, connectOnce(t, options), advice)
		if n := server.Stats().Sessions; n > 0 {
			t.Fatalf("%s: %d sessions are left", advice, n)
		}
	}
	new(ticketFile).mustOpen(t, good, false)
	wantAdvice(t, connectOnce(t, good), "no session free", "Close another client")
}

func TestInterruptedConnectLeavesNoSession(t *testing.T) {
	for _, service := range []string{"CreateSession", "ActivateSession", "Read"} {
		server := securedSim(t, sim.Options{Security: []string{"None"}})
		ctx, cancel := context.WithCancel(t.Context())
		server.OnRequest(func(asked string) {
			if asked == service {
				cancel()
			}
		})
		if client, err := Connect(ctx, Options{Endpoint: server.Endpoint(), Security: "none"}); err == nil {
			_ = client.Close(ctx)
		}
		cancel()
		if stats := server.Stats(); stats.SessionsCreated != 1 || stats.Sessions > 0 {
			t.Errorf("at %s: %d of %d sessions are left", service, stats.Sessions, stats.SessionsCreated)
		}
	}
}

func TestWithoutSecurityAnAcceptedCertificateAloneGetsThePassword(t *testing.T) {
	server := securedSim(t, sim.Options{Security: []string{"None"}, Users: simUsers})
	options := asOperator(untrusting(t, server.Endpoint()))
	options.Security = "none"
	mustConnectOnce(t, acceptServer(t, options))
	if err := server.SetCertificate(sim.Certificate{}); err != nil {
		t.Fatal(err)
	}
	options.Password = "for the accepted one"
	wantAdvice(t, connectOnce(t, options), "CHANGED", "uabridge trust accept line1")

	plain := securedSim(t, sim.Options{Security: []string{"None"}, Users: simUsers, PlainPasswords: true})
	options.Endpoint = plain.Endpoint()
	wantAdvice(t, connectOnce(t, options), "accepted certificate can't protect it", "uabridge trust remove line1")
	if got := slices.Concat(server.Stats().Passwords, plain.Stats().Passwords); slices.Contains(got, options.Password) {
		t.Errorf("the servers got %q", got)
	}
}

func TestPasswordIsNeverPlainForAServerThatHasOfferedToEncryptIt(t *testing.T) {
	both := securedSim(t, sim.Options{Users: simUsers, PlainPasswords: true})
	options := asOperator(untrusting(t, both.Endpoint()))
	options.Security = "none"
	wantAdvice(t, connectOnce(t, options), "takes it encrypted on a secured endpoint")

	genuine := securedSim(t, sim.Options{Security: []string{"None"}, Users: simUsers})
	options.Endpoint = genuine.Endpoint()
	mustConnectOnce(t, options)
	address := genuine.Addr()
	genuine.Close()
	changed := securedSim(t, sim.Options{Address: address, Security: []string{"None"}, Users: simUsers, PlainPasswords: true})
	wantAdvice(t, connectOnce(t, options), "encrypted before", "uabridge trust remove line1")
	if got := slices.Concat(both.Stats().Passwords, changed.Stats().Passwords); len(got) > 0 {
		t.Fatalf("the servers got %q", got)
	}

	another := options
	another.Endpoint = securedSim(t, sim.Options{Security: []string{"None"}, Users: simUsers, PlainPasswords: true}).Endpoint()
	mustConnectOnce(t, another)
	orPanic(options.Certificates.Remove(options.Name))
	mustConnectOnce(t, options)
}
