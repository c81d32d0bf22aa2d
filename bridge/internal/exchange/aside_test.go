package exchange_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/bridge/verdict"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/spool"
)

// A booker is an MES that books each post, unless it is told to answer with another status.
type booker struct {
	mu     sync.Mutex
	status int
	parts  []string
}

func (b *booker) serve(w http.ResponseWriter, _ *http.Request, part string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.status != 0 {
		http.Error(w, `{"code":17,"message":"no such order"}`, b.status)
		return
	}
	b.parts = append(b.parts, part)
	fmt.Fprintf(w, `{"approved":true,"post":%d}`, len(b.parts))
}

func (b *booker) answer(status int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status = status
}

func (b *booker) booked() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Join(b.parts, " ")
}

// calls returns the call mes for requests, and the call erp for records.
func (b *booker) calls(t *testing.T) string {
	call := serve(t, b.serve)
	return strings.Replace(call, "_re*", "_request", 1) + strings.NewReplacer("calls:\n", "", "mes", "erp", "_re*", "_record").Replace(call)
}

// findings returns what a user is told of the exchange.
func (r *rig) findings() string {
	return fmt.Sprint(verdict.Of(status.Status{Collecting: true, Delivering: true, Exchange: r.life.Load().Status()}).Verdict.Findings)
}

func (r *rig) expectFinding(words ...string) {
	r.Helper()
	for _, word := range words {
		if !strings.Contains(r.findings(), word) {
			r.Errorf("no finding says %q: %s", word, r.findings())
		}
	}
}

func (r *rig) expectCount(want int) func(int, error) {
	return func(got int, err error) {
		if r.Helper(); got != want || err != nil {
			r.Fatalf("got %d, %v, and not %d", got, err, want)
		}
	}
}

func TestARefusedRecordIsNamedAndGoesOutOnceAfterARetryThatOutlastsAPowerCut(t *testing.T) {
	t.Parallel()
	r, mes := newRig(t), &booker{status: http.StatusUnprocessableEntity}
	calls := serve(t, mes.serve)
	l := r.start(calls)
	r.publish(records, keyOf("4711"), `{"part":"4711","station":3}`)
	r.awaitResult("mes", "refused", 1)
	r.expectCount(1)(l.Retry(r.ctx))
	r.awaitResult("mes", "refused", 2)
	l.Stop()
	l = r.reboot(r.cutPower(), calls)
	r.expectFinding("The call mes has 1 refused record", `["4711",3] on `+records, "422 Unprocessable Entity: no such order", "spool retry")

	mes.answer(http.StatusServiceUnavailable)
	r.expectCount(1)(l.Retry(r.ctx))
	r.awaitProblem("mes", "503")
	r.expectCount(0)(l.Clear(r.ctx))
	l.Stop()
	mes.answer(0)
	l = r.reboot(r.cutPower(), calls)
	r.awaitResult("mes", "delivered", 1)
	r.expectCount(0)(l.Retry(r.ctx))
	r.publish(records, keyOf("4711"), `{"part":"4711","station":3}`)
	if r.awaitResult("mes", "repeat", 1); mes.booked() != "4711" || r.findings() != "[]" {
		t.Errorf("the MES has %q, and the findings are %s", mes.booked(), r.findings())
	}
}

