package exchange_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/internal/station"
)

func TestASecondStationsRequestWithAKnownKeyIsRefusedAndItsRecordIsPosted(t *testing.T) {
	t.Parallel()
	const line2 = "umh.v1.acme.line2."
	r, mes := newRig(t), &booker{}
	calls := mes.calls(t)
	l := r.start(calls)
	r.publish(requests, `["1"]`, `{"part":"1"}`)
	r.read(replies, 1)
	l.Stop()
	l = r.reboot(r.cutPower(), calls)
	r.publish(line2+"_request.part_release", `["1"]`, `{"part":"1"}`)
	got := r.read(line2+"_reply.part_release", 1)[0]
	if text := fmt.Sprint(got.fields["error"]); got.fields["refused"] != true || !strings.Contains(text, "acme.line1") || !strings.Contains(text, "{value: $location}") || mes.booked() != "1" {
		t.Errorf("the reply is %s, and the MES has %q", got.Payload, mes.booked())
	}
	r.expectFinding("one key from two stations")

	r.publish(line2+"_request.part_label", `["1"]`, `{"part":"1"}`) // another flow
	r.publish(records, `["1"]`, `{"part":"1"}`)
	r.publish(line2+"_record.part_finished", `["1"]`, `{"part":"1"}`)
	r.awaitResult("erp", "delivered", 2)
	r.awaitResult("mes", "answered", 1)
	r.expectCount(2)(l.Forget(r.ctx, "mes", `["1"]`))
	r.publish(line2+"_request.part_release", `["1"]`, `{"part":"1"}`)
	r.awaitResult("mes", "answered", 2)
}

func TestTwinsOnOneServerAreToldApartAndARenamedStationIsNot(t *testing.T) {
	t.Parallel()
	r, mes := newRig(t), &booker{}
	calls := mes.calls(t)
	as := func(location, flows string) string {
		return r.source("    machines:\n      - location: "+location+"\n"+strings.ReplaceAll("\n"+flows, "\n    ", "\n        ")) + calls
	}
	ask := func() bool {
		answer, err := r.machine.Ask(r.ctx, good)
		must(t, err)
		r.await("AskAck", false)
		return answer.Approved
	}
	r.start(as("old", station.SourceYAML()))
	ask()
	r.reboot(r.cutPower(), as("new", station.SourceYAML()))
	if !ask() || mes.booked() != good || r.findings() != "[]" {
		t.Errorf("after a rename the MES has %q, and the findings are %s", mes.booked(), r.findings())
	}

	// A twin has another trigger.
	r.reboot(r.cutPower(), as("twin", strings.NewReplacer("Station.Ask\n", "Station.Finished\n", "Station.Finished\n", "Station.Ask\n").Replace(station.SourceYAML())))
	r.raise("Finished", good)
	if r.await("ReplyReady", true); r.get("Approved") == true || mes.booked() != good {
		t.Errorf("the twin got %v, and the MES has %q", r.get("Approved"), mes.booked())
	}
}
