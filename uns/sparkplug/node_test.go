package sparkplug

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/mqtt/mqtttest"
)

func celsius(m *uns.Outgoing) { m.Type, m.Unit = "Float", "°C" }

// born returns a rig whose device has been born with the tag a.
func born(t *testing.T, primary string) *rig {
	r := newRig(t, primary, mqtttest.Options{MaxPacket: 2000})
	r.state(true, 100)
	r.send(r.value("a", 10, "1"))
	r.expect("NBIRTH bdSeq=0 Node_Control/Rebirth=0", "DBIRTH/line1 a=1@10", "DDATA/line1 a=1@10~")
	return r
}

// bornIdle runs no rounds of its own until the test starts serve. One between Add and Send would
// show the present ahead of the batch, which is as right, but another order.
func bornIdle(t *testing.T) *rig {
	r := newRig(t, "", mqtttest.Options{})
	r.start.Do(func() {})
	r.send(r.value("a", 10, "1"))
	r.expect("NBIRTH", "DBIRTH/line1 a=1@10", "DDATA/line1 a=1@10~")
	return r
}

func TestABirthHasThePresentAndWhatWaitedIsHistorical(t *testing.T) {
	r := newRig(t, "", mqtttest.Options{})
	r.send(r.value("oven.heat", 10, "20.1", celsius), r.value("oven.heat", 20, "20.2", celsius))
	r.expect("NBIRTH", "DBIRTH/line1 _status/connected=1@1 oven/heat=20.2@20,°C _gap=null", "DDATA/line1 oven/heat=20.1@10~ oven/heat=20.2@20~")
	r.send(r.value("oven.heat", 30, "20.3", celsius))
	r.expect("DDATA/line1 oven/heat=20.3@30")
}

func TestPresentValuesGoAheadOfABacklog(t *testing.T) {
	r := born(t, "")
	old := r.value("a", 20, "2")
	r.value("a", 30, "3")
	r.mu.Lock()
	r.behind = time.Hour
	r.mu.Unlock()
	r.send(old)
	r.expect("DDATA/line1 a=3@30", "DDATA/line1 a=2@20~")
}

func TestAClockThatWentBackLeavesTheLastValueLast(t *testing.T) {
	r := born(t, "")
	r.send(r.value("a", 90, "2"), r.value("a", 50, "3"))
	r.expect("DDATA/line1 a=2@90", "DDATA/line1 a=3@50")
}

func TestAChangedTagListGivesANewBirth(t *testing.T) {
	r := born(t, "")
	r.send(r.value("b", 20, `"on"`))
	r.expect("DDEATH/line1", "DBIRTH/line1 a=1@10 b=on@20", "DDATA/line1 b=on@20~")
	r.send(r.store(uns.KindQuality, "a", 30, `"Removed"`))
	if got := r.expect("DDEATH/line1", "DBIRTH/line1 b=on@20"); strings.Contains(got, " a=") {
		t.Errorf("the removed tag is still in %s", got)
	}
}

func TestQualityIsShownAndKeptInTheHistory(t *testing.T) {
	r := bornIdle(t)
	r.send(r.store(uns.KindQuality, "a", 20, `"BadSensorFailure"`))
	r.expect("DDATA/line1 a=null@20~,Q0", "DDATA/line1 a=null@20,Q0")
	r.send(r.store(uns.KindQuality, "a", 30, `"Good"`))
	go r.serve()
	r.expect("DDATA/line1 a=1@30")
}

func TestAStructuresQualityCoversItsLeavesAndATagWithoutValueIsBorn(t *testing.T) {
	r := newRig(t, "", mqtttest.Options{})
	r.value("drive.speed", 10, "1")
	r.value("drive2", 11, "2")
	r.store(uns.KindQuality, "drive", 20, `"BadOutOfService"`)
	r.store(uns.KindQuality, "never", 21, `"BadWaitingForInitialData"`)
	r.send()
	r.expect("NBIRTH", "DBIRTH/line1 drive2=2@11 drive/speed=null@20,Q0 never=null@21,Q0")
}

func TestALostSourceDiesAndItsBacklogStillArrives(t *testing.T) {
	r := bornIdle(t)
	waiting := r.value("a", 20, "2")
	r.send(r.store(uns.KindStatus, "connected", 30, "false"))
	r.expect("DDATA/line1 _status/connected=0@30", "DDEATH/line1")
	r.send(waiting)
	go r.serve()
	r.expect("DBIRTH/line1 a=null@30,Q500", "DDATA/line1 a=2@20~", "DDEATH/line1")
	r.send(r.store(uns.KindStatus, "connected", 40, "true"))
	r.expect("DBIRTH/line1 a=2@20")
}

