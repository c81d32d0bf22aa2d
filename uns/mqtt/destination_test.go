package mqtt

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/mqtt/mqtttest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, o Options) *Destination {
	d := New(o)
	t.Cleanup(d.Close)
	d.Resume(evidence{Address: o.Address}.encode())
	return d
}

func value(name string, n int) *uns.Outgoing {
	return &uns.Outgoing{
		Topic: uns.Topic{Location: "acme.line1", Contract: uns.ContractRaw, Name: name},
		Time:  int64(n), Original: int64(n), Value: []byte(strconv.Itoa(n)),
	}
}

func heartbeat(location string, ms int) *uns.Outgoing {
	return &uns.Outgoing{
		Topic: uns.Topic{Location: location, Contract: uns.ContractHeartbeat, Name: uns.HeartbeatName},
		Kind:  uns.KindHeartbeat, Payload: fmt.Appendf(nil, `{"timestamp_ms":%d}`, ms),
	}
}

func send(t *testing.T, b uns.Batch, messages ...*uns.Outgoing) (uns.Receipt, error) {
	for _, m := range messages {
		b.Add(m)
	}
	return b.Send(t.Context())
}

func series(from, to int) (messages []*uns.Outgoing) {
	for n := from; n < to; n++ {
		messages = append(messages, value(fmt.Sprint("t", n), n))
	}
	return messages
}

func TestMessagesArriveInOrderWithinTheBrokersWindow(t *testing.T) {
	t.Parallel()
	broker := mqtttest.Start(t, mqtttest.Options{Window: 5})
	receipt, err := send(t, open(t, Options{Address: broker.Addr()}).NewBatch(false), series(0, 500)...)
	must(t, err)
	if got := len(broker.Accepted()); receipt.Done != 500 || got != 500 {
		t.Fatalf("%d are confirmed, and the broker has %d", receipt.Done, got)
	}
	for n, m := range broker.Accepted() {
		want := fmt.Sprintf(`umh/v1/acme/line1/_raw/t%d {"timestamp_ms":%[1]d,"value":%[1]d}`, n)
		if got := m.Topic + " " + string(m.Payload); got != want || m.QoS != 1 {
			t.Fatalf("got %s at QoS %d, want %s at QoS 1", got, m.QoS, want)
		}
	}
}

func TestOnlyWhatIsCurrentIsRetained(t *testing.T) {
	t.Parallel()
	broker := mqtttest.Start(t, mqtttest.Options{})
	b := open(t, Options{Address: broker.Addr()}).NewBatch(true)
	for kind, retained := range map[uns.Kind]bool{
		uns.KindValue: true, uns.KindQuality: true, uns.KindStatus: true, uns.KindHeartbeat: true,
		uns.KindEvent: false, uns.KindGap: false, uns.KindExchange: false,
	} {
		m, late := value("a", 1), value("a", 0)
		m.Kind, late.Kind, late.Late = kind, kind, true
		_, err := send(t, b, m, late)
		must(t, err)
		if got := broker.Accepted(); got[len(got)-2].Retain != retained || got[len(got)-1].Retain {
			t.Errorf("kind %d: %+v", kind, got[len(got)-2:])
		}
	}
}

func TestABrokerThatRetainsNothingStillGetsValues(t *testing.T) {
	t.Parallel()
	broker := mqtttest.Start(t, mqtttest.Options{NoRetain: true})
	d := open(t, Options{Address: broker.Addr()})
	_, err := send(t, d.NewBatch(false), value("a", 1))
	if must(t, err); len(d.Condition().Warnings) != 1 {
		t.Errorf("the warnings are %q", d.Condition().Warnings)
	}
}

