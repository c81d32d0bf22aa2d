package exchange_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/uabridge/uabridge/internal/station"
	"github.com/uabridge/uabridge/internal/wait"
)

func TestACallPassesOnPayloadAndKeyUnchangedWithoutASource(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const key = `[ 9007199254740993, "温度" ]`
	r.start(serve(t, func(w http.ResponseWriter, request *http.Request, _ string) {
		if got := request.Header.Get("Idempotency-Key"); got != key {
			t.Errorf("the MES got the key %s", got)
		}
		_, _ = io.WriteString(w, `{"timestamp_ms":1,"limit":18446744073709551615,"serial":9007199254740993}`)
	}))
	r.publish(requests, key, `{"timestamp_ms":5,"extra":1,"name":"温度","serial":9007199254740993}`)
	reply := r.read(replies, 1)[0]
	if !strings.HasSuffix(string(reply.Payload), `,"serial":9007199254740993,"name":"温度","limit":18446744073709551615}`) || reply.key != key {
		t.Errorf("the reply is %s with the key %s", reply.Payload, reply.key)
	}
}

func TestTheDeliveryLogThroughACallSumsTo375WithFourKeysOverARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	amounts := map[string]int{"m1": 100, "m2": 50, "m3": 25, "m4": 200}
	var mu sync.Mutex
	sum := 0
	calls := serve(t, func(_ http.ResponseWriter, _ *http.Request, part string) { // an MES that adds each delivery
		mu.Lock()
		defer mu.Unlock()
		sum += amounts[part]
	})
	r.start(calls)
	deliver := func(parts ...string) {
		for _, part := range parts {
			r.publish(records, fmt.Sprintf("[%q]", part), fmt.Sprintf(`{"part":%q}`, part))
		}
	}
	deliver("m1", "m2", "m1", "m3")
	r.awaitResult("mes", "delivered", 3)
	r.awaitResult("mes", "repeat", 1)
	r.life.Load().Stop()
	l := r.reboot(r.cutPower(), calls)
	deliver("m2", "m1", "m4", "m3")
	wait.Until(t, "all four", func() bool { return r.flow("mes").Results["repeat"]+r.flow("mes").Results["delivered"] >= 4 })
	wait.Until(t, "four keys", func() bool { return l.Status().Keys == 4 })
	l.Stop()
	mu.Lock()
	defer mu.Unlock()
	if sum != 375 {
		t.Errorf("the sum is %d", sum)
	}
}

func TestARefusedRecordAndUnreadableMessagesAreAnnouncedAndSetAside(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	calls := serve(t, func(w http.ResponseWriter, _ *http.Request, _ string) {
		http.Error(w, "no such order", http.StatusNotFound)
	})
	r.start(strings.Replace(calls, "*._re*.part_*", "**", 1)) // which its own outcomes match too
	r.publish(records, keyOf("1"), `{"part":"1","station":3}`)
	r.publish(records, "", `{"part":"2"}`)
	r.publish(records, "[3]\r\nX: y", `{"part":"3"}`)
	r.publish(records, "[4]", `part 4`)
	r.publish(requests, "[5]", `{"part":"6"}`)
	var outcomes string
	for _, o := range r.read("umh.v1.acme._outcome.call.mes", 5) {
		outcomes += fmt.Sprintln(o.fields["result"], o.fields["detail"])
	}
	for _, words := range []string{"refused the MES refuses with 404 Not Found: no such order", "no header idempotency_key", "header can't carry", "not JSON", "no field has the key's value 5"} {
		if !strings.Contains(outcomes, words) {
			t.Errorf("no outcome says %q:\n%s", words, outcomes)
		}
	}
	if aside := r.aside(); len(aside) != 5 || !strings.Contains(strings.Join(aside, ""), "\npart 4") {
		t.Errorf("aside are %q", aside)
	}
}

func TestAnMESThatIsDownHoldsUpNoOtherCall(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	down := serve(t, func(w http.ResponseWriter, _ *http.Request, _ string) { w.WriteHeader(http.StatusBadGateway) })
	l := r.start(r.whole() + strings.Replace(strings.TrimPrefix(down, "calls:\n"), "*._re*.part_*", "line2.**", 1))
	batch := make([][2]string, 1100) // more than a consumer holds
	for i := range batch {
		batch[i] = [2]string{fmt.Sprintf("[%d]", i), "{}"}
	}
	r.publishAll("umh.v1.acme.line2._record.x", batch)
	wait.Until(t, "the bound on pending messages", func() bool { return l.Status().Pending >= 1024 })
	r.awaitProblem("mes", "502 Bad Gateway")
	r.work(good)
	wait.Until(t, "the record", func() bool { return r.mes.Counts(station.Finished).Effects == 1 })
	wait.Until(t, "no more than the bound", func() bool { return l.Status().Pending == 1024 })
}

func TestMessagesThatExpireUnreadBecomeGaps(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	l := r.start(r.whole())
	r.work(bad)
	l.end()
	r.publish(requests, keyOf("1"), `{"part":"1","station":3}`)
	must(t, r.kafka.Expire(0, r.kafka.End(0)))
	r.start(r.whole())
	for reader, topic := range map[string]string{"line1": replies, "release": requests} {
		gap := r.read("umh.v1.acme."+reader+"._gap.expired", 1)[0]
		if fmt.Sprint(gap.fields["tags"]) != "["+topic+"]" || gap.fields["values"] != nil {
			t.Errorf("the gap is %s", gap.Payload)
		}
	}
}

func TestAChangedCallGoesOnWhereTheOldOneWas(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	down := serve(t, func(w http.ResponseWriter, _ *http.Request, _ string) { w.WriteHeader(http.StatusUnauthorized) })
	l := r.start(down)
	r.publish(records, keyOf("1"), `{"part":"1","station":3}`)
	r.awaitProblem("mes", "check the call's credentials")
	l.end()
	r.start(serve(t, func(http.ResponseWriter, *http.Request, string) {}))
	r.awaitResult("mes", "delivered", 1)
}
