package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/internal/station"
)

func TestRefusedRecordsAreRetriedClearedAndForgottenWhetherOrNotTheBridgeRuns(t *testing.T) {
	t.Parallel()
	_, line, yaml := startStation(t)
	machine, mes := line.machine, line.mes
	mes.SetHook(func(string, bool) int { return http.StatusUnprocessableEntity })
	bridge := program.New(t, yaml)
	expect := func(command string, words ...string) {
		t.Helper()
		output := fmt.Sprint(program.Run(t, bridge.Dir, strings.Fields(command)...))
		for _, word := range words {
			if !strings.Contains(output, word) {
				t.Errorf("%s doesn't say %q:\n%s", command, word, output)
			}
		}
	}
	awaitAside := func(result string) {
		t.Helper()
		s := bridge.Await(result, func(s status.Status) bool {
			return len(s.Exchange.SetAside) == 1 && s.Exchange.SetAside[0].Result == result
		})
		if s.Spool.Unreadable != 0 {
			t.Errorf("it counts %d notifications that couldn't be decoded", s.Spool.Unreadable)
		}
	}
	bridge.Start()
	must(t, machine.Finish(t.Context(), "4711", 1))
	awaitAside("refused")
	expect("spool export", `"state":"refused"`, `"part":"4711"`, "422")

	bridge.Stop()
	mes.SetHook(nil)
	expect("spool retry", "queued again: 1")
	bridge.Start()
	must(t, machine.Finish(t.Context(), "4711", 2))
	awaitAside("conflict")
	expect("spool clear --json", `"cleared": 1`)
	expect("calls forget finished 4711", "doesn't know the key")
	expect("calls forget finished 4711,3", "forgotten: 1")
	must(t, machine.Finish(t.Context(), "4711", 3))
	bridge.Await("a second post", func(s status.Status) bool {
		return mes.Counts(station.Finished).Calls == 2 && len(s.Exchange.SetAside) == 0
	})
	bridge.Stop()
}