func TestGapsAndTheCompleteSpanAreMetrics(t *testing.T) {
	r := born(t, "")
	at := uns.Topic{Location: "acme.line1"}
	r.send(&uns.Outgoing{Topic: at, Kind: uns.KindGap, Payload: []byte(`{"timestamp_ms":50,"cause":"spool_full"}`)},
		&uns.Outgoing{Topic: at, Kind: uns.KindHeartbeat, Payload: []byte(`{"timestamp_ms":60,"complete_from_ms":5,"complete_until_ms":55}`)})
	r.expect(`DDATA/line1 _gap={"timestamp_ms":50,"cause":"spool_full"}@50 _heartbeat/complete_from=5@60 _heartbeat/complete_until=55@60`)
}

func TestARebirthRequestIsAnsweredAtOnceAndSendsTheLastMinuteAgain(t *testing.T) {
	r := born(t, "")
	r.command("NCMD/n", point{name: metricRebirth, kind: typeBoolean, value: []byte("true")})
	r.expect("NBIRTH bdSeq=0", "DBIRTH/line1 a=1@10")
	r.wentBack(afterRebirth)
	r.hosts.locked(func() {
		if pace := r.hosts.currentPace(); pace != fastestPace/2 {
			t.Errorf("the pace is %d", pace)
		}
	})
}

func TestAWriteIsRefusedAndTheTrueValueShownAgain(t *testing.T) {
	r := born(t, "")
	r.command("DCMD/n/line1", point{name: "a", kind: typeDouble, value: []byte("99")})
	r.expect("NDATA Node_Info/Refused_Write=a_write_to_line1/a_is_refused:_the_bridge_takes_no_writes_over_Sparkplug", "DDATA/line1 a=1@10")
}

func TestNothingGoesWhileThePrimaryHostIsOffline(t *testing.T) {
	r := born(t, "host")
	r.state(false, 99) // of an earlier session
	r.send(r.value("a", 20, "2"))
	r.expect("DDATA/line1 a=2@20")
	r.state(false, 100)
	r.expect("NDEATH bdSeq=0", "NDEATH bdSeq=0")
	waiting := r.value("a", 30, "3")
	if receipt, err := r.try(waiting); receipt.Done != 0 || !strings.Contains(fmt.Sprint(err), `"host" is offline`) || r.next() != "" {
		t.Fatalf("got %+v and %v", receipt, err)
	}
	r.state(true, 200)
	r.expect("NBIRTH bdSeq=1", "DBIRTH/line1 a=3@30")
	r.wentBack(afterHostLoss)
}

func TestAHostWithANewSessionGetsABirthAndTheLastMinutes(t *testing.T) {
	r := born(t, "host")
	r.state(true, 200)
	r.expect("NBIRTH bdSeq=0", "DBIRTH/line1")
	r.wentBack(afterHostLoss)
}

func TestEachConnectionHasTheNextBDSeqAndGoesBack(t *testing.T) {
	r := born(t, "")
	r.broker.SetDown(true)
	r.expect("NDEATH bdSeq=0")
	r.broker.SetDown(false)
	wait.Until(t, "it notices", func() bool { return r.conn.Load().Err() != nil })
	r.wentBack(afterReconnect)
	r.expect("NBIRTH bdSeq=1", "DBIRTH/line1")
	r.Close()
	r.expect("NDEATH bdSeq=1", "NDEATH bdSeq=1")
	r.restart("", r.State())
	r.wentBack(afterHostLoss)
	r.expect("NBIRTH bdSeq=2")
}

func TestOnlyTheAnswerAfterARoundConfirmsIt(t *testing.T) {
	r := born(t, "")
	answer := func(verdict mqtttest.Verdict) {
		r.broker.SetJudge(func(m mqtttest.Message) mqtttest.Verdict {
			if m.QoS == 0 {
				return mqtttest.Verdict{}
			}
			return verdict
		})
	}
	answer(mqtttest.Verdict{Code: 0x87})
	if receipt, err := r.try(r.value("a", 20, "2")); receipt.Done != 1 || err != nil {
		t.Fatalf("with a refusal for an answer: %+v and %v", receipt, err)
	}
	answer(mqtttest.Verdict{Code: 0x8B, HangUp: true})
	if receipt, err := r.try(r.value("a", 30, "3")); receipt.Done != 0 || err == nil {
		t.Fatalf("with no answer: %+v and %v", receipt, err)
	}
}

