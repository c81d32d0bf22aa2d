package exchange_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/internal/station"
	"github.com/uabridge/uabridge/opcua/sim"
)

// serve starts an MES whose handler gets each message's part, and returns a call to it.
func serve(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, part string)) (yaml string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body struct{ Part string }
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			t.Errorf("the MES got a message that isn't JSON: %v", err)
		}
		handle(w, r, body.Part)
	}))
	t.Cleanup(server.Close)
	return fmt.Sprintf("calls:\n  - name: mes\n    from: umh.v1.acme.*._re*.part_*\n    url: %s/path\n", server.URL)
}

// withReplyFields returns the station with other fields in place of approved, and adds their nodes.
func withReplyFields(r *rig, fields map[string]any) string {
	var lines []string
	for name, value := range fields {
		_, err := r.plc.Add(sim.Node{ID: "Station." + name, Value: value})
		must(r, err)
		lines = append(lines, name+": nsu=urn:plant;s=Station."+name)
	}
	return r.source(strings.Replace(station.SourceYAML(), "approved: nsu=urn:plant;s=Station.Approved", strings.Join(lines, "\n            "), 1))
}

func TestNoAnswerButAnApprovalLooksLikeOne(t *testing.T) {
	t.Parallel()
	answers := []struct {
		status       int
		body, reason string
	}{
		{422, `{"approved":true,"program":9}`, "the MES refuses with 422"},
		{409, "scrapped\n", "409 Conflict: scrapped"},
		{204, "", "lacks the field"},
		{200, `{"program":9}`, "lacks the field approved"},
		{200, `{"approved":true}`, "lacks the field program"},
		{200, `{"approved":null,"program":9}`, "lacks the field approved"},
		{200, `{"approved":"false","program":9}`, "nothing is written"},
		{200, `{"approved":true,"program":70000}`, "nothing is written"},
		{200, `{"approved":true,"program":9,"part":"other"}`, `is for part "other"`},
		{200, `{"approved":true,"program":9,"station":4}`, "is for station 4"},
		{200, `{"approved":true,"program":9,"refused":true}`, "the reply is a refusal"},
		{200, `{"approved":false,"program":9,"approved":true}`, "twice"},
		{200, `<html>Please log in</html>`, "not JSON"},
		{200, `true`, "not a JSON object"},
		{200, `{"approved":true,"program":9,"x":"` + strings.Repeat("x", 300<<10) + `"}`, "larger than 256 KiB"},
	}
	r := newRig(t)
	calls := serve(t, func(w http.ResponseWriter, _ *http.Request, part string) {
		var n int
		if _, err := fmt.Sscanf(part, "no%d", &n); err != nil {
			_, _ = io.WriteString(w, "\uFEFF{\r\n \"approved\": true,\r\n \"program\": 7, \"station\": \"3\"\r\n}")
			return
		}
		w.WriteHeader(answers[n].status)
		_, _ = io.WriteString(w, answers[n].body)
	})
	r.start(withReplyFields(r, map[string]any{"approved": false, "program": int16(0), "refused": false, "error": ""}) + calls)
	ask := func(part string) string {
		_, err := r.machine.Ask(r.ctx, part)
		must(t, err)
		return fmt.Sprint(r.get("approved"), r.get("program"), r.get("refused"), " ", r.get("error"))
	}
	for n, answer := range answers {
		if got := ask(fmt.Sprint("yes", n)); got != "true 7 false " {
			t.Errorf("an approval gave %s", got)
		}
		if got := ask(fmt.Sprint("no", n)); !strings.HasPrefix(got, "false 0 true ") || !strings.Contains(got, answer.reason) {
			t.Errorf("%d %.50s gave %s", answer.status, answer.body, got)
		}
	}
	for _, reply := range r.read(replies, 2*len(answers)) {
		if reply.key == keyOf("no0") && (reply.fields["refused"] != true || reply.fields["approved"] != nil || reply.fields["part"] != "no0") {
			t.Errorf("the refusal in the UNS is %s", reply.Payload)
		}
	}
}

func TestARefusalLeavesReadyLowWhereNoValueIsKnownToMeanNo(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	calls := serve(t, func(w http.ResponseWriter, _ *http.Request, _ string) { w.WriteHeader(http.StatusBadRequest) })
	l := r.start(withReplyFields(r, map[string]any{"blocked": false}) + calls)
	r.raise("Ask", good)
	r.awaitResult("part_release", "refused", 1)
	if r.awaitTwoPolls(); r.get("ReplyReady") == true || !strings.Contains(fmt.Sprint(l.Status().Recent), "a field named approved or refused") {
		t.Errorf("ready is %v, and the outcomes are %+v", r.get("ReplyReady"), l.Status().Recent)
	}
}

func TestAReplyThatDoesNotNameItsKeyIsSetAside(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(r.source(station.SourceYAML()))
	r.raise("Ask", "1")
	r.await("AskAck", true)
	r.publish(replies, keyOf("1"), `{"approved":true}`)
	r.publish(replies, keyOf("1"), `{"part":"2","station":3,"approved":true}`)
	r.publish(replies, keyOf("2"), `{"part":"1","station":3,"approved":true}`)
	r.read(line1+"_outcome.request.part_release", 3)
	if r.awaitTwoPolls(); r.get("ReplyReady") == true || len(r.aside()) != 3 {
		t.Errorf("ready is %v, and aside are %q", r.get("ReplyReady"), r.aside())
	}
}

func TestANoIsANoWhateverItLacksAndItsReasonReachesTheMachine(t *testing.T) {
	t.Parallel()
	answers := map[string]string{
		"yes":    `{"approved":true,"program":7}`,
		"plain":  `{"approved":false,"reason":"scrapped at P2"}`,
		"whole":  `{"approved":false,"program":9,"error":"scrapped at P2"}`,
		"misfit": `{"approved":0,"program":70000,"reason":"scrapped at P2"}`,
	}
	for verdictField, no := range map[string]bool{"approved": false, "refused": true} {
		r := newRig(t)
		calls := serve(t, func(w http.ResponseWriter, _ *http.Request, part string) { _, _ = io.WriteString(w, answers[part]) })
		l := r.start(withReplyFields(r, map[string]any{verdictField: false, "program": int16(0), "reason": "", "error": ""}) + calls)
		ask := func(part, want string) {
			_, err := r.machine.Ask(r.ctx, part)
			if got := fmt.Sprint(r.get(verdictField), r.get("program"), " ", r.get("reason"), "|", r.get("error")); err != nil || got != want {
				t.Errorf("%s gave %s with %s, %v", part, got, verdictField, err)
			}
		}
		for part, program := range map[string]int{"plain": 0, "whole": 9, "misfit": 0} {
			ask("yes", fmt.Sprint(!no, 7, " |"))
			ask(part, fmt.Sprint(no, program, " scrapped at P2|scrapped at P2"))
		}
		r.awaitResult("part_release", "answered", 6)
		for _, o := range l.Status().Recent {
			if yes := o.Key == keyOf("yes"); o.Result == "answered" && (*o.Approved != yes || !yes && o.Detail != "not approved: scrapped at P2") {
				t.Errorf("an outcome is %+v", o)
			}
		}
	}
}
