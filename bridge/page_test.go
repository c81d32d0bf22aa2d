package bridge_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua/sim"
)

func (r *rig) found(query status.TagQuery) (names []string) {
	query.Limit = 100
	for _, tag := range r.bridge.Tags(query).Tags {
		names = append(names, tag.Name)
	}
	return names
}

func TestTagsAreFoundAsPeopleNameThem(t *testing.T) {
	r := newRig(t, sim.Options{}, "a", "ab", "Ölstand", "流量", "Oven Temp")
	r.run("a")
	r.awaitStored(5)
	for search, node := range map[string]string{
		"Ölstand": "Ölstand", "ÖLST": "Ölstand", "流量": "流量", "temp  oven": "Oven Temp", "line1 ab": "ab", "ns=2;s=ab": "ab",
		"umh.v1.acme.line1._raw.a": "a", "umh/v1/acme/line1/_quality/a": "a",
	} {
		page := r.bridge.Tags(status.TagQuery{Search: search, Limit: 10})
		if page.Total != 1 || !strings.HasSuffix(page.Tags[0].Node, "="+node) {
			t.Errorf("%q finds %+v", search, page.Tags)
		}
	}
	equal(t, "another line's topic finds", len(r.found(status.TagQuery{Search: "umh.v1.acme.line2._raw.a"})), 0)
}

func TestAnOutageAndTheTagsOutlastAPowerCut(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.run("a")
	r.pass("a", 7)
	r.cable.Cut()
	down := r.awaitSource("down", func(s status.Source) bool { return !s.Connected })
	equal(t, "a down source's rate", down.ValuesPerSecond, 0)
	r.await("the outage", func() bool { return len(r.bridge.Status().Outages) > 0 })
	looks := len(r.bridge.Day().Points)
	r.await("the next look, before which it is stored", func() bool { return len(r.bridge.Day().Points) > looks })
	r.disk = r.disk.PowerCut()
	r.stop()

	r.start()
	r.awaitSource("a try", func(s status.Source) bool { return s.Problem != "" && s.Problem != "connecting" })
	equal(t, "down since", r.bridge.Status().Sources[0].SinceMS, down.SinceMS)
	if tags := r.bridge.Tags(status.TagQuery{Search: "a", Limit: 10}).Tags; len(tags) != 1 || tags[0].Value != "7" {
		t.Errorf("the tags are %+v", tags)
	}
	r.cable.Restore()
	r.await("the ended outage, and the bridge's own", func() bool {
		all := r.bridge.Status().Outages
		return slices.ContainsFunc(all, func(o status.Outage) bool { return o.FromMS == down.SinceMS && o.UntilMS > o.FromMS }) &&
			slices.ContainsFunc(all, func(o status.Outage) bool { return o.Kind == status.OutageBridge && o.FromMS == 0 })
	})
}

func TestAServerThatIsCutOffGetsNoAdviceOnItsPort(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.run("a")
	r.cable.Cut()
	s := r.awaitSource("advice", func(s status.Source) bool { return strings.Contains(s.Problem, "Check") })
	contains(t, s.Problem, "worked before")
}

func TestABrokerThatIsCutOffGetsNoAdviceOnSettingsAndNoGap(t *testing.T) {
	r := newRig(t, sim.Options{}, "a")
	r.run("a")
	r.await("delivering", func() bool { return r.bridge.Status().Delivering })
	r.broker.Cut()
	r.set("a", 1)
	r.await("the plain cause", func() bool { return strings.Contains(r.bridge.Status().UNS.Problem, "it worked before") })
	r.plant.Restart()
	r.await("a gap", func() bool { return len(r.bridge.Status().Gaps) > 0 })
	looks := len(r.bridge.Day().Points)
	r.await("some tries to send it", func() bool { return len(r.bridge.Day().Points) > looks+1 })
	s := r.bridge.Status()
	equal(t, "announced", s.Gaps[0].Sent, false)
	equal(t, "rate", s.UNS.ValuesPerSecond, 0)
	equal(t, "the status blames TLS", strings.Contains(strings.ToLower(s.UNS.Problem), "tls"), false)
	r.broker.Restore()
	r.await("its announcement", func() bool { return r.bridge.Status().Gaps[0].Sent })
}