func TestHeadersBecomePropertiesThatEveryBrokerTakes(t *testing.T) {
	t.Parallel()
	broker := mqtttest.Start(t, mqtttest.Options{})
	m, long := value("a", 1), strings.Repeat("ä", 40_000)
	m.Unit, m.Description = "°C", "two\nlines\x00\u0085\U0010ffff\xff"
	m.Headers = []uns.Header{{Key: uns.HeaderOriginalBytes, Value: []byte{0xff, 0}}, {Key: "long", Value: []byte(long)}}
	_, err := send(t, open(t, Options{Address: broker.Addr()}).NewBatch(false), m)
	must(t, err)
	got := map[string]string{}
	for _, h := range broker.Accepted()[0].Headers {
		got[h.Key] += string(h.Value)
	}
	for key, want := range map[string]string{
		"engineering_unit": "°C", "description": `two\u000alines\u0000\u0085\udbff\udfff` + "\ufffd",
		uns.HeaderOriginalBytes: "/wA=", "long": long, "tag_name": "a",
	} {
		if got[key] != want {
			t.Errorf("%s is %.80q, want %.80q", key, got[key], want)
		}
	}
}

func judgeTopic(end string, verdict mqtttest.Verdict) func(mqtttest.Message) mqtttest.Verdict {
	return func(m mqtttest.Message) mqtttest.Verdict {
		if strings.HasSuffix(m.Topic, end) {
			return verdict
		}
		return mqtttest.Verdict{Code: 0x10} // no subscriber, which is a success
	}
}

func TestARefusalThatCanBeFixedHoldsWhatFollows(t *testing.T) {
	t.Parallel()
	broker := mqtttest.Start(t, mqtttest.Options{Window: 4})
	broker.SetJudge(judgeTopic("/t7", mqtttest.Verdict{Code: 0x87}))
	b := open(t, Options{Address: broker.Addr()}).NewBatch(false)
	receipt, err := send(t, b, series(0, 100)...)
	if receipt.Done != 7 || receipt.Rejected != nil || !strings.Contains(fmt.Sprint(err), "_raw/t7: not authorized") {
		t.Fatalf("got %+v and %v", receipt, err)
	}
	before := len(broker.Accepted())
	if receipt, _ = send(t, b, series(7, 100)...); receipt.Done != 0 || len(broker.Accepted()) != before {
		t.Fatalf("another try confirmed %d, and repeated %d", receipt.Done, len(broker.Accepted())-before)
	}
	broker.SetJudge(nil)
	if receipt, err = send(t, b, series(7, 100)...); receipt.Done != 93 || err != nil {
		t.Fatalf("after the fix: %+v and %v", receipt, err)
	}
}

func TestWhatTheBrokerWillNeverTakeIsRejectedAlone(t *testing.T) {
	t.Parallel()
	for name, verdict := range map[string]mqtttest.Verdict{
		"by its Maximum Packet Size": {}, "in a PUBACK": {Code: 0x99}, "by hanging up": {Code: 0x95, HangUp: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := mqtttest.Start(t, mqtttest.Options{Window: 8, MaxPacket: 1000})
			broker.SetJudge(judgeTopic("/t11", verdict))
			b, messages := open(t, Options{Address: broker.Addr()}).NewBatch(false), series(0, 30)
			if verdict.Code == 0 {
				messages[11].Description = strings.Repeat("x", 1000)
			}
			var rejected []int
			done := 0
			wait.Until(t, "all are done", func() bool {
				receipt, _ := send(t, b, messages[done:]...)
				for _, r := range receipt.Rejected {
					rejected = append(rejected, done+r.Index)
				}
				done += receipt.Done
				return done == len(messages)
			})
			if got := len(broker.Retained()); !slices.Equal(rejected, []int{11}) || got != 29 {
				t.Errorf("%v are rejected, and %d arrived", rejected, got)
			}
		})
	}
}

func TestNothingIsConfirmedPastAMissingPuback(t *testing.T) {
	t.Parallel()
	broker := mqtttest.Start(t, mqtttest.Options{})
	broker.SetJudge(judgeTopic("/t3", mqtttest.Verdict{Drop: true}))
	go func() {
		wait.Until(t, "the others have arrived", func() bool { return len(broker.Accepted()) == 9 })
		broker.SetDown(true)
	}()
	if receipt, err := send(t, open(t, Options{Address: broker.Addr()}).NewBatch(false), series(0, 10)...); receipt.Done > 3 || err == nil {
		t.Fatalf("got %+v and %v", receipt, err)
	}
}