func TestAUserWhoMayNotPublishConfirmsNothing(t *testing.T) {
	r := newRig(t, "", mqtttest.Options{})
	r.broker.SetJudge(func(mqtttest.Message) mqtttest.Verdict { return mqtttest.Verdict{Code: 0x87} })
	if receipt, err := r.try(r.value("a", 10, "1")); receipt.Done != 0 || !strings.Contains(fmt.Sprint(err), "NDEATH/n: not authorized") {
		t.Fatalf("got %+v and %v", receipt, err)
	}
}

func TestAUserWhoMayNotPublishForDevicesConfirmsNothing(t *testing.T) {
	r := newRig(t, "", mqtttest.Options{})
	r.broker.SetJudge(func(m mqtttest.Message) (v mqtttest.Verdict) {
		if strings.HasSuffix(m.Topic, "/line1") {
			v.Code = 0x87
		}
		return v
	})
	var problems string
	for range 3 {
		receipt, err := r.try(r.value("a", 10, "1"))
		if problems += fmt.Sprintln(err); receipt.Done != 0 {
			t.Fatalf("confirmed after %s", problems)
		}
	}
	if !strings.Contains(problems, "DBIRTH/n/line1: not authorized") {
		t.Fatal(problems)
	}
}

func TestAnotherBrokerIsNewToTheSpool(t *testing.T) {
	r := newRig(t, "", mqtttest.Options{})
	if _, err := r.try(r.value("a", 10, "1")); err != nil {
		t.Fatal(err)
	}
	r.broker = mqtttest.Start(t, mqtttest.Options{})
	r.restart("", r.State())
	if receipt, _ := r.try(r.value("a", 20, "2")); receipt.Done != 0 || len(r.resends) != 1 || !r.resends[0].New {
		t.Fatalf("got %+v and %+v", receipt, r.resends)
	}
}

func TestMessagesKeepToTheBrokersSize(t *testing.T) {
	r := newRig(t, "", mqtttest.Options{MaxPacket: 2000})
	messages := []*uns.Outgoing{r.value("text", 1, `"`+strings.Repeat("x", 3000)+`"`)}
	for n := range 30_000 {
		messages = append(messages, r.value("a", int64(n+2), "1"))
	}
	receipt, err := r.try(messages...)
	if err != nil || len(receipt.Rejected) != 1 || receipt.Rejected[0].Index != 0 {
		t.Fatalf("got %+v and %v", receipt, err)
	}
	r.expect("NBIRTH", "DBIRTH/line1 text=null@1")
	arrived := 0
	for m := r.next(); m != ""; m = r.next() {
		arrived += strings.Count(m, " a=1@")
	}
	if arrived != 30_000 || r.seq < 256 {
		t.Errorf("%d values arrived in %d messages", arrived, r.seq)
	}
}

func TestAMetricsTypeHoldsItsValueAndOnlyWidens(t *testing.T) {
	for _, c := range []struct {
		present     datatype
		opcua, json string
		want        datatype
	}{
		{typeUnknown, "Int16", "-5", typeInt16},
		{typeUnknown, "Int16", "2.5", typeDouble}, // scaled
		{typeUnknown, "Int16", "true", typeBoolean},
		{typeUnknown, "Int16[]", `"[1]"`, typeString},
		{typeUnknown, "Float", "0.1", typeFloat},
		{typeUnknown, "Float", "1e-07", typeFloat},
		{typeUnknown, "Float", "0.123456789012", typeDouble},
		{typeUnknown, "Duration", "5", typeDouble},
		{typeUnknown, "LINT", "9007199254740993", typeInt64},
		{typeUnknown, "UInt64", "18446744073709551615", typeUInt64},
		{typeUnknown, "DateTime", `"2026-01-31T08:00:00.123Z"`, typeDateTime},
		{typeInt8, "Int16", "300", typeDouble},
		{typeDouble, "Int16", "3", typeDouble},
		{typeDouble, "Double", "100000000000000000000", typeDouble},
		{typeDouble, "LINT", "9007199254740993", typeInt64},
		{typeInt64, "Double", "0.5", typeString},
		{typeBoolean, "Int16", "1", typeString},
		{typeString, "Int16", "1", typeString},
	} {
		if got := typeFor(c.present, c.opcua, []byte(c.json)); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