func TestARecordWithAKnownKeyAndOtherContentIsAConflictUntilTheKeyIsForgotten(t *testing.T) {
	t.Parallel()
	r, mes := newRig(t), &booker{}
	l := r.start(serve(t, mes.serve))
	r.publishAll(records, [][2]string{
		{`["a",3]`, `{"timestamp_ms":1,"part":"first","torque":1}`},
		{`["a",3]`, `{"torque": 1, "timestamp_ms":2, "part":"first"}`},
		{`["a",3]`, `{"timestamp_ms":1,"part":"second","torque":1}`},
		{`["b",3]`, `{"timestamp_ms":1,"part":"first","torque":1}`},
	})
	if o := r.read("umh.v1.acme._outcome.call.mes", 1)[0]; o.fields["result"] != "conflict" || o.fields["key"] != `["a",3]` {
		t.Errorf("the outcome is %s", o.Payload)
	}
	r.awaitResult("mes", "delivered", 2)
	r.expectCount(1)(l.Retry(r.ctx))
	r.awaitResult("mes", "conflict", 2)
	r.expectFinding("didn't post 1 record", `["a",3] on`, "calls forget mes KEY")
	for _, wrong := range [][2]string{{"mes", "a"}, {"mes", `["a",4]`}, {"erp", `["a",3]`}} {
		if _, err := l.Forget(r.ctx, wrong[0], wrong[1]); err == nil {
			t.Errorf("%v was forgotten", wrong)
		}
	}
	r.expectCount(1)(l.Forget(r.ctx, "mes", "[a, 3]"))
	r.expectCount(1)(l.Retry(r.ctx))
	if r.awaitResult("mes", "delivered", 3); mes.booked() != "first first second" || r.flow("mes").Results["repeat"] != 1 || l.Status().Keys != 2 {
		t.Errorf("the MES has %q, and the status is %+v", mes.booked(), l.Status())
	}
}

func TestAMalformedCommandNamesItsWriteUntilItIsCleared(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	yaml := r.source("    writes: {from: umh.v1.$location._setpoint.oven, node: nsu=urn:plant;s=Station.Setpoint, max_age: 1h}\n")
	l := r.start(yaml)
	for range 7 {
		r.publish(line1+"_setpoint.oven", "", `180`)
	}
	r.awaitResult("oven", "unreadable", 7)
	l.Stop()
	l = r.reboot(r.cutPower(), yaml)
	r.expectFinding("7 messages for the write line1", "oven couldn't be read", "2 earlier messages", "not a JSON object", "spool clear")
	r.expectCount(0)(l.Retry(r.ctx))
	r.expectCount(7)(l.Clear(r.ctx))
	if r.findings() != "[]" || r.aside() != nil {
		t.Errorf("the findings are %s, and aside is %q", r.findings(), r.aside())
	}
}

func TestKeysAndRefusedRecordsOfTheFirstReleaseStillCount(t *testing.T) {
	t.Parallel()
	r, mes := newRig(t), &booker{}
	calls := mes.calls(t)
	const line2, reply = "umh.v1.acme.line2._request.part_release", `{"timestamp_ms":5,"part":"1","approved":false}`
	_, err := r.start(calls).spool.Append(r.ctx, spool.Commit{
		State: map[string][]byte{
			"exchange/key/mes/" + requests + `/["1"]`: fmt.Appendf(nil, `{"partition":0,"offset":0,"ms":5,"reply":%q}`, reply),
			"exchange/key/erp/" + records + `/["2"]`:  []byte(`{"partition":0,"offset":1,"ms":5}`),
			"exchange/key/erp/" + records + `/["3"]`:  []byte(`{"partition":0,"offset":2,"ms":5}`),
		},
		Unreadable: [][]byte{[]byte("a notification"),
			[]byte(`{"bytes":12,"idempotency_key":"[\"3\"]","offset":2,"partition":0,"topic":"` + records + "\"}\n" + `{"part":"3"}`)},
	})
	must(t, err)
	l := r.reboot(r.cutPower(), calls)
	r.expectFinding("An earlier version set aside 1 message", `["3"] on `+records)
	r.publish(requests, `["1"]`, `{"part":"1"}`)
	r.publish(records, `["2"]`, `{"part":"2"}`)
	r.awaitResult("mes", "repeat", 1)
	r.awaitResult("erp", "repeat", 1)
	r.publish(line2, `["1"]`, `{"part":"1"}`)
	r.awaitResult("mes", "answered", 1)
	r.expectCount(1)(l.Retry(r.ctx))
	wait.Until(t, "the retried record", func() bool { return mes.booked() == "1 3" })
	if got := r.read(replies, 1)[0]; string(got.Payload) != reply || len(r.aside()) != 1 {
		t.Errorf("the reply is %s, and aside is %q", got.Payload, r.aside())
	}
}