func TestASendOnASilentCableEndsWithItsContext(t *testing.T) {
	t.Parallel()
	uplink, err := cable.New(mqtttest.Start(t, mqtttest.Options{}).Addr())
	must(t, err)
	defer uplink.Close()
	d := open(t, Options{Address: uplink.Addr()})
	must(t, d.Ping(t.Context()))
	uplink.Silence()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	b := d.NewBatch(false)
	b.Add(value("a", 1))
	if receipt, err := b.Send(ctx); receipt.Done != 0 || !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %+v and %v", receipt, err)
	}
}

func TestMaxRateHoldsBackOnlyTheBacklog(t *testing.T) {
	t.Parallel()
	d := open(t, Options{Address: mqtttest.Start(t, mqtttest.Options{}).Addr(), MaxRate: 1000})
	backlog, large := d.NewBatch(false), value("a", 1)
	large.Description = strings.Repeat("x", 500_000)
	_, err := send(t, backlog, large)
	must(t, err)
	_, err = send(t, d.NewBatch(true), heartbeat("acme.line1", 1))
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	backlog.Add(value("a", 2))
	if receipt, _ := backlog.Send(ctx); receipt.Done != 0 {
		t.Error("the backlog went on although 500 seconds' worth had just gone")
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	trusting := &tls.Config{RootCAs: x509.NewCertPool()}
	trusting.RootCAs.AddCert(server.Certificate())
	secure := mqtttest.Options{TLS: &tls.Config{Certificates: server.TLS.Certificates}, Password: "hush"}
	for want, c := range map[string]struct {
		broker mqtttest.Options
		client Options
	}{
		"<nil>":                            {secure, Options{TLS: trusting, Username: "bridge", Password: "hush"}},
		"check username and password_file": {secure, Options{TLS: trusting, Username: "bridge", Password: "wrong"}},
		"name the CA":                      {secure, Options{TLS: &tls.Config{}}},
		"mqtts://":                         {secure, Options{}},
		"only MQTT 3.1.1":                  {mqtttest.Options{Old: true}, Options{}},
	} {
		c.client.Address = mqtttest.Start(t, c.broker).Addr()
		if got := fmt.Sprint(open(t, c.client).Ping(t.Context())); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestABrokerThatLostItsMemoryIsNoticedAcrossARestart(t *testing.T) {
	t.Parallel()
	broker := mqtttest.Start(t, mqtttest.Options{})
	o := Options{Address: broker.Addr()}
	restart := func(state []byte) (*Destination, *uns.Resend) {
		d := open(t, o)
		d.Resume(state)
		resend, _ := errors.AsType[*uns.Resend](d.Ping(t.Context()))
		return d, resend
	}
	d, resend := restart(nil)
	if resend == nil || !resend.New {
		t.Fatalf("a new broker gave %+v", resend)
	}
	d.Resume(resend.State)
	_, err := send(t, d.NewBatch(true), heartbeat("acme.line1", 1), heartbeat("acme.line1", 2))
	must(t, err)
	state := d.State() // now: d still listens, and would follow the heartbeat that is put back
	if _, resend = restart(state); resend != nil {
		t.Fatalf("a broker that has all gave %+v", resend)
	}
	for _, lose := range []func(){func() { broker.Publish(broker.Accepted()[0]) }, broker.ForgetRetained} {
		lose()
		if _, resend = restart(state); resend == nil || !resend.Doubted || resend.Lost || resend.SinceMS == 0 {
			t.Fatalf("a broker that has lost the last heartbeat gave %+v", resend)
		}
	}
}

func TestHeartbeatsFindsEachLocationsLast(t *testing.T) {
	t.Parallel()
	o := Options{Address: mqtttest.Start(t, mqtttest.Options{}).Addr(), ClientID: "bridge"}
	_, err := send(t, open(t, o).NewBatch(true), heartbeat("a.b", 1), heartbeat("a.b", 2), heartbeat("a.b.c.d.e", 3), value("a", 1))
	must(t, err)
	var got []string
	must(t, Heartbeats(t.Context(), o, func(m uns.Message) error {
		got = append(got, fmt.Sprintf("%s %s %s", m.Header("location_path"), m.Topic, m.Payload))
		return nil
	}))
	want := []string{`a.b umh.v1.a.b._heartbeat.bridge {"timestamp_ms":2}`, `a.b.c.d.e umh.v1.a.b.c.d.e._heartbeat.bridge {"timestamp_ms":3}`}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
