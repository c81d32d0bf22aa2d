package exchange_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/kafka"
)

func (r *rig) publishWith(topic, payload string, headers ...uns.Header) {
	r.Helper()
	must(r, kafka.Publish(r.ctx, r.kafka.Options(), uns.Message{Topic: topic, Payload: []byte(payload), Headers: headers}))
}

func (r *rig) publishRecord(number uint64) {
	r.Helper()
	r.publishWith(records, fmt.Sprintf(`{"part":"%d","station":3}`, number),
		uns.Header{Key: uns.HeaderIdempotencyKey, Value: []byte(keyOf(fmt.Sprint(number)))},
		uns.Header{Key: uns.HeaderPosition, Value: uns.AppendPosition(nil, 7, number)})
}

func TestCallsAndWritesPassOverCopiesHeartbeatsAndRecoveries(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	calls := serve(t, func(http.ResponseWriter, *http.Request, string) {})
	l := r.start(speedWrite(r) + strings.Replace(calls, "*._re*.part_*", "line2.**", 1))
	const line2 = "umh.v1.acme.line2."
	copied := uns.Header{Key: uns.HeaderCopy, Value: []byte("true")}
	r.publishWith(line2+"_heartbeat.bridge", "{}")
	r.publishWith(line2+"_recovered.not_polled", "{}")
	r.publishWith(line2+"_raw.speed", command(time.Now(), 1), copied)
	r.publishWith(setpoints, command(time.Now().Add(-time.Minute), 1), copied)
	r.publishWith(setpoints, command(time.Now(), 2))
	r.publish(line2+"_record.part", keyOf("1"), `{"part":"1","station":3}`)
	r.awaitResult("mes", "delivered", 1)
	if first := r.read(outcomes, 1)[0]; r.get("Speed") != int16(2) {
		t.Errorf("the speed is %v after %s", r.get("Speed"), first.Payload)
	}
	wait.Until(t, "all to be handled", func() bool { return l.Status().Pending == 0 })
	if call, write := r.flow("mes").Results, r.flow("speed").Results; len(call) != 1 || write["written"] != 1 {
		t.Errorf("the call's results are %v, and the write's %v", call, write)
	}
}

func TestRecordsThatAreMissingByTheirNumbersBecomeAGap(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	calls := serve(t, func(http.ResponseWriter, *http.Request, string) {})
	l := r.start(calls)
	r.publishRecord(1)
	r.publishRecord(2)
	r.awaitResult("mes", "delivered", 2)
	l.end()
	r.publishRecord(50)
	r.start(calls)
	gap := r.read("umh.v1.acme.mes._gap.expired", 1)[0]
	if fmt.Sprint(gap.fields["tags"], gap.fields["values"]) != "["+records+"] 47" {
		t.Errorf("the gap is %s", gap.Payload)
	}
}
